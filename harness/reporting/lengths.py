"""The width of a figure or a table, as people write it."""

import re

from harness.errors import InputError

INCHES = {"in": 1, "cm": 1 / 2.54, "mm": 1 / 25.4, "pt": 1 / 72.27}
NARROWEST, WIDEST = 3, 20


def inches(width: str | float) -> float:
    """From `3.3in`, `84mm`, `8.4cm`, LaTeX's `240pt`, or a number of inches."""
    match = re.fullmatch(rf"(\d+\.?\d*)\s*({'|'.join(INCHES)})?", str(width).strip().lower())
    if not (match and NARROWEST <= (found := float(match[1]) * INCHES[match[2] or "in"]) <= WIDEST):
        raise InputError(
            f"Give a width of {NARROWEST} to {WIDEST} inches, such as 3.3in, 84mm or 240pt, not {width}."
        )
    return found
