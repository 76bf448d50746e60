"""The errors that a user is meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Bad input. The command line prints the message without a traceback and exits with 2."""


class ImpossiblePairing(InputError):
    """A model cannot run on a data set. A suite skips the pair; an explicit request is refused."""


class GroupTooSmall(ImpossiblePairing):
    """In one period among others, the group only drops out of that period."""


class Diverged(ArithmeticError):
    """A loss or a score is not finite."""


def unknown_name(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the valid ones."""
    valid = sorted(choices)
    close = get_close_matches(name.lower(), valid, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Valid choices: {', '.join(valid)}.")
