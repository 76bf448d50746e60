"""The paragraph that states how a board's numbers came about."""

from harness.reporting.boards import Board
from harness.reporting.tables.notes import budget_note
from harness.results.record import CPU


def method_paragraph(board: Board) -> str:
    kind = "the generated data set" if board.sample.facts.generated else "the data set"
    sentences = [
        f"The fingerprint of {kind} {board.dataset} is {board.sample.fingerprint[:12]}.",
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
    machines = dict.fromkeys(
        record.environment["processor"] if device == CPU else device
        for record in records
        for device in record.devices or [CPU]
    )
    versions = ", ".join(f"{name} {' and '.join(found)}" for name, found in software.items())
    return f"Run on {' and '.join(machines)} with {versions}."
