"""One real command under Ray, as a user of Tune and MLflow sees it."""

import csv
import json
import os
import secrets
import subprocess
import sys
import time
import zipfile
from types import SimpleNamespace

import pytest
from mlflow import MlflowClient

import harness
from harness.export.tracking.database import local_uri
from harness.results.store import Store
from support import write_model

# At its fifth epoch it waits for the test, which by then has to see its curve.
WAITING = """
import os, time

class Waiting(Encoder):
    epoch = 0
    def encode(self):
        return self.ids
    def train_epoch(self):
        self.epoch += 1
        while self.epoch == 5 and not os.path.exists("seen"):
            time.sleep(0.05)
        return super().train_epoch()
"""
SCRIPT = """
import json, logging, os
before = dict(os.environ)
import harness, optuna, ray
from ray import tune
from ray.tune.logger import CSVLoggerCallback, TBXLoggerCallback

class Collect(tune.Callback):
    results = []
    def on_trial_result(self, iteration, trials, trial, result, **_):
        self.results.append({"config": trial.config, "result": result})

settings = {"epochs": 6, "eval_every": 2, "folds": 1}
callbacks = [Collect(), CSVLoggerCallback(), TBXLoggerCallback()]
models = ["my_model.py:Waiting", "ease"]
harness.run(dataset="demo", model=models, seeds=1, settings=settings, callbacks=callbacks)
changed = {name for name in {*before, *os.environ} if before.get(name) != os.environ.get(name)}
changed -= {"RAY_CLIENT_MODE"}  # Importing Ray sets it.
state = {
    "ours": sorted(name for name in changed if name.startswith(("RAY_", "MLFLOW_", "TUNE_", "HARNESS_"))),
    "optuna": optuna.logging.get_verbosity() == logging.INFO,
    "clusters": ray._private.ray_constants.ENABLE_RAY_CLUSTER,
}
print(json.dumps([Collect.results, state]))
"""


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    folder, secret = tmp_path_factory.mktemp("tune"), secrets.token_hex()
    write_model(folder, WAITING)
    own = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("RAY_E", "RAY_U", "MLFLOW_"))
    }
    environment = own | dict.fromkeys(
        ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"), secret
    )
    store, live, deadline = Store(folder / "runs"), None, time.monotonic() + 300
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT], cwd=folder, env=environment, stdout=subprocess.PIPE
    ) as run:
        try:
            while not (live := running_curve(store)):
                assert run.poll() is None and time.monotonic() < deadline
                time.sleep(0.5)
        finally:
            (folder / "seen").touch()
        output = run.communicate(timeout=300)[0]
    assert run.returncode == 0
    results, state = json.loads(output)
    return SimpleNamespace(store=store, secret=secret, live=live, results=results, state=state)


def running_curve(store):
    if not (store.folder / "mlflow.db").exists():
        return None
    client = MlflowClient(local_uri(store))
    for run in client.search_runs(
        [each.experiment_id for each in client.search_experiments()], "status = 'RUNNING'"
    ):
        steps = sorted(
            point.step for point in client.get_metric_history(run.info.run_id, "valid/full/ndcg_20")
        )
        if steps == [2, 4]:
            return run
    return None


def test_a_trial_has_a_plain_config_and_reports_each_validation(command):
    configs = [each["config"] for each in command.results]
    assert all(list(each) == ["model", "dataset", "seed", "period", "settings"] for each in configs)
    assert {(each["model"], each["period"]) for each in configs} == {
        (m, p) for m in ("Waiting", "ease") for p in (0, 1)
    }
    for record in command.store.records():
        own = [
            each
            for each in command.results
            if (each["config"]["model"], each["config"]["period"]) == (record.model, 0)
        ]
        reported = {each["result"]["epoch"]: each["result"]["valid/full/ndcg_20"] for each in own}
        assert len(own) == len(reported) and own[0]["config"]["settings"] == record.settings
        assert list(reported) == ([2, 4, 6] if record.trains else [0])
        assert reported[record.selected_epoch or 0] == record.validation["full/ndcg_20"]


def test_the_loggers_files_outlast_the_command(command):
    tables = [
        list(csv.DictReader(path.read_text().splitlines()))
        for path in command.store.folder.glob("tune/*/*/progress.csv")
    ]
    assert len(tables) == 4 and ["2", "4", "6"] in [[line["epoch"] for line in table] for table in tables]
    boards = [path.read_bytes() for path in command.store.folder.glob("tune/*/*/events.out.tfevents.*")]
    assert sum(b"valid/full/ndcg_20" in board for board in boards) == 2


def test_the_run_that_showed_the_curve_becomes_the_trials_own(command):
    client = MlflowClient(local_uri(command.store))
    run = client.get_run(command.live.info.run_id)
    (record,) = (each for each in command.store.records() if each.trains)
    assert (run.info.status, run.info.run_name) == ("FINISHED", "Waiting seed 0")
    assert run.data.metrics["full/ndcg_20"] == record.metrics["full/ndcg_20"]
    assert client.get_run(run.data.tags["mlflow.parentRunId"]).info.run_name == "Waiting"
    for name, steps in (("valid/full/ndcg_20", [2, 4, 6]), ("train/loss", [1, 2, 3, 4, 5, 6])):
        assert sorted(point.step for point in client.get_metric_history(run.info.run_id, name)) == steps


def test_the_caller_keeps_its_environment_its_logging_and_its_multi_node_ray(command):
    assert command.state == {"ours": [], "optuna": True, "clusters": True}


def test_no_cloud_credential_reaches_a_stored_file_or_a_bundle(command, tmp_path):
    with zipfile.ZipFile(harness.bundle(command.store.folder, tmp_path / "bundle.zip")) as bundle:
        contents = [bundle.read(name) for name in bundle.namelist()]
    contents += [path.read_bytes() for path in command.store.folder.rglob("*") if path.is_file()]
    # Tune writes some of its state in hexadecimal.
    spellings = (command.secret.encode(), command.secret.encode().hex().encode())
    assert len(contents) > 30 and not any(each in content for content in contents for each in spellings)
