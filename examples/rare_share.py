"""harness leaderboard --metric examples/rare_share.py:RareShare"""

import numpy as np

from harness import Lists, Metric


class RareShare(Metric):
    """The share of a user's top 10 that goes to the less popular half of the catalogue."""

    direction = "maximize"
    depth = 10

    def per_user(self, lists: Lists) -> np.ndarray:
        popularity = lists.look_up(lists.popularity, 10)
        return (popularity <= np.median(lists.popularity)).mean(axis=1)
