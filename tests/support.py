"""Small builders that the tests share."""

import signal
import textwrap
import time
from functools import cache

import pandas as pd
import psutil
import torch

from harness.data.generator import generate_log
from harness.data.log import Log
from harness.methods.method import find_method
from harness.tasks.ranking.prepared import prepare
from harness.tasks.ranking.settings import FairSettings, RankingSettings
from harness.tasks.ranking.view import RankingView
from harness.trials.trial import Dataset, Trial, run_trial


def make_log(rows, **fields):
    """A log from (user, item, time) tuples."""
    events = pd.DataFrame(rows, columns=["user", "item", "time"]).astype({"user": str, "item": str})
    return Log("test", events, **fields)


def ranking_data(log, protocol="paper", **settings):
    return prepare(log, RankingSettings(protocol=protocol, **settings))


@cache
def small_data(protocol="paper"):
    """120 users, about 150 items and 4 snapshots, with all three groups."""
    return ranking_data(generate_log(120, 160, 2400), protocol, snapshots=4)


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


def run_without_ray(out, limit=None, **options):
    """Carry out a command's backlog in this process. Returns the work and the trials that had to run."""
    from harness.api.running import Work
    from harness.execution.runner import make_backlog

    work = Work(out=out, **options)
    work.store.create()
    backlog, ran = make_backlog(work.plan, work.searches, work.store), []
    while backlog.pending and len(ran) != limit:
        ran.append(backlog.pending.popleft())
        backlog.finish(run_trial(ran[-1]))
    return work, ran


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
