"""Measure the ratios of docs/speed.md: side by side, on one thread, in float32, in CPU time.

python benchmarks/speed.py [NAME...] [--recbole-python PATH] [--rectools-python PATH]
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
