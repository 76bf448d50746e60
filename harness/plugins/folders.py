"""A snapshot of the files that a user's class needs, which can travel to a remote worker."""

import importlib
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path, PurePath
from types import CodeType, ModuleType

from harness.errors import InputError
from harness.plugins.hashing import content_hash, imported_modules, strings_in
from harness.plugins.libraries import is_library, module_path


@dataclass(frozen=True, eq=False)
class Snapshot:
    folder: Path
    files: dict[str, bytes]
    """By path from the folder."""

    @classmethod
    def take(cls, folder: Path, files: Iterable[str] = (), modules: Iterable[str] = ()) -> "Snapshot":
        """These files and modules, and every module of the folder that they import at any time."""
        found: dict[str, bytes] = {}
        pending = [*files, *_module_files(folder, modules)]
        while pending:
            if (name := pending.pop()) not in found:
                try:
                    found[name] = (folder / name).read_bytes()
                except OSError as error:
                    raise InputError(f"Cannot read {folder / name}: {error.strerror}.") from None
                pending += _module_files(folder, _imports(name, found[name]))
        return cls(folder, dict(sorted(found.items())))

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {name: content_hash(name, content) for name, content in self.files.items()}

    @cached_property
    def imports(self) -> set[str]:
        return {module for name, content in self.files.items() for module in _imports(name, content)}

    @cached_property
    def strings(self) -> set[str]:
        return {
            text
            for name, content in self.files.items()
            if name.endswith(".py")
            for text in strings_in(content)
        }

    @contextmanager
    def importable(self) -> Iterator[Path]:
        """A folder with these files, first on the import path.

        All the user's modules are read afresh, wherever they lie, and are then forgotten. One that stayed
        loaded would escape the hash, or run code that its file no longer has.
        """
        with ExitStack() as stack:
            folder = self.folder if self._is_unchanged() else self._unpack(stack)
            hidden, finder, path = _take_users_modules(), _SourceOnlyFinder(), sys.path
            sys.path = list(path) if is_library(f"{folder}{os.sep}") else [str(folder), *path]
            sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
            importlib.invalidate_caches()
            try:
                yield folder
            finally:
                sys.meta_path.remove(finder)
                _take_users_modules()
                sys.path = path
                sys.modules.update(hidden)

    def _is_unchanged(self) -> bool:
        try:
            return all((self.folder / name).read_bytes() == each for name, each in self.files.items())
        except OSError:
            return False

    def _unpack(self, stack: ExitStack) -> Path:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="harness-model-")))
        # Deep enough to hold a file that lies above the folder.
        folder = root.joinpath(*["up"] * max(PurePath(name).parts.count("..") for name in self.files))
        for name, content in self.files.items():
            path = Path(os.path.normpath(folder / name))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        folder.mkdir(parents=True, exist_ok=True)
        return folder


def _take_users_modules() -> dict[str, ModuleType]:
    """Remove them from the import cache. A package with compiled parts cannot be imported twice."""
    paths = {name: module_path(module) for name, module in list(sys.modules.items())}
    own = {name: path for name, path in paths.items() if path and not is_library(path)}
    compiled = {
        name.partition(".")[0] for name, path in own.items() if path.endswith(tuple(EXTENSION_SUFFIXES))
    }
    kept = {"__main__", "__mp_main__", *compiled}
    return {name: sys.modules.pop(name) for name in own if name.partition(".")[0] not in kept}


class SourceOnlyLoader(SourceFileLoader):
    """Cached bytecode can miss an edit that is made within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class _SourceOnlyFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        file = spec.origin if spec and isinstance(spec.loader, SourceFileLoader) else None
        if not (spec and file) or is_library(file):
            return None
        spec.loader = SourceOnlyLoader(name, file)
        return spec


def _imports(name: str, content: bytes) -> set[str]:
    return imported_modules(name, content) if name.endswith(".py") and ".." not in name else set()


def _module_files(folder: Path, modules: Iterable[str]) -> Iterator[str]:
    for parts in (module.split(".") for module in modules):
        for stem in ("/".join(parts[: end + 1]) for end in range(len(parts))):
            for name in (f"{stem}.py", f"{stem}/__init__.py"):
                if (folder / name).is_file() and not is_library(str(folder / name)):
                    yield name
