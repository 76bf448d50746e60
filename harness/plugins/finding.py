"""From what a user names to a class. Built-in and outside ones load the same way."""

import inspect
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from harness.errors import InputError, unknown_name
from harness.plugins.in_memory import is_unchanged
from harness.plugins.libraries import is_users_module
from harness.plugins.sources import FromFile, InMemory, Installed, Source, own_name

FILE_REQUEST = re.compile(r"(?P<file>.+\.py)(?::(?P<name>[^+]*))?")


@dataclass(frozen=True)
class Registry:
    """The classes of one kind, to which users may add their own."""

    noun: str
    base: type
    built_in: Mapping[str, str]
    """Name to `module:Class`."""
    entry_point_group: str
    problem: Callable[[Any], str | None] = lambda _: None
    """What else is wrong with a class, as the end of a sentence about it."""

    def names(self) -> list[str]:
        return [*self.built_in, *(entry.name for entry in entry_points(group=self.entry_point_group))]

    def has(self, name: str) -> bool:
        """In any spelling."""
        return spelling_key(name) in map(spelling_key, self.names())

    def find(self, request: str | type) -> Source:
        """A name in any spelling, an entry point, `file.py:Class`, or the class itself."""
        if isinstance(request, type):
            self._require(request, request.__name__)
            source = self._from_class(request)
        elif not isinstance(request, str):
            raise InputError(f"A {self.noun} is a name, 'file.py:Class' or a class, not {request!r}.")
        elif match := FILE_REQUEST.fullmatch(request):
            source = self._from_file(Path(match["file"]), match["name"] or "")
        else:
            source = self._from_name(request)
        if not source.is_built_in:
            self._require(source.loaded, source.request)
            if source.name in self.built_in:
                raise InputError(
                    f"{source.request} is named {source.name!r}, as a built-in {self.noun} is. "
                    "Give it another name."
                )
        return source

    def _from_name(self, name: str) -> Source:
        for known, target in self.built_in.items():
            if spelling_key(known) == spelling_key(name):
                return Installed.read(known, target)
        for entry in entry_points(group=self.entry_point_group):
            if spelling_key(entry.name) == spelling_key(name):
                return Installed.read(entry.name, f"{entry.module}:{entry.attr}")
        raise unknown_name(self.noun, name, self.names() or ["file.py:Class"])

    def _from_file(self, path: Path, class_name: str) -> Source:
        file = path.expanduser().resolve()
        if not file.is_file():
            raise InputError(f"There is no {self.noun} file {file}.")
        source, module = FromFile.read(file, class_name)
        if not hasattr(module, class_name):
            defined = [
                f"{path}:{name}"
                for name, value in vars(module).items()
                if inspect.isclass(value) and issubclass(value, self.base)
                if value.__module__ == module.__name__
            ]
            problem = f"{path} has no class {class_name!r}" if class_name else f"Name the class in {path}"
            choices = ", ".join(defined) or f"none; it defines no harness {self.noun}"
            raise InputError(f"{problem}. Valid choices: {choices}.")
        return source

    def _from_class(self, kind: type) -> Source:
        target = f"{kind.__module__}:{kind.__qualname__}"
        module = sys.modules.get(kind.__module__)
        is_top_level = hasattr(module, kind.__qualname__)
        if is_top_level and not is_users_module(kind.__module__):
            names = [name for name, known in self.built_in.items() if known == target]
            return Installed.read(names[0] if names else own_name(kind, kind.__name__), target)
        file = getattr(module, "__file__", None)
        if is_top_level and file and kind.__module__ != "__main__":
            # Where its file still says the same, its results can be reused.
            with suppress(InputError):
                if kind.__module__ == Path(file).stem:
                    source = self._from_file(Path(file), kind.__name__)
                else:
                    source = Installed.read(own_name(kind, kind.__name__), target)
                if is_unchanged(kind, source.loaded):
                    return source
        return InMemory.read(kind)

    def _require(self, candidate: Any, where: str) -> None:
        if not (inspect.isclass(candidate) and issubclass(candidate, self.base)):
            raise InputError(f"{where} must extend harness.{self.base.__name__}.")
        if missing := sorted(getattr(candidate, "__abstractmethods__", ())):
            raise InputError(f"{where} must define {' and '.join(f'{name}()' for name in missing)}.")
        if problem := self.problem(candidate):
            raise InputError(f"{where} {problem}.")


def spelling_key(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())
