import os
import subprocess
import sys

import pandas as pd
import pytest
import torch

from harness.methods.lookup import find_method
from harness.plan.trial import Trial
from harness.run.assembly import run_trial
from harness.tasks.base import Dataset
from support import ROOT, ranking_data, run, small_data, small_log, write_model

# Its scores are the validation items at one epoch, and the test items at another.
ORACLE = """
from support import small_data

class Table(Scorer):
    def __init__(self, scores):
        self.scores = scores
    def block(self, users):
        return self.scores[users]

class Oracle(Model):
    Config = TrainingConfig
    def __init__(self, config, view):
        super().__init__(config, view)
        self.register_buffer("epoch", torch.tensor(0))
    def train_epoch(self):
        self.epoch += 1
        return {"loss": 1.0}
    def scorer(self):
        scores = torch.zeros(self.view.n_users, self.view.n_items)
        if part := {2: small_data().valid, 4: small_data().test}.get(int(self.epoch)):
            scores[part.users, part.targets.indices] = 1
        return Table(scores)
"""


def attempt(name, **settings):
    return run_trial(Trial(Dataset("test", small_data()), find_method(name, settings)))


def test_the_epoch_that_wins_on_validation_is_tested(tmp_path):
    record = run(f"{write_model(tmp_path, ORACLE)}:Oracle", epochs=5, eval_every=1, patience=0).record
    assert (record.selected_epoch, record.epochs_run) == (2, 5)
    assert record.validation["sampled/hr_1"] == 1 and record.metrics["sampled/hr_1"] < 0.1


def test_patience_counts_epochs_since_the_best(tmp_path):
    result = run(f"{write_model(tmp_path, ORACLE)}:Oracle", epochs=50, eval_every=2, patience=6)
    assert result.record.epochs_run == 8
    assert result.curves.dropna()["epoch"].tolist() == [2, 4, 6, 8]


def test_a_search_trial_has_no_test_result():
    result = run("gcn", stage="search", epochs=2)
    assert result.record.validation and not result.record.metrics and result.details.empty


def test_how_often_it_validates_does_not_change_training():
    often, rarely = (run("gcn", epochs=6, eval_every=every).curves["train/loss"] for every in (1, 6))
    pd.testing.assert_series_equal(often, rarely, check_exact=True)


def test_identical_runs_share_their_start_and_seeds_do_not():
    def losses(seed, repeat):
        return run("gcn", seed=seed, repeat=repeat, epochs=30).curves["train/loss"].tolist()

    first, second = losses(0, "identical"), losses(1, "identical")
    assert first == losses(0, "identical") and first != second
    assert first[0] == pytest.approx(second[0], rel=1e-5)
    assert losses(0, "seeds")[0] != pytest.approx(losses(1, "seeds")[0], rel=1e-5)


def test_a_divergence_is_recorded_with_its_epoch():
    result = attempt("mf", lr=1e30, epochs=10)
    assert result.record.status == "diverged" and "at epoch 2" in result.record.error
    assert not result.record.metrics and len(result.curves) == 1


def test_a_crash_keeps_the_users_traceback(tmp_path):
    path = write_model(tmp_path, "class Bad(Encoder):\n    def encode(self):\n        return 1 / 0\n")
    record = attempt(f"{path}:Bad").record
    assert record.status == "crashed" and record.error == "ZeroDivisionError: division by zero"
    assert str(path) in record.traceback and "training.py" not in record.traceback


def test_fair_fails_on_a_model_that_ignores_the_tasks_loss(tmp_path):
    assert (
        "never calls view.loss"
        in attempt(f"{write_model(tmp_path, ORACLE)}:Oracle+fair", epochs=1).record.error
    )


def test_a_seed_repeats_in_a_fresh_process_that_imports_neither_ray_nor_mlflow(tmp_path):
    script = (
        "import sys; from support import run; run('gcn+fair', epochs=4).details.to_parquet(sys.argv[1]);"
        "assert not {'ray', 'mlflow'} & set(sys.modules)"
    )
    path = os.pathsep.join([str(ROOT / "tests"), *sys.path])
    environment = os.environ | {"PYTHONHASHSEED": "123", "PYTHONPATH": path}
    subprocess.run([sys.executable, "-c", script, tmp_path / "details"], env=environment, check=True)
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "details"), run("gcn+fair", epochs=4).details, check_exact=True
    )


@pytest.mark.parametrize(
    ("select", "best"),
    [("mrr_7", "idxmax"), ("gini_20", "idxmin"), (f"{ROOT}/examples/rare_share.py:RareShare", "idxmax")],
)
def test_the_metric_that_chooses_the_epoch_is_a_setting(select, best):
    data = ranking_data(small_log(), select=select)
    result = run("mf", data, epochs=30, eval_every=3, patience=0)
    curves = result.curves.set_index("epoch")
    assert result.record.selected_epoch == getattr(curves[f"valid/{data.selection.metric}"], best)()
    assert select == "mrr_7" or result.record.selected_epoch != curves["valid/sampled/ndcg_20"].idxmax()


MEDDLER = """
import os
import numpy as np
import harness.baselines.gcn
from harness.layers.gcn import TwoLayerGCN

torch.set_default_dtype(torch.float64)

class Meddler(Encoder):
    def encode(self):
        assert self.ids.dtype == torch.float64, "its own trial gets what its file asks for"
        torch.set_float32_matmul_precision("medium")
        torch.set_flush_denormal(True)
        np.seterr(all="raise")
        os.environ["MEDDLED"] = "1"
        TwoLayerGCN.forward = lambda self, ids, graph: ids
        harness.baselines.gcn.GCN.decode = None
        torch.nn.modules.module.register_module_forward_hook(lambda module, inputs, output: output * 2)
        return self.ids
"""


def test_in_one_process_a_plug_in_changes_neither_another_models_numbers_nor_its_caller(tmp_path):
    before = run("gcn", epochs=3).record
    run(f"{write_model(tmp_path, MEDDLER)}:Meddler", epochs=1)
    assert torch.get_default_dtype() == torch.float32 and "MEDDLED" not in os.environ
    torch.set_default_dtype(torch.float64)
    try:
        after = run("gcn", epochs=3).record
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert (after.key, after.metrics) == (before.key, before.metrics)
