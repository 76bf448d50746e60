"""What a reader must know before trusting a board."""

from collections.abc import Iterable

from harness.data.groups import MIN_GROUP_SIZE
from harness.reporting.boards import Board
from harness.reporting.stats.comparisons import Evidence
from harness.reporting.tables.grids import metric_title
from harness.results.rows import Row, group_by

LONGEST_CAUSE = 300
MOST_NAMES = 3
REPEATS = {
    "seeds": "seeds (initialisation and sampling vary)",
    "identical": "identical (only the order of the training edges varies)",
}


def data_notes(board: Board) -> list[str]:
    facts = board.sample.facts
    evaluated = f"{facts['evaluated_users']:,} users evaluated"
    if left_out := facts.get("users_not_evaluated"):
        evaluated += "; not evaluated: " + ", ".join(f"{n:,} ({reason})" for reason, n in left_out.items())
    notes = [f"{evaluated}."]
    if dropped := {reason: count for reason, count in facts.get("left_out", {}).items() if count}:
        notes.append(f"Ratings left out: {', '.join(f'{n:,} ({reason})' for reason, n in dropped.items())}.")
    for group, ratings in facts.get("missing_classes", {}).get("test", {}).items():
        notes.append(
            f"Group {group} has no test rating of {', '.join(ratings)}; that rate is not in the gap."
        )
    if sizes := facts.get("group_sizes"):
        small = [name for name, size in sizes.items() if size < MIN_GROUP_SIZE]
        listed = ", ".join(f"{name} {size:,}" for name, size in sizes.items())
        notes.append(f"{'User' if board.is_rating else 'Item'} groups: {listed}.")
        if small and not board.is_rating:
            notes[-1] += f" Too small to measure (under {MIN_GROUP_SIZE}): {', '.join(small)}."
    elif not board.is_rating:
        notes.append("No item groups, so no rHR or rND: the data has neither times nor a groups file.")
    if short := facts.get("users_short_of_negatives"):
        notes.append(
            f"{short:,} users have under {board.sample.data_settings['negatives']:,} sampled negatives "
            f"(fewest: {facts['fewest_negatives']:,})."
        )
    if facts.get("ready_made"):
        notes.append("The split is ready-made, and is used as given.")
    elif board.protocol == "paper":
        notes.append("This protocol trains on other users' later events; use strict for a claim.")
    return notes


def run_notes(board: Board) -> list[str]:
    notes = [*_repeat_notes(board), budget_note(board)]
    if stale := [row for row in board.rows if row.stale]:
        notes.append(f"From other code than the installed one: {names(stale, board)}.")
    for row in board.rows:
        for records in group_by(row.failed, lambda record: record.error):
            seeds = ", ".join(str(record.seed) for record in records)
            cause = " ".join((records[0].error or records[0].status).split())
            cause = cause if len(cause) <= LONGEST_CAUSE else cause[:LONGEST_CAUSE] + " ..."
            notes.append(f"Failed: {row.model}, seed{'s' * (len(records) > 1)} {seeds}: {cause}")
    return notes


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


def reference_notes(evidence: Evidence) -> list[str]:
    """Name each trained model that is not shown to be more accurate than the model that learns nothing."""
    board = evidence.board
    name, metric = "majority" if board.is_rating else "popularity", board.sample.accuracy_metric
    trained = [row for row in board.having(metric) if row.first.trains]
    reference = next((row for row in board.ranked(metric) if row.first.model == name), None)
    if not trained:
        return []
    if reference is None:
        return [f"There is no {name} row here to check the trained models against."]
    behind = [row for row in trained if row.metrics[metric].mean <= reference.metrics[metric].mean]
    verdicts = {each.row: each.verdict for each in evidence.compare(metric, reference, trained)}
    ahead = [row for row in trained if row not in behind]
    on = f"{reference.model} on {metric_title(metric, board.prefix)}"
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
    return [f"Repeats: {REPEATS[repeat]}."] if board.is_rating or repeat != "seeds" else []
