"""A stretch of a log as a user gives it: a number of events, such as 200, or a duration, such as 7d."""

import re
from fractions import Fraction
from typing import Annotated

from pydantic import PlainValidator

SECONDS = {"d": 86_400, "h": 3600, "min": 60, "s": 1}
_WORDS = {"w": 604_800, "week": 604_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1, "sec": 1}
LONGEST_SECONDS = 200 * 365 * SECONDS["d"]
"""Times are nanoseconds in 64 bits."""


def parse_span(value: object) -> int | str:
    """A duration comes back in its largest whole unit, so that 24h and 1d make one table."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d{1,9})?) *([a-z]*)", str(value).strip().lower())
    number, unit = (Fraction(match[1]), match[2]) if match else (Fraction(0), "")
    if number and not unit and number.denominator == 1:
        return int(number)
    seconds = number * (SECONDS.get(unit) or _WORDS.get(unit) or _WORDS.get(unit.removesuffix("s"), 0))
    if not 1 <= seconds <= LONGEST_SECONDS or seconds.denominator != 1:
        raise ValueError(
            "give a number of events, such as 200, or a duration from a second to 200 years, such as 30s, "
            "15min, 12h, 1d or 2w"
        )
    return next(f"{seconds // size}{name}" for name, size in SECONDS.items() if seconds % size == 0)


def nanoseconds(duration: str) -> int:
    """Of one that `parse_span` gave."""
    unit = duration.lstrip("0123456789")
    return int(duration.removesuffix(unit)) * SECONDS[unit] * 10**9


Span = Annotated[int | str, PlainValidator(parse_span, json_schema_input_type=int | str)]
