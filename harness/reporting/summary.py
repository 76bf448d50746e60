"""What a table shows, in a few plain sentences."""

from harness.reporting.stats.comparisons import TOP_MARK, UNSURE_MARK, PairedTests
from harness.reporting.tables.notes import MOST_NAMES, names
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
    tied, unsure = ([row for row in rivals[1:] if marks.get(row) == mark] for mark in (TOP_MARK, UNSURE_MARK))
    doubts = [f"{_listed(tied)} cannot be told from it"] if tied else []
    doubts += [f"there are too few runs to rule out {_listed(unsure)}"] if unsure else []
    if not marks:
        doubts = ["its lead could not be tested"]
    verdict = f"but {', and '.join(doubts)}" if doubts else "and its lead is significant"
    return f"The {quality} is {first.model} ({value}), {verdict}."


def _against_reference(tests: PairedTests) -> str:
    board = tests.board
    name, metric = board.task.reference_model, board.sample.accuracy_metric
    reference = board.reference
    if reference is None:
        return f"There is no {name} row to show whether any of these scores is good."
    if not (others := [row for row in board.having(metric) if row is not reference]):
        return ""
    tested = tests.compare(metric, reference, others)
    if not (better := [each.row for each in tested if each.verdict == "better" and not each.users_only]):
        return f"No row is shown to be more accurate than {name}."
    return f"{_listed(better)} {'is' if len(better) == 1 else 'are'} significantly more accurate than {name}."


def _listed(rows: list[Row]) -> str:
    if len(rows) > MOST_NAMES:
        return f"{len(rows)} other rows"
    return " and ".join(filter(None, (names(rows[:-1]), rows[-1].model)))
