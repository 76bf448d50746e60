"""Decide which model or data setting each `KEY=VALUE` means."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from harness.data.spec import ReadSettings
from harness.errors import InputError, unknown_name
from harness.methods.method import Method
from harness.plugins.finding import spelling_key

DATA_SCOPE = "data"


@dataclass
class Assigned:
    model: dict[str, Any] = field(default_factory=dict)
    reading: dict[str, Any] = field(default_factory=dict)
    task: dict[str, Any] = field(default_factory=dict)

    def as_layer(self, method: Method) -> dict[str, Any]:
        """Gives these values to another method, as far as it has the settings."""
        own = {f"{method.source.name}.{key}": self.model[key] for key in self.model if _has(method, key)}
        return own | data_scoped(self.reading | self.task)


def data_scoped(values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{DATA_SCOPE}.{key}": value for key, value in values.items()}


def assign(method: Method, layers: Iterable[Mapping[str, Any]]) -> Assigned:
    """Later layers win, and within a layer the key with the narrower scope wins."""
    assigned = Assigned()
    for layer in layers:
        for key in sorted(layer, key=lambda key: (bool(_split(key, [method])[0]), key.count("+"))):
            if destination := _destination(method, key):
                getattr(assigned, destination)[_split(key, [method])[1]] = layer[key]
    return assigned


def require_used(keys: Iterable[str], methods: list[Method]) -> None:
    """Refuse a key that would change nothing."""
    for key in keys:
        if any(_destination(method, key) for method in methods):
            continue
        scope, name = _split(key, methods)
        in_scope = [method for method in methods if _in_scope(method, scope)]
        if not in_scope:
            raise unknown_name(f"model in {key}:", scope, {DATA_SCOPE, *(method.name for method in methods)})
        own = {known for method in in_scope for known in method.fields if scope != DATA_SCOPE}
        data = {known for method in in_scope for known in _task_fields(method)} | set(
            ReadSettings.model_fields
        )
        raise unknown_name(f"setting of {scope}" if scope else "setting", name, own | data)


def setting_name(key: str, method: Method) -> str:
    """Without its scope, as results have it."""
    return _split(key, [method])[1]


def _split(key: str, methods: list[Method]) -> tuple[str, str]:
    """Into its scope and its setting, which may be a part's, as in `fairdge.backbone.lr`."""
    scope, _, name = key.rpartition(".")
    outer, _, part = scope.rpartition(".")
    if any(part in method.fields and not _in_scope(method, scope) for method in methods):
        scope, name = outer, f"{part}.{name}"
    return scope, name.replace("-", "_")


def _in_scope(method: Method, scope: str) -> bool:
    """A row's name also covers the rows that re-rank it, since they share its model."""
    names = (
        method.source.name,
        method.base.name,
        method.name,
        method.reranker.name if method.reranker else "",
    )
    return spelling_key(scope) in ("", DATA_SCOPE, *map(spelling_key, names))


def _has(method: Method, name: str) -> bool:
    return name.partition(".")[0] in method.fields


def _task_fields(method: Method) -> Mapping[str, Any]:
    return method.task.settings_type.model_fields


def _destination(method: Method, key: str) -> str | None:
    scope, name = _split(key, [method])
    if not _in_scope(method, scope):
        return None
    data = (
        "reading" if name in ReadSettings.model_fields else "task" if name in _task_fields(method) else None
    )
    if not _has(method, name) or scope == DATA_SCOPE:
        return data
    if data and not scope:
        raise InputError(
            f"{name} is a setting of both {method.name} and the data. "
            f"Write {method.source.name}.{name} or {DATA_SCOPE}.{name}."
        )
    return "model"
