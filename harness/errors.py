"""The errors that a user is meant to read."""

import errno
import inspect
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

FLAG = re.compile(
    r"""(?<![\w'"/-])--(?P<name>[a-z][a-z-]*)(?P<rest>( (?P<value>[^\s()-]\S*(?<![.,;:)])))?)"""
)
WORDS_AFTER_A_FLAG = (
    "and",
    "or",
    "with",
    "without",
    "is",
    "for",
    "if",
    "to",
    "must",
    "takes",
    "needs",
    "has",
)
Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")
NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


class InputError(Exception):
    """Bad input. The command line prints the message without a traceback and exits with 2."""


class ImpossiblePairing(InputError):
    """A model cannot run on a data set. A suite skips the pair; an explicit request is refused."""


class GroupTooSmall(ImpossiblePairing):
    """In one period among others, the group only drops out of that period."""


class Diverged(ArithmeticError):
    """A loss or a score is not finite."""


def naming_keywords(call: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """Messages name flags. This gives a Python call's errors its keywords in their place."""
    keywords = inspect.signature(call).parameters

    def as_keyword(match: re.Match[str]) -> str:
        name, value = match["name"].replace("-", "_"), match["value"]
        if name == "set" and "settings" in keywords:
            key, equals, text = (value or "").partition("=")
            return f"settings={{{key!r}: {_as_python(text)}}}" if equals else f"settings{match['rest']}"
        if name not in keywords:
            return match[0]
        if isinstance(keywords[name].default, bool):
            return f"{name}=True{match['rest']}"
        is_value = value and value not in WORDS_AFTER_A_FLAG
        return f"{name}={_as_python(value)}" if is_value else f"`{name}`{match['rest']}"

    @wraps(call)
    def wrapped(*arguments: Arguments.args, **values: Arguments.kwargs) -> Value:
        try:
            return call(*arguments, **values)
        except InputError as error:
            # What stands between backticks is a whole command.
            pieces = re.split("(`[^`]*`)", str(error))
            error.args = (
                "".join(each if each[:1] == "`" else FLAG.sub(as_keyword, each) for each in pieces),
            )
            raise

    return wrapped


def _as_python(text: str) -> str:
    if text in ("true", "false"):
        return text.title()
    return text if re.fullmatch(r"\d+(\.\d+)?", text) else repr(text)


def unknown_name(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the valid ones."""
    valid = sorted(choices)
    close = get_close_matches(name.lower(), valid, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Valid choices: {', '.join(valid)}.")


@contextmanager
def explaining_full_disk(out: Path = Path()) -> Iterator[None]:
    """`out` is where the block writes, apart from temporary files."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or not _is_for_lack_of_room(error):
            raise
        # A failed write seldom names its file.
        folders = filter(Path.exists, (out.resolve(), Path(tempfile.gettempdir())))
        free = " and ".join(f"{shutil.disk_usage(each).free / 2**20:,.0f} MiB in {each}" for each in folders)
        raise InputError(
            f"No space is left on a disk, or its quota is used up (free: {free}). "
            "Finished trials are stored. Make room, and the same command goes on from there."
        ) from None


def _is_for_lack_of_room(error: BaseException | None) -> bool:
    """Ray Tune and SQLAlchemy wrap the error in their own."""
    return error is not None and (
        getattr(error, "errno", None) in NO_ROOM
        or getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
        or _is_for_lack_of_room(error.__context__)
    )
