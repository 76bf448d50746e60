"""Measure the ratios of docs/speed.md: side by side, on one thread, in float32, in CPU time.

python benchmarks/speed.py [NAME...] [--recbole-python PATH] [--rectools-python PATH]

It reads the logs from HARNESS_DATA_DIR, and `temporal` needs PyTorch Geometric Temporal. A row that lacks
something says so. An epoch's time is the median of 5 to 15 rounds after a warm-up, and a time to a score the
median of three seeds against one of theirs. RecBole and RecTools each need an environment of their own:

    python -m venv recbole
    recbole/bin/pip install torch==2.13.0 'numpy<2' 'scipy<1.13' 'pandas<2.3' scikit-learn pyyaml tqdm
    recbole/bin/pip install colorlog colorama tensorboard thop tabulate texttable psutil
    recbole/bin/pip install --no-deps recbole==1.2.1

    python -m venv rectools
    rectools/bin/pip install torch==2.13.0 'rectools[torch]==0.19.0'
"""

import argparse
import pkgutil
import subprocess
import sys

import torch

from harness.errors import InputError
from harness.kernels.allocator import keep_freed_memory
from harness.results.environment import environment

BENCHMARKS = {
    "fairdge-products": "epochs:fairdge_against_products",
    "fairdge-stock": "epochs:fairdge_against_stock",
    "gcn": "epochs:gcn_against_stock",
    "temporal": "temporal:measure",
    "discriminator": "discriminator:measure",
    "metrics": "epochs:metrics_against_topk",
    "ease": "closed_form:ease_against_lapack",
    "lightgcn": "convergence:lightgcn",
    "sasrec": "convergence:sasrec",
    "help": "__main__:help_imports",
}
RIVALS = {"lightgcn": "RecBole", "sasrec": "RecTools"}
HEAVY = {"torch", "ray", "mlflow"}


def help_imports():
    script = "from harness.cli.app import main; main()"
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", script, "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    heavy = ", ".join(sorted(imported & HEAVY)) or "none"
    return [
        {
            "work": "harness --help",
            "target": "imports none of torch, Ray or MLflow",
            "note": f"imports {heavy}",
        }
    ]


def show(row):
    print(row["work"])
    if "ratio" in row:
        print(f"  against {row['against']}")
        print("  ours {ours_seconds:.4g} s, theirs {theirs_seconds:.4g} s, ratio {ratio:.2f}".format(**row))
    if "note" in row:
        print(f"  {row['note']}")
    print(f"  target: {row['target']}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; all by default"
    )
    for name, library in RIVALS.items():
        about = f"the python of an environment that has {library}, for {name}"
        parser.add_argument(f"--{library.lower()}-python", dest=name, metavar="PATH", help=about)
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(
            f"unknown benchmark {', '.join(sorted(unknown))}. Valid choices: {', '.join(BENCHMARKS)}"
        )

    torch.set_num_threads(1)
    keep_freed_memory()
    print(f"{environment()['processor']}, torch {torch.__version__}, one thread")
    unmeasured = 0
    for name in options.names or BENCHMARKS:
        try:
            measure = pkgutil.resolve_name(BENCHMARKS[name])
            for row in measure(getattr(options, name)) if name in RIVALS else measure():
                show(row)
        except (InputError, ModuleNotFoundError) as error:
            print(f"{name} was not measured: {error}", file=sys.stderr)
            unmeasured += 1
    return 1 if unmeasured else 0


if __name__ == "__main__":
    sys.exit(main())
