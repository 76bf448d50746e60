"""Where a class comes from: an installed module, a user's file, or memory."""

import importlib
import importlib.util
import inspect
import os
import pickle
import pkgutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from pydantic import BaseModel

from harness.errors import InputError
from harness.plugins.folders import Snapshot, SourceOnlyLoader
from harness.plugins.hashing import digest
from harness.plugins.in_memory import pickle_by_value
from harness.plugins.libraries import explain_import_errors, library_versions
from harness.plugins.process_state import restoring_process
from harness.plugins.reads import watching_reads


class SourceRecord(BaseModel):
    """What a result remembers of an outside class, to tell later whether its code has changed."""

    name: str
    target: str
    file: str | None = None
    """From the output folder, so that a project can move."""
    package: str | None = None
    hashes: dict[str, str] = {}
    """By path from the file's folder, or from the folder that holds the package."""

    def folder(self, out: Path) -> Path | None:
        """Where its files lie, if they are still there."""
        if self.package:
            return _package_root(self.package)
        file = Path(os.path.normpath(out / self.file)) if self.file else None
        return file.parent if file and file.is_file() else None


@dataclass(frozen=True, eq=False)
class Source(ABC):
    name: str
    """The label in tables."""
    target: str
    """`module:Class`, or only the class."""
    snapshot: Snapshot | None
    """None for a built-in class."""

    @property
    def is_built_in(self) -> bool:
        return self.snapshot is None

    @property
    def request(self) -> str:
        """What a command would call it."""
        return self.name

    @property
    def portable_request(self) -> str:
        """The same without a folder, as keys and settings have it."""
        return self.name

    @property
    def code_hash(self) -> str | None:
        """Of its code outside harness."""
        return digest([self.target, self.snapshot.hashes]) if self.snapshot else None

    @property
    def identity(self) -> str:
        """Equal for two sources of one class, within a command."""
        return self.code_hash or self.target

    @property
    def library_versions(self) -> dict[str, str]:
        files = self.snapshot.files if self.snapshot else ()
        own = {Path(name).parts[0].removesuffix(".py") for name in files}
        return library_versions(name for name in self.imports if name.partition(".")[0] not in own)

    @property
    def imports(self) -> set[str]:
        return self.snapshot.imports if self.snapshot else {self.target.partition(":")[0]}

    @cached_property
    def loaded(self) -> Any:
        """The class, for its declarations. To run it, use `load`."""
        with restoring_process(), self.load() as (kind, _):
            return kind

    @abstractmethod
    @contextmanager
    def load(self) -> Iterator[tuple[Any, Path | None]]:
        """The class, read afresh and with its neighbours importable, and the folder that they lie in."""

    def importable(self) -> AbstractContextManager[Path | None]:
        """For a call on `loaded`, which may import a neighbour."""
        return self.snapshot.importable() if self.snapshot else nullcontext()

    def bound_to(self, kind: Any) -> Self:
        """A copy whose `loaded` is this class."""
        source = replace(self)
        vars(source)["loaded"] = kind
        return source

    def record(self, out: Path) -> SourceRecord:
        return SourceRecord(
            name=self.name, target=self.target, hashes=self.snapshot.hashes if self.snapshot else {}
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "loaded"}


class Installed(Source):
    @classmethod
    def read(cls, name: str, target: str) -> "Installed":
        package = target.partition(":")[0].partition(".")[0]
        if package == "harness":
            return cls(name, target, None)
        if (root := _package_root(package)) is None:
            raise InputError(f"Importing {target} failed: there is no module {package}.")
        files = [root / f"{package}.py", *(root / package).rglob("*.py")]
        names = [str(file.relative_to(root)) for file in files if file.is_file()]
        source = cls(name, target, Snapshot.take(root, names))
        with explain_import_errors(target):
            source.loaded  # noqa: B018
        return source

    @property
    def package(self) -> str:
        return self.target.partition(":")[0].partition(".")[0]

    @contextmanager
    def load(self) -> Iterator[tuple[Any, Path | None]]:
        if self.snapshot is None:
            yield pkgutil.resolve_name(self.target), None
            return
        # A worker may have it installed elsewhere.
        here = replace(self.snapshot, folder=_package_root(self.package) or self.snapshot.folder)
        with here.importable() as folder:
            yield pkgutil.resolve_name(self.target), folder

    @cached_property
    def loaded(self) -> Any:
        return pkgutil.resolve_name(self.target) if self.is_built_in else super().loaded

    def record(self, out: Path) -> SourceRecord:
        return super().record(out).model_copy(update={"package": self.package})


