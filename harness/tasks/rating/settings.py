"""Settings of the rating task: the split, the sensitive attribute and the features."""

from pydantic import Field

from harness.data.spec import TableSettings
from harness.settings import ClassName


class RatingSettings(TableSettings):
    split_seed: int = Field(default=0, ge=0, lt=2**32)
    """Draws the split, and the shuffles behind `eo_gap_floor`."""
    attribute: str = Field(default="gender", min_length=1)
    """The column of the user table that holds the sensitive attribute."""
    titles: bool = True
    """Whether the items' titles are embedded as features."""
    accuracy_floor: float | None = Field(default=None, ge=0, le=1)
    """The validation accuracy that an epoch must exceed to be selected. The default is the paper's 0.40
    on MovieLens-100K, and elsewhere 0.06 above the commonest rating's share of the training set."""
    select: ClassName | None = None
    """The metric that chooses the best epoch and tuning trials. By default the best epoch is the fairest
    one above the accuracy floor, and tuning is for accuracy."""
