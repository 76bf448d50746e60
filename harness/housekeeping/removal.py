"""Remove trials, and the files that nothing needs. What a running command uses stays."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.errors import InputError, unknown_name
from harness.files import is_held, size_of
from harness.housekeeping.inventory import Entry, Inventory
from harness.results.commands import PLAN
from harness.results.store import Store

OWN_NAME = re.compile(r"[0-9a-f]{8,}(\.(safetensors|parquet|npz))?")
"""Any other file is the user's."""
FOLDERS = {
    "trained models": "weights",
    "prepared splits": "splits",
    "parts of trials": "parts",
    "cached tests": "cache",
    "notes of stopped commands": "commands",
    "unfinished writes": ".drafts",
}


@dataclass(frozen=True)
class Removal:
    inventory: Inventory
    trials: list[Entry]
    files: dict[str, list[Path]]
    """By what they are."""

    @property
    def paths(self) -> list[Path]:
        store = self.inventory.store
        trials = (store.trial_folder(entry.key) for entry in self.trials)
        return [*trials, *(path for paths in self.files.values() for path in paths)]

    @property
    def size(self) -> int:
        return sum(map(size_of, self.paths))


def of_rows(
    inventory: Inventory, labels: Sequence[str], datasets: Sequence[str] = (), protocols: Sequence[str] = ()
) -> Removal:
    """Their trials, the earlier results that they replaced, and the files that only those need."""
    entries = inventory.entries
    for kind, names, field in (
        ("data set", datasets, "dataset"),
        ("protocol", protocols, "protocol"),
        ("row", labels, "label"),
    ):
        known = {getattr(entry, field) for entry in entries}
        if unknown := [name for name in names if name not in known]:
            raise unknown_name(kind, unknown[0], known or ["(there are none)"])
        entries = [entry for entry in entries if not names or getattr(entry, field) in names]
    in_use = _in_use(inventory)
    if used := [entry for entry in entries if entry.key in in_use]:
        raise InputError(
            f"A running command uses {used[0].label}. Let it end or stop it, and then remove the row."
        )
    before = {path for paths in _unneeded(inventory, []).values() for path in paths}
    after = _unneeded(inventory, entries).items()
    return Removal(
        inventory, entries, {kind: [path for path in paths if path not in before] for kind, paths in after}
    )


def of_stale(inventory: Inventory) -> Removal:
    """The trials from other code, and every file that nothing needs."""
    in_use = _in_use(inventory)
    stale = [entry for entry in inventory.entries if entry.state == "stale" and entry.key not in in_use]
    return Removal(inventory, stale, _unneeded(inventory, stale))


def carry_out(agreed: Removal, plan: Callable[[Inventory], Removal]) -> None:
    """The folder may have changed while the user was asked, so it removes only what `plan` still names."""
    store, paths = agreed.inventory.store, set(agreed.paths)
    with store.lock("write"):
        inventory = Inventory(store)
        trials = [entry for entry in plan(inventory).trials if store.trial_folder(entry.key) in paths]
        gone = {entry.key for entry in trials}
        files = [path for each in _unneeded(inventory, trials).values() for path in each if path in paths]
        _forget(inventory, gone)
        for path in (*map(store.trial_folder, gone), *files):
            store.discard(path)


def _in_use(inventory: Inventory) -> set[str]:
    running = [command.record for command in inventory.commands if command.is_running]
    searches = [each for each in inventory.searches if any(each.id in record.searches for record in running)]
    keys = {key for search in searches for candidate in search.candidates for key in candidate.keys}
    return keys.union(*(record.keys for record in running))


def _successors(inventory: Inventory, gone: Collection[str]) -> dict[str, list[str]]:
    """For each removed trial, those that stay in its row's lineage."""
    successors: dict[str, list[str]] = {key: [] for key in gone}
    for row in inventory.rows:
        successors |= dict.fromkeys(row.keys.intersection(gone), sorted(row.keys.difference(gone)))
    return successors


def _unneeded(inventory: Inventory, removed: Sequence[Entry]) -> dict[str, list[Path]]:
    """Once these trials are gone."""
    store, needed = inventory.store, _needed(inventory, {entry.key for entry in removed})
    found = {kind: _own_paths(store, folder) for kind, folder in FOLDERS.items()}
    found["damaged results"] = [
        path for path in _own_paths(store, "results") if store.record(path.name) is None
    ]
    found["searches"] = [store.search_folder(search.id) for search in inventory.searches]
    return {
        kind: [path for path in paths if path not in needed and not is_held(path)]
        for kind, paths in found.items()
    }


def _needed(inventory: Inventory, gone: Collection[str]) -> set[Path]:
    """By the other trials, and by the commands that run or can go on."""
    store, staying = inventory.store, [entry for entry in inventory.entries if entry.key not in gone]
    keys, successors = {entry.key for entry in staying}, _successors(inventory, gone)
    to_run = {entry.key for entry in staying if entry.state not in ("done", "stale")}
    commands = [
        command
        for command in inventory.commands
        if command.is_running or any(to_run.intersection(each.seeds) for each in command.record.unfinished)
    ]
    data = {name for entry in staying for name in (entry.record.content, entry.record.features) if name}
    data |= {name for command in commands if command.is_running for name in command.record.data}
    fits = {
        name
        for command in commands
        for each in command.record.unfinished
        if keys.intersection(each.seeds)
        for name in each.fits
    }
    searches = {name for command in commands for name in command.record.searches}
    for search in inventory.searches:
        tried = (key for candidate in search.candidates for key in candidate.keys)
        chosen = (key for selection in search.without(successors).selections for key in selection.keys)
        if not keys.isdisjoint([*tried, *chosen]):
            searches.add(search.id)
    return {
        *map(store.trial_folder, keys),
        *map(store.search_folder, searches),
        *map(store.parts_folder, to_run),
        *map(store.data_file, data),
        *map(store.weights_file, fits),
        *(path for entry in staying for path in store.weights_files(entry.record)),
        *(store.cache_file(row.id) for row in inventory.rows if row.first.key in keys),
        *(command.folder for command in commands),
    }


def _own_paths(store: Store, folder: str) -> list[Path]:
    return [path for path in store.folder.glob(f"{folder}/*") if OWN_NAME.fullmatch(path.name)]


def _forget(inventory: Inventory, gone: Collection[str]) -> None:
    """Take the trials out of the suites, the searches and the stopped commands."""
    store, successors = inventory.store, _successors(inventory, gone)
    for suite in store.suites():
        if (smaller := suite.without(successors)) != suite:
            store.write_text(store.suite_file(suite.name), smaller.model_dump_json(indent=1))
    for search in inventory.searches:
        if (changed := search.without(successors)) != search:
            store.write_text(store.search_file(search.id), changed.model_dump_json(indent=1))
    for command in inventory.commands:
        if not command.is_running:
            for each in command.record.unfinished:
                each.seeds = {key: seed for key, seed in each.seeds.items() if key not in gone}
            store.write_text(command.folder / PLAN, command.record.model_dump_json())
