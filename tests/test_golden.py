"""Each model's and re-ranker's numbers on tiny generated data.

A change that is meant to move them records them again, in a commit of its own:

    python tests/test_golden.py
"""

import json
from functools import cache
from pathlib import Path

import pytest
import torch
from threadpoolctl import threadpool_limits

from harness.data.generator import generate_log
from harness.methods.lookup import find_method
from harness.methods.registry import BUILT_IN, BUILT_IN_RERANKERS
from harness.results.environment import environment
from support import prepared, run

FILE = Path(__file__).with_name("golden.json")
RANKING = [name for name in BUILT_IN if find_method(name).task.gives_lists]
RERANKED = [f"{model}+{name}" for model in ("ease", "lightgcn") for name in BUILT_IN_RERANKERS]
PROTOCOLS = {"paper": {}, "strict": {"folds": 2}, "live": {"folds": 1, "step": 80}}
CASES = [
    *(f"{protocol}:{name}" for protocol in PROTOCOLS for name in (*RANKING, "gcn+fair", *RERANKED)),
    *(f"rating:{name}" for name in BUILT_IN if name not in RANKING),
]
METRICS = ("ndcg_20", "hr_100", "rnd", "demand_gap_20", "weighted_gap_20", "accuracy", "auroc", "eo_gap")


def machine():
    return [environment()["processor"], torch.backends.cpu.get_cpu_capability(), str(torch.__version__)]


@cache
def data(protocol):
    log = generate_log(120, 160, 2400)
    if protocol == "rating":
        return prepared("rating", log)
    return prepared("ranking", log, protocol=protocol, snapshots=4, labeller="slope", **PROTOCOLS[protocol])


def numbers(case):
    protocol, name = case.split(":")
    settings = {"epochs": 4, "eval_every": 2} if find_method(name).trains else {}
    result = run(name, data(protocol), seed=3, **settings)
    record, losses = result.record, result.curves.filter(like="train/")
    found = {f"test {key}": value for key, value in record.metrics.items()}
    found |= {f"valid {key}": value for key, value in record.validation.items()}
    found = {key: value for key, value in found.items() if key.replace("/", " ").split()[-1] in METRICS}
    if len(losses):
        found |= losses.iloc[-1].to_dict()
    return found


@pytest.mark.parametrize("case", CASES)
def test_the_numbers_are_the_recorded_ones(case):
    golden = json.loads(FILE.read_text())
    # Another processor rounds otherwise, which can swap two items in a list.
    tolerance = 1e-9 if golden["machine"] == machine() else 0.03
    assert numbers(case) == pytest.approx(golden[case], abs=tolerance)


if __name__ == "__main__":
    torch.set_num_threads(1)
    threadpool_limits(1)
    recorded = {"machine": machine()} | {case: numbers(case) for case in CASES}
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in recorded.items())
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
