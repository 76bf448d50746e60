"""What a reader must know before trusting a board."""

from collections.abc import Iterable, Sequence

from harness.messages import plural
from harness.reporting.boards import Board
from harness.reporting.costs import machines
from harness.reporting.stats.comparisons import TIE_MARK, UNSURE_MARK, WINNER_MARK, PairedTests, has_one_seed
from harness.reporting.tables.grids import CAP_MARK
from harness.results.labels import settings_text
from harness.results.rows import Row
from harness.results.versions import group_by

LONGEST_CAUSE = 300
MOST_NAMES = 3
REPEATS = {
    "seeds": "seeds (initialisation and sampling vary)",
    "identical": "identical (only the order of the training edges varies)",
}
MARKS = {
    WINNER_MARK: "significantly better than every other row.",
    TIE_MARK: "the best, and all that cannot be told from it.",
    UNSURE_MARK: "behind the best, but with too few runs to be sure.",
}


def mark_legend(tested: Sequence[PairedTests], metrics: Sequence[str]) -> list[str]:
    marked = [(tests, metric) for tests in tested for metric in metrics if tests.marks(metric)]
    if not marked:
        return []
    used = {mark for tests, metric in marked for mark in tests.marks(metric).values()}
    sizes = sorted({tests.family_size(metric) for tests, metric in marked})
    family = plural(sizes[-1], "comparison")
    if len(sizes) > 1:
        family = f"{sizes[0]} to {family}"
    legend = [f"{mark} {meaning}" for mark, meaning in MARKS.items() if mark in used]
    return [*legend, f"Paired tests at 5%, with Holm's correction over a column's {family} with its best."]


def untested_notes(tests: PairedTests, metrics: Sequence[str]) -> list[str]:
    board, metric, notes = tests.board, tests.board.newest.accuracy_metric, []
    rivals = {name: set(board.rivals(name)) for name in metrics}
    if aside := {row: None for name in metrics for row in board.having(name) if row not in rivals[name]}:
        notes.append(f"No rival for the fairest, as it knows nothing of the users: {names(aside)}.")
    rows = board.having(metric)
    if single := [row for row in rows if has_one_seed(row, metric)]:
        notes.append(f"One run is too few for a deviation or a test: {names(single, board)}.")
    if unread := [row for row in rows if row not in tests.samples[metric]]:
        notes.append(f"Not tested, as values by user are damaged or for other users: {names(unread)}.")
    return notes


def cost_notes(board: Board, metrics: Sequence[str]) -> list[str]:
    records = [record for row in board.rows for record in row.finished]
    if not (any(map(board.is_cost, metrics)) and (hardware := machines(records))):
        return []
    threads = sorted({each.environment["threads"] for each in records if "threads" in each.environment})
    return [
        f"Costs were measured on {hardware}. Threads a fit: {' or '.join(map(str, threads)) or 'unknown'}. "
        "Fits that share a machine slow each other. "
        "A re-ranked row includes its model, and searches are left out."
    ]


def run_notes(board: Board) -> list[str]:
    notes = [*_repeat_notes(board), budget_note(board)]
    if stale := [row for row in board.rows if row.stale]:
        notes.append(f"From other code than the installed one: {names(stale, board)}.")
    if unknown := [row for row in board.rows if row.state == "unknown"]:
        notes.append(f"Its file was not found, so it may have changed since: {names(unknown, board)}.")
    # In results of formats 1 and 2 this was a setting of some models.
    if "folds" not in board.newest.data_settings and (
        sequential := [row for row in board.rows if row.first.settings.get("reads_validation")]
    ):
        notes.append(
            "Reads a user's one validation item before ranking the test item, as in its source, while other "
            f"models do not: {names(sequential)}."
        )
    if refitted := [row for row in board.rows if row.first.refitted]:
        notes.append(
            "Built again at each step, so whatever it solves as it is built is solved on later events too: "
            f"{names(refitted)}."
        )
    items = board.newest.facts.items
    if truncated := [row for row in board.rows if items > row.first.settings.get("dense_items", items)]:
        notes.append(
            f"Truncated solution, since the {items:,} items are past dense_items: exact among the commonest "
            f"items, and the largest weights elsewhere: {names(truncated)}."
        )
    for row in board.rows:
        if len(devices := dict.fromkeys(name for each in row.finished for name in each.devices)) > 1:
            notes.append(f"The runs of {row.model} were made on different devices: {' and '.join(devices)}.")
    if filed := [row for row in board.rows if row.first.filed]:
        notes.append(f"Lists made elsewhere, so harness cannot vouch for what they saw: {names(filed)}.")
    for row in board.rows:
        for records in group_by(row.failed, lambda record: record.error):
            seeds = ", ".join(str(record.seed) for record in records)
            cause = " ".join((records[0].error or records[0].status).split())
            cause = cause if len(cause) <= LONGEST_CAUSE else cause[:LONGEST_CAUSE] + " ..."
            notes.append(f"Failed: {row.model}, {'seeds' if len(records) > 1 else 'seed'} {seeds}: {cause}")
    return notes


