"""The `harness` command."""

import atexit
import gc
import logging
import sys

import typer

from harness.cli import audit, bundle, data, reporting, run, tools
from harness.errors import InputError
from harness.execution.full_disk import explaining_full_disk

app = typer.Typer(
    help="A benchmark for fair graph learning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(run.run)
app.command()(run.search)
app.command()(reporting.leaderboard)
app.command()(reporting.report)
app.command()(bundle.bundle)
app.command()(tools.ui)
app.command()(tools.sync)
app.command()(audit.audit)
app.command()(tools.check)
app.command("list")(tools.list_choices)
app.add_typer(data.app, name="data")


def main() -> None:
    """Exit with 0 if every trial finished, 1 if some failed, 2 on bad input, and 128 plus a signal."""
    # Or Python would spend a second on taking the libraries' objects apart.
    atexit.register(gc.freeze)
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
