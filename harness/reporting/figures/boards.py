"""The figures of one board's test results."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import kendalltau, rankdata

from harness.reporting.boards import Board
from harness.reporting.figures.drawing import (
    BLUE,
    GREY,
    RED,
    Drawing,
    axis_label,
    means_and_deviations,
    panels,
    row_panels,
    wrapped,
)
from harness.reporting.figures.groups import item_groups, user_groups
from harness.reporting.figures.point_labels import label_points
from harness.reporting.stats.nulls import read_nulls
from harness.results.rows import Row
from harness.results.store import Store

MOST_LABELS = 40


def board_figures(store: Store, board: Board) -> Iterator[Drawing]:
    drawings = (trade_off(board), item_groups(board), user_groups(board), seed_spread(store, board))
    return filter(None, (*drawings, sampled_against_full(board)))


def pareto_front(accuracy: np.ndarray, unfairness: np.ndarray) -> np.ndarray:
    """A mask of the points that no other beats on one axis without losing on the other."""
    no_worse = (accuracy[:, None] >= accuracy) & (unfairness[:, None] <= unfairness)
    return np.count_nonzero(no_worse & ~no_worse.T, axis=0) == 0


def trade_off(board: Board) -> Drawing | None:
    rows = board.having(*board.headline)
    if len(board.headline) < 2 or len(rows) < 2:
        return None
    (y, y_errors), (x, x_errors) = (means_and_deviations(rows, metric) for metric in board.headline)
    front = pareto_front(y.round(12), x.round(12))
    figure, (axes,) = panels(1, 1, 4.4 if len(rows) < 15 else 6)
    axes.errorbar(x, y, y_errors, x_errors, fmt="none", ecolor="#b9cfe0", elinewidth=1, zorder=1)
    along = np.argsort(x[front])
    axes.plot(x[front][along], y[front][along], "D--", color=RED, ms=5, lw=1, label="Pareto front", zorder=4)
    if not front.all():
        axes.plot(x[~front], y[~front], "o", color=BLUE, ms=4.5, label="Other models", zorder=3)
    axes.set(xlabel=axis_label(board, board.headline[1]), ylabel=axis_label(board, board.headline[0]))
    axes.margins(0.12)
    figure.legend(loc="outside lower center", ncols=2)
    order = np.argsort(~front, kind="stable")
    label_points(axes, np.column_stack([x, y])[order], [wrapped(rows[i].model) for i in order[:MOST_LABELS]])
    caption = "Up and to the left is better. Bars are deviations across runs; the front joins the best means."
    if len(rows) > MOST_LABELS:
        caption += f" Only {MOST_LABELS} points are named: the front, then the most accurate."
    return Drawing("Accuracy against fairness", caption, figure)


def seed_spread(store: Store, board: Board) -> Drawing | None:
    rows = board.having(board.sample.accuracy_metric)
    if len(rows) < 2 or all(len(row.finished) < 2 for row in rows):
        return None
    figure, all_axes = row_panels(rows, len(board.headline), 0.2)
    for axes, metric in zip(all_axes, board.headline, strict=True):
        runs = [(value, place) for place, row in enumerate(rows) for value in _runs(row, metric)]
        axes.plot(*np.transpose(runs), "o", color=BLUE, alpha=0.55, ms=4, label="One run")
        places = range(len(rows))
        axes.plot(means_and_deviations(rows, metric)[0], places, "|", color="black", ms=9, label="Mean")
        if nulls := read_nulls(store, board, [metric]).get(metric):
            spans = np.transpose([(rows.index(row), null.low, null.high) for row, null in nulls.items()])
            axes.hlines(*spans, color=RED, alpha=0.25, lw=7, zorder=1, label="95% of shuffled groups")
        axes.set_xlabel(axis_label(board, metric))
        axes.grid(axis="y")
    figure.legend(*all_axes[-1].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return Drawing("Spread across runs", "Every finished run's test result.", figure)


def sampled_against_full(board: Board) -> Drawing | None:
    metrics = ("sampled/ndcg_20", "full/ndcg_20")
    rows = board.having(*metrics)
    if len(rows) < 2:
        return None
    sampled, full = (means_and_deviations(rows, metric)[0] for metric in metrics)
    left, right = rankdata(-sampled, "ordinal"), rankdata(-full, "ordinal")
    figure, (axes,) = panels(
        1, 1, 0.7 + len(rows) * (0.3 if any("\n" in wrapped(r.model) for r in rows) else 0.2)
    )
    for start, end in zip(left, right, strict=True):
        colour = GREY if start == end else BLUE if end < start else RED
        axes.plot([0, 1], [start, end], "o-", color=colour, ms=3.5, lw=1.2)
    names = [wrapped(row.model) for row in rows]
    other = axes.twinx()
    axes.set_yticks(left, [f"{name}   {value:.4f}" for name, value in zip(names, sampled, strict=True)])
    other.set_yticks(right, [f"{value:.4f}   {name}" for name, value in zip(names, full, strict=True)])
    axes.set_xticks([0, 1], ["Sampled NDCG@20", "Full NDCG@20"])
    for each in (axes, other):
        each.set(ylim=(len(rows) + 0.5, 0.5), frame_on=False)
        each.tick_params(length=0)
    axes.tick_params(labeltop=True, labelbottom=False)
    caption = "Best at the top. Blue lines gain places when the whole catalogue is ranked; orange ones lose."
    if np.ptp(sampled) and np.ptp(full):
        caption += f" Kendall's τ between the orders is {kendalltau(sampled, full).statistic:.2f}."
    return Drawing("Order under sampled and full ranking", caption, figure)


def _runs(row: Row, metric: str) -> list[float]:
    return [record.metrics[metric] for record in row.finished if metric in record.metrics]
