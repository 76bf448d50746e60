"""Turn a column of times into nanoseconds since 1970, exactly."""

import re
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from harness.data.readers.cells import MISSING_WORDS, NUMBER, Cells, characters
from harness.data.spec import ISO, SPREADSHEET, TIME_UNITS
from harness.errors import InputError

LIMIT = 9_200_000_000 * 10**9
"""Nanoseconds on either side of 1970, a little short of what int64 holds."""
EARLIEST_INFERRED = 10**8 * 10**9
"""March 1973. From then until `LIMIT`, seconds and the smaller units give numbers of different sizes."""
STRAY_GAP = 5 * 365 * TIME_UNITS["days"]

_SAMPLE = 5_000
_SPREADSHEET_DAYS_TO_1970 = 25_569
_COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_COMPACT = {
    "%Y%m%d": _COMPACT_DATE,
    "%Y%m%d%H": _COMPACT_DATE + r"([01]\d|2[0-3])",
    "%Y%m%d%H%M": _COMPACT_DATE + r"[0-2]\d[0-5]\d",
    "%Y%m%d%H%M%S": _COMPACT_DATE + r"[0-2]\d[0-5]\d[0-5]\d",
    "%Y%m%d%H%M%S%f": _COMPACT_DATE + r"[0-2]\d[0-5]\d[0-5]\d(\d{3}){1,2}",
}
_SHORT_DATE = r"\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_PERHAPS_COMPACT = {
    "%Y%m": r"(19|20)\d\d(0[1-9]|1[0-2])",
    "%y%m%d": _SHORT_DATE,
    "%y%m%d%H": _SHORT_DATE + r"([01]\d|2[0-3])",
    "%y%m%d%H%M": _SHORT_DATE + r"([01]\d|2[0-3])[0-5]\d",
    "%y%m%d%H%M%S": _SHORT_DATE + r"([01]\d|2[0-3])[0-5]\d[0-5]\d",
}
# CST, IST and BST each name several zones, so they are not here.
_ZONE_HOURS = {
    **{"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3},
    **{"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8},
    **{"HST": -10, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}
_CLOCK = r"\d:\d\d[\d:.]*(?: ?[AP]M)?"
_DAYS = (
    *(mark.join(order) for mark in "/.-" for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%a, %d %b %Y"),
)
_CLOCKS: tuple[str, ...] = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_CLOCKS += tuple(f"{clock} %z" for clock in _CLOCKS[1:])
_PATTERNS = ("%a %b %d %H:%M:%S %z %Y", *(day + clock for day in _DAYS for clock in _CLOCKS))


class TimeReader:
    """Without a format, infers one from the first batch and holds every later row to it."""

    def __init__(self, time_format: str | None, zones: dict[str, str]) -> None:
        self._format, self._inferred = time_format and time_format.replace("%Z", "%z"), time_format is None
        self._zones = {name: f"{hours:+03d}00" for name, hours in _ZONE_HOURS.items()} | zones
        self._extremes: dict[int, str] = {}

    def read(self, cells: Cells) -> np.ndarray:
        values = cells.values
        if isinstance(values.type, pa.BaseExtensionType):
            raise InputError(f"Times of type {values.type} are not read. Convert them to timestamps.")
        if _is_typed(cells):
            return _scaled(cells, values.cast(pa.int64()).to_numpy(), values.type.unit)
        if not len(values):
            return np.zeros(0, dtype=np.int64)
        if pa.types.is_float32(values.type):
            rounded = np.abs(values.to_numpy()) > 2**24
            cells.refuse(rounded, "was rounded by its float32 type. Store times as int64 or float64.")
        if not _are_digits(cells) and self._format in (None, *_COMPACT, *TIME_UNITS):
            # One gap makes pandas write a column of integers as floats.
            cells = replace(cells, values=pc.replace_substring_regex(cells.text, r"^(\d+)\.0+$", r"\1"))
        if self._inferred or self._format == ISO or "%z" in str(self._format):
            cells = _with_offsets(cells, self._zones)
        self._format = self._format or _infer_format(cells)
        if self._format in (*TIME_UNITS, SPREADSHEET):
            return _read_numbers(cells, self._format, self._inferred)
        dates = _parse_dates(cells.text, self._format)
        problem = f"is not a date of the form {self._format} in the years 1679 to 2260"
        cells.refuse(dates.isna(), f"{problem}. Correct it, or give the pattern with --time-format.")
        return _scaled(cells, dates.asi8, dates.unit)

    def watch(self, cells: Cells, times: np.ndarray) -> None:
        """Remember where the earliest and the latest of the kept times stand."""
        for row in (int(times.argmin()), int(times.argmax())) if len(times) else ():
            self._extremes[times[row]] = cells.describe(row)

    def refuse_strays(self, times: np.ndarray) -> None:
        """A few times far from all the others would squeeze those into one snapshot."""
        if not self._inferred or not (few := len(times) // 20):
            return
        times = np.sort(times)
        gap = max(3 * (int(times[-few - 1]) - int(times[few])), STRAY_GAP)
        for side, setting in ((times[: few + 1], "start"), (times[: -few - 2 : -1], "end")):
            if np.abs(np.diff(side.astype(float))).max() > gap:
                raise InputError(
                    f"{self._extremes[side[0]]} is in {pd.Timestamp(side[0]).year}, far from the others. "
                    f"Correct it, drop it with --set {setting}=DATE, "
                    f"or accept it with --time-format '{self._format or ISO}'."
                )


def are_missing(cells: Cells) -> np.ndarray:
    if _is_typed(cells):
        return np.asarray(cells.values.is_null())
    return cells.is_empty if _are_digits(cells) else cells.is_among(["", *MISSING_WORDS])


def _is_typed(cells: Cells) -> bool:
    return pa.types.is_timestamp(cells.values.type) or pa.types.is_duration(cells.values.type)


def _are_digits(cells: Cells) -> bool:
    return bool((characters(cells.text) - ord("0")).max(initial=0) <= 9)


def _scaled(cells: Cells, ticks: np.ndarray, unit: str) -> np.ndarray:
    problem = "is outside the years 1679 to 2260. Correct it, or give a number's unit with --time-format."
    cells.refuse(np.abs(ticks) > LIMIT // TIME_UNITS[unit], problem)
    return ticks.astype(np.int64) * TIME_UNITS[unit]


def _with_offsets(cells: Cells, zones: dict[str, str]) -> Cells:
    """With `-0800` in place of `PST`."""
    codes, text = characters(cells.text), cells.text
    if not ((codes > ord("@")) & (codes < ord("Z")) & (codes != ord("T"))).any():
        return cells
    found = pc.struct_field(pc.extract_regex(text, _CLOCK + " ?(?P<zone>[A-Z]{3,5})(?: |$)"), "zone")
    for zone in filter(None, found.unique().to_pylist()):
        if zone not in zones:
            cells.refuse(
                np.asarray(pc.equal(found, zone).fill_null(False)),
                f"has the zone {zone}, which is ambiguous. Give its offset, as in --set zones={zone}+01:00.",
            )
        text = pc.replace_substring_regex(text, f"({_CLOCK}) ?{zone}( |$)", rf"\1 {zones[zone]}\2")
    return replace(cells, values=text)


def _infer_format(cells: Cells) -> str:
    sample = cells.take(np.arange(len(cells.numbers))[:: 1 + len(cells.numbers) // _SAMPLE])
    if (numeric := sample.matches(NUMBER)).mean() >= 0.5:
        return _infer_unit(sample.take(np.flatnonzero(numeric)))
    if sample.matches(r"\d{4}[-/.].*|\d{8}T\d\d.*").mean() >= 0.5:
        return ISO
    fitting = [pattern for pattern in _PATTERNS if _parse_dates(cells.text[:1], pattern).notna().all()]
    if not (failures := {pattern: _parse_dates(cells.text, pattern).isna().sum() for pattern in fitting}):
        raise InputError(
            f"{cells.describe()} is not a time in a known form. Correct it, give its pattern as in "
            "--time-format '%d/%m/%y %H:%M', or choose another column with --columns time=NAME."
        )
    best = [pattern for pattern in failures if failures[pattern] == min(failures.values())]
    if len(best) > 1 and "%m" in best[0]:
        fix = f"Pass --time-format '{best[0]}' or --time-format '{best[1]}'."
        raise InputError(f"{cells.describe()} could be day-first or month-first. {fix}")
    return best[0]


def _infer_unit(numbers: Cells) -> str:
    for pattern, shape in _COMPACT.items():
        if numbers.matches(shape).mean() > 0.9:
            return pattern
    # Floats only choose the unit here; the times themselves never pass through them.
    sizes = np.sort(np.abs(numbers.text.cast(pa.float64()).to_numpy()))
    if sizes[0] >= 25_000 and sizes[-1] <= 60_000:
        fix = f"Pass --time-format {SPREADSHEET} or --time-format s."
        raise InputError(f"{numbers.describe()} could be a spreadsheet's day number or seconds. {fix}")
    median = sizes[(len(sizes) - 1) // 2]
    unit = next((unit for unit in ("ns", "us", "ms") if median >= EARLIEST_INFERRED / TIME_UNITS[unit]), "s")
    distinct = replace(numbers, values=numbers.text.unique())
    for pattern, shape in _PERHAPS_COMPACT.items():
        if len(distinct.values) >= 5 and distinct.matches(shape).all():
            fix = f"Pass --time-format '{pattern}' or --time-format {unit}."
            raise InputError(f"{numbers.describe()} and the other times could be dates or counts. {fix}")
    if numbers.matches(r"\d(\.\d{1,5})?e\+(0[89]|1\d)").mean() > 0.9:
        raise InputError(
            f"{numbers.describe()} and the other times seem rounded by a spreadsheet, which loses their "
            f"order. Export them in full, or accept them with --time-format {unit}."
        )
    return unit


def _read_numbers(cells: Cells, time_format: str, inferred: bool) -> np.ndarray:
    unit = "days" if time_format == SPREADSHEET else time_format
    if _are_digits(cells) and pc.max(pc.binary_length(cells.text)).as_py() < 20:
        times = _scaled(cells, cells.text.cast(pa.uint64()).to_numpy(), unit)
    else:
        cells.refuse(~cells.matches(NUMBER), "is not a number, as the times should be. Correct it.")
        exact = [round(Decimal(number) * TIME_UNITS[unit]) for number in cells.text.to_pylist()]
        times = _scaled(cells, np.array(exact, dtype=object), "ns")
    if time_format == SPREADSHEET:
        cells.refuse(times < 0, "is not a spreadsheet's day number.")
        # A fraction of a day is written with too few digits to say anything below a millisecond.
        return (times + 500_000) // 10**6 * 10**6 - _SPREADSHEET_DAYS_TO_1970 * TIME_UNITS[unit]
    # Small numbers of seconds are fine among their like, but 0 or -1 among real dates is a placeholder.
    is_small = np.abs(times) < (1000 * 10**9 if unit == "s" else EARLIEST_INFERRED)
    if inferred and is_small.any() and (unit != "s" or np.median(times) >= EARLIEST_INFERRED):
        problem = f"does not fit the other times, which are in {unit} since 1970"
        cells.refuse(is_small, f"{problem}. Correct it, or accept it with --time-format {unit}.")
    return times


def _parse_dates(text: pa.Array, pattern: str) -> pd.DatetimeIndex:
    if pattern == ISO:
        text, pattern = pc.replace_substring_regex(text, " ?(UTC|GMT)$", "Z"), "ISO8601"
    # pandas reads the words `now` and `today` as dates under any pattern.
    text = pc.if_else(pc.ascii_is_alpha(text), "", text)
    try:
        return pd.to_datetime(text.to_numpy(zero_copy_only=False), format=pattern, utc=True, errors="coerce")
    except (ValueError, re.error) as error:
        raise InputError(f"Cannot use --time-format {pattern!r}: {error}") from None
