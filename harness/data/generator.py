"""Seeded logs with long-tailed degrees, taste clusters and planted rising items."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from harness.data.log import Log

CLUSTERS = 8
START = pd.Timestamp("2020-01-01", tz="UTC").value
SPAN_SECONDS = 365 * 86_400
PERIODS = 30
TASTE = 25.0
"""How many times likelier an item of the user's own cluster is."""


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
