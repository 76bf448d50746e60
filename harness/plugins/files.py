"""Load a model from a user's file, in a form that can travel to a remote worker."""

import atexit
import importlib
import importlib.util
import os
import shutil
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from harness.errors import InputError
from harness.plugins.hashing import PACKAGE, digest, read_source

_CONTEXTLIB = contextmanager.__code__.co_filename
_loaded: dict[str, ModuleType] = {}


@dataclass(frozen=True)
class Plugin:
    """The source of a model file, and of the modules that it imports from its own folder."""

    folder: str
    entry: str
    sources: dict[str, str]

    @property
    def files(self) -> list[str]:
        return [str(Path(self.folder, name)) for name in self.sources]

    def module(self) -> ModuleType:
        identity = digest([self.entry, self.sources])
        if identity not in _loaded:
            _loaded[identity] = _import_file(self._folder_with_sources() / self.entry)[0]
        return _loaded[identity]

    def _folder_with_sources(self) -> Path:
        """The user's own folder where this machine has it unchanged, and otherwise a temporary one."""
        files = {Path(self.folder, name): source for name, source in self.sources.items()}
        if all(os.path.isfile(file) and read_source(file) == source for file, source in files.items()):
            return Path(self.folder)
        folder = Path(tempfile.mkdtemp(prefix="harness-model-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        for name, source in self.sources.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(source.encode("latin-1"))
        return folder


def read_plugin(path: Path) -> Plugin:
    path = path.expanduser().resolve()
    if not path.is_file():
        raise InputError(f"There is no model file {path}.")
    with explain_import_errors(str(path)):
        module, neighbours = _import_file(path)
    sources = {str(file.relative_to(path.parent)): read_source(file) for file in [path, *neighbours]}
    _loaded[digest([path.name, sources])] = module
    return Plugin(str(path.parent), path.name, sources)


@contextmanager
def explain_import_errors(what: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise InputError(f"Importing {what} failed:\n{users_traceback(error)}") from None


def users_traceback(error: BaseException) -> str:
    """The traceback from the first frame that is not ours."""
    report = traceback.TracebackException.from_exception(error)
    while report.stack and report.stack[0].filename.startswith((str(PACKAGE), "<frozen", _CONTEXTLIB)):
        del report.stack[0]
    return "".join(report.format()).rstrip()


def _import_file(path: Path) -> tuple[ModuleType, list[Path]]:
    """The module, and the files beside it that it imported."""
    name = f"_harness_plugin_{digest([str(path), read_source(path)])}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    before = set(sys.modules)
    sys.path.insert(0, str(path.parent))
    importlib.invalidate_caches()
    writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        # Compiled here because cached bytecode can miss an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    finally:
        sys.dont_write_bytecode = writes_bytecode
        sys.path.remove(str(path.parent))
        neighbours = {each: _neighbour(each, path.parent) for each in sorted(set(sys.modules) - before)}
        # Forget them, so that another model's `utils.py` is not mistaken for this one's.
        for each, file in neighbours.items():
            if file is not None:
                del sys.modules[each]
    return module, [file for file in neighbours.values() if file is not None and file.is_file()]


def _neighbour(module_name: str, folder: Path) -> Path | None:
    """The module's file or folder, if it was found through `folder`, not in an environment below it."""
    attributes = getattr(sys.modules[module_name], "__dict__", {})
    location = attributes.get("__file__") or next(iter(attributes.get("__path__") or []), None)
    stem = folder.joinpath(*module_name.split("."))
    is_ours = module_name.partition(".")[0] == "harness"
    found = not is_ours and str(location) in map(str, (stem, stem / "__init__.py", f"{stem}.py"))
    return Path(str(location)) if found else None
