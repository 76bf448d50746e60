"""The leaderboard's tables, as far as MLflow needs to know them."""

from dataclasses import dataclass
from functools import cached_property

from harness.plugins.hashing import digest
from harness.results.rows import Row, newest_record, read_rows, table_panels
from harness.results.store import Store
from harness.results.versions import group_by
from harness.tasks.layout import Layout


@dataclass(frozen=True)
class Table:
    """The rows of one data set and protocol, from whichever suite."""

    key: str
    rows: list[Row]

    @cached_property
    def layout(self) -> Layout:
        return newest_record(self.rows).layout

    @property
    def title(self) -> str:
        return f"{self.rows[0].dataset}, {self.layout.title}"

    @property
    def metrics(self) -> list[str]:
        """Those that `harness leaderboard` shows."""
        panels = table_panels(self.layout, self.rows, [])
        return [*self.layout.headline, *(name for panel in panels for name in panel.metrics)]

    def has(self, metric: str) -> bool:
        return any(metric in row.metrics for row in self.rows)


def read_tables(store: Store) -> list[Table]:
    """A key has the folder's id in it, since others on a shared server have tables of the same name."""
    groups = group_by(read_rows(store), lambda row: (row.dataset, row.protocol))
    return [Table(digest([store.id, rows[0].dataset, rows[0].protocol]), rows) for rows in groups]
