"""How long the runs of FairDGE's Table 3 take, on generated logs with the sizes of its three graphs.

    python benchmarks/table3.py FOLDER [FLAG OF harness run...]

FOLDER keeps the logs and the results, so a stopped run goes on. Metrics on these logs mean nothing.
"""

import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

from harness.data.generator import generate_log
from harness.plan.yaml_files import yaml_text
from harness.results.store import Store

# Users, items, events and snapshots, from the paper's Table 2.
SIZES = {
    "books": (4_054, 17_651, 72_317, 5),
    "movies": (2_342, 5_579, 477_419, 15),
    "reads": (16_701, 20_823, 1_084_781, 15),
}
BASELINES = ["gcn", "gat", "mpnn-lstm", "evolvegcn", "fairgnn", "fairvgnn", "degfairgnn", "tailgnn"]
MODELS = ["fairdge", *(name + suffix for name in BASELINES for suffix in ("", "+fair"))]


def write_suite(folder):
    datasets = []
    for name, (users, items, events, snapshots) in SIZES.items():
        if not (file := folder / f"{name}.parquet").exists():
            generate_log(users, items, events).events[["user", "item", "time"]].to_parquet(file)
        datasets.append({"source": file.name, "snapshots": snapshots})
    suite = {"protocol": "paper", "seeds": 5, "datasets": datasets, "models": MODELS}
    (folder / "table3.yaml").write_text(yaml_text(suite))
    return folder / "table3.yaml"


def main():
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    folder, flags = Path(sys.argv[1]), sys.argv[2:]
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "harness", "run", f"--suite={write_suite(folder)}", *flags]
    started = time.time()
    subprocess.run([*command, f"--out={folder / 'runs'}"], check=True, stdout=subprocess.DEVNULL)
    seconds = time.time() - started
    runs = pd.DataFrame(
        {"log": each.dataset, "model": each.model, "seconds": each.seconds["total"], "failed": each.failed}
        for each in Store(folder / "runs").records()
        if each.started_at > started
    )
    print("Mean seconds a run, with the others running beside it")
    print(runs.pivot_table("seconds", "model", "log").round(1).to_string())
    print(f"{len(runs)} runs, of which {runs['failed'].sum()} failed, in {seconds:.0f} s")


if __name__ == "__main__":
    main()
