"""Text files, plain or gzipped, read in blocks of whole lines."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from harness.errors import InputError

BLOCK_CHARACTERS = 2**22
LONGEST_LINE = 2**24


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """The file as text. A failure to read or decode it inside the block becomes an `InputError`."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    codec = "utf-8-sig" if encoding is None or encoding.lower() in ("utf-8", "utf8") else encoding
    try:
        with opener(path, "rt", encoding=codec) as file:
            yield file
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8'} text ({error}). "
            "Name its encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}") from None


def read_block(file: TextIO, path: Path) -> str:
    """The next lines, or nothing at the end of the file."""
    block = file.read(BLOCK_CHARACTERS)
    rest = file.readline(LONGEST_LINE)
    if len(rest) == LONGEST_LINE:
        raise InputError(f"{path} has a line of over {LONGEST_LINE:,} characters. Write one row a line.")
    return block + rest
