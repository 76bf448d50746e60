"""Small builders that the tests share."""

import signal
import textwrap
import time
from contextlib import redirect_stderr
from dataclasses import replace
from functools import cache
from io import StringIO
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil
import torch

from harness.api import checked_plan
from harness.data.generator import generate_log
from harness.data.log import Log
from harness.methods.lookup import find_method
from harness.plan.options import Options, SearchOptions
from harness.plan.trial import Trial
from harness.run.assembly import run_trial
from harness.run.driver import Driver
from harness.run.runner import preview, run_plan
from harness.tasks.base import Dataset, Prepared
from harness.tasks.ranking.training_data import TrainingData
from harness.tasks.ranking.view import FairSettings, RankingView
from harness.tasks.registry import TASKS

ROOT = Path(__file__).parents[1]


class FirstPeriod(Prepared):
    """Prepared data that also has the fields of its first period."""

    def __getattr__(self, name):
        return getattr(self.periods[0], name)


def make_log(rows, **fields):
    """A log from (user, item, time) tuples."""
    events = pd.DataFrame(rows, columns=["user", "item", "time"]).astype({"user": str, "item": str})
    return Log("test", events, **fields)


def ranking_data(log, protocol="paper", **settings):
    return prepared("ranking", log, protocol=protocol, **settings)


def rating_data(log, **settings):
    return prepared("rating", log, **settings)


def prepared(task, log, **settings):
    return FirstPeriod(**vars(TASKS[task].prepare(log, TASKS[task].settings_type(**settings))))


def small_log():
    return generate_log(120, 160, 2400)


@cache
def small_data(protocol="paper"):
    """120 users, about 150 items and 4 snapshots, with all three groups."""
    return ranking_data(small_log(), protocol, snapshots=4, labeller="slope")


def build_model(name, training=None, seed=0, **settings):
    """A ranking model on `training`, which is a TrainingData and by default the small data set's."""
    method = find_method(name, settings)
    fair = FairSettings(**method.fair_settings) if method.fair else None
    view = RankingView(training or small_data().training, fair=fair)
    torch.manual_seed(seed)
    return method.build(view)


def run(name, prepared=None, seed=0, stage="final", repeat="seeds", **settings):
    """The result of a trial that must not fail. `stage="search"` leaves the test set alone."""
    dataset = Dataset("test", prepared or small_data())
    result = run_trial(Trial(dataset, find_method(name, settings), seed, repeat, stage))
    assert not result.record.failed, result.record.traceback
    return result


def plan_of(suite=None, **options):
    """As `harness.run` makes it, or with `trials` as `harness.search` does."""
    kind = SearchOptions if "trials" in options else Options
    return checked_plan(kind.of({"suite": suite, "in_process": True} | options))


def run_here(out, limit=None, **options):
    """A command in this process, without MLflow. Ctrl-C comes after `limit` fits.

    Returns what it worked with, and the trials that it ended.
    """
    plan, fits, drivers = plan_of(out=out, **options), [], []
    start = Driver.fit_started

    def watch(driver, fit):
        drivers.append(driver)
        if len(fits) == limit:
            raise KeyboardInterrupt
        fits.append(fit)
        start(driver, fit)

    with patch.object(Driver, "fit_started", watch), redirect_stderr(StringIO()):
        try:
            scheduler = run_plan(plan)
        except KeyboardInterrupt:
            if len(fits) != limit:
                raise
            scheduler = drivers[0].scheduler
    trials = {trial.key: trial for fit in fits for trial in fit.trials}
    ran = [trials[key] for key in scheduler.records if key in trials]
    searches = scheduler.distinct_searches
    return SimpleNamespace(plan=plan, store=scheduler.store, searches=searches, fits=fits), ran


def states(plan):
    """Of the trials of a dry run."""
    return [trial.state for trial in preview(plan)[0]]


def write_model(folder, source, name="my_model.py"):
    """A plug-in file with the usual imports."""
    path = folder / name
    header = (
        "import torch\nfrom harness.model import *\nfrom harness.baselines.popularity import ItemScorer\n"
    )
    path.write_text(header + textwrap.dedent(source))
    return path


def hear_ctrl_c():
    # A test run that was started in the background passes on an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def assert_all_end(processes):
    deadline = time.monotonic() + 10
    while alive := list(filter(is_alive, processes)):
        assert time.monotonic() < deadline, [process.as_dict(["pid", "cmdline"]) for process in alive]
        time.sleep(0.05)


def with_groups(codes, training=None):
    training = training or small_data().training
    return replace(training, item_groups=training.item_groups.with_members(codes))


def graph_data(n_users, n_items, users, items, windows=None, n_snapshots=0):
    ids = {"user_ids": np.arange(n_users), "item_ids": np.arange(n_items), "head": np.zeros(n_items, bool)}
    order = np.arange(len(users))
    return TrainingData(
        users=users, items=items, in_time_order=order, windows=windows, n_snapshots=n_snapshots, **ids
    )


def sequence_view(sequences, days=None, n_items=None):
    """A view of each user's items in order, on these days or else a day apart."""
    users = np.repeat(np.arange(len(sequences)), list(map(len, sequences)))
    items = np.concatenate(sequences)
    times = np.concatenate(days or [np.arange(len(each)) for each in sequences]) * 86_400 * 10**9
    order = np.lexsort((items, users))
    data = graph_data(len(sequences), n_items or items.max() + 1, users[order], items[order], 0 * users, 1)
    return RankingView(replace(data, times=times[order], in_time_order=times[order].argsort(stable=True)))
