"""What `--help` adds to a command's options."""

from collections.abc import Callable
from typing import Any

from typer import Typer
from typer.core import TyperCommand, TyperGroup


class _PlainFlags:
    """Typer would show a flag as `--json <bool>`, as if it took a value."""

    def get_params(self, context: Any) -> list[Any]:
        options = super().get_params(context)  # type: ignore[misc]
        for option in options:
            if getattr(option, "is_flag", False):
                option.metavar = ""
        return options


class Command(_PlainFlags, TyperCommand):
    pass


class Group(_PlainFlags, TyperGroup):
    pass


def add_command(app: Typer, function: Callable[..., None], example: str) -> None:
    """The example starts with the words that name the command."""
    name = example.removeprefix("data ").split()[0]
    app.command(name, cls=Command, epilog=f"Example: harness {example}")(function)
