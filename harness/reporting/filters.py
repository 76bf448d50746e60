"""Find the stored rows that a user names."""

from collections.abc import Callable, Sequence

from harness.errors import InputError, unknown_name
from harness.results.rows import Row, read_rows
from harness.results.store import Store
from harness.settings import as_list

Names = str | Sequence[str] | None
MOST_LISTED = 6


def select_rows(
    store: Store, dataset: Names = None, protocol: Names = None, model: Names = None, suite: Names = None
) -> list[Row]:
    """The stored rows that pass every filter. A bare name also matches its variants."""
    rows = read_rows(store)
    if not rows:
        raise InputError(nothing_stored(store))
    filters: list[tuple[str, Names, Callable[[Row], Sequence[str]]]] = [
        ("data set", dataset, lambda row: (row.dataset, row.first.dataset)),
        ("protocol", protocol, lambda row: (row.protocol,)),
        ("model", model, lambda row: (row.model, row.variant.name, row.first.model)),
        ("suite", suite, lambda row: row.suites),
    ]
    chosen = rows
    for kind, names, names_of in filters:
        if wanted := as_list(names):
            known = {name for row in rows for name in names_of(row)}
            spelt = {_spelling(kind, name, known) for name in wanted}
            chosen = [row for row in chosen if spelt.intersection(names_of(row))]
    if not chosen:
        raise InputError(f"No result in {store.folder} passes all of these filters. Drop one of them.")
    return chosen


def one_row(store: Store, model: str, dataset: str | None, protocol: str | None) -> Row:
    """The finished row with this label, or the only variant of this model."""
    rows = select_rows(store, dataset, protocol, model)
    rows = [row for row in rows if row.model == model] or rows
    rows = [row for row in rows if row.dataset == dataset] or rows
    if len(rows) > 1:
        found = "; ".join(f"{row.model} on {row.dataset} ({row.protocol})" for row in rows[:MOST_LISTED])
        raise InputError(
            f"{model} could mean {len(rows)} rows, such as {found}. Give its label, --dataset or --protocol."
        )
    if not rows[0].finished:
        raise InputError(f"Every run of {rows[0].model} failed.")
    return rows[0]


def named_rows(rows: list[Row], labels: Sequence[str], against: str | None = None) -> list[Row]:
    """Those with exactly these labels, and the one that they are compared with. All, if there are none."""
    for label in labels:
        if label not in (known := {row.model for row in rows}):
            raise unknown_name("row", label, known)
    rival = (against or "").lower()
    return [
        row
        for row in rows
        if not labels
        or row.model in labels
        or rival in map(str.lower, (row.model, row.variant.name, row.first.model))
    ]


def _spelling(kind: str, name: str, known: set[str]) -> str:
    for spelling in (name, name.lower()):
        if spelling in known:
            return spelling
    raise unknown_name(kind, name, known or ["(there are none)"])


def nothing_stored(store: Store) -> str:
    if not store.folder.is_dir():
        return f"There is no folder {store.folder}. Name the folder of your results with --out."
    readable = "readable " if store.damaged else ""
    return f"{store.folder} holds no {readable}test results yet. `harness run` writes them."
