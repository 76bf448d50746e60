"""Turn a column of times into nanoseconds since 1970, exactly."""

import re
from datetime import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from harness.data.readers.chunks import Chunk, as_text, flags, is_missing, matches, quote
from harness.data.spec import SPREADSHEET, TIME_UNITS
from harness.errors import InputError

LIMIT = 9_200_000_000 * 10**9
"""Nanoseconds on either side of 1970, a little short of what int64 holds."""
EARLIEST_INFERRED = 10**8 * 10**9
"""March 1973. From then until `LIMIT`, seconds and the smaller units give numbers of different sizes."""

_ISO = "ISO8601"
_NUMBER = r"[-+]?(\d{1,30}(\.\d{0,40})?|\.\d{1,40})(e[-+]?\d{1,2})?"
_SPREADSHEET_DAYS_TO_1970 = 25_569
_COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_COMPACT = {
    "%Y%m%d": _COMPACT_DATE,
    "%Y%m%d%H%M": _COMPACT_DATE + r"[0-2]\d[0-5]\d",
    "%Y%m%d%H%M%S": _COMPACT_DATE + r"[0-2]\d[0-5]\d[0-5]\d",
}
_DAYS = (
    *(mark.join(order) for mark in "/.-" for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%a, %d %b %Y"),
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %H:%M:%S %z", " %I:%M %p", " %I:%M:%S %p")
_PATTERNS = ("%a %b %d %H:%M:%S %z %Y", *(day + clock for day in _DAYS for clock in _CLOCKS))
_OUT_OF_RANGE = "is outside the years 1679 to 2260"


class TimeReader:
    """Without a format, infers one from the first chunk and holds every later row to it."""

    def __init__(self, time_format: str | None) -> None:
        self._format = time_format
        self._inferred = time_format is None

    def read(self, chunk: Chunk, position: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's time, and whether it has one."""
        values = chunk.columns[position]
        if isinstance(values.type, pa.BaseExtensionType):
            raise InputError(f"Times of type {values.type} are not read. Convert them to timestamps.")
        if pa.types.is_timestamp(values.type) or pa.types.is_duration(values.type):
            present = flags(values.is_valid())
            ticks = values.cast(pa.int64()).fill_null(0).to_numpy()
            unit = TIME_UNITS[values.type.unit]
            chunk.refuse(np.abs(ticks) > LIMIT // unit, values.cast(pa.string()), f"{_OUT_OF_RANGE}.")
            return ticks * unit, present
        if pa.types.is_float32(values.type):
            rounded = np.abs(values.fill_null(0).to_numpy()) > 2**24
            chunk.refuse(rounded, values, "was rounded by its float32 type. Store times as int64 or float64.")

        text = as_text(values)
        present = ~is_missing(text)
        times = np.zeros(len(text), dtype=np.int64)
        if present.any():
            rows, text = Chunk({}, chunk.numbers[present], chunk.place), text.filter(present)
            self._format = self._format or _infer_format(rows, text)
            if self._format in (*TIME_UNITS, SPREADSHEET):
                times[present] = _read_numbers(rows, text, self._format, self._inferred)
            else:
                times[present] = _read_dates(rows, text, self._format)
        return times, present


def _infer_format(rows: Chunk, text: pa.Array) -> str:
    numeric = matches(text, _NUMBER)
    if numeric.mean() >= 0.5:
        return _infer_unit(rows, text.filter(numeric))
    if matches(text, r"\d{4}[-/.].*").mean() >= 0.5:
        return _ISO
    first = text[0].as_py()
    failures = {
        pattern: np.count_nonzero(_parse_dates(text, pattern).isna())
        for pattern in _PATTERNS
        if _fits(first, pattern)
    }
    if not failures:
        raise InputError(
            f"{rows.place} {rows.numbers[0]}: {quote(first)} is not a time in a known form. Correct it, "
            "give its pattern as in --time-format '%d/%m/%y %H:%M', "
            "or choose another column with --columns time=NAME."
        )
    best = [pattern for pattern in failures if failures[pattern] == min(failures.values())]
    if len(best) > 1 and "%m" in best[0]:
        raise InputError(
            f"{rows.place} {rows.numbers[0]}: {quote(first)} could be day-first or month-first. "
            f"Pass --time-format '{best[0]}' or --time-format '{best[1]}'."
        )
    return best[0]


def _infer_unit(rows: Chunk, numbers: pa.Array) -> str:
    for pattern, shape in _COMPACT.items():
        if matches(numbers, shape).mean() > 0.9:
            return pattern
    # Floats only choose the unit here; the times themselves never pass through them.
    sizes = np.sort(np.abs(numbers.cast(pa.float64()).to_numpy()))
    if sizes[0] >= 25_000 and sizes[-1] <= 60_000:
        raise InputError(
            f"{rows.place} {rows.numbers[0]}: times such as {quote(numbers[0].as_py())} could be a "
            f"spreadsheet's day numbers or seconds. Pass --time-format {SPREADSHEET} or --time-format s."
        )
    median = sizes[(len(sizes) - 1) // 2]
    unit = next((unit for unit in ("ns", "us", "ms") if median * TIME_UNITS[unit] >= EARLIEST_INFERRED), "s")
    if matches(numbers, r"\d(\.\d{1,5})?e\+(0[89]|1\d)").mean() > 0.9:
        raise InputError(
            f"{rows.place} {rows.numbers[0]}: times such as {quote(numbers[0].as_py())} seem rounded by a "
            f"spreadsheet, which loses their order. "
            f"Export them in full, or accept them with --time-format {unit}."
        )
    return unit


def _read_numbers(rows: Chunk, text: pa.Array, time_format: str, inferred: bool) -> np.ndarray:
    unit = TIME_UNITS["days" if time_format == SPREADSHEET else time_format]
    whole = flags(pc.ascii_is_decimal(text)).all()
    if not whole:
        rows.refuse(~matches(text, _NUMBER), text, "is not a number, as the times should be. Correct it.")
    rows.refuse(
        np.abs(text.cast(pa.float64()).to_numpy()) > LIMIT / unit,
        text,
        f"{_OUT_OF_RANGE} when read in {time_format}. Correct it, or give the unit with --time-format.",
    )
    if whole:
        times = text.cast(pa.int64()).to_numpy() * unit
    else:
        times = np.array([round(Decimal(number) * unit) for number in text.to_pylist()], dtype=np.int64)
    if time_format == SPREADSHEET:
        rows.refuse(times < 0, text, "is not a spreadsheet's day number.")
        # A fraction of a day is written with too few digits to say anything below a millisecond.
        return (times + 500_000) // 10**6 * 10**6 - _SPREADSHEET_DAYS_TO_1970 * unit
    if inferred:
        # Small numbers of seconds are fine among their like, but 0 or -1 among real dates is a placeholder.
        if time_format != "s":
            strays = np.abs(times) < EARLIEST_INFERRED
        else:
            strays = (np.abs(times) < 1000 * unit) & (np.median(times) >= EARLIEST_INFERRED)
        rows.refuse(
            strays,
            text,
            f"does not fit the other times, which are in {time_format} since 1970. "
            f"Correct it, or accept it with --time-format {time_format}.",
        )
    return times


def _read_dates(rows: Chunk, text: pa.Array, pattern: str) -> np.ndarray:
    dates = _parse_dates(text, pattern)
    rows.refuse(
        np.asarray(dates.isna()),
        text,
        f"is not a date of the form {pattern} in the years 1679 to 2260. "
        "Correct it, or give the pattern with --time-format.",
    )
    ticks, unit = dates.tz_localize(None).to_numpy().view(np.int64), TIME_UNITS[dates.unit]
    rows.refuse(np.abs(ticks) > LIMIT // unit, text, f"{_OUT_OF_RANGE}. Correct or remove the row.")
    return ticks * unit


def _parse_dates(text: pa.Array, pattern: str) -> pd.DatetimeIndex:
    if pattern == _ISO:
        text = pc.replace_substring_regex(text, " ?(UTC|GMT)$", "Z")
    # pandas reads the words `now` and `today` as dates under any pattern.
    text = pc.if_else(pc.ascii_is_alpha(text), "", text)
    try:
        return pd.to_datetime(text.to_numpy(zero_copy_only=False), format=pattern, utc=True, errors="coerce")
    except (ValueError, re.error) as error:
        raise InputError(f"Cannot use --time-format {pattern!r}: {error}") from None


def _fits(text: str, pattern: str) -> bool:
    try:
        datetime.strptime(text, pattern)
    except ValueError:
        return False
    return True
