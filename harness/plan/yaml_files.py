"""Read and write YAML 1.2, in which `010` is ten and `NO` is text."""

import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, ScalarEvent

from harness.errors import InputError
from harness.settings import Values

MOST_BYTES, MOST_VALUES, MOST_DEPTH = 1_000_000, 100_000, 20


class _DatesAsText(SafeConstructor):
    """The setting that takes a date can then say what is wrong with it."""


_DatesAsText.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read_yaml(path: Path) -> Values:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _DatesAsText
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"it is larger than the limit of {MOST_BYTES:,} bytes")
        _require_small(YAML(typ="safe", pure=True).parse(text := path.read_bytes()))
        content = yaml.load(text)
    except DuplicateKeyError as error:
        key = error.problem.removeprefix("found duplicate key ").partition(" with value")[0]
        raise InputError(
            f"{path}, line {error.problem_mark.line + 1}: {key} is given twice. Keep one."
        ) from None
    except (OSError, YAMLError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold `key: value` lines.")
    return content


def yaml_text(content: Mapping[str, Any]) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(content, text)
    return text.getvalue()


def _require_small(events: Iterable[Any]) -> None:
    """An alias counts as all that it stands for, or a few lines could fill the memory."""
    count, sizes = 0, dict[str, int]()
    opened: list[tuple[str, int]] = []
    """The anchor of each unfinished collection, and the count at its start."""
    for event in events:
        line = event.start_mark.line + 1
        if isinstance(event, CollectionStartEvent):
            opened.append((event.anchor, count))
        elif isinstance(event, CollectionEndEvent):
            anchor, before = opened.pop()
            count += 1
            sizes[anchor] = count - before
        elif isinstance(event, ScalarEvent):
            count += 1
        elif isinstance(event, AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise ValueError(f"in line {line}, *{event.anchor} stands inside its own anchor")
            count += sizes.get(event.anchor, 1)
        if len(opened) > MOST_DEPTH:
            raise ValueError(f"line {line} is nested deeper than the limit of {MOST_DEPTH} levels")
        if count > MOST_VALUES:
            raise ValueError(f"by line {line} it holds more than the limit of {MOST_VALUES:,} values")
