"""Wall time and peak memory of whole commands under the live protocol.

python benchmarks/live.py [wikipedia] [strict] [globo] [growth]

Memory is that of all the command's processes together.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from large_logs import write_log

TGB = ["--set", "folds=1", "--set", "period_share=0.15", "--set", "refit=false"]


def measure(dataset, model, *flags, protocol="live"):
    """The command's seconds, its fits' seconds, the GB of all its processes together, and its metrics."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "harness", "run", "--dataset", dataset, "--model", model]
        command += ["--protocol", protocol, "--out", out, "--seeds", "1", *flags]
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
            with suppress(psutil.TimeoutExpired):
                process.wait(1)
        seconds = time.perf_counter() - started
        if process.returncode:
            sys.exit(f"{model} failed on {dataset}")
        (record,) = (json.loads(path.read_text()) for path in Path(out).glob("results/*/result.json"))
    return seconds, record["seconds"]["total"], peak / 1e9, record["metrics"]


def show(title, found):
    seconds, in_fits, peak, metrics = found
    mrr = metrics["full/event_mrr"]
    print(f"{title}: {seconds:.1f} s, of which fits {in_fits:.1f} s; {peak:.2f} GB; event MRR {mrr:.4f}")
    return seconds


def wikipedia():
    for model in ("recency", "edgebank", "trend-ease", "trend-ease+calibrate"):
        for step in (200, 1):
            for where in ([], ["--in-process"]) if model == "recency" else ([],):
                found = measure("wikipedia", model, *TGB, "--set", f"step={step}", *where)
                show(" ".join([f"{model}, step={step}", *where]), found)


def strict():
    for dataset in ("ml-100k", "online-retail"):
        for model in ("ease", "gcn"):
            live, once = (
                show(f"{model} on {dataset}, {protocol}", measure(dataset, model, protocol=protocol))
                for protocol in ("live", "strict")
            )
            print(f"live takes {live / once:.2f} times as long")


def globo():
    for where in ([], ["--in-process"]):
        show(" ".join(["globo-news", *where]), measure("globo-news", "recent-popularity", *where))


def growth():
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{scale}.parquet") for scale in (1, 10)]
        for path in paths:
            write_log(path, (5000 * int(path.stem), 5000, 200_000 * int(path.stem)))
        for model in ("recency", "ease"):
            small, large = (
                show(f"{model}, {path.stem} x 200,000 events", measure(path, model, "--in-process"))
                for path in paths
            )
            print(f"the tenfold log takes {large / small:.1f} times as long")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (wikipedia, strict, globo, growth)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=parts, help=f"any of {', '.join(parts)}")
    for name in parser.parse_args().parts:
        parts[name]()
