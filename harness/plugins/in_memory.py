"""Ship a class that exists in memory to a worker, and tell whether it is just what its file defines."""

import dis
import io
import pickle
import sys
from collections.abc import Mapping
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
from pydantic import BaseModel

from harness.plugins.libraries import is_users_module


def pickle_by_value(kind: type) -> tuple[bytes, set[str]]:
    """With the user's modules as they are in memory. Also gives the modules that its code uses."""
    registered = cloudpickle.list_registry_pickle_by_value()
    names = [name for name in list(sys.modules) if name not in registered and is_users_module(name)]
    modules = {sys.modules[name] for name in names if getattr(sys.modules[name], "__name__", None) == name}
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickler = _Pickler(pickled := io.BytesIO())
        pickler.dump(kind)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return pickled.getvalue(), pickler.modules


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, cached_property):  # It holds a lock.
            return cached_property, (value.func,), {"attrname": value.attrname}
        if isinstance(value, CodeType):
            self.modules |= _imports(value)
        elif isinstance(value, type | FunctionType) and not is_users_module(value.__module__):
            self.modules.add(value.__module__)
        return super().reducer_override(value)


def _imports(code: CodeType) -> set[str]:
    names, module = set(), ""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            names.add(module := instruction.argval)
        elif instruction.opname == "IMPORT_FROM":
            names.add(f"{module}.{instruction.argval}")
    return names


def is_unchanged(live: type, from_file: type) -> bool:
    """Whether a class and all its module are still as its file defines them. Any doubt gives False."""
    compared: dict[tuple[int, int], tuple[object, object]] = {}

    def same(first: object, second: object) -> bool:
        if first is second or (id(first), id(second)) in compared:
            return True
        compared[id(first), id(second)] = first, second
        if type(first) is not type(second):
            return False
        if isinstance(first, CodeType):
            return first == second
        ours, theirs = _parts(first), _parts(second)
        if ours is None or theirs is None:
            return pickle.dumps(first) == pickle.dumps(second)
        return len(ours) == len(theirs) and all(map(same, ours, theirs))

    try:
        return same(live, from_file)
    except Exception:  # Pickling raises whatever an object's own code does.
        return False


def _parts(value: object) -> list[object] | None:
    """What a definition or a plain container consists of. None for any other value."""
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        defaults = [value.__defaults__, value.__kwdefaults__]
        return [value.__code__, defaults, cells, vars(value), _named(value.__globals__)]
    if isinstance(value, type) and is_users_module(value.__module__):
        fields = repr(value.model_fields) if issubclass(value, BaseModel) else None
        return [value.__bases__, _named(vars(value)), fields]
    if isinstance(value, ModuleType):
        return [_named(vars(value))]
    if isinstance(value, classmethod | staticmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, list | tuple) and type(value) in (list, tuple):
        return list(value)
    if isinstance(value, dict) and type(value) is dict:
        return list(value.items())
    return None


def _named(namespace: Mapping[str, object]) -> dict[str, object]:
    """Without Python's own entries, such as the module's name."""
    return {
        name: value
        for name, value in namespace.items()
        if isinstance(value, FunctionType) or not name.startswith(("__", "_abc_"))
    }
