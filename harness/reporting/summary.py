"""What a table shows, and how its numbers came about, in plain sentences."""

from harness.reporting.boards import Board
from harness.reporting.costs import machines
from harness.reporting.stats.comparisons import TIE_MARK, UNSURE_MARK, PairedTests
from harness.reporting.tables.notes import MOST_NAMES, budget_note, names
from harness.results.rows import Row


def summarise(tests: PairedTests) -> str:
    headline = tests.board.headline
    leaders = [_leader(tests, *each) for each in zip(headline, ("most accurate", "fairest"), strict=False)]
    return " ".join(filter(None, [*leaders, _against_reference(tests)]))


def _leader(tests: PairedTests, metric: str, quality: str) -> str:
    board = tests.board
    if len(rivals := board.rivals(metric)) < 2:
        return ""
    first, marks = rivals[0], tests.marks(metric)
    value = f"{board.title_of(metric, board.scope)} {first.metrics[metric].mean:.4f}"
    tied, unsure = ([row for row in rivals[1:] if marks.get(row) == mark] for mark in (TIE_MARK, UNSURE_MARK))
    doubts = [f"{_listed(tied)} cannot be told from it"] if tied else []
    doubts += [f"there are too few runs to rule out {_listed(unsure)}"] if unsure else []
    if not marks:
        doubts = ["its lead could not be tested"]
    verdict = f"but {', and '.join(doubts)}" if doubts else "and its lead is significant"
    return f"The {quality} is {first.model} ({value}), {verdict}."


def _against_reference(tests: PairedTests) -> str:
    board = tests.board
    name, metric = board.task.reference_model, board.newest.accuracy_metric
    reference = board.reference
    if reference is None:
        return f"There is no {name} row to show whether any of these scores is good."
    if not (others := [row for row in board.having(metric) if row is not reference]):
        return ""
    tested = tests.compare(metric, reference, others)
    if not (better := [each.row for each in tested if each.verdict == "better" and not each.users_only]):
        return f"No row is shown to be more accurate than {name}."
    verb = "is" if len(better) == 1 else "are"
    return f"{_listed(better, 'rows')} {verb} significantly more accurate than {name}."


def _listed(rows: list[Row], many: str = "other rows") -> str:
    if len(rows) > MOST_NAMES:
        return f"{len(rows)} {many}"
    return " and ".join(filter(None, (names(rows[:-1]), rows[-1].model)))


def glossary(board: Board) -> dict[str, str]:
    """A line on each model, suffix and group of a board."""
    records = sorted((row.first for row in board.rows), key=lambda record: record.finished_at)
    lines = {
        f"+{name}" if name == record.reranker else name: line
        for record in records
        for name, line in record.descriptions.items()
        if line
    }
    if any("fair_weight" in record.settings and "+fair" in record.model for record in records):
        lines["+fair"] = "Also trains with FairDGE's fairness loss, which evens out two item groups' losses."
    return (
        dict(sorted(lines.items(), key=lambda each: (each[0].startswith("+"), each[0])))
        | board.layout.group_lines()
    )


def method_paragraph(board: Board) -> str:
    kind = "the generated data set" if board.newest.facts.generated else "the data set"
    sentences = [
        f"The fingerprint of {kind} {board.dataset} is {board.newest.fingerprint[:12]}.",
        *board.layout.method(),
        budget_note(board),
        f"Figures are means and sample deviations over the finished runs ({_run_counts(board)} a model).",
        _versions(board),
    ]
    return " ".join(sentences)


def _run_counts(board: Board) -> str:
    counts = [len(row.finished) for row in board.rows]
    return str(counts[0]) if min(counts) == max(counts) else f"{min(counts)} to {max(counts)}"


def _versions(board: Board) -> str:
    records = [record for row in board.rows for record in row.records if "python" in record.environment]
    software: dict[str, dict[str, None]] = {}
    for environment in (record.environment for record in records):
        for name, version in {"Python": environment["python"], **environment["packages"]}.items():
            software.setdefault(name, {})[version] = None
    if not software:
        return ""
    versions = ", ".join(f"{name} {' and '.join(found)}" for name, found in software.items())
    return f"Run on {machines(records)} with {versions}."
