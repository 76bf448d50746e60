"""How each model serves the groups of items and of users."""

from collections.abc import Sequence

from harness.data.grouping import GroupNames
from harness.reporting.boards import Board
from harness.reporting.figures.drawing import COLOURS, Drawing, axis_label, bars, row_panels
from harness.reporting.figures.fitting import legend
from harness.results.rows import Row

Series = list[tuple[str, str, str]]
"""The metric, name and colour of each bar."""


def item_groups(board: Board, rows: list[Row]) -> Drawing | None:
    groups = board.layout.facts.item_groups
    fairness, k = board.newest.fairness_metric or "", board.layout.facts.k
    family = "weighted_exposure" if "weighted" in fairness else "exposure"
    if groups is None or len(board.rows) < 2 or not (exposures := group_series(board, f"{family}_{k}")):
        return None
    figure, (hits, exposure) = row_panels(rows, 2, 0.11 * max(3, len(exposures)))
    bars(hits, rows, group_series(board, f"hr_{k}"))
    bars(exposure, rows, exposures)
    sizes, demands = board.newest.facts.group_sizes, group_series(board, "demand")
    by_demand = bool(demands) and "_gap_" in fairness
    for group, colour in _colours(groups, board.newest.facts.measured_groups).items():
        share, demand = (
            sizes.get(group, 0) / sum(sizes.values()),
            f"{board.scope}demand_{groups.labels[group]}",
        )
        if by_demand:
            share = board.having(demand)[0].metrics[demand].mean
        exposure.axvline(share, color=colour, linestyle="--", linewidth=1)
    hits.set_xlabel(axis_label(board, f"{board.scope}hr_{k}"))
    share_of = "Weighted share" if "weighted" in fairness else "Share"
    exposure.set_xlabel(
        f"{share_of} of the top {k} (dashed: of {'demand' if by_demand else 'the catalogue'})"
    )
    legend(figure)
    caption = "Hit rate on the held-out items of each group, and each group's share of the lists."
    if len(sizes) > len(COLOURS):
        caption += f" At most {len(COLOURS)} groups are drawn: the protected one and the largest."
    return Drawing("Hit rate and exposure by item group", caption, figure)


def user_groups(board: Board, rows: list[Row]) -> Drawing | None:
    if (groups := board.layout.facts.user_groups) is None:
        return None
    colours = _colours(groups, board.newest.facts.measured_user_groups)
    if not (series := _series(board, f"ndcg_{board.layout.facts.k}_users", groups, colours)):
        return None
    figure, (axes,) = row_panels(rows, 1, 0.13 * len(series))
    bars(axes, rows, series)
    axes.set_xlabel(axis_label(board, f"{board.scope}ndcg_{board.layout.facts.k}"))
    legend(figure)
    caption = "Any division of the users shows some difference. The table gives the range of chance."
    return Drawing(f"Accuracy by user group ({board.newest.data_settings['user_groups']})", caption, figure)


def group_series(board: Board, family: str, only: Sequence[str | None] | None = None) -> Series:
    if (groups := board.layout.facts.item_groups) is None:
        return []
    colours = _colours(groups, board.newest.facts.measured_groups)
    return _series(
        board, family, groups, {name: each for name, each in colours.items() if name in (only or colours)}
    )


def _colours(groups: GroupNames, largest_first: list[str]) -> dict[str, str]:
    """In the groups' own order."""
    drawn = [name for name in groups.names if name in largest_first[: len(COLOURS)]]
    order = groups.names if len(groups.names) <= len(COLOURS) else drawn
    return {name: COLOURS[order.index(name)] for name in drawn}


def _series(board: Board, family: str, groups: GroupNames, colours: dict[str, str]) -> Series:
    names = {f"{board.scope}{family}_{groups.labels[group]}": group for group in colours}
    return [
        (name, groups.title(group), colours[group]) for name, group in names.items() if name in board.measured
    ]
