"""Tell a user's own files from installed ones."""

import os
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from harness.errors import InputError
from harness.plugins.hashing import PACKAGE

_CONTEXTLIB = contextmanager.__code__.co_filename


def is_library(path: str) -> bool:
    """Whether the file belongs to Python, to an installed package or to harness."""
    return path.startswith(_library_folders())


def module_path(module: object) -> str | None:
    """Its file or folder. The attributes are read directly, since a lazy module imports on any access."""
    attributes = getattr(module, "__dict__", {})
    if isinstance(file := attributes.get("__file__"), str):
        return file if os.path.isabs(file) else None
    folders = getattr(attributes.get("__path__"), "_path", None)
    return folders[0] + os.sep if isinstance(folders, list) and folders else None


def is_users_module(name: str | None) -> bool:
    """A script, a notebook, or a module that is not installed."""
    if name == "__main__" or name not in sys.modules:
        return True
    path = module_path(sys.modules[name])
    return path is not None and not is_library(path)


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


@cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages()]
    folders += [str(PACKAGE), *(str(PACKAGE / name) for name in ("models", "baselines"))]
    return tuple({spelling + os.sep for each in folders for spelling in (each, os.path.realpath(each))})
