"""Stream tables into a log, keeping only the rows that pass the filters and counting the rest."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.compute as pc

from harness.data.log import Log
from harness.data.readers.cells import MISSING_WORDS, Cells, Table, characters, quote
from harness.data.readers.columns import ABSENT, ROW_ORDER, find_log_columns, has_a_line_a_user, locate
from harness.data.readers.records import REST
from harness.data.readers.tables import open_table
from harness.data.readers.times import TimeReader, are_missing
from harness.data.spec import ReadSettings
from harness.errors import InputError
from harness.messages import note, step_progress

MOST_EVENTS = 50_000_000
PEAK_MEMORY_FACTOR = 6
"""Sorting and removing repeats take up to this many times the memory of the events themselves."""


def read_log(name: str, sources: Mapping[str, Path | pd.DataFrame], settings: ReadSettings) -> Log:
    """The events, repeats included. `sources` are a split's parts, or a whole log under the key `""`."""
    choices = settings.column_choices
    tables = {part: open_table(source, settings, choices.values()) for part, source in sources.items()}
    if "item" not in choices and any(map(has_a_line_a_user, tables.values())):
        return read_log(name, sources, settings.with_column("item", REST))
    times, dropped = TimeReader(settings.time_format), Counter[str]()
    parts, used, left = [], dict[str, str](), dict[str, None]()
    for part, table in tables.items():
        columns = find_log_columns(table, choices)
        columns |= {f"where {key}": locate(table, key, "where") for key in settings.conditions}
        events = pa.concat_tables(_read_events(table, columns, settings, times, dropped))
        events = events.combine_chunks().to_pandas()  # In one piece, it sorts faster.
        parts.append(events.assign(part=part) if part else events)
        used = {role: table.names[position] for role, position in columns.items()} | used
        left |= {name: None for p, name in enumerate(table.names) if name and p not in columns.values()}
    if len({"time" in events for events in parts}) > 1:
        raise InputError(f"Only some files of {name} have times. Add them, or pass --columns time={ABSENT}.")
    events = pd.concat(parts, ignore_index=True)
    if "time" in events:
        times.refuse_strays(events["time"].to_numpy())
    elif choices.get("time", "").lower() == ROW_ORDER:
        events["order"], used["time"] = events.groupby("user").cumcount(), ROW_ORDER
    for role in ("user", "item"):
        _question_ids(name, role, events[role], settings.missing)
    files = tuple(file for table in tables.values() for file in table.files)
    return Log(name, events, dict(dropped), files=files, columns=used, columns_left=tuple(left))


def nothing_left(label: str, dropped: Mapping[str, int]) -> InputError:
    if not dropped:
        return InputError(f"{label} has no rows of data.")
    reasons = ", ".join(f"{reason} ({count:,})" for reason, count in dropped.items())
    return InputError(f"Every row of {label} was dropped: {reasons}. Check the columns and the filters.")


def _read_events(
    table: Table, columns: dict[str, int], settings: ReadSettings, times: TimeReader, dropped: Counter[str]
) -> Iterator[pa.Table]:
    if "time" not in columns and settings.window != (None, None):
        raise InputError(f"{table.label} has no times, so start and end cannot be applied.")
    if "rating" not in columns and settings.min_rating is not None:
        raise InputError(f"{table.label} has no ratings, so min_rating cannot be applied.")
    memory, count, size = psutil.virtual_memory().available, 0, 0
    for batch in table.read(list(columns.values())):
        yield (events := _convert(dict(zip(columns, batch, strict=True)), settings, times, dropped))
        count, size = count + len(events), size + events.nbytes
        step_progress(f"{count + dropped.total():,} rows")
        if count > MOST_EVENTS or size * PEAK_MEMORY_FACTOR > memory:
            limit = f"the limit of {MOST_EVENTS:,}" if count > MOST_EVENTS else "the free memory holds"
            fix = "Choose a date window with --set start=DATE --set end=DATE."
            raise InputError(f"{table.label} has more events than {limit}. {fix}")
    if not count:
        raise nothing_left(table.label, dropped)


def _convert(
    cells: dict[str, Cells], settings: ReadSettings, times: TimeReader, dropped: Counter[str]
) -> pa.Table:
    """A row is counted under its first reason. What else it holds, as in a row of totals, is not read."""
    values: dict[str, np.ndarray] = {}

    def drop(reason: str, rows: np.ndarray) -> None:
        if rows.any():
            dropped[reason] += len(rows) - len(kept := np.flatnonzero(~rows))
            cells.update({role: column.take(kept) for role, column in cells.items()})
            values.update({role: column[kept] for role, column in values.items()})

    for key, wanted in settings.conditions.items():
        drop(f"{key} is not {' or '.join(wanted)}", ~cells[f"where {key}"].is_among(wanted))
    for role, column in cells.items() if settings.missing else ():
        is_missing = pc.is_in(column.text, pa.array(settings.missing))
        cells[role] = replace(column, values=pc.if_else(is_missing, None, column.values))
    for role in ("user", "item"):
        drop(f"missing {role}", cells[role].is_empty)
        _refuse_rounded_ids(cells[role])
    if "time" in cells:
        drop("missing time", are_missing(cells["time"]))
        values["time"], (first, last) = times.read(cells["time"]), settings.window
        drop("before the date window", values["time"] < (-np.inf if first is None else first))
        drop("after the date window", values["time"] > (np.inf if last is None else last))
    if "rating" in cells:
        problem = f"is not a rating. Correct it, or leave the ratings out with --columns rating={ABSENT}."
        values["rating"] = cells["rating"].floats(problem)
        cells["rating"].refuse(np.isinf(values["rating"]), problem)
    if settings.min_rating is not None:
        drop("missing rating", np.isnan(values["rating"]))
        drop("below the minimum rating", values["rating"] < settings.min_rating)
    if "time" in cells:
        times.watch(cells["time"], values["time"])
    return pa.table({"user": cells["user"].text, "item": cells["item"].text, **values})


def _refuse_rounded_ids(ids: Cells) -> None:
    if pa.types.is_floating(ids.values.type):
        numbers = ids.values.to_numpy(zero_copy_only=False)
        rounded = np.abs(numbers) >= 2 ** (np.finfo(numbers.dtype).nmant + 1)
        ids.refuse(rounded, "is an id that lost digits as a float. Store ids as text or integers.")
    if ord("+") in characters(ids.text):
        rounded = ids.matches(r"\d([.,]\d+)?e\+[1-9]\d")
        ids.refuse(rounded, "is an id that a spreadsheet rounded, which merges ids. Export them as text.")


def _question_ids(name: str, role: str, ids: pd.Series, missing: tuple[str, ...] | None) -> None:
    """`NA` may be an id. With twice the rows of any other, it more likely stands for many unknown ones."""
    if len(floats := ids[ids.str.endswith(".0")]):
        note(f"{name} has {role}s such as {quote(floats.iloc[0])}. Ids are text, so 7.0 and 7 differ.")
    words = ids[ids.str.len() <= 4] if missing is None else ids[:0]
    for word, count in words[words.str.lower().isin(MISSING_WORDS)].value_counts().items():
        found = f"{count:,} of the {len(ids):,} rows of {name} have the {role} {quote(word)}"
        fix = f"If it means no {role}, pass --missing {shlex.quote(word)}."
        if count >= max(10, 2 * ids[ids != word].value_counts().to_numpy().max(initial=0)):
            raise InputError(f"{found}. {fix} If it is an id, pass --missing ''.")
        note(f"{found}, which is read as an id. {fix}")
