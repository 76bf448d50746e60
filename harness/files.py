"""Files that are either whole or not there, folders that are in use, and the room that they take."""

import fcntl
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.errors import InputError

HELD = "held"


def require_writable(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Name a file to write.")
    require_writable_folder(path.resolve().parent, str(path))


def require_writable_folder(folder: Path, what: str) -> None:
    """A folder that is not there yet can be made in the nearest one that is."""
    nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise InputError(f"Cannot write {what}: {nearest} is not a writable folder.")


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """A path beside this one, with the same suffixes, which takes its place if the block ends well."""
    require_writable(path)
    target = path.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            if target.exists():
                os.chmod(draft, target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Mark a folder as in use. The system lifts the mark if the process is killed."""
    with (folder / HELD).open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_held(folder: Path) -> bool:
    """It writes nothing, unlike a try at a `FileLock`."""
    try:
        with (folder / HELD).open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (FileNotFoundError, NotADirectoryError):
        pass
    return False


def size_of(path: str | Path) -> int:
    """Bytes of a file or a folder. What is removed meanwhile counts as nothing."""
    try:
        if not os.path.isdir(path) or os.path.islink(path):
            return os.lstat(path).st_size
        return sum(size_of(os.path.join(path, name)) for name in os.listdir(path))
    except OSError:
        return 0
