"""Lay out comparisons against one row, as a frame and as a section."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from harness.errors import InputError, unknown_name
from harness.messages import plural
from harness.reporting.boards import Board, Requests
from harness.reporting.stats.comparisons import BEST, Comparison, PairedTests, find_row
from harness.reporting.tables.grids import Cell, Grid, Section
from harness.reporting.tables.notes import names, run_notes
from harness.results.store import Store
from harness.results.versions import group_by
from harness.tasks.base import split_scope

SMALLEST_SHOWN_P = 0.0001
COLUMNS = {
    "Difference": "Of the two means.",
    "95% interval": "Allows for other users and other seeds.",
    "Holm p": "Corrected for the number of rows. Under 0.05 is significant.",
    "Verdict": "Unclear means that the two cannot be told apart.",
}


def compare_boards(
    store: Store, boards: list[Board], against: str, metric: Requests = None
) -> dict[Board, list[Comparison]]:
    """Each board's rows against the named one, or against the `best`. Boards without it are left out."""
    references = {board: row for board in boards if (row := find_row(board, against))}
    if not references and against != BEST:
        raise unknown_name("model", against, {BEST, *(row.model for board in boards for row in board.rows)})
    found = {}
    for board in references or boards:
        metrics = board.resolve(metric) if metric else board.headline
        for name in metrics:
            if not board.metric(name).is_testable:
                raise InputError(f"{name} has no values by user, so it cannot be tested. Choose another.")
        tests = PairedTests(store, board, metrics)
        if comparisons := [each for name in metrics for each in tests.compare(name, references.get(board))]:
            found[board] = comparisons
    if not found:
        raise InputError(f"Nothing to compare with {against}: it takes two finished rows of one table.")
    return found


def comparison_frame(found: dict[Board, list[Comparison]]) -> pd.DataFrame:
    lines = []
    every = [each for comparisons in found.values() for each in comparisons]
    family_sizes = Counter((each.against, each.metric) for each in every)
    for each in every:
        ratio, ratio_low, ratio_high = each.deviation_ratio or (None, None, None)
        lines.append(
            {
                "dataset": each.row.dataset,
                "protocol": each.row.protocol,
                "metric": each.metric,
                "model": each.row.model,
                "against": each.against.model,
                "difference": each.difference.value,
                "low": each.difference.low,
                "high": each.difference.high,
                "p_value": each.difference.p_value,
                "p_holm": each.difference.p_holm,
                "verdict": each.verdict,
                "users_only": each.users_only,
                "deviation_ratio": ratio,
                "deviation_ratio_low": ratio_low,
                "deviation_ratio_high": ratio_high,
                "comparisons": family_sizes[each.against, each.metric],
            }
        )
    return pd.DataFrame(lines)


def comparison_section(board: Board, comparisons: Sequence[Comparison], standalone: bool = True) -> Section:
    families = group_by(comparisons, lambda each: each.metric)
    grids = [_difference_grid(board, family) for family in families]
    notes = ["Paired over users, with the variance across seeds. The intervals are not Holm-corrected."]
    if single := dict.fromkeys(each.row for each in comparisons if each.users_only):
        notes.append(f"Tested over users only, as one side has a single run: {names(single)}.")
    for family in families:
        if split_scope(family[0].metric)[1] in board.layout.with_stability and any(
            each.deviation_ratio for each in family
        ):
            grids.append(_stability_grid(board, family))
    if len(grids) > len(families):
        notes.append(
            "A ratio under 1 is more stable. With five runs its interval spans a factor of about ten."
        )
    compared = {row for each in comparisons for row in (each.row, each.against)}
    rivals = {row for family in families for row in board.rivals(family[0].metric)}
    aside = set(board.having(*(family[0].metric for family in families))) - rivals
    if left_out := [row for row in board.rows if row not in compared | aside]:
        notes.append(f"Not compared, for want of values by user: {names(left_out)}.")
    notes += [*board.layout.notes(), *run_notes(board)] if standalone else []
    return Section(
        board.title, grids, notes, "How far each row is from the best, and whether chance explains it."
    )


def _difference_grid(board: Board, family: list[Comparison]) -> Grid:
    lines, decimals = [], board.decimals(family[0].metric)
    for each in family:
        value, low, high, _, p_holm, _ = each.difference
        shown_p = f"<{SMALLEST_SHOWN_P}" if p_holm < SMALLEST_SHOWN_P else f"{p_holm:.4f}"
        cells = [
            Cell(f"{value:+.{decimals}f}", value=value),
            Cell(f"{low:+.{decimals}f} to {high:+.{decimals}f}", value=low),
            Cell(shown_p, value=p_holm),
            Cell(f"{each.verdict} (one run)" if each.users_only else each.verdict),
        ]
        lines.append((each.row.model, cells))
    caption = f"{board.header(family[0].metric, board.scope)}: each model minus {family[0].against.model}"
    caption += f", with Holm's correction over {plural(len(family), 'comparison')}"
    return Grid(caption, list(COLUMNS), lines, explanations=list(COLUMNS.values()))


def _stability_grid(board: Board, family: list[Comparison]) -> Grid:
    lines = []
    for each in family:
        if each.deviation_ratio:
            ratio, low, high = each.deviation_ratio
            cells = [Cell(f"{ratio:.2f}", value=ratio), Cell(f"{low:.2f} to {high:.2f}", value=low)]
            lines.append((each.row.model, cells))
    metric = board.header(family[0].metric, board.scope)
    caption = f"Stability of {metric}: each model's deviation over that of {family[0].against.model}"
    return Grid(
        caption, ["Ratio↓", "95% interval"], lines, explanations=["Under 1 is more stable.", "Of the ratio."]
    )
