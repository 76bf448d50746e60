"""Settings of the ranking task: the split, the snapshots and the item groups."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field

from harness.data.log import Log
from harness.data.spec import ReadSettings
from harness.errors import unknown_name
from harness.settings import Settings

MAX_SNAPSHOTS = 1000


class RankingSettings(Settings):
    protocol: Literal["paper", "strict"] = "strict"
    """`paper` holds out each user's last item; `strict` cuts the whole log by time."""
    split_seed: int = Field(default=0, ge=0, lt=2**32)
    """Orders simultaneous events and tied scores, and draws the sampled candidates."""
    negatives: int = Field(default=500, ge=1, le=10_000)
    """Sampled candidates beside the held-out item, under `paper`."""
    train_share: float = Field(default=1.0, gt=0, le=1)
    """The share of training events that is used."""
    snapshots: int | None = Field(default=None, ge=1, le=MAX_SNAPSHOTS)
    """Windows of the training period. The default is the data set's, usually 15."""
    windows: Literal["equal-length", "equal-count"] | None = None
    """The default is equal length under `paper` and equal count under `strict`."""
    cumulative: bool = False
    """Whether a snapshot also holds the edges of earlier windows. Groups do not depend on it."""
    labeller: Literal["slope", "threshold"] = "slope"
    """How items are put into FaT, T2H and SfH."""
    head_ratio: float = Field(default=0.1, gt=0, lt=1)
    """The share of items in the head, for the slope labeller and for degree fairness."""
    rho: int = Field(default=0, ge=0)
    """Slope labeller: a T2H item's maximum comes more than this many snapshots after its minimum."""
    theta: int = Field(default=10, ge=1)
    """Threshold labeller: the degree at which the head starts."""

    def resolved(self, log: Log) -> Self:
        windows = "equal-length" if self.protocol == "paper" else "equal-count"
        return self.model_copy(
            update={"snapshots": self.snapshots or log.snapshots, "windows": self.windows or windows}
        )


class FairSettings(Settings):
    """What `+fair` adds to a model's settings."""

    fair_weight: float = Field(default=1.0, ge=0)
    """The weight of L_fair against the link loss. FairDGE weights the two equally."""
    fair_groups: Literal["trend", "degree"] = "trend"
    """Close the gap between T2H and SfH items, or between head and tail items."""


def separate_reading(values: Mapping[str, Any]) -> tuple[ReadSettings, dict[str, Any]]:
    """For a command without models: the reader's settings, and the values that are left for the split."""
    known = ReadSettings.model_fields | RankingSettings.model_fields
    for key in values:
        if key not in known:
            raise unknown_name("setting", key, known)
    split = dict(values)
    reading = {key: split.pop(key) for key in ReadSettings.model_fields if key in split}
    return ReadSettings.parse(reading, "the data"), split
