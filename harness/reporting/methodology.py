"""The paragraph that states how a board's numbers came about."""

from collections.abc import Iterable

from harness.reporting.boards import Board
from harness.reporting.tables.grids import metric_title
from harness.reporting.tables.notes import budget_note

SPLITS = {
    "paper": "Each user's last item is the test item, and the one before it validates.",
    "strict": "The log is cut by time at 80% and 90% of its events, into training, validation and test.",
    "rating": "The ratings are split at random into training, validation and test.",
}


def method_paragraph(board: Board) -> str:
    record, facts = board.sample, board.sample.facts
    events = facts["events"]
    sentences = [
        f"{board.dataset} is {'generated data with' if facts.get('generated') else 'a log of'} "
        f"{facts['users']:,} users and {facts['items']:,} items (fingerprint {record.fingerprint[:12]}).",
        "Its ready-made split is used as given." if facts.get("ready_made") else SPLITS[board.protocol],
        f"There are {events['train']:,} training, {events['valid']:,} validation and {events['test']:,} test "
        f"events (split seed {record.data_settings['split_seed']}).",
        *(_rating_sentences(board) if board.is_rating else _ranking_sentences(board)),
        budget_note(board),
        f"Figures are means and sample deviations over the finished runs ({_run_counts(board)} a model).",
        _versions(board),
    ]
    return " ".join(sentences)


def _ranking_sentences(board: Board) -> Iterable[str]:
    facts, settings = board.sample.facts, board.sample.data_settings
    if unseen := facts["left_out_unseen"]["test"]:
        yield f"{unseen:,} test events with an unseen user or item are left out."
    if snapshots := facts["snapshot_events"]:
        yield f"The training period is cut into {len(snapshots)} {settings['windows']} snapshots."
    if board.protocol == "paper":
        yield f"The held-out item is ranked among up to {settings['negatives']:,} sampled negatives."
    else:
        yield "Every catalogue item that is new to the user is ranked."
    yield f"Epochs are chosen on validation {metric_title(board.sample.accuracy_metric)}."


def _rating_sentences(board: Board) -> Iterable[str]:
    facts = board.sample.facts
    yield f"The sensitive attribute is {facts['attribute']}."
    yield (
        "The best epoch is the one with the smallest validation EO gap among those whose validation accuracy "
        f"exceeds {facts['accuracy_floor']:.2f}."
    )


def _run_counts(board: Board) -> str:
    counts = [len(row.finished) for row in board.rows]
    return str(counts[0]) if min(counts) == max(counts) else f"{min(counts)} to {max(counts)}"


def _versions(board: Board) -> str:
    environments = [record.environment for row in board.rows for record in row.records if record.environment]
    software: dict[str, dict[str, None]] = {}
    for environment in environments:
        for name, version in {"Python": environment["python"], **environment["packages"]}.items():
            software.setdefault(name, {})[version] = None
    if not software:
        return ""
    machines = dict.fromkeys(
        each["processor"] if each.get("device", "cpu") == "cpu" else each["device"] for each in environments
    )
    versions = ", ".join(f"{name} {' and '.join(found)}" for name, found in software.items())
    return f"Run on {' and '.join(machines)} with {versions}."
