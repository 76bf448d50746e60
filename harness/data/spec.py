"""How to read and filter a data source."""

import re
from collections.abc import Collection, Mapping
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from harness.data.names import ROLE_NAMES
from harness.settings import FileName, Settings, as_list

TIME_UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1, "days": 86_400 * 10**9}
"""Nanoseconds in each unit."""
SPREADSHEET = "spreadsheet"
"""The time format of days since 30 December 1899."""
ISO = "iso"
TABLE_ENCODING = "--set table_encoding="
FILTERS = {"where", "start", "end", "min_rating", "k_core", "vertices"}
"""The settings that choose events. The others describe a file's layout."""
_UNIT_WORDS = {"seconds": "s", "milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}
_SEPARATOR_WORDS = {"\\t": "\t", "tab": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class ReadSettings(Settings):
    """A setting left at None takes the named data set's default, or does nothing."""

    columns: str | None = None
    """Column names or positions from 0, as in `user=A,item=B,time=C`."""
    sep: str | None = None
    """The field separator."""
    encoding: str | None = None
    """The text encoding, when it is not UTF-8."""
    time_format: str | None = None
    """A strptime pattern, or the unit of numeric times."""
    missing: tuple[str, ...] | None = None
    """Spellings that mean no value, such as `NA`, or `user:0` in one column. Once it is given, any other
    spelling is an id."""
    ids: Literal["text", "numbers"] | None = None
    """Whether `7`, `7.0` and `007` are three ids or one. By default they are three, unless many are so."""
    blanks: Literal["above", "empty"] | None = None
    """Whether the blank cells of an order's later lines take the values of its first line."""
    zones: str | None = Field(default=None, pattern=r"^([A-Z]{3,5}[+-]\d\d:?\d\d,?)+$")
    """What abbreviations of time zones mean, as in `CST+08:00` or `CST-06:00,IST+05:30`."""
    quoted: bool | None = None
    """Whether to trust the quotes around a field even where it seems to hold whole rows."""
    sheet: str | None = Field(default=None, coerce_numbers_to_str=True)
    """The sheet of a workbook that holds the log, or `all`."""
    where: str | None = None
    """Keep rows with these values, as in `event:purchase` or `event:cart|purchase,country:UK`."""
    start: str | None = None
    """Keep events from this date on."""
    end: str | None = None
    """Keep events up to and including this date."""
    min_rating: float | None = None
    """Keep events rated at least this."""
    k_core: int | None = Field(default=None, ge=1)
    """Keep the largest subgraph in which every user and item is in this many distinct pairs."""
    vertices: Literal["shared", "separate"] | None = None
    """Whether users and items are one set of vertices. By default they are where the columns are named like
    `source` and `target`, and their ids overlap."""

    @classmethod
    def taken_from(cls, values: Mapping[str, Any]) -> tuple[Self, dict[str, Any]]:
        """The reader's settings among these values, and the values that are left."""
        left = dict(values)
        return cls.parse({key: left.pop(key) for key in cls.model_fields if key in left}, "the data"), left

    @property
    def column_choices(self) -> dict[str, str]:
        """`columns` as a mapping from role to name or position."""
        return parse_columns(self.columns, ROLE_NAMES)

    @property
    def conditions(self) -> dict[str, list[str]]:
        """`where` as a mapping from column to the values that it may have."""
        return _parse_where(self.where)

    @property
    def zone_offsets(self) -> dict[str, str]:
        """`zones` as a mapping from abbreviation to an offset such as `-0600`."""
        return dict(re.findall(r"([A-Z]+)([+-]\d+)", (self.zones or "").replace(":", "")))

    def with_column(self, role: str, column: str) -> Self:
        return self.model_copy(update={"columns": ",".join(filter(None, (self.columns, f"{role}={column}")))})

    @property
    def window(self) -> tuple[int | None, int | None]:
        """The first and the last nanosecond to keep."""
        first = None if self.start is None else date_nanoseconds(self.start)
        return first, None if self.end is None else last_nanosecond(self.end)

    @field_validator("columns", mode="before")
    @classmethod
    def _check_columns(cls, value: object) -> object:
        if isinstance(value, Mapping):
            value = ",".join(f"{role}={column}" for role, column in value.items())
        if isinstance(value, str):
            parse_columns(value, ROLE_NAMES)
        return value

    @field_validator("where")
    @classmethod
    def _check_where(cls, value: str | None) -> str | None:
        _parse_where(value)
        return value

    @field_validator("missing", mode="before")
    @classmethod
    def _allow_one_spelling(cls, value: object) -> object:
        return None if value is None else tuple(str(text).strip() for text in as_list(value))

    @field_validator("sep")
    @classmethod
    def _check_sep(cls, value: str | None) -> str | None:
        if value is not None and (not value or set(value) & set('"\r\n')):
            raise ValueError("give the text between two fields, such as ';', '::', tab or space")
        return value and _SEPARATOR_WORDS.get(value.lower(), value)

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, value: str | None) -> str | None:
        try:
            "a".encode("utf-8" if value is None else value)
        except LookupError:
            raise ValueError("give a text encoding, such as cp1252, latin-1 or utf-16") from None
        return value

    @field_validator("time_format")
    @classmethod
    def _check_time_format(cls, value: str | None) -> str | None:
        if value is None or "%" in value:
            return value
        unit = _UNIT_WORDS.get(value.lower(), value.lower())
        if unit not in (*TIME_UNITS, ISO, SPREADSHEET):
            raise ValueError(
                f"give a pattern such as %d/%m/%Y, or {', '.join(TIME_UNITS)}, {ISO} or {SPREADSHEET}"
            )
        return unit

    @field_validator("start", "end", mode="before")
    @classmethod
    def _check_date(cls, value: object) -> str | None:
        if value is None:
            return None
        text = value.isoformat() if isinstance(value, date) else str(value).strip()
        date_nanoseconds(text)
        return text

    @model_validator(mode="after")
    def _check_window(self) -> Self:
        first, last = self.window
        if first is not None and last is not None and first > last:
            raise ValueError(f"start={self.start} is after end={self.end}")
        return self


class TableSettings(Settings):
    """Where the tables that describe users and items are."""

    user_table: FileName | None = None
    """The path of the user table. The default is the one beside the log."""
    item_table: FileName | None = None
    """The path of the item table. The default is the one beside the log."""
    table_encoding: str | None = None
    """The text encoding of those tables and of a groups file, when it is not UTF-8."""


def parse_columns(text: str | None, roles: Collection[str]) -> dict[str, str]:
    choices: dict[str, str] = {}
    # A comma that no `role=` follows belongs to a column's name.
    for assignment in re.split(r",(?=\s*\w+\s*=)", text) if text else ():
        role, _, column = (part.strip() for part in assignment.partition("="))
        if role.lower() not in roles or role.lower() in choices or not column:
            raise ValueError(
                f"write it as user=A,item=B,time=C, naming each of {', '.join(roles)} at most once"
            )
        choices[role.lower()] = column
    return choices


def _parse_where(text: str | None) -> dict[str, list[str]]:
    conditions: dict[str, list[str]] = {}
    # A comma that no `column:` follows belongs to a value.
    for condition in re.split(r",(?=[^,:]+:)", text) if text else ():
        column, colon, values = (part.strip() for part in condition.partition(":"))
        if not (column and colon) or column in conditions:
            raise ValueError("write it as event:purchase or event:cart|purchase, naming each column once")
        conditions[column] = [value.strip() for value in values.split("|")]
    return conditions


def date_nanoseconds(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("give a day that exists, as in 2024-01-31 or 2024-01-31T12:00:00Z") from None
    since_epoch = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
    return since_epoch // timedelta(microseconds=1) * 1000


def last_nanosecond(text: str) -> int:
    """A bare date stands for its whole day."""
    return date_nanoseconds(text) + (TIME_UNITS["days"] - 1 if len(text) <= len("2000-01-01") else 0)
