"""The paragraph that states how a board's numbers came about."""

from harness.reporting.boards import Board
from harness.reporting.tables.notes import budget_note


def method_paragraph(board: Board) -> str:
    kind = "the generated data set" if board.sample.facts.get("generated") else "the data set"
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
    environments = [
        record.environment for row in board.rows for record in row.records if "python" in record.environment
    ]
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
