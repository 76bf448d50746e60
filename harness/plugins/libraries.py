"""Tell a user's own files from installed ones."""

import os
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import distributions, packages_distributions, version

from harness.errors import InputError
from harness.plugins.hashing import PACKAGE

_CONTEXTLIB = contextmanager.__code__.co_filename
NUMERIC_LIBRARIES = {"numpy", "scipy", "torch"}


def is_library(path: str) -> bool:
    """Whether the file belongs to Python, to an installed package or to harness."""
    return path.startswith(_library_paths(tuple(sys.path)))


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


def library_versions(modules: Iterable[str]) -> dict[str, str]:
    """Of the numeric libraries, and of the installed packages that hold these modules."""
    others = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
    names = set(NUMERIC_LIBRARIES)
    for package in others - NUMERIC_LIBRARIES - {"harness"}:
        names.update(_distributions_by_package().get(package, ()))
    return {name: _release(name) for name in names}


@cache
def _distributions_by_package() -> dict[str, list[str]]:
    return dict(packages_distributions())


@cache
def _release(distribution: str) -> str:
    """Without the build, as in `+cpu`."""
    return version(distribution).partition("+")[0]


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
def _library_paths(import_path: tuple[str, ...]) -> tuple[str, ...]:
    folders = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages()]
    folders += [str(PACKAGE), *(str(PACKAGE / name) for name in ("models", "baselines"))]
    usual = tuple({spelling + os.sep for each in folders for spelling in (each, os.path.realpath(each))})
    others = (os.path.abspath(each) + os.sep for each in import_path)
    return usual + tuple(
        path for each in others if not each.startswith(usual) for path in _installed_in(each)
    )


@cache
def _installed_in(folder: str) -> set[str]:
    """What pip has put into a folder of `PYTHONPATH`, as a cluster's environment modules do."""
    listings = (each.read_text("RECORD") or "" for each in distributions(path=[folder]))
    tops = (line.partition(",")[0].partition("/") for listing in listings for line in listing.splitlines())
    return {folder + name + slash for name, slash, _ in tops if name}
