"""CPU time of the commands that read an output folder, with few trials in it and with many.

    python benchmarks/folder.py FOLDER [ROWS SEEDS]

Five real trials on `demo` are copied to stand for all the others, since training those would take an hour.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from harness.api import checked_plan
from harness.plan.options import Options
from harness.plan.yaml_files import yaml_text
from harness.results.store import Store

REAL_SEEDS = 5


def write_suite(folder, rows, seeds):
    rates = [round(0.01 + number / 10_000, 4) for number in range(rows)]
    model = {"model": "mf", "set": {"epochs": 10}, "vary": {"lr": rates}}
    suite = {"datasets": ["demo"], "models": [model], "seeds": seeds, "in_process": True}
    (folder / "suite.yaml").write_text(yaml_text(suite))
    return folder / "suite.yaml"


def fill(folder, rows, seeds):
    folder.mkdir(parents=True)
    cpu_seconds(["-m", "harness", "run", "--suite", write_suite(folder, 1, REAL_SEEDS)], folder)
    store = Store(folder / "runs")
    real, plan = store.records(), checked_plan(Options.of({"suite": write_suite(folder, rows, seeds)}))
    for number, trial in enumerate(trial for each in plan.experiments for trial in each.repeats()):
        if not store.trial_folder(trial.key).exists():
            model = real[(number + number // seeds // 2) % REAL_SEEDS]
            shutil.copytree(store.trial_folder(model.key), store.trial_folder(trial.key))
            own = {"key": trial.key, "seed": trial.seed, "settings": trial.method.settings}
            store.rewrite(model.model_copy(update=own | {"changed_settings": trial.method.changed_settings}))
    cpu_seconds(["-m", "harness", "run", "--suite", "suite.yaml"], folder)


def cpu_seconds(arguments, folder):
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    return usage.ru_utime + usage.ru_stime if not status else float("nan")


if __name__ == "__main__":
    folder, (rows, seeds) = Path(sys.argv[1]).resolve(), map(int, sys.argv[2:] or (100, 20))
    if not folder.exists():
        fill(folder, rows, seeds)
    commands = ["run --suite suite.yaml", "leaderboard", "report", "status", "clean --dry-run"]
    for command in [*commands, "rm mf[lr=0.01] --dry-run", "leaderboard --metric seconds"]:
        print(
            f"{cpu_seconds(['-m', 'harness', *command.split()], folder):5.1f} s  harness {command}",
            flush=True,
        )
    for call in ("list_trials()", "per_user('mf[lr=0.01]')", "embeddings('mf[lr=0.01]')"):
        print(
            f"{cpu_seconds(['-c', f'import harness; harness.{call}'], folder):5.1f} s  harness.{call}",
            flush=True,
        )
