"""Stream tables into a log, keeping only the rows that pass the filters and counting the rest."""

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
from harness.data.readers.cells import Cells, Table, require_room
from harness.data.readers.columns import ABSENT, ROW_ORDER, find_log_columns, has_a_line_a_user, locate
from harness.data.readers.ids import refuse_rounded_ids, settle_ids
from harness.data.readers.records import REST
from harness.data.readers.rows import WHERE, Labels, Orders
from harness.data.readers.tables import open_table
from harness.data.readers.times import TimeReader, are_missing
from harness.data.spec import ReadSettings
from harness.errors import InputError
from harness.messages import step_progress


def read_log(name: str, sources: Mapping[str, Path | pd.DataFrame], settings: ReadSettings) -> Log:
    """The events, repeats included. `sources` are a split's parts, or a whole log under the key `""`."""
    choices = settings.column_choices
    tables = {part: open_table(source, settings, choices.values()) for part, source in sources.items()}
    if "item" not in choices and any(map(has_a_line_a_user, tables.values())):
        return read_log(name, sources, settings.with_column("item", REST))
    times, dropped = TimeReader(settings.time_format, settings.zone_offsets), Counter[str]()
    parts, used, left = [], dict[str, str](), dict[str, None]()
    for part, table in tables.items():
        columns = find_log_columns(table, choices)
        columns |= {WHERE + key: locate(table, key, "where") for key in settings.conditions}
        events = pa.concat_tables(_read_events(table, columns, settings, times, dropped))
        events = events.combine_chunks().to_pandas()  # In one piece, it sorts faster.
        parts.append(events.assign(part=part) if part else events)
        used = {role: table.names[position] for role, position in columns.items()} | used
        left |= {name: None for p, name in enumerate(table.names) if name and p not in columns.values()}
    if len({"time" in events for events in parts}) > 1:
        raise InputError(f"Only some files of {name} have times. Add them, or pass --columns time={ABSENT}.")
    events = pd.concat(parts, ignore_index=True)
    for role in ("user", "item"):
        events[role] = settle_ids(name, role, events[role], settings)
    if "time" in events:
        times.refuse_strays(events["time"].to_numpy())
    elif choices.get("time", "").lower() == ROW_ORDER:
        events["order"], used["time"] = events.groupby("user").cumcount(), ROW_ORDER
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
    orders, labels = Orders(settings), Labels(table, columns, settings)
    columns = columns | labels.columns
    for batch in table.read(list(columns.values())):
        cells = orders.filled(dict(zip(columns, batch, strict=True)))
        yield (events := _convert(cells, settings, times, dropped))
        labels.watch(cells)
        count, size = count + len(events), size + events.nbytes
        step_progress(f"{count + dropped.total():,} rows")
        fix = "Choose a date window with --set start=DATE --set end=DATE."
        require_room(table.label, "events", count, size, memory, fix)
    orders.ask({role: table.names[position] for role, position in columns.items()})
    if not count:
        raise nothing_left(table.label, dropped)
    labels.ask()


def _convert(
    cells: dict[str, Cells], settings: ReadSettings, times: TimeReader, dropped: Counter[str]
) -> pa.Table:
    """Dropped rows leave `cells` too. Each counts under its first reason, and the rest of it is not read."""
    values: dict[str, np.ndarray] = {}

    def drop(reason: str, rows: np.ndarray) -> None:
        if rows.any():
            dropped[reason] += len(rows) - len(kept := np.flatnonzero(~rows))
            cells.update({role: column.take(kept) for role, column in cells.items()})
            values.update({role: column[kept] for role, column in values.items()})

    for key, wanted in settings.conditions.items():
        drop(f"{key} is not {' or '.join(wanted)}", ~cells[WHERE + key].is_among(wanted))
    for role, column in cells.items() if settings.missing else ():
        spellings = [text.removeprefix(f"{role}:") for text in settings.missing or ()]
        is_missing = pc.is_in(column.text, pa.array(spellings))
        cells[role] = replace(column, values=pc.if_else(is_missing, None, column.values))
    for role in ("user", "item"):
        drop(f"missing {role}", cells[role].is_empty)
        refuse_rounded_ids(cells[role])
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
