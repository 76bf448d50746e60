"""Write a file that the user named, so that it is either whole or not there."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.errors import InputError


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """A path beside this one, with the same suffixes, which takes its place if the block ends well."""
    target = path.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"{path} is not a regular file. Name a file to write.")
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
