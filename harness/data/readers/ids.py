"""Ids that an export has damaged, or that stand for nobody in particular."""

import shlex

import numpy as np
import pandas as pd
import pyarrow as pa

from harness.data.readers.cells import MISSING_WORDS, Cells, characters, quote
from harness.data.spec import ReadSettings
from harness.errors import InputError
from harness.messages import note

PLACEHOLDERS = (*MISSING_WORDS, "-", "-1", "?", "anonymous", "guest", "undefined", "unknown", "(not set)")
MANY_IDS, LARGE_SHARE, LARGE_LEAD = 30, 0.1, 4
"""Among so many ids, one with this share of the rows and this many times any other's is questioned."""
FEWEST_TWINS = 5


def refuse_rounded_ids(ids: Cells) -> None:
    if pa.types.is_floating(ids.values.type):
        numbers = ids.values.to_numpy(zero_copy_only=False)
        rounded = np.abs(numbers) >= 2 ** (np.finfo(numbers.dtype).nmant + 1)
        ids.refuse(rounded, "is an id that lost digits as a float. Store ids as text or integers.")
    if ord("+") in characters(ids.text):
        rounded = ids.matches(r"\d([.,]\d+)?e\+[1-9]\d")
        ids.refuse(rounded, "is an id that a spreadsheet rounded, which merges ids. Export them as text.")


def settle_ids(name: str, role: str, ids: pd.Series, settings: ReadSettings) -> pd.Series:
    """The ids to use. Where they could be meant in two ways, the user is asked."""
    counts = ids.value_counts()
    if settings.missing is None:
        _question_placeholders(name, role, counts)
    if settings.ids == "text":
        return ids
    spellings = counts.index[counts.index.str.fullmatch(r"\d+(\.0+)?")].to_series()
    if not spellings.str.contains(r"^0\d|\.").any():
        return ids
    whole = spellings.str.replace(r"\.0+$", "", regex=True)
    numbers = whole.str.lstrip("0")
    if settings.ids == "numbers":
        # A spreadsheet only ever drops zeros in front, so the longest spelling is the true one.
        longest = whole.iloc[whole.str.len().to_numpy().argsort()].groupby(numbers).last()
        return ids.map(numbers.map(longest)).fillna(ids)
    twins = numbers[numbers.duplicated(keep=False)]
    if twins.nunique() >= FEWEST_TWINS:
        first, second = sorted(twins.index[twins == twins.iloc[0]])[:2]
        raise InputError(
            f"{twins.nunique():,} {role}s of {name} are spelt in two ways, such as {quote(first)} and "
            f"{quote(second)}. If those are one {role}, pass --set ids=numbers. If not, pass --set ids=text."
        )
    if len(floats := spellings[whole != spellings]):
        note(f"{name} has {role}s such as {quote(floats.iloc[0])}. Ids are text, so 7.0 and 7 differ.")
    return ids


def _question_placeholders(name: str, role: str, counts: pd.Series) -> None:
    """`NA` may be an id. With far more rows than any other, it more likely stands for many unknown ones."""
    is_word, total = counts.index.str.lower().isin(PLACEHOLDERS), counts.sum()
    most, second = counts.iloc[0], counts.iloc[1] if len(counts) > 1 else 0
    stands_out = len(counts) >= MANY_IDS and most >= max(LARGE_SHARE * total, LARGE_LEAD * second)

    def finding(word: str) -> tuple[str, str]:
        # Without its role, a number would also drop the other columns' ids and ratings that are spelt so.
        spelling = word if word.lower() in MISSING_WORDS else f"{role}:{word}"
        return (
            f"{counts[word]:,} of the {total:,} rows of {name} have the {role} {quote(word)}",
            f"If it means no {role}, pass --missing {shlex.quote(spelling)}.",
        )

    if most >= 10 and (stands_out or (is_word[0] and most >= 2 * second)):
        raise InputError("{}. {} If it is an id, pass --missing ''.".format(*finding(counts.index[0])))
    for word in counts.index[is_word]:
        note("{}, which is read as an id. {}".format(*finding(word)))
