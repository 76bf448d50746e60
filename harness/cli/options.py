"""Turn a class of options into a command's flags, and add to what `--help` says."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_origin

from typer import Option, Typer
from typer.core import TyperCommand, TyperGroup

from harness.errors import InputError
from harness.plan.options import DataOptions

Out = Annotated[Path, Option(help="The folder that holds the results.")]
DEFAULT_OUT = Path("runs")


def add_command(app: Typer, function: Callable[..., None], example: str) -> None:
    """The example starts with the words that name the command."""
    name = example.removeprefix("data ").split()[0]
    app.command(name, cls=Command, epilog=f"Example: harness {example}")(_with_flags(function))


def _with_flags(function: Callable[..., None]) -> Callable[..., None]:
    """A parameter `options` becomes a flag for each field of its class, which then validates them."""
    parameters = dict(inspect.signature(function, eval_str=True).parameters)
    if "options" not in parameters:
        return function
    kind: type[DataOptions] = parameters.pop("options").annotation
    flags = [_flag(kind, flag, name) for flag, name in kind.flags().items()]

    @wraps(function)
    def command(**values: Any) -> None:
        given = {flag.name: values.pop(flag.name) for flag in flags}
        if given["settings"]:
            given["settings"] = parse_assignments(given["settings"])
        function(options=kind.of(given), **values)

    own = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters.values()]
    vars(command)["__signature__"] = inspect.Signature([*own, *flags])
    command.__annotations__ = {each.name: each.annotation for each in (*own, *flags)}
    return command


def _flag(kind: type[DataOptions], flag: str, name: str) -> inspect.Parameter:
    """Its values stay text, and it is None unless given."""
    field, shown = kind.model_fields[name], kind.presentation(name)
    text, value_type = str(field.description), Any
    if field.annotation is bool:
        value_type = bool | None  # type: ignore[assignment]
    elif get_origin(field.annotation) in (list, dict):
        value_type, text = list[str] | None, f"{text} Repeatable."  # type: ignore[assignment]
    else:
        value_type = str | None  # type: ignore[assignment]
    if field.default:
        text += f" By default {field.default}."
    option = Option(
        flag, metavar=shown.metavar or "TEXT", help=text, show_default=False, rich_help_panel=shown.panel
    )
    annotation = Annotated[value_type, option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def parse_assignments(assignments: list[str] | None) -> dict[str, str]:
    """`--set` values as a dict. They stay text until a setting's own type parses them."""
    values = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set takes KEY=VALUE, as in --set epochs=5, not {assignment!r}.")
        values[key.strip()] = value.strip()
    return values


class _PlainFlags:
    """Typer would show a flag as `--json <bool>`, as if it took a value."""

    def get_params(self, context: object) -> list[Any]:
        options = super().get_params(context)  # type: ignore[misc]
        for option in options:
            if getattr(option, "is_flag", False):
                option.metavar = ""
        return options


class Command(_PlainFlags, TyperCommand):
    pass


class Group(_PlainFlags, TyperGroup):
    pass
