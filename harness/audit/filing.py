"""File lists that were made elsewhere as a leaderboard row."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.audit.leaks import refuse_leaks
from harness.audit.placing import place
from harness.data.log import Log
from harness.data.spec import ReadSettings
from harness.errors import InputError
from harness.export.tracking.sync import sync
from harness.plugins.hashing import digest, harness_files, harness_hash
from harness.results.commands import CommandRecord, claiming
from harness.results.manifests import SuiteRecord
from harness.results.record import Record, Result, answer_name
from harness.results.scores import add_test
from harness.results.store import Store
from harness.tasks.base import TEST, Dataset
from harness.tasks.flat import array_hash
from harness.tasks.ranking.heldout import FULL, LIST_LENGTH, SAMPLED, Period
from harness.tasks.ranking.preparation import PreparedRanking, prepare
from harness.tasks.ranking.settings import RankingSettings

SUITE = "one-off"
SCORING = frozenset({"harness.tasks.ranking.task", "harness.results.scores", "harness.audit.placing"})


def file_lists(
    out: str | Path,
    name: str,
    seed: int,
    log: Log,
    reading: ReadSettings,
    settings: RankingSettings,
    entries: pd.DataFrame,
    sampled: pd.DataFrame | None,
    folds_are_given: bool,
) -> list[str]:
    """Returns notes on where the row stands."""
    notes = []
    folds = settings.resolved(log).folds or 1
    if folds > 1 and entries["period"].nunique() == 1 and not folds_are_given:
        settings = settings.model_copy(update={"folds": 1})
        notes.append(
            "The lists are for the last period alone, so their rivals are the runs with --set folds=1. "
            f"To join the table of {folds} periods, give lists for each, with a column `period`."
        )
    if not settings.refit:
        raise InputError("Lists that were made elsewhere have no fit to keep, so remove refit=false.")
    prepared = prepare(log, settings)
    dataset = Dataset.of(log.name, prepared, reading, settings)
    if sampled is not None and SAMPLED not in prepared.scopes:
        raise InputError("--sampled-lists is for --protocol paper.")
    if sampled is None and SAMPLED in prepared.scopes:
        notes.append(
            "It has the full/ metrics only. For the sampled/ ones, rank candidates.csv as --sampled-lists."
        )
    answers, depth = _answers(prepared, {FULL: entries} | ({} if sampled is None else {SAMPLED: sampled}))
    # Under `paper`, the export's validation items may be listed.
    later_items = log.events["item"].unique() if settings.protocol == "strict" else []
    refuse_leaks(_by_period(prepared, entries), np.asarray(later_items))

    files = harness_files(SCORING)
    identity: dict[str, Any] = dataset.identity | {
        "model": name,
        "seed": seed,
        "code_hash": harness_hash(files),
        "stage": "final",
    }
    record = Record(
        **dataset.description | identity,
        key=digest(identity),
        base_model=name,
        filed=True,
        depth=None if depth == LIST_LENGTH else depth,
        code_files=files,
        harness_hash=identity["code_hash"],
        started_at=time.time(),
        finished_at=time.time(),
    )
    add_test(result := Result(record), prepared, answers)
    store = Store(out)
    store.create()
    _require_free(store, result)
    with claiming(store, CommandRecord(name=SUITE, keys=[record.key], data=[prepared.content])):
        store.save_data(prepared.content, prepared.arrays())
        store.save(result)
        store.add_to_suite(SuiteRecord(name=SUITE, keys=[record.key]))
    sync(store)
    return [f"Filed as {name}, seed {seed}, in {store.folder}.", *notes]


def _by_period(prepared: PreparedRanking, entries: pd.DataFrame) -> dict[int, tuple[pd.DataFrame, Period]]:
    """Each test period with its lists, by its number."""
    tested = {number: period for number, period in enumerate(prepared.periods) if period.test is not None}
    given = sorted(entries["period"].unique().tolist())
    if given != list(tested) and not len(given) == len(tested) == 1:
        raise InputError(
            f"The table has {len(tested)} test periods, so the lists need a column `period` with each of "
            f"{list(tested)}. They have {given if any(given) else 'none'}. --set folds=N changes the table."
        )
    return {
        number: (entries[entries["period"] == own_number], period)
        for own_number, (number, period) in zip(given, tested.items(), strict=True)
    }


def _answers(
    prepared: PreparedRanking, by_scope: dict[str, pd.DataFrame]
) -> tuple[dict[str, np.ndarray], int]:
    answers, depths = {}, []
    for scope, entries in by_scope.items():
        for number, (own, period) in (tested := _by_period(prepared, entries)).items():
            placed = place(own, period, scope == SAMPLED)
            assert period.test is not None
            if len(missing := np.delete(period.test.users, placed.listed)):
                where = f" in period {number}" if len(tested) > 1 else ""
                raise InputError(
                    f"A row has to rank for every test user, and {len(missing):,} have no list{where}, "
                    f"such as {period.training.user_ids[missing[0]]!r}."
                )
            answers[answer_name(number, TEST, scope)] = placed.lists
            depths.append(placed.depth)
    return answers, min(depths)


def _require_free(store: Store, result: Result) -> None:
    record = result.record
    if any(each.model == record.model and not each.filed for each in store.records()):
        raise InputError(f"{store.folder} already has a model called {record.model}. Choose another --name.")
    if store.find(record.key) and array_hash(store.answers(record.key)) != array_hash(result.answers):
        raise InputError(
            f"Other lists are filed as {record.model}, seed {record.seed}. Pass --seed for "
            f"another run of it, choose another --name, or remove the row with `harness rm`."
        )
