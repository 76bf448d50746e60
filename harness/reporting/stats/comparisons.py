"""Compare the rows of one board: with the best, with a chosen row, and with the reference model."""

from collections.abc import Sequence
from typing import NamedTuple

from harness.errors import InputError
from harness.reporting.boards import Board
from harness.reporting.stats.samples import read_samples
from harness.reporting.stats.significance import LEVEL, Difference, deviation_ratio, differences
from harness.results.rows import Row
from harness.results.store import Store
from harness.tasks.metric import Direction

BEST = "best"
WINNER_MARK, TIE_MARK, UNSURE_MARK = "*", "≈", "?"


class Comparison(NamedTuple):
    row: Row
    against: Row
    metric: str
    direction: Direction | None
    difference: Difference
    deviation_ratio: tuple[float, float, float] | None

    @property
    def users_only(self) -> bool:
        return has_one_seed(self.row, self.metric) or has_one_seed(self.against, self.metric)

    @property
    def differs(self) -> bool:
        return self.difference.p_holm < LEVEL

    @property
    def verdict(self) -> str:
        if not self.differs:
            return "needs runs" if self.difference.needs_runs else "unclear"
        higher, goal = self.difference.value > 0, self.direction
        if goal is None:
            return "higher" if higher else "lower"
        return "better" if higher == (goal == "maximize") else "worse"


class PairedTests:
    """A board's per-user values for some metrics, read once."""

    def __init__(self, store: Store, board: Board, metrics: Sequence[str]) -> None:
        self.board = board
        self.samples = read_samples(store, board, list(dict.fromkeys(metrics)))
        self._marks: dict[str, dict[Row, str]] = {}

    def compare(
        self, metric: str, against: Row | None = None, rows: Sequence[Row] | None = None
    ) -> list[Comparison]:
        """One Holm family: `rows` (all by default) against one row (the best by default)."""
        samples = self.samples.get(metric, {})
        rivals = self.board.rivals(metric)
        reference = against or next(iter(rivals), None)
        if reference is None or reference not in samples:
            return []
        if rows is None:
            rows = [row for row in samples if against or row in rivals]
        others = [row for row in rows if row in samples and row != reference]
        direction = self.board.metric(metric).direction
        found = differences(samples[reference], [samples[row] for row in others], picked=against is None)
        return [
            Comparison(
                row,
                reference,
                metric,
                direction,
                each,
                deviation_ratio(samples[row].runs, samples[reference].runs),
            )
            for row, each in zip(others, found, strict=True)
        ]

    def marks(self, metric: str) -> dict[Row, str]:
        """Of the best row, of those that cannot be told from it, and of those that lack the runs to say."""
        if metric not in self._marks:
            self._marks[metric] = self._mark(metric)
        return self._marks[metric]

    def family_size(self, metric: str) -> int:
        """The comparisons behind a column's marks."""
        return len(self._contenders(metric)) - 1

    def _contenders(self, metric: str) -> list[Row]:
        rivals = self.board.rivals(metric)
        return [
            row for row in rivals if row in self.samples.get(metric, {}) and not has_one_seed(row, metric)
        ]

    def _mark(self, metric: str) -> dict[Row, str]:
        ranked = self.board.rivals(metric)
        if self.board.metric(metric).direction is None or not ranked or has_one_seed(ranked[0], metric):
            return {}
        tested = self.compare(metric, rows=self._contenders(metric))
        if not tested:
            return {}
        marks = dict.fromkeys(ranked[1:], UNSURE_MARK)
        sure = [each for each in tested if not each.difference.needs_runs]
        marks |= {each.row: "" if each.differs else TIE_MARK for each in sure}
        return marks | {ranked[0]: TIE_MARK if any(marks.values()) else WINNER_MARK}


def has_one_seed(row: Row, metric: str) -> bool:
    """Whether the row's variance across seeds is unknown."""
    return row.metrics[metric].runs == 1 and not row.first.deterministic


def find_row(board: Board, name: str) -> Row | None:
    """The row with this label, or the only variant of this model."""
    for spelling in (name, name.lower()):
        rows = [row for row in board.rows if row.model == spelling]
        rows = rows or [row for row in board.rows if spelling in (row.variant.name, row.first.model)]
        if len(rows) > 1:
            labels = ", ".join(row.model for row in rows)
            raise InputError(f"{name} has several variants on {board.dataset}. Name one of: {labels}.")
        if rows:
            return rows[0]
    return None
