"""Ratings, user and item tables and a planted bias for a generated log."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from harness.data.log import Log

MINORITY_SHARE = 0.35
BIAS = 0.8
"""The stars by which one gender rates higher than the other, all else being equal."""
TEMPERS = {"harsh": -0.6, "even": 0.0, "kind": 0.6}
QUALITY_DEVIATION, REVIEW_NOISE, RATING_NOISE = 0.9, 0.2, 0.45
REGIONS = ("north", "east", "south", "west")


def plant_ratings(log: Log) -> Log:
    """The log with ratings from 1 to 5. Every value follows from the ids.

    A rating is the item's quality, the user's temper, the bias and noise. A model can read the quality
    from `reviews`, and it gains accuracy from `gender` at the price of unequal odds. `region` means nothing.
    """
    users, items = log.events["user"], log.events["item"]
    about = _about_users(users)
    temper = pd.Series(about["temper"]).map(TEMPERS).to_numpy()
    stars = 3 + _quality(items) + temper + BIAS * ((about["gender"] == "F") - 0.5)
    stars += RATING_NOISE * _normal(users + " " + items, "noise")
    return replace(log, events=log.events.assign(rating=stars.round().clip(1, 5)))


def planted_table(log: Log, side: str) -> pd.DataFrame:
    """The cells of the user or the item table, by id."""
    ids = log.events[side].drop_duplicates()
    if side == "user":
        return pd.DataFrame(_about_users(ids), index=ids, dtype=str)
    reviews = _quality(ids) + REVIEW_NOISE * _normal(ids, "reviews")
    return pd.DataFrame({"reviews": np.char.mod("%.2f", reviews)}, index=ids, dtype=str)


def _about_users(ids: pd.Series) -> dict[str, np.ndarray]:
    return {
        "gender": np.where(_uniform(ids, "gender") < MINORITY_SHARE, "F", "M"),
        "temper": _choice(ids, "temper", tuple(TEMPERS)),
        "region": _choice(ids, "region", REGIONS),
    }


def _quality(ids: pd.Series) -> np.ndarray:
    return QUALITY_DEVIATION * _normal(ids, "quality")


def _uniform(ids: pd.Series, purpose: str) -> np.ndarray:
    bits = pd.util.hash_pandas_object(ids, index=False, hash_key=purpose.ljust(16)).to_numpy()
    return ((bits >> 32) + 0.5) / 2**32


def _normal(ids: pd.Series, purpose: str) -> np.ndarray:
    return ndtri(_uniform(ids, purpose))


def _choice(ids: pd.Series, purpose: str, options: tuple[str, ...]) -> np.ndarray:
    return np.array(options)[(_uniform(ids, purpose) * len(options)).astype(int)]