@dataclass(frozen=True, eq=False)
class FromFile(Source):
    snapshot: Snapshot
    entry: str

    @classmethod
    def read(cls, path: Path, class_name: str) -> tuple["FromFile", ModuleType]:
        """The source, and the module as it was just imported. The class may be missing from it."""
        source = cls(class_name, class_name, Snapshot.take(path.parent, [path.name]), path.name)
        # Before the process is saved, so that a change to one of them can be undone.
        for module_name in source.imports:
            if module_name.startswith("harness."):
                with suppress(ImportError):
                    importlib.import_module(module_name)
        with (
            explain_import_errors(str(path)),
            restoring_process(),
            source.snapshot.importable() as folder,
            watching_reads(folder) as reads,
        ):
            module = source._import(folder)
        kind = getattr(module, class_name, None)
        files = [path.name, *reads.hashes, *_declared_files(kind, path.parent)]
        source = replace(source, name=own_name(kind, class_name), snapshot=Snapshot.take(path.parent, files))
        return source.bound_to(kind), module

    @property
    def path(self) -> Path:
        return self.snapshot.folder / self.entry

    @property
    def request(self) -> str:
        return f"{self.path}:{self.target}"

    @property
    def portable_request(self) -> str:
        return f"{self.entry}:{self.target}"

    @contextmanager
    def load(self) -> Iterator[tuple[Any, Path | None]]:
        with self.snapshot.importable() as folder:
            yield getattr(self._import(folder), self.target), folder

    def record(self, out: Path) -> SourceRecord:
        return super().record(out).model_copy(update={"file": os.path.relpath(self.path, out)})

    def _import(self, folder: Path) -> ModuleType:
        name, path = f"_harness_plugin_{digest(self.entry)}", str(folder / self.entry)
        spec = importlib.util.spec_from_file_location(name, path, loader=SourceOnlyLoader(name, path))
        assert spec is not None and spec.loader is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


@dataclass(frozen=True, eq=False)
class InMemory(Source):
    """A class without a file. No hash can cover all that it refers to, so its results are never reused."""

    snapshot: Snapshot
    kind: type | bytes
    """Pickled on its way to a worker."""
    address: int
    modules: frozenset[str]

    @classmethod
    def read(cls, kind: type) -> "InMemory":
        modules: set[str] = set()
        # One that cannot be pickled can still run in this process.
        with suppress(Exception):
            modules = pickle_by_value(kind)[1]
        file = getattr(sys.modules.get(kind.__module__), "__file__", None)
        folder = Path(file).resolve().parent if file else Path.cwd()
        snapshot = Snapshot.take(folder, _declared_files(kind, folder), modules)
        return cls(own_name(kind, kind.__name__), kind.__name__, snapshot, kind, id(kind), frozenset(modules))

    @property
    def identity(self) -> str:
        return str(self.address)

    @property
    def imports(self) -> set[str]:
        return self.snapshot.imports | self.modules

    @contextmanager
    def load(self) -> Iterator[tuple[Any, Path | None]]:
        with self.snapshot.importable() as folder:
            yield pickle.loads(self.kind) if isinstance(self.kind, bytes) else self.kind, folder

    def __getstate__(self) -> dict[str, Any]:
        try:
            kind = self.kind if isinstance(self.kind, bytes) else pickle_by_value(self.kind)[0]
        except Exception as error:  # Pickling raises whatever an object's own code does.
            raise InputError(
                f"{self.name} refers to a value that cannot be sent to a worker ({error}). Make the value "
                "inside a method, move the class to a file, or pass --in-process."
            ) from None
        return super().__getstate__() | {"kind": kind}


def own_name(kind: Any, default: str) -> str:
    """A subclass is another method, so it does not inherit the name."""
    return str(getattr(kind, "__dict__", {}).get("name", default))


def summary_of(kind: type) -> str:
    """The first paragraph of its docstring, on one line."""
    return inspect.cleandoc(kind.__doc__ or "").partition("\n\n")[0].replace("\n", " ")


def _declared_files(kind: Any, folder: Path) -> list[str]:
    declared, names = getattr(kind, "data_files", ()), []
    for pattern in [declared] if isinstance(declared, str | os.PathLike) else declared:
        found = [path for path in folder.glob(os.path.relpath(folder / pattern, folder)) if path.is_file()]
        if not found:
            raise InputError(f"{kind.__name__}.data_files names {pattern}, which is no file in {folder}.")
        names += [os.path.relpath(path, folder) for path in found]
    return names


def _package_root(package: str) -> Path | None:
    spec = importlib.util.find_spec(package)
    if spec is None:
        return None
    return Path(next(iter(spec.submodule_search_locations or [str(spec.origin)]))).parent