def cap_notes(rows: Sequence[Row]) -> list[str]:
    if not any(row.runs_at_epoch_cap for row in rows):
        return []
    return [f"{CAP_MARK} its best epoch was its last in at least one run, so more epochs may help."]


def settings_notes(rows: Sequence[Row]) -> list[str]:
    """Each row's changes from its defaults, unless its label says them all."""
    texts = {row: settings_text(row.settings) for row in rows}
    for row in rows:
        if row.variant.name != row.first.model:
            texts[row].insert(0, f"model={row.first.model}")
    untold = [row for row in rows if not all(text in row.model for text in texts[row])]
    return [
        f"Settings of {names(same)}: {', '.join(texts[same[0]])}."
        for same in group_by(untold, lambda row: tuple(texts[row]))
    ]


def budget_note(board: Board) -> str:
    # A model without settings has nothing to search.
    tunable = [row for row in board.rows if row.search_trials or row.first.settings]
    if not any(row.search_trials for row in tunable):
        return "Search budget: none; no model was tuned."
    budgets = group_by(sorted(tunable, key=lambda row: -row.search_trials), lambda row: row.search_trials)
    if len(budgets) == 1:
        return f"Search budget: {tunable[0].search_trials} trials for each model that has settings."
    *rarer, commonest = sorted(budgets, key=len)
    listed = "; ".join(f"{rows[0].search_trials} trials for {names(rows)}" for rows in rarer)
    rest = names(commonest) if len(commonest) <= MOST_NAMES else f"the other {len(commonest)}"
    return f"Search budgets are unequal: {listed}; {commonest[0].search_trials} trials for {rest}."


def reference_notes(tests: PairedTests) -> list[str]:
    """Name each trained model that is not shown to be more accurate than the model that learns nothing."""
    board = tests.board
    name, metric = board.task.reference_model, board.newest.accuracy_metric
    trained = [row for row in board.having(metric) if row.first.trains]
    reference = board.reference
    if not trained:
        return []
    if reference is None:
        return [f"There is no {name} row here to check the trained models against."]
    behind = [row for row in trained if row.metrics[metric].mean <= reference.metrics[metric].mean]
    verdicts = {each.row: each.verdict for each in tests.compare(metric, reference, trained)}
    ahead = [row for row in trained if row not in behind]
    on = f"{reference.model} on {board.title_of(metric, board.scope)}"
    statements = {
        f"Does not beat {on}": behind,
        f"Cannot be told from {on}": [row for row in ahead if verdicts.get(row) == "unclear"],
        f"Ahead of {on}, with too few runs to be sure": [
            row for row in ahead if verdicts.get(row) == "needs runs"
        ],
    }
    return [f"{statement}: {names(rows)}." for statement, rows in statements.items() if rows]


def names(rows: Iterable[Row], board: Board | None = None) -> str:
    labels = [row.model for row in rows]
    return "every row" if board and len(labels) == len(board.rows) > 1 else ", ".join(labels)


def _repeat_notes(board: Board) -> list[str]:
    trained = [row for row in board.rows if row.first.trains] or board.rows
    kinds = group_by(trained, lambda row: row.first.repeat)
    if len(kinds) > 1:
        return [f"Repeats of {names(rows)}: {REPEATS[rows[0].first.repeat]}." for rows in kinds]
    repeat = trained[0].first.repeat
    return [f"Repeats: {REPEATS[repeat]}."] if board.layout.with_stability or repeat != "seeds" else []
