"""What a Ray worker does with one trial."""

import base64
import pickle
from dataclasses import replace
from typing import Any

import ray
import torch
from ray import tune

from harness.kernels.allocator import keep_freed_memory, release_freed_memory
from harness.plugins.files import users_traceback
from harness.results.record import Result
from harness.trials.trial import Trial, run_trial

RESULT = "result"


def describe(trial: Trial, dataset_index: int) -> dict[str, Any]:
    """A trial as a Tune config. Its data travels through the object store instead."""
    # A fresh copy of the method has no cached code hash, so the worker hashes its own source.
    light = pickle.dumps(replace(trial, dataset=None, method=replace(trial.method)))  # type: ignore[arg-type]
    return {"key": trial.key, "dataset": dataset_index, "trial": base64.b64encode(light).decode()}


def train(config: dict[str, Any], datasets: list[Any], threads: int) -> None:
    """Reports a `Result`, or the text of an error that kept the trial from starting."""
    outcome: Result | str
    try:
        outcome = _run(_receive(config, datasets), threads)
    except Exception as error:
        outcome = users_traceback(error)
    # Through Tune's own channel, so that workers need no shared disk.
    tune.report({RESULT: pickle.dumps(outcome)})


def _receive(config: dict[str, Any], datasets: list[Any]) -> Trial:
    light = pickle.loads(base64.b64decode(config["trial"]))
    trial = replace(light, dataset=ray.get(datasets[config["dataset"]]))
    if trial.key != config["key"]:
        raise RuntimeError(
            "this worker's source differs from the command's. Install the same version on every node, "
            "and start the command again after an edit"
        )
    return trial


def _run(trial: Trial, threads: int) -> Result:
    torch.set_num_threads(threads)
    keep_freed_memory()
    gpus = ray.get_gpu_ids()
    result = run_trial(trial, "cuda" if gpus and torch.cuda.is_available() else "cpu")
    release_freed_memory()
    torch.cuda.empty_cache()
    node = ray.get_runtime_context().get_node_id()
    result.record.environment |= {"node": node, "gpus": list(map(str, gpus))}
    return result
