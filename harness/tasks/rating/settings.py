"""Settings of the rating task: the split, the sensitive attribute and the features."""

from pydantic import Field

from harness.settings import Settings


class RatingSettings(Settings):
    split_seed: int = Field(default=0, ge=0, lt=2**32)
    """Draws the split, and the shuffles behind `eo_gap_floor`."""
    attribute: str = Field(default="gender", min_length=1)
    """The column of the user table that holds the sensitive attribute."""
    titles: bool = True
    """Whether the items' titles are embedded as features."""
    accuracy_floor: float | None = Field(default=None, ge=0, le=1)
    """The validation accuracy that an epoch must exceed to be selected. The default is the paper's 0.40
    on MovieLens-100K, and elsewhere 0.06 above the commonest rating's share of the training set."""
    user_table: str | None = None
    """The path of the user table. The default is the one beside the log."""
    item_table: str | None = None
    """The path of the item table. The default is the one beside the log."""
    table_encoding: str | None = None
    """The text encoding of those tables, when it is not UTF-8."""
