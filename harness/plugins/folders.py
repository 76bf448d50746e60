"""A snapshot of the files that a user's class needs, which can travel to a remote worker."""

import importlib
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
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
        """A folder with these files, first on the import path. Its modules are read afresh, and forgotten."""
        with ExitStack() as stack:
            folder = self.folder if self._is_unchanged() else self._unpack(stack)
            hidden = self._take_modules(folder)
            finder = _SourceOnlyFinder(folder)
            path, sys.path = sys.path, [*[str(folder)] * (not is_library(f"{folder}{os.sep}")), *sys.path]
            sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
            importlib.invalidate_caches()
            try:
                yield folder
            finally:
                sys.meta_path.remove(finder)
                sys.path = path
                self._take_modules(folder)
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

    def _take_modules(self, folder: Path) -> dict[str, ModuleType]:
        """Remove the folder's modules from the import cache, and any `utils` that would stand in for one."""
        names = {PurePath(name).parts[0].removesuffix(".py") for name in self.files}
        taken = {}
        for name, module in list(sys.modules.items()):
            path = module_path(module) or ""
            is_ours = path.startswith(f"{folder}{os.sep}") or name.partition(".")[0] in names
            if path and is_ours and name != "__main__" and not is_library(path):
                taken[name] = sys.modules.pop(name)
        return taken


class SourceOnlyLoader(SourceFileLoader):
    """Cached bytecode can miss an edit that is made within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


@dataclass(eq=False)
class _SourceOnlyFinder:
    folder: Path

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        file = spec.origin if spec and isinstance(spec.loader, SourceFileLoader) else None
        if not (spec and file and file.startswith(f"{self.folder}{os.sep}")) or is_library(file):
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
