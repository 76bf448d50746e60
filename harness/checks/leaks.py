"""Replay a log under `live` twice, with other events from one step on, and compare the lists up to there."""

from dataclasses import replace

import numpy as np

from harness.checks.outcomes import CheckFailed, NotApplicable
from harness.data.log import Log
from harness.errors import InputError
from harness.methods.method import Method
from harness.plan.trial import Trial
from harness.results.record import answer_name
from harness.run.assembly import run_trial
from harness.tasks.base import VALID, Dataset
from harness.tasks.ranking.heldout import FULL
from harness.tasks.ranking.preparation import PreparedRanking, prepare
from harness.tasks.ranking.settings import RankingSettings
from harness.tasks.ranking.training_data import Features

STEPS = 4
ListsByStep = dict[tuple[int, str], list[str]]
"""The items, by the number of events before the step and by user."""


def changed_lists(method: Method, log: Log, features: Features | None, seed: int = 0) -> tuple[int, int]:
    """How many lists of the validation period differ, and how many were compared."""
    repeats = RankingSettings().resolved(log).repeats
    log = replace(log.with_repeats() if repeats == "keep" else log, repeats=None, groups=None)
    # The slope labeller finds every group in a small log too.
    settings = RankingSettings(protocol="live", repeats=repeats, snapshots=4, labeller="slope")
    try:
        step = max(1, prepare(log, settings).facts.events[VALID] // STEPS)
    except InputError as reason:
        raise NotApplicable(str(reason)) from None
    settings, random = settings.model_copy(update={"step": step}), np.random.default_rng(seed)
    prepared = prepare(log, settings)
    part = prepared.periods[0].valid
    assert part and part.stream and part.stream.times is not None and part.observed is not None
    observed = int(random.choice(np.unique(part.observed)[:STEPS]))
    other = prepare(_changed_from(log, part.stream.times[observed], random), settings)

    if method.trains:  # With one validation, the later events choose no epoch.
        method = method.with_settings({"epochs": 2, "eval_every": 2})
    first, second = (_lists(method, each, features) for each in (prepared, other))
    compared = [key for key in first.keys() & second.keys() if key[0] <= observed]
    return sum(first[key] != second[key] for key in compared), len(compared)


def _changed_from(log: Log, time: int, random: np.random.Generator) -> Log:
    """The later events get each other's items and ratings, and a quarter of their users and items are new."""
    events = log.events.copy()
    later = np.flatnonzero(events["time"] >= time)
    for column in events.columns.intersection(["item", "rating"]):
        events.loc[later, column] = events[column].to_numpy()[random.permutation(later)]
    for column in ("user", "item"):
        renamed = random.choice(later, len(later) // 4, replace=False)
        events.loc[renamed, column] = "another " + events.loc[renamed, column]
    return replace(log, events=events)


def _lists(method: Method, prepared: PreparedRanking, features: Features | None) -> ListsByStep:
    result = run_trial(Trial(Dataset("check", prepared, features=features), method, stage="search"))
    if result.record.failed:
        raise CheckFailed(result.record.traceback)
    period, lists = prepared.periods[0], result.answers[answer_name(0, VALID, FULL)]
    part = period.valid
    assert part and part.stream and part.observed is not None
    keys = zip(part.observed.tolist(), part.user_ids(period.training), strict=True)
    return {key: part.stream.item_ids[row[row >= 0]].tolist() for key, row in zip(keys, lists, strict=True)}
