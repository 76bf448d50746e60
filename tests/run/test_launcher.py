"""The process that starts a worker's fits. It needs no Ray."""

import pickle
import sys

import psutil
import pytest

from harness.methods.lookup import find_method
from harness.plan.trial import Trial
from harness.run.fit import Fit
from harness.run.launcher import Finished, Launcher, Order
from harness.run.shipping import pack, unpack
from harness.tasks.base import Dataset, Prepared
from support import assert_all_end, run, small_data, write_model

MODELS = """
import os, signal, subprocess, sys, time

LOADED_BEFORE = getattr(sys, "was_loaded", False)
sys.was_loaded = True

class Tells(Model):
    def scorer(self):
        print(LOADED_BEFORE, repr(os.environ["CUDA_VISIBLE_DEVICES"]))
        return ItemScorer(torch.ones(self.view.n_items))

class Parent(Model):
    def scorer(self):
        print(subprocess.Popen(["sleep", "100"], start_new_session=True).pid)
        # This one holds the fit's pipe, since C's fork runs none of Python's handlers.
        import ctypes
        if (child := ctypes.PyDLL(None).fork()) == 0:
            time.sleep(100)
        print(child)
        self.end()
        return ItemScorer(torch.ones(self.view.n_items))
    def end(self):
        pass

class Dies(Parent):
    def end(self):
        os.kill(os.getpid(), signal.SIGKILL)

class Hangs(Parent):
    def end(self):
        time.sleep(100)
"""


@pytest.fixture(scope="module")
def launcher():
    launcher = Launcher()
    yield launcher
    launcher.close()


def pieces_of(name, protocol="paper", **settings):
    dataset = Dataset(
        "test", Prepared(**{k: v for k, v in vars(small_data(protocol)).items() if k != "content"})
    )
    trial = Trial(dataset, find_method(name, settings))
    assert trial.key
    pickled, shared = pack(Fit((trial,), 0))
    return [pickled, *map(pickle.dumps, shared)]


def launch(launcher, name, gpus=(), timeout=None, report_seconds=0, **settings):
    pieces = list(map(memoryview, pieces_of(name, **settings)))
    return list(launcher.run(Order([], [], gpus, 1, timeout, report_seconds), pieces))


def test_reports_that_follow_too_soon_are_dropped_and_the_result_keeps_its_whole_curve(launcher):
    *reports, ending = launch(launcher, "mf", report_seconds=3600, epochs=5, eval_every=1)
    assert [report["epoch"] for report in reports] == [1] and ending.last_report["epoch"] == 5
    assert list(pickle.loads(ending.result).parts[0].curves["epoch"]) == [1, 2, 3, 4, 5]


def test_each_validation_is_reported_once_with_the_numbers_of_this_process(launcher):
    *reports, ending = launch(launcher, "mf", epochs=5, eval_every=2)
    expected = run("mf", epochs=5, eval_every=2).curves.dropna().to_dict("records")
    assert [*reports, ending.last_report] == expected and len(expected) == 3
    (ending,) = launch(launcher, "ease")
    assert ending.last_report["valid/sampled/ndcg_20"] == run("ease").record.validation["sampled/ndcg_20"]


def test_a_fit_starts_clean_and_sees_only_its_own_gpu(launcher, tmp_path):
    model = f"{write_model(tmp_path, MODELS)}:Tells"
    endings = [launch(launcher, model, gpus)[-1] for gpus in (["3"], [])]
    assert [each.log.splitlines()[0] for each in endings] == ["False '3'", "False ''"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the launcher")
@pytest.mark.parametrize("name", ["Parent", "Dies", "Hangs"])
def test_a_fit_ends_with_all_its_children(launcher, tmp_path, name):
    (ending,) = launch(
        launcher, f"{write_model(tmp_path, MODELS)}:{name}", timeout=2 if name == "Hangs" else 60
    )
    if name == "Parent":
        assert isinstance(ending, Finished)
    else:
        assert (ending.cause, ending.timed_out) == (("", True) if name == "Hangs" else ("Killed", False))
    children = list(map(int, ending.log.split()))
    assert len(children) >= 2
    assert_all_end([psutil.Process(pid) for pid in children if psutil.pid_exists(pid)])


def test_a_fits_process_gets_no_other_period():
    periods = unpack(pieces_of("popularity", "strict")).trials[0].dataset.prepared.periods
    assert periods[0].valid is not None and periods[1:] == (None, None, None)
