"""Hash and ship a class that exists only in memory, as one from a notebook does."""

import dis
import io
import sys
from collections.abc import Mapping
from functools import cached_property, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
import joblib
from pydantic import BaseModel

from harness.plugins.hashing import digest
from harness.plugins.libraries import is_users_module

_WRAPPED = {
    (classmethod, staticmethod): ("__func__",),
    (property,): ("fget", "fset"),
    (cached_property,): ("func",),
    (partial,): ("func", "args", "keywords"),
    (MethodType,): ("__func__", "__self__"),
}
_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME")


class Fingerprint:
    """Of a class's code and of all the values, functions and classes of the user's that it refers to."""

    def __init__(self, kind: type) -> None:
        self.modules: set[str] = set()
        """Those that it refers to."""
        self.late_imports: set[str] = set()
        """What its functions import when they run."""
        self._seen: dict[int, tuple[int, Any]] = {}
        self.hash = digest(self._describe(kind))

    def _describe(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | int | float | complex | str | bytes):
            return repr(value)
        if isinstance(value, tuple):
            return [self._describe(each) for each in value]
        if isinstance(value, set | frozenset):
            return sorted(digest(self._describe(each)) for each in sorted(value, key=repr))
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._seen[id(value)] = (len(self._seen), value)
        if isinstance(value, ModuleType | type | FunctionType):
            return self._describe_definition(value)
        if isinstance(value, CodeType):
            return [(each.opname, self._describe(each.argval)) for each in dis.get_instructions(value)]
        if isinstance(value, list | Mapping):
            return self._describe(tuple(value.items() if isinstance(value, Mapping) else value))
        for kinds, names in _WRAPPED.items():
            if isinstance(value, kinds):
                return [self._describe(getattr(value, name)) for name in names]
        return self._describe_instance(value)

    def _describe_definition(self, value: Any) -> Any:
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__
        self.modules.add(module)
        if not is_users_module(module):
            return [module, getattr(value, "__qualname__", "")]
        if isinstance(value, FunctionType):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            used = {name: value.__globals__.get(name) for name in self._globals(value.__code__)}
            return self._describe((value.__code__, value.__defaults__, value.__kwdefaults__, cells, used))
        members = {
            name: member
            for name, member in vars(value).items()
            if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
        }
        if isinstance(value, type) and issubclass(value, BaseModel):
            members["fields"] = [(key, each.default) for key, each in value.model_fields.items()]
        return self._describe((getattr(value, "__bases__", ()), members))

    def _describe_instance(self, value: Any) -> Any:
        torch = sys.modules.get("torch")
        # A pickled tensor holds its address.
        if torch and isinstance(value, torch.Tensor):
            return [str(value.dtype), joblib.hash(value.to_dense().double().numpy(force=True))]
        if hasattr(value, "__wrapped__"):
            return self._describe(value.__wrapped__)
        if is_users_module(type(value).__module__) or (torch and isinstance(value, torch.nn.Module)):
            return self._describe((type(value), getattr(value, "__dict__", {})))
        return joblib.hash(value)

    def _globals(self, code: CodeType) -> list[str]:
        names, imported = [], ""
        for each in dis.get_instructions(code):
            if each.opname in _GLOBAL_LOADS:
                names.append(each.argval)
            elif each.opname == "IMPORT_NAME":
                self.late_imports.add(imported := each.argval)
            elif each.opname == "IMPORT_FROM":
                self.late_imports.add(f"{imported}.{each.argval}")
            elif isinstance(each.argval, CodeType):
                names += self._globals(each.argval)
        return names


def pickle_by_value(kind: type) -> bytes:
    """With the user's modules as they are in memory, whatever their files now say."""
    registered = cloudpickle.list_registry_pickle_by_value()
    names = Fingerprint(kind).modules & sys.modules.keys() - registered
    modules = [sys.modules[name] for name in names if is_users_module(name)]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(pickled := io.BytesIO()).dump(kind)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return pickled.getvalue()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, cached_property):  # It holds a lock.
            return cached_property, (value.func,), {"attrname": value.attrname}
        return super().reducer_override(value)
