"""Turn lists that fill one row each, in one cell or in a column for each rank, into a row for each place."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from harness.data.names import ITEM_NAMES, normalise_name
from harness.data.readers.cells import NUMBER, Cells
from harness.errors import InputError

ITEM_KEYS = (*ITEM_NAMES, "id")
SCORE_NAMES = ("score", "prediction", "probability", "scores")
SCORE_KEYS = (*SCORE_NAMES, "rating", "relevance", "weight", "similarity")
Entry = tuple[str, str]
"""An item and its score, which may be empty."""

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_WORD = re.compile(rf"{_QUOTED}|[^\s,;|]+")
_GROUP = re.compile(rf"(?:Row)?[\[({{](?:{_QUOTED}|[^][(){{}}'\"])*[])}}]")
_FIELD = re.compile(rf"(?:({_QUOTED}|[^\s,:=]+)\s*[:=]\s*)?({_QUOTED}|[^\s,]+)")
_SCALAR = re.compile(rf"(?:np|numpy)\.\w+\(({_QUOTED}|[^()]*)\)")
_ARRAY = re.compile(r"(?s)(?:array|tensor)\((\[.*\])[^][]*\)")
_SCORE = re.compile(NUMBER + "|-?inf(inity)?", re.IGNORECASE)


def rank_columns(names: Sequence[str]) -> dict[str, list[int]]:
    """For `item`, and perhaps `score`, the positions of columns like `item_1`, `item_2`, in rank order."""
    series: dict[str, dict[int, int]] = defaultdict(dict)
    for position, name in enumerate(names):
        if match := re.fullmatch(r"(\D*)(\d{1,4})(\D*)", normalise_name(name)):
            series[match[1] + match[3]][int(match[2])] = position
    found = {
        stem: [ranks[rank] for rank in sorted(ranks)]
        for stem, ranks in series.items()
        if len(ranks) > 1 and min(ranks) <= 1 and max(ranks) - min(ranks) < len(ranks)
    }
    scores = [found.pop(stem) for stem in list(found) if any(key in stem for key in SCORE_KEYS)]
    items = [found[stem] for stem in found if stem in ITEM_KEYS] or list(found.values())
    if len(items) != 1:
        return {}
    has_scores = len(scores) == 1 and len(scores[0]) == len(items[0])
    return {"item": items[0], "score": scores[0]} if has_scores else {"item": items[0]}


def from_rank_columns(columns: dict[str, list[Cells]]) -> tuple[np.ndarray, dict[str, Cells]]:
    """Each place's row, and its cells by role. A blank cell ends a short list."""
    first, width = columns["item"][0], len(columns["item"])
    by_row = np.arange(width * len(first.numbers)).reshape(width, -1).T.ravel()
    cells = {
        role: Cells(pa.concat_arrays([c.text for c in own]), np.tile(first.numbers, width), first.place)
        for role, own in columns.items()
    }
    kept = by_row[~cells["item"].is_empty[by_row]]
    # One short list makes pandas write the later columns' ids as floats.
    items = pc.replace_substring_regex(cells["item"].text, r"^(\d+)\.0$", r"\1")
    if not first.matches(r"\d+\.0").any():
        cells["item"] = Cells(items, cells["item"].numbers, first.place)
    return kept % len(first.numbers), {role: each.take(kept) for role, each in cells.items()}


