"""The figures of one board's test results."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy.stats import kendalltau, rankdata

from harness.reporting.boards import Board
from harness.reporting.figures.drawing import (
    BLUE,
    GREY,
    HEIGHT,
    RED,
    Drawing,
    axis_label,
    in_parts,
    is_narrow,
    means_and_deviations,
    panels,
    row_panels,
    scatter_panel,
)
from harness.reporting.figures.fitting import (
    LONGEST_LINE,
    legend,
    page_height,
    page_width,
    text_height,
    wrapped,
)
from harness.reporting.figures.groups import item_groups, user_groups
from harness.reporting.figures.point_labels import label_points
from harness.reporting.stats.samples import Null, read_nulls
from harness.results.rows import Row
from harness.results.store import Store


def board_figures(store: Store, board: Board, axes: Sequence[str] = ()) -> Iterator[Drawing]:
    """`axes` names the y and the x metric of the scatter plot."""
    rows = board.having(board.newest.accuracy_metric)
    yield from filter(None, [trade_off(board, axes)])
    yield from in_parts(partial(item_groups, board), rows)
    yield from in_parts(partial(user_groups, board), rows)
    if len(rows) > 1 and any(len(row.finished) > 1 for row in rows):
        yield from in_parts(partial(seed_spread, board, read_nulls(store, board, board.headline)), rows)
    yield from filter(None, [sampled_against_full(board)])


def pareto_front(accuracy: np.ndarray, unfairness: np.ndarray) -> np.ndarray:
    """A mask of the points that no other beats on one axis without losing on the other."""
    no_worse = (accuracy[:, None] >= accuracy) & (unfairness[:, None] <= unfairness)
    return np.count_nonzero(no_worse & ~no_worse.T, axis=0) == 0


def better_corner(board: Board, metrics: Sequence[str]) -> str:
    """A sentence for a caption. Empty unless the y and the x metric both have a direction."""
    y, x = (board.metric(metric).direction for metric in metrics)
    if y is None or x is None:
        return ""
    height, side = "Up" if y == "maximize" else "Down", "right" if x == "maximize" else "left"
    return f"{height} and to the {side} is better. "


def trade_off(board: Board, metrics: Sequence[str] = ()) -> Drawing | None:
    metrics = list(metrics or board.headline)
    rows = board.having(*metrics)
    if len(metrics) < 2 or len(rows) < 2:
        return None
    (y, y_errors), (x, x_errors) = (means_and_deviations(rows, metric) for metric in metrics)
    front = _front(board, rows, metrics)
    figure, axes = scatter_panel(len(rows))
    axes.errorbar(x, y, y_errors, x_errors, fmt="none", ecolor="#b9cfe0", elinewidth=1, zorder=1)
    if front.any():
        along = np.flatnonzero(front)[np.argsort(x[front])]
        axes.plot(x[along], y[along], "D--", color=RED, ms=5, lw=1, label="Pareto front", zorder=4)
    if not front.all():
        axes.plot(x[~front], y[~front], "o", color=BLUE, ms=4.5, label="Other models", zorder=3)
    axes.set(xlabel=axis_label(board, metrics[1]), ylabel=axis_label(board, metrics[0]))
    axes.margins(0.12)
    caption = f"{better_corner(board, metrics)}Bars are deviations across runs"
    caption += "; the front joins the best means." if front.any() else "."
    if front.any():
        legend(figure)
        if any(map(board.is_uninformed, rows)):
            caption += " A random or constant model is never on it."
    order = np.argsort(~front, kind="stable")
    if (named := label_points(axes, np.column_stack([x, y])[order], [rows[i].marked for i in order])) < len(
        rows
    ):
        caption += f" Only {named} points are named: the front, then the most accurate."
    title = " against ".join(map(board.title_of, metrics))
    return Drawing("Accuracy against fairness" if metrics == board.headline else title, caption, figure)


def _front(board: Board, rows: list[Row], metrics: Sequence[str]) -> np.ndarray:
    """A mask of the rows. A model that knows nothing is trivially fair, and so is no rival."""
    front, rivals = np.zeros(len(rows), bool), np.array([not board.is_uninformed(row) for row in rows])
    directions = [board.metric(metric).direction for metric in metrics]
    if None not in directions:
        y, x = (
            means_and_deviations(rows, metric)[0].round(12) * (1 if direction == "maximize" else -1)
            for metric, direction in zip(metrics, directions, strict=True)
        )
        front[rivals] = pareto_front(y[rivals], -x[rivals])
    return front


def seed_spread(board: Board, nulls: dict[str, dict[Row, Null]], rows: list[Row]) -> Drawing:
    figure, all_axes = row_panels(rows, len(board.headline), 0.2)
    for axes, metric in zip(all_axes, board.headline, strict=True):
        runs = [(value, place) for place, row in enumerate(rows) for value in _runs(row, metric)]
        axes.plot(*np.reshape(runs, (-1, 2)).T, "o", color=BLUE, alpha=0.55, ms=4, label="One run")
        places = range(len(rows))
        axes.plot(means_and_deviations(rows, metric)[0], places, "|", color="black", ms=9, label="Mean")
        by_row = nulls.get(metric, {})
        if spans := [
            (place, by_row[row].low, by_row[row].high) for place, row in enumerate(rows) if row in by_row
        ]:
            axes.hlines(
                *np.transpose(spans), color=RED, alpha=0.25, lw=7, zorder=1, label="95% of shuffled groups"
            )
        axes.set_xlabel(axis_label(board, metric))
        axes.grid(axis="y")
    legend(figure)
    return Drawing("Spread across runs", "Every finished run's test result.", figure)


def sampled_against_full(board: Board) -> Drawing | None:
    k = board.layout.facts.k
    metrics = (f"sampled/ndcg_{k}", f"full/ndcg_{k}")
    rows = board.having(*metrics)
    if len(rows) < 2:
        return None
    # A narrow page has room for the names on one side only.
    room = min(LONGEST_LINE, page_width() - 2.05 if is_narrow() else (page_width() - 2.7) / 2)
    names = [wrapped(row.marked, room) for row in rows]
    row_height = 0.06 + max(map(text_height, names))
    most = max(2, int((min(page_height(), HEIGHT) - 0.6) / row_height))
    cut = f" Only the first {most} rows are drawn." if len(rows) > most else ""
    rows, names = rows[:most], names[:most]
    sampled, full = (means_and_deviations(rows, metric)[0] for metric in metrics)
    left, right = rankdata(-sampled, "ordinal"), rankdata(-full, "ordinal")
    figure, (axes,) = panels(1, 0.5 + len(rows) * row_height)
    for start, end in zip(left, right, strict=True):
        colour = GREY if start == end else BLUE if end < start else RED
        axes.plot([0, 1], [start, end], "o-", color=colour, ms=3.5, lw=1.2)
    other = axes.twinx()
    axes.set_yticks(left, [f"{name}   {value:.4f}" for name, value in zip(names, sampled, strict=True)])
    again = [""] * len(rows) if is_narrow() else [f"   {name}" for name in names]
    other.set_yticks(right, [f"{value:.4f}{name}" for name, value in zip(again, full, strict=True)])
    axes.set_xticks([0, 1], [f"Sampled\nNDCG@{k}", f"Full\nNDCG@{k}"])
    for each in (axes, other):
        each.set(ylim=(len(rows) + 0.5, 0.5), frame_on=False)
        each.tick_params(length=0)
    axes.tick_params(labeltop=True, labelbottom=False)
    caption = "Best at the top. Blue lines gain places when the whole catalogue is ranked; orange ones lose."
    if np.ptp(sampled) and np.ptp(full):
        caption += f" Kendall's τ between the orders is {kendalltau(sampled, full).statistic:.2f}."
    return Drawing("Order under sampled and full ranking", caption + cut, figure)


def _runs(row: Row, metric: str) -> list[float]:
    return [record.metrics[metric] for record in row.finished if metric in record.metrics]
