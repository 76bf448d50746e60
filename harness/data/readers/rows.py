"""Rows that are not what they seem: later lines of an order, and items that were only shown."""

import re
import shlex
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harness.data.names import normalise_name
from harness.data.readers.cells import Cells, Table, quote
from harness.data.readers.times import are_missing
from harness.data.spec import ReadSettings
from harness.errors import InputError

WHERE, LABEL = "where ", "label "
"""Before a column's name, these make its role."""
YES, NO = ("1", "1.0", "true", "t", "yes", "y"), ("0", "0.0", "-1", "-1.0", "false", "f", "no", "n")
_LABEL_NAME = re.compile(
    "(is|was|has|did)?(label|y|target|response|outcome|reward|positive|relevant|relevance|feedback|clk|"
    "click(ed)?|purchased?|bought|buy|converted|conversion|liked?|interacted|watched|chosen|selected)(flag)?"
)


class Orders:
    """A shop's export may give an order's customer, time or status on its first line alone."""

    def __init__(self, settings: ReadSettings) -> None:
        self.choice, self.conditions = settings.blanks, settings.conditions
        self.last_row: dict[str, Cells] = {}
        self.blank, self.continuing = Counter[str](), Counter[str]()
        self.example: dict[str, str] = {}

    def filled(self, cells: dict[str, Cells]) -> dict[str, Cells]:
        """With `blanks=above`, each such line has the first line's cells. Otherwise they are counted."""
        if self.choice == "empty" or not (count := len(cells["item"].numbers)):
            return cells
        roles = [role for role in cells if role in ("user", "time") or role.startswith(WHERE)]
        above, own = self.last_row, {role: cells[role] for role in roles}
        if any(_is_blank(role, column).any() for role, column in own.items()):
            own = self._fill({role: _below(above.get(role), column) for role, column in own.items()})
            own = {role: column.take(np.arange(count) + bool(above)) for role, column in own.items()}
        self.last_row = {role: column.take(np.array([count - 1])) for role, column in own.items()}
        return cells | own if self.choice == "above" else cells

    def ask(self, names: dict[str, str]) -> None:
        """`names` has each role's column."""
        for role, count in self.continuing.items() if self.choice is None else ():
            is_kept = "" in self.conditions.get(role.removeprefix(WHERE), ())
            if count > max(1, self.blank[role] / 2) and not is_kept:
                raise InputError(
                    f"{self.example[role]}: the column {quote(names[role])} is blank, as in {count:,} rows "
                    "that seem to go on with the order above them. To give them that order's values, pass "
                    "--set blanks=above. To drop them, pass --set blanks=empty."
                )

    def _fill(self, cells: dict[str, Cells]) -> dict[str, Cells]:
        blank = {role: _is_blank(role, column) for role, column in cells.items()}
        owners = [role for role in ("user", "time") if role in cells]
        continues = np.all([blank[role] | _repeats_above(cells[role]) for role in owners], axis=0)
        # With a time of its own, a row without a user is a guest's.
        continues &= ~blank["user"] | blank.get("time", True)
        continues[0] = False
        rows, filled = np.arange(len(continues)), {}
        for role, column in cells.items():
            # A user's event without a time is just that.
            is_open = blank[role] & continues & (blank["user"] if role == "time" else True)
            sources = np.maximum.accumulate(np.where(is_open, 0, rows))
            is_filled = is_open & ~blank[role][sources]
            self.blank[role] += int(blank[role].sum())
            self.continuing[role] += int(is_filled.sum())
            if is_filled.any():
                self.example.setdefault(role, f"{column.place} {column.numbers[is_filled.argmax()]}")
            filled[role] = replace(column, values=column.values.take(sources))
        return filled


class Labels:
    """A click log also has a row for what was shown and not chosen."""

    def __init__(self, table: Table, used: dict[str, int], settings: ReadSettings) -> None:
        named = {p: name for p, name in enumerate(table.names) if _LABEL_NAME.fullmatch(normalise_name(name))}
        filtered = {p for role, p in used.items() if role.startswith(WHERE) or role == "rating"}
        if filtered & named.keys() or settings.min_rating is not None:
            named = {}
        self.columns = {LABEL + name: p for p, name in named.items() if p not in used.values()}
        self.table, self.where = table.label, settings.where
        self.values: dict[str, Counter[str]] = defaultdict(Counter)

    def watch(self, cells: dict[str, Cells]) -> None:
        for role in self.columns:
            if self.values[role].keys() <= {"", *YES, *NO}:
                found = pc.value_counts(pc.utf8_lower(cells[role].text))[: 2 + len(YES + NO)].to_pylist()
                self.values[role].update({each["values"]: each["counts"] for each in found})

    def ask(self) -> None:
        for role, counts in self.values.items():
            yes, no = ([word for word in words if counts[word]] for words in (YES, NO))
            if yes and (others := [*no, *({""} & counts.keys())]) and len(yes + others) == len(counts):
                name = role.removeprefix(LABEL)
                raise InputError(
                    f"The column {quote(name)} of {self.table} is {quote(others[0])} in "
                    f"{sum(counts[word] for word in others):,} of {counts.total():,} rows, which may be "
                    f"items that were shown and not chosen. To keep the choices, pass "
                    f"{self._flag(name, yes)}. If all rows are, pass {self._flag(name, yes + others)}."
                )

    def _flag(self, name: str, values: list[str]) -> str:
        condition = f"{normalise_name(name)}:{'|'.join(values)}"
        return "--set " + shlex.quote(f"where={','.join(filter(None, (self.where, condition)))}")


def _is_blank(role: str, column: Cells) -> np.ndarray:
    return are_missing(column) if role == "time" and column.values.type != pa.string() else column.is_empty


def _below(above: Cells | None, cells: Cells) -> Cells:
    if above is None:
        return cells
    values = pa.concat_arrays([above.values.cast(cells.values.type), cells.values])
    return Cells(values, np.concatenate([above.numbers, cells.numbers]), cells.place)


def _repeats_above(column: Cells) -> np.ndarray:
    return np.append(False, np.asarray(pc.equal(column.text[1:], column.text[:-1])))