def holds_lists(items: Cells, catalogue: pd.Index) -> bool:
    if _is_typed_list(items):
        return True
    sample = items.take(np.arange(len(items.numbers))[:: 1 + len(items.numbers) // 10_000])
    # An id may hold spaces or commas too, but then the log has it.
    are_lists = sample.matches(r"(?s)[\[{].*|.*[\s,;|].*") & ~sample.text.to_pandas().isin(catalogue)
    return bool(are_lists.sum() > (~sample.is_empty).sum() / 2)


def from_list_cells(column: Cells, catalogue: Collection[str]) -> tuple[np.ndarray, dict[str, Cells]]:
    """Each place's row, and its `item` and any `score`."""
    if _is_typed_list(column):
        rows, values = pc.list_parent_indices(column.values).to_numpy(), pc.list_flatten(column.values)
        fields = {"item": values}
        if pa.types.is_struct(values.type):
            item, score = _item_and_score([normalise_name(each.name) for each in values.type])
            fields = {"item": values.flatten()[item]}
            fields |= {} if score is None else {"score": values.flatten()[score]}
    else:
        lists = [_parse(text, column, row, catalogue) for row, text in enumerate(column.text.to_pylist())]
        rows = np.arange(len(lists)).repeat(list(map(len, lists)))
        items, scores = ([entry[part] for each in lists for entry in each] for part in (0, 1))
        fields = {"item": pa.array(items, pa.string())} | ({"score": pa.array(scores)} if any(scores) else {})
    return rows, {role: Cells(values, column.numbers[rows], column.place) for role, values in fields.items()}


def _is_typed_list(column: Cells) -> bool:
    kind = column.values.type
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return is_list and (pa.types.is_struct(kind.value_type) or not pa.types.is_nested(kind.value_type))


def _parse(text: str, column: Cells, row: int, catalogue: Collection[str]) -> list[Entry]:
    """A list as JSON, Python, NumPy or Spark writes it, or ids with only a separator between them."""
    with suppress(ValueError, SyntaxError, RecursionError):
        text = _SCALAR.sub(r"\1", array[1] if (array := _ARRAY.fullmatch(text)) else text)
        inner = text[1:-1] if text[:1] + text[-1:] in ("[]", "()", "{}") else text
        if text[:1] == "{" and (fields := _FIELD.findall(inner)) and all(key for key, _ in fields):
            return [(_unquoted(key), score) for key, score in fields]
        if _GROUP.match(inner.lstrip()) and not _GROUP.sub("", inner).strip(", \n"):
            return [_entry(group) for group in _GROUP.findall(inner)]
        words = list(map(_unquoted, _WORD.findall(inner)))
        return [(word, "") if word in catalogue else _entry(word) for word in words]
    raise InputError(f"{column.describe(row)} is not a whole list of item ids, such as [7, 12] or 7 12.")


def _entry(text: str) -> Entry:
    """From an id, `id:score`, or an item and its score in brackets."""
    if _GROUP.fullmatch(text):
        fields = _FIELD.findall(text.removeprefix("Row")[1:-1])
        keys, values = (
            [_unquoted(part) if part else "" for part in each] for each in zip(*fields, strict=True)
        )
        item, score = _item_and_score(list(map(normalise_name, keys)))
        if score is not None and not _SCORE.fullmatch(values[score]):
            raise ValueError(text)
        return values[item], "" if score is None else values[score]
    name, _, number = text.rpartition(":")
    return (name, number) if name and "." in number and _SCORE.fullmatch(number) else (text, "")


def _item_and_score(keys: list[str]) -> tuple[int, int | None]:
    """By their names, or else as a pair in that order."""
    scores = [place for place, key in enumerate(keys) if key in SCORE_KEYS]
    others = [place for place in range(len(keys)) if place not in scores] or [0]
    item = next((place for place in others if keys[place] in ITEM_KEYS), others[0])
    is_pair = len(keys) == 2 and keys[1].lstrip("0123456789") == ""
    return item, scores[0] if scores else 1 if is_pair else None


def _unquoted(word: str) -> str:
    if word[0] in "'\"":
        text = word[1:-1] if word[-1] == word[0] and "\\" not in word else None
        text = text or (json.loads(word) if word[0] == '"' else ast.literal_eval(word))
    else:
        # A bracket is left from a list that breaks off, and dots from one that was printed in short.
        text = None if re.search(r"[][(){}]|^\.\.\.$", word) else word
    if not text:
        raise ValueError(word)
    return text
