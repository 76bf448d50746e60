"""Search spaces: YAML, checked against the model's own config."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from harness.errors import InputError, unknown_name
from harness.methods.method import Method
from harness.plan.yaml_files import read_yaml
from harness.plugins.sources import Source
from harness.settings import Settings

FOLDER = Path(str(files("harness.search_spaces")))


class Range(Settings):
    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high")
        if self.log and self.low <= 0:
            raise ValueError("a log scale needs low above 0")
        return self

    def __str__(self) -> str:
        bounds = f"{self.low:g} to {self.high:g}"
        return f"{bounds}, log" if self.log else bounds

    def contains(self, value: Any) -> bool:
        return value is not None and self.low <= value <= self.high

    @property
    def extremes(self) -> list[Any]:
        return [self.low, self.high]


class Choices(Settings):
    choices: list[bool | int | float | str | None] = Field(min_length=1)

    def __str__(self) -> str:
        return ", ".join(map(str, self.choices))

    def contains(self, value: Any) -> bool:
        return value in self.choices

    @property
    def extremes(self) -> list[Any]:
        return self.choices


Space = dict[str, Range | Choices]
Described = Path | Mapping[str, Any]


def load_space(method: Method, given: Described | None = None, leave_out: Collection[str] = ()) -> Space:
    """The user's space, or else the method's own, without the settings in `leave_out`."""
    described = read_yaml(given) if isinstance(given, Path) else given or _own_space(method)
    owner = f"the search space {given if isinstance(given, Path) else 'of ' + method.name}"
    space = {key: _parse_dimension(method, str(key), value, owner) for key, value in described.items()}
    return {key: dimension for key, dimension in space.items() if key not in leave_out}


def widest(method: Method, space: Space, training: Any) -> dict[str, Any]:
    """The changes within the space that raise the method's memory estimate most, found one at a time."""
    changes: dict[str, Any] = {}
    most = method.memory(training)
    for key, dimension in space.items():
        for value in dimension.extremes:
            with suppress(InputError):  # A search would not run such a candidate either.
                candidate = method.with_settings(changes | {key: value})
                if (memory := candidate.memory(training)) > most:
                    most, changes[key] = memory, candidate.settings[key]
    return changes


def _own_space(method: Method) -> dict[str, Any]:
    space = _declared(method.source)
    if space is None:
        space = read_yaml(FOLDER / "any-model.yaml") if method.trains else {}
    keys = {own: key for key, own in method.reranker_keys.items()}
    of_reranker = (
        {**read_yaml(FOLDER / "reranker.yaml"), **(_declared(method.reranker) or {})}
        if method.reranker
        else {}
    )
    fair = read_yaml(FOLDER / "fair.yaml") if method.fair else {}
    # A part that the user plugged in brings its own space.
    parts = {
        name: _declared(source) or {}
        for name, source in method.parts.items()
        if name in method.changed_settings
    }
    of_parts = {f"{name}.{key}": each for name, own in parts.items() for key, each in own.items()}
    space = {**space, **{key: each for key, each in of_parts.items() if key in method.part_keys}}
    return {**space, **fair, **{keys.get(own, own): each for own, each in of_reranker.items()}}


def _declared(source: Source) -> Mapping[str, Any] | None:
    if source.loaded.search_space is None and source.is_built_in:
        return read_yaml(path) if (path := FOLDER / f"{source.name}.yaml").exists() else None
    return source.loaded.search_space


def _parse_dimension(method: Method, key: str, described: Any, owner: str) -> Range | Choices:
    if key not in (known := [*method.fields, *method.part_keys]):
        raise unknown_name(f"setting in {owner}:", key, known)
    if not isinstance(described, Mapping):
        raise InputError(f"In {owner}, write {key}: {{low: A, high: B}} or {key}: {{choices: [A, B]}}.")
    try:
        if "choices" in described:
            # As the config types them, since YAML reads 1e-3 as text.
            choices = Choices.parse(described, key).choices
            typed = [method.with_settings({key: each}).settings[key] for each in choices]
            return Choices(
                choices=[a if isinstance(b, str) else b for a, b in zip(choices, typed, strict=True)]
            )
        bounds = Range.parse(described, key)
        for bound in (bounds.low, bounds.high):
            method.with_settings({key: bound})
        return bounds
    except InputError as error:
        raise InputError(f"In {owner}: {error}") from None
