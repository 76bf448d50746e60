"""Ratings, user and item tables and a planted bias for a generated log."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from harness.data.log import Log
from harness.data.side_tables import SideTable

MINORITY_SHARE = 0.35
BIAS = 0.8
"""The stars by which one gender rates higher than the other, all else being equal."""
TEMPERS = {"harsh": -0.6, "even": 0.0, "kind": 0.6}
QUALITY_DEVIATION, REVIEW_NOISE, RATING_NOISE = 0.9, 0.2, 0.45
REGIONS = ("north", "east", "south", "west")


def plant_ratings(log: Log) -> tuple[Log, SideTable, SideTable]:
    """The log with ratings from 1 to 5, and its user and item tables. Every value follows from the ids.

    A rating is the item's quality, the user's temper, the bias and noise. A model can read the quality
    from `reviews`, and it gains accuracy from `gender` at the price of unequal odds. `region` means nothing.
    """
    users, items = log.events["user"], log.events["item"]
    gender = np.where(_uniform(users, "gender") < MINORITY_SHARE, "F", "M")
    temper = _choice(users, "temper", tuple(TEMPERS))
    quality = QUALITY_DEVIATION * _normal(items, "quality")
    stars = 3 + quality + pd.Series(temper).map(TEMPERS).to_numpy() + BIAS * ((gender == "F") - 0.5)
    stars += RATING_NOISE * _normal(users + " " + items, "noise")
    reviews = quality + REVIEW_NOISE * _normal(items, "reviews")
    return (
        replace(log, events=log.events.assign(rating=stars.round().clip(1, 5))),
        _table(users, gender=gender, temper=temper, region=_choice(users, "region", REGIONS)),
        _table(items, reviews=np.char.mod("%.2f", reviews)),
    )


def _table(ids: pd.Series, **columns: np.ndarray) -> SideTable:
    cells = pd.DataFrame(columns, index=ids, dtype=str)
    return SideTable(f"the generated {ids.name} table", cells[~cells.index.duplicated()])


def _uniform(ids: pd.Series, purpose: str) -> np.ndarray:
    bits = pd.util.hash_pandas_object(ids, index=False, hash_key=purpose.ljust(16)).to_numpy()
    return ((bits >> 32) + 0.5) / 2**32


def _normal(ids: pd.Series, purpose: str) -> np.ndarray:
    return ndtri(_uniform(ids, purpose))


def _choice(ids: pd.Series, purpose: str, options: tuple[str, ...]) -> np.ndarray:
    return np.array(options)[(_uniform(ids, purpose) * len(options)).astype(int)]
