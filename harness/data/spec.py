"""How to read and filter a data source."""

from pydantic import Field

from harness.settings import Settings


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
    start: str | None = None
    """Keep events from this date on."""
    end: str | None = None
    """Keep events up to and including this date."""
    min_rating: float | None = None
    """Keep events rated at least this."""
    k_core: int | None = Field(default=None, ge=1)
    """Keep the largest subgraph in which every user and item has this many events."""
