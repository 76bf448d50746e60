"""Every trial of an output folder, with its row and its state."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd

from harness.errors import InputError
from harness.files import size_of
from harness.messages import slow_step
from harness.reporting.costs import COSTS, costs_of
from harness.results.commands import Unfinished, read_commands
from harness.results.record import Record
from harness.results.rows import read_rows
from harness.results.store import Store
from harness.results.versions import CodeCheck, configuration_of, group_by

State = Literal["done", "running", "waiting", "stopped", "failed", "stale"]
COLUMNS = [
    "dataset",
    "protocol",
    "model",
    "stage",
    "seed",
    "state",
    "key",
    "disk",
    "epochs",
    "error",
    "settings",
]


class Entry(NamedTuple):
    dataset: str
    protocol: str
    label: str
    seed: int
    state: State
    key: str
    record: Record
    """For a trial without a result, one that says only what it is to run."""


class Inventory:
    """The folder as it is when this is made."""

    @slow_step("Reading the results")
    def __init__(self, store: Store) -> None:
        if not ((store.folder / "id").is_file() and (store.folder / "results").is_dir()):
            raise InputError(f"{store.folder} is not a folder of results. Name yours with --out.")
        self.store, self._check = store, CodeCheck(store.folder)
        # Commands come first, so that a trial which ends meanwhile is found in one or the other.
        self.commands = read_commands(store)
        self.records = {record.key: record for record in store.records()}
        self.rows, self.searches = read_rows(store), store.searches()
        # The first row of a lineage speaks for the results that it has replaced.
        self._row_of = {
            key: row for row in sorted(self.rows, key=lambda row: not row.stale) for key in row.keys
        }
        self._row_of |= {record.key: row for row in self.rows for record in row.records}

    @cached_property
    def entries(self) -> list[Entry]:
        found = {entry.key: entry for entry in (*self._finals(), *self._search_trials())}
        for command in sorted(self.commands, key=lambda command: command.is_running):
            for unfinished in command.record.unfinished:
                for entry in self._unfinished(unfinished, command.is_running, command.fitting):
                    stored = self.records.get(entry.key)
                    is_redone = stored and command.is_running and stored.finished_at < entry.record.started_at
                    if is_redone or not stored:
                        found[entry.key] = entry
        return sorted(found.values(), key=lambda entry: entry[:4])

    @cached_property
    def disk(self) -> dict[str, int]:
        """Bytes by trial. A trained model counts for the first of those that share it."""
        counted, sizes = set[Path](), {}
        for entry in self.entries:
            paths = [self.store.parts_folder(entry.key)]
            if entry.key in self.records:
                paths = [self.store.trial_folder(entry.key), *self.store.weights_files(entry.record)]
            sizes[entry.key] = sum(size_of(path) for path in paths if path not in counted)
            counted.update(paths)
        return sizes

    def seconds(self, entry: Entry) -> float:
        return entry.record.seconds.get("total", 0.0)

    def _finals(self) -> Iterator[Entry]:
        current = {record.key for row in self.rows if not row.stale for record in row.records}
        for key, record in self.records.items():
            if row := self._row_of.get(key):
                state = _state(record, key not in current)
                yield Entry(row.dataset, row.protocol, row.model, record.seed, state, key, record)

    def _search_trials(self) -> Iterator[Entry]:
        models = {
            key: each.model
            for each in self.searches
            for candidate in each.candidates
            for key in candidate.keys
        }
        for same in group_by(
            (each for each in self.records.values() if each.stage == "search"), configuration_of
        ):
            for version in self._check.versions(same):
                for each in version.records:
                    label, state = (
                        f"search {models.get(each.key, each.model)}",
                        _state(each, version.state == "other"),
                    )
                    yield Entry(each.dataset, each.protocol, label, each.seed, state, each.key, each)

    def _unfinished(self, unfinished: Unfinished, is_running: bool, fitting: list[str]) -> Iterator[Entry]:
        record = unfinished.record
        row = next((self._row_of[key] for key in unfinished.row_keys if key in self._row_of), None)
        dataset, label = (row.dataset, row.model) if row else (record.dataset, unfinished.label)
        state: State = "waiting"
        if not is_running:
            state = "stale" if self._check.versions([record])[0].state == "other" else "stopped"
        for key, seed in unfinished.seeds.items():
            yield Entry(
                dataset, record.protocol, label, seed, "running" if key in fitting else state, key, record
            )


def _state(record: Record, is_stale: bool) -> State:
    if is_stale:
        return "stale"
    return "failed" if record.failed else "done"


def list_trials(out: Path | str = "runs") -> pd.DataFrame:
    """One line a trial: its row, state, costs and settings, its test metrics and those under `valid/`."""
    inventory = Inventory(Store(out))

    def line(entry: Entry) -> dict[str, Any]:
        record = entry.record
        about = (*entry[:3], record.stage, entry.seed, entry.state, entry.key, inventory.disk[entry.key])
        values: dict[str, Any] = dict(
            zip(COLUMNS, (*about, record.epochs_run, record.error, record.settings), strict=True)
        )
        values |= dict.fromkeys(COSTS, float("nan")) | costs_of(record) | record.metrics
        return values | {f"valid/{name}": value for name, value in record.validation.items()}

    lines = list(map(line, inventory.entries))
    return pd.DataFrame(lines) if lines else pd.DataFrame(columns=[*COLUMNS, *COSTS])
