"""Settings of the ranking task: the split, the snapshots and the groups."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from harness.data.log import Log
from harness.data.spec import ReadSettings, TableSettings
from harness.errors import InputError, unknown_name
from harness.settings import ClassName, FileName
from harness.tasks.base import without_folder

MAX_SNAPSHOTS = 1000
FOLDS, PERIOD_SHARE = 3, 0.1


class RankingSettings(TableSettings):
    protocol: Literal["paper", "strict"] = "strict"
    """`paper` holds out each user's last item; `strict` cuts the whole log by time."""
    folds: int | None = Field(default=None, ge=1, le=50)
    """Test periods under `strict`; 3 by default."""
    period_share: float | None = Field(default=None, ge=0.001, lt=0.5)
    """The share of the events in each period under `strict`; a tenth by default."""
    split_seed: int = Field(default=0, ge=0, lt=2**32)
    """Orders simultaneous events and tied scores, and draws the sampled candidates or the rating split."""
    negatives: int = Field(default=500, ge=1, le=10_000)
    """Sampled candidates beside the held-out item, under `paper`."""
    train_share: float = Field(default=1.0, gt=0, le=1)
    """The share of training events that is used."""
    select: ClassName | None = None
    """The metric that chooses epochs and tuning trials; also file.py:Class. By default it is NDCG@20. The
    rating task takes the fairest epoch above `accuracy_floor`, and tunes for accuracy."""
    snapshots: int | None = Field(default=None, ge=1, le=MAX_SNAPSHOTS)
    """Windows of the training period. The default is the data set's, usually 15."""
    windows: Literal["equal-length", "equal-count"] | None = None
    """The default is equal length under `paper` and equal count under `strict`."""
    cumulative: bool = False
    """Whether a snapshot also holds the edges of earlier windows. Groups do not depend on it."""
    labeller: ClassName | None = None
    """What finds the rising items: trend, slope, threshold or file.py:Class. The default is slope under
    `paper`, and trend elsewhere."""
    head_ratio: float = Field(default=0.1, gt=0, lt=1)
    """The share of items in the head, for the trend and slope labellers and for degree fairness."""
    rho: int = Field(default=0, ge=0)
    """Slope labeller: a rising item's maximum comes more than this many snapshots after its minimum."""
    theta: int = Field(default=10, ge=1)
    """Threshold labeller: the degree at which the head starts."""
    item_groups: FileName | None = None
    """Your own item groups: a file with an id and a group column, or a column of the item table."""
    user_groups: FileName | None = None
    """The same for users."""
    protected: str | None = Field(default=None, min_length=1, coerce_numbers_to_str=True)
    """The group that must not be starved. By default the rising items, or the smaller of two groups."""
    titles: bool = False
    """Whether the items' titles are embedded as features. The rating task's default is true."""

    @model_validator(mode="after")
    def _check_periods(self) -> Self:
        if self.protocol == "paper" and (self.folds or self.period_share):
            raise ValueError("folds and period_share cut the log by time, so they need --protocol strict")
        folds, share = self.folds or FOLDS, self.period_share or PERIOD_SHARE
        if (folds + 1) * share > 0.9 + 1e-9:
            raise ValueError(
                f"{folds} test periods and a validation period of {share:g} each leave under a tenth of the "
                "events to train on. Lower folds or period_share"
            )
        return self

    def resolved(self, log: Log) -> Self:
        is_paper, is_given = self.protocol == "paper", "part" in log.events
        if is_given and ((self.folds or 1) > 1 or self.period_share):
            raise InputError(f"{log.name} is a ready-made split, so remove folds and period_share.")
        rolls = not (is_paper or is_given)
        defaults = {
            "snapshots": self.snapshots or log.snapshots,
            "windows": self.windows or ("equal-length" if is_paper else "equal-count"),
            "labeller": self.labeller or ("slope" if is_paper else "trend"),
            "folds": self.folds or FOLDS if rolls else None,
            "period_share": self.period_share or PERIOD_SHARE if rolls else None,
        }
        return self.model_copy(update=defaults)

    def recorded(self) -> dict[str, Any]:
        """The side tables count through the groups and the features that they give."""
        left_out = {"protocol", "titles", *TableSettings.model_fields}
        values = {key: value for key, value in self if value is not None and key not in left_out}
        files = values.keys() & {"select", "labeller", "item_groups", "user_groups"}
        return values | {key: without_folder(values[key]) for key in files}


def separate_reading(values: Mapping[str, Any]) -> tuple[ReadSettings, dict[str, Any]]:
    """For a command without models: the reader's settings, and the values that are left for the split."""
    known = ReadSettings.model_fields | RankingSettings.model_fields
    for key in values:
        if key not in known:
            raise unknown_name("setting", key, known)
    return ReadSettings.taken_from(values)
