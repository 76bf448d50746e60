"""The `harness` command."""

import sys

import typer

from harness.errors import InputError

app = typer.Typer(
    help="A benchmark for fair graph learning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    try:
        app()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
