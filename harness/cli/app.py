"""The `harness` command."""

import atexit
import gc
import io
import logging
import sys

import typer

from harness.cli import audit, data, housekeeping, reporting, run, serving, tools
from harness.cli.options import Group, add_command
from harness.errors import InputError, explaining_full_disk

app = typer.Typer(
    help="A benchmark for fair graph learning.",
    no_args_is_help=True,
    cls=Group,
    add_completion=False,
    pretty_exceptions_enable=False,
)
add_command(app, run.run, "run --dataset demo --model gcn --model popularity")
add_command(app, run.search, "search --dataset demo --model gcn+fair --trials 20")
add_command(app, reporting.leaderboard, "leaderboard --against popularity")
add_command(app, reporting.report, "report --dataset demo --width 3.3in")
add_command(app, housekeeping.status, "status --out runs")
add_command(app, housekeeping.rm, "rm 'gcn[lr=0.1]' --dataset demo")
add_command(app, housekeeping.clean, "clean --dry-run")
add_command(app, tools.bundle, "bundle --to bundle.zip")
add_command(app, tools.ui, "ui --port 5001")
add_command(app, tools.sync, "sync --out runs")
add_command(app, audit.audit, "audit --dataset log.csv --lists lists.csv --as-of end --max-gap 0.05")
add_command(app, serving.rerank, "rerank --dataset log.csv --lists scores.csv --to lists.csv")
add_command(app, serving.recommend, "recommend --model trend-ease+calibrate --dataset log.csv --to lists.csv")
add_command(app, tools.check, "check my_model.py:MyModel")
add_command(app, tools.list_choices, "list fairdge")

data_app = typer.Typer(
    help="Look at a data set, export its split, or download it.", no_args_is_help=True, cls=Group
)
add_command(data_app, data.show, "data show log.csv")
add_command(data_app, data.export, "data export demo --to split")
add_command(data_app, data.fetch, "data fetch ml-100k")
app.add_typer(data_app, name="data")


def main() -> None:
    """Exit with 0 if every trial finished, 1 if some failed, 2 on bad input, and 128 plus a signal."""
    # Or Python would spend a second on taking the libraries' objects apart.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may have letters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    log, handler = logging.getLogger("harness"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with explaining_full_disk():
            app()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        log.removeHandler(handler)
