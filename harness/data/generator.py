"""Seeded logs with long-tailed degrees, taste clusters and planted rising items, and ratings for them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from harness.data.log import Log

CLUSTERS = 8
START = pd.Timestamp("2020-01-01", tz="UTC").value
SPAN_SECONDS = 365 * 86_400
PERIODS = 30
TASTE = 25.0
"""How many times likelier an item of the user's own cluster is."""
MINORITY_SHARE = 0.35
BIAS = 0.8
"""The stars by which one gender rates higher than the other, all else being equal."""
TEMPERS = {"harsh": -0.6, "even": 0.0, "kind": 0.6}
QUALITY_DEVIATION, REVIEW_NOISE, RATING_NOISE = 0.9, 0.2, 0.45
REGIONS = ("north", "east", "south", "west")


class Risers(NamedTuple):
    share: float
    """Of the items."""
    lift: float
    power: int
    """An item's appeal is multiplied by lift · progress^power, as progress goes from 0 to 1."""


GENTLE = Risers(share=0.2, lift=3, power=2)
STEEP = Risers(share=0.08, lift=14, power=4)
"""Few and steep enough that a small log can show each of them rising."""


def demo_log() -> Log:
    return generate_log(risers=STEEP)


def generate_log(
    users: int = 500, items: int = 700, events: int = 14_000, seed: int = 0, risers: Risers = GENTLE
) -> Log:
    """A log of `events` distinct pairs. The ids of planted rising items start with `rising`.

    User `u<n>` and item `i<n>` or `rising<n>` belong to cluster n modulo `CLUSTERS`.
    """
    if events > users * items // 4:
        raise ValueError(f"{events} events are too dense for {users} users and {items} items")
    random = np.random.default_rng(seed)
    activity = random.lognormal(0, 0.7, users)
    appeal = (random.permutation(items) + 5.0) ** -0.8
    rising = random.random(items) < risers.share

    drawn = pd.DataFrame()
    while len(drawn) < events:
        batch = _draw_events(random, activity, appeal, rising, risers, events)
        drawn = pd.concat([drawn, batch]).drop_duplicates(["user", "item"])
    drawn = drawn.iloc[:events]
    prefix = np.where(rising[drawn["item"]], "rising", "i")
    table = pd.DataFrame(
        {"user": "u" + drawn["user"].astype(str), "item": prefix + drawn["item"].astype(str)}
    ).assign(time=drawn["time"].to_numpy())
    return Log("demo", table.reset_index(drop=True), generated=True, snapshots=6)


def _draw_events(
    random: np.random.Generator,
    activity: np.ndarray,
    appeal: np.ndarray,
    rising: np.ndarray,
    risers: Risers,
    count: int,
) -> pd.DataFrame:
    user = random.choice(len(activity), count, p=activity / activity.sum())
    moment = random.random(count)
    cell = (moment * PERIODS).astype(int) * CLUSTERS + user % CLUSTERS
    item = np.empty(count, dtype=np.int64)
    item_cluster = np.arange(len(appeal)) % CLUSTERS
    for index in np.unique(cell):
        period, cluster = divmod(index, CLUSTERS)
        progress = (period + 0.5) / PERIODS
        trend = np.where(rising, risers.lift * progress**risers.power, 1.2 - 0.7 * progress)
        weight = appeal * trend * np.where(item_cluster == cluster, TASTE, 1)
        chosen = cell == index
        item[chosen] = random.choice(len(appeal), chosen.sum(), p=weight / weight.sum())
    time = START + (moment * SPAN_SECONDS).astype(np.int64) * 10**9
    return pd.DataFrame({"user": user, "item": item, "time": time})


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
