"""Settings of the ranking task: the split, the snapshots and the groups."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from harness.data.log import Log
from harness.data.spec import ReadSettings, TableSettings
from harness.errors import InputError, unknown_name
from harness.settings import ClassName, FileName
from harness.tasks.base import without_folder
from harness.tasks.facts import PAGE
from harness.tasks.ranking.heldout import LIST_LENGTH
from harness.tasks.ranking.spans import Span

MAX_SNAPSHOTS = 1000
FOLDS, PERIOD_SHARE = 3, 0.1
KEPT_FROM_SHARE = 0.1
"""Under `repeats=auto`, repeats are kept where they are this share of the events or more."""
RECORDED_IF_CHANGED = ("k", "ties", "refit", "reads_validation")


class RankingSettings(TableSettings):
    protocol: Literal["paper", "strict", "live"] = "strict"
    """`paper` holds out each user's last item, `strict` cuts the whole log by time, and `live` replays
    those periods in steps."""
    folds: int | None = Field(default=None, ge=1, le=50)
    """Test periods under `strict` and `live`; 3 by default."""
    period_share: float | None = Field(default=None, ge=0.001, lt=0.5)
    """The share of the events in each period; a tenth by default."""
    period: Span | None = None
    """In place of that share, each period's duration, such as 7d, or its number of events."""
    step: Span | None = None
    """Under `live`, how often a model sees new events: after so many, or after a duration such as 1d. By
    default 20 times a period."""
    refit: bool = True
    """False keeps the validation fit for the test periods. It observes the events before each."""
    repeats: Literal["auto", "keep", "drop"] = "auto"
    """Whether an event counts if its user has chosen its item before. `auto` keeps such events where they
    are a tenth of all or more. `paper` always drops them."""
    reads_validation: bool = False
    """Under `paper`, whether every model observes the validation items before it ranks the test items."""
    k: int = Field(default=PAGE, ge=1, le=LIST_LENGTH)
    """The places that people see. The table's cut-off, the choice of epoch and `+calibrate` follow it."""
    ties: Literal["hash", "rows"] = "hash"
    """The order of simultaneous events: by a seeded hash, or as the rows of the file have them."""
    split_seed: int = Field(default=0, ge=0, lt=2**32)
    """Orders simultaneous events and tied scores, and draws the sampled candidates or the rating split."""
    negatives: int = Field(default=500, ge=1, le=10_000)
    """Sampled candidates beside the held-out item, under `paper`."""
    train_share: float = Field(default=1.0, gt=0, le=1)
    """The share of training events that is used."""
    select: ClassName | None = None
    """The metric that chooses epochs and tuning trials; also file.py:Class. By default it is NDCG@k. The
    rating task takes the fairest epoch above `accuracy_floor`, and tunes for accuracy."""
    snapshots: int | None = Field(default=None, ge=1, le=MAX_SNAPSHOTS)
    """Windows of the training period. The default is the data set's, usually 15."""
    windows: Literal["equal-length", "equal-count"] | None = None
    """The default is equal length under `paper` and equal count elsewhere."""
    cumulative: bool = False
    """Whether a snapshot also holds the edges of earlier windows. Groups do not depend on it."""
    labeller: ClassName | None = None
    """What finds the protected items: trend, new, slope, threshold or file.py:Class. The default is slope
    under `paper`, and trend elsewhere."""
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
    def _check_protocol(self) -> Self:
        if self.protocol == "paper" and (self.folds or self.period_share or self.period or not self.refit):
            raise ValueError(
                "folds, period_share, period and refit are for a log that is cut by time, so they need "
                "--protocol strict or live"
            )
        if self.protocol == "paper" and self.repeats == "keep":
            raise ValueError("paper always drops repeats, so repeats=keep needs --protocol strict or live")
        if self.protocol != "paper" and self.reads_validation:
            raise ValueError("reads_validation needs --protocol paper. The others train on validation anyway")
        if self.protocol != "live" and self.step:
            raise ValueError("step needs --protocol live")
        return self

    @model_validator(mode="after")
    def _check_periods(self) -> Self:
        if self.period and self.period_share:
            raise ValueError("period and period_share both give the size of a period. Keep one")
        folds, share = self.folds or FOLDS, self.period_share or PERIOD_SHARE
        if not self.period and (folds + 1) * share > 0.9 + 1e-9:
            raise ValueError(
                f"{folds} test periods and a validation period of {share:g} each leave under a tenth of the "
                "events to train on. Lower folds or period_share"
            )
        return self

    def resolved(self, log: Log) -> Self:
        is_paper, is_given = self.protocol == "paper", "part" in log.events
        if is_given and ((self.folds or 1) > 1 or self.period_share or self.period):
            raise InputError(f"{log.name} is a ready-made split, so remove folds, period_share and period.")
        rolls = not (is_paper or is_given)
        defaults = {
            "snapshots": self.snapshots or log.snapshots,
            "windows": self.windows or ("equal-length" if is_paper else "equal-count"),
            "labeller": self.labeller or ("slope" if is_paper else "trend"),
            "folds": self.folds or FOLDS if rolls else None,
            "period_share": self.period_share or PERIOD_SHARE if rolls and not self.period else None,
            "repeats": "keep" if self.keeps_repeats(log) else "drop",
        }
        return self.model_copy(update=defaults)

    def keeps_repeats(self, log: Log) -> bool:
        if self.repeats != "auto" or self.protocol == "paper":
            return self.repeats == "keep"
        return log.n_repeats / (len(log.events) + log.n_repeats) >= KEPT_FROM_SHARE

    def recorded(self) -> dict[str, Any]:
        """The side tables count through the groups and the features that they give."""
        left_out = {"protocol", "titles", *TableSettings.model_fields}
        left_out |= set(RECORDED_IF_CHANGED) - self.model_dump(exclude_defaults=True).keys()
        if self.protocol == "paper":
            left_out.add("repeats")
        elif not self.folds:  # A ready-made split's stored results may be from a fit on `train` alone.
            left_out.discard("refit")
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
