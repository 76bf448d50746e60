"""What a reader of results should know about a split. Every result stores these."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, SerializerFunctionWrapHandler, model_serializer

from harness.data.grouping import GroupNames
from harness.settings import Values

PAGE = 20
"""The places of a list that people see, unless `k` says otherwise."""


class _Stated(BaseModel):
    """Only the fields that were given are written, so a default never passes for a finding."""

    model_config = ConfigDict(frozen=True)

    @model_serializer(mode="wrap")
    def _given_fields(self, dump: SerializerFunctionWrapHandler) -> Values:
        return {name: value for name, value in dump(self).items() if name in self.model_fields_set}


class PeriodFacts(_Stated):
    training_events: int
    test_events: int
    evaluated_users: int
    group_sizes: dict[str, int]
    first_time: str = ""
    last_time: str = ""
    steps: int = 1

    @property
    def dates(self) -> str:
        """Of its first and last event, with the time of day if they are close."""
        first, last = map(datetime.fromisoformat, (self.first_time, self.last_time))
        pattern = "%Y-%m-%d" if (last - first).days >= 2 else "%Y-%m-%d %H:%M"
        return f"{first:{pattern}} to {last:{pattern}}"


class Facts(_Stated):
    generated: bool = False
    published_as: str | None = None
    """The data set of a paper that this one is."""
    ready_made: bool = False
    users: int
    items: int
    events: dict[str, int]
    """In the training, validation and test parts."""
    evaluated_users: int
    users_not_evaluated: dict[str, int] = {}
    """By reason."""
    periods: list[PeriodFacts] = []
    """The test periods. Format 1 has none."""
    group_sizes: dict[str, int] = {}
    item_groups: GroupNames | None = None
    measured_groups: list[str] = []
    user_groups: GroupNames | None = None
    measured_user_groups: list[str] = []
    k: int = PAGE

    @property
    def unscored(self) -> dict[str, int]:
        """The test events that no metric of a list covers, by reason."""
        return {}

    @property
    def test_events(self) -> int:
        return self.events["test"]

    @property
    def scored_share(self) -> float:
        return 1 - sum(self.unscored.values()) / self.test_events


class RankingFacts(Facts):
    """Counts are over all the test periods, and sizes are the last one's."""

    ordered_by: str = "time"
    shared_vertices: bool = False
    log_users: int | None = None
    log_items: int | None = None
    left_out_unseen: dict[str, int]
    """Validation and test events whose user or item has no training event."""
    snapshot_events: list[int]
    item_groups_from: str | None = None
    item_groups_remark: str = ""
    labelled_by_chance: int | None = None
    """How many items the labeller protects once the times are shuffled."""
    user_group_sizes: dict[str, int] = {}
    users_without_group: int = 0
    users_short_of_negatives: int = 0
    fewest_negatives: int | None = None
    keeps_repeats: bool = False
    left_out_test: dict[str, int] | None = None
    """Test events by reason: `repeats` that are dropped, `new items` and `new users`. Format 3 has it."""

    @property
    def unscored(self) -> dict[str, int]:
        reasons = self.left_out_test or {"new users or items": self.left_out_unseen["test"]}
        return {reason: count for reason, count in reasons.items() if count}

    @property
    def test_events(self) -> int:
        """With the repeats that are dropped."""
        return self.events["test"] + self.unscored.get("repeats", 0)


class RatingFacts(Facts):
    left_out: dict[str, int]
    """Ratings, by reason."""
    items_without_row: int = 0
    user_features: int
    item_features: int
    user_columns: Values
    item_columns: Values
    classes: list[str]
    attribute: str
    group_labels: dict[str, str]
    missing_classes: dict[str, dict[str, list[str]]]
    """By part and group, the ratings that never occur."""
    accuracy_floor: float
