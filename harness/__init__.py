"""A benchmark for fair graph learning. The names of `__init__.pyi` load on first use."""

import inspect
from importlib import import_module

import lazy_loader

from harness.errors import naming_keywords

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# `harness.run` and `harness.audit` are calls. Python binds a folder of that name only at its first import.
for _name in ("run", "audit"):
    import_module(f"{__name__}.{_name}")
    globals().pop(_name, None)


def __getattr__(name: str) -> object:
    value = _load(name)
    if inspect.isfunction(value):
        value = naming_keywords(value)
        value.__module__ = __name__
    globals()[name] = value
    return value
