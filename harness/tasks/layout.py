"""What a task wants its tables to show and to say."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, NamedTuple

import pandas as pd
from typing_extensions import TypeVar

from harness.settings import Values
from harness.tasks.base import split_scope
from harness.tasks.facts import Facts

LayoutFacts = TypeVar("LayoutFacts", bound=Facts, default=Facts, covariant=True)


class Panel(NamedTuple):
    caption: str
    scope: str
    """What its headers leave out."""
    accuracy: list[str]
    fairness: list[str]
    chosen: Sequence[str] = ()
    """The metrics that the user asked for."""

    @property
    def groups(self) -> dict[str, str]:
        """What each metric measures."""
        kinds = {"Accuracy": self.accuracy, "Fairness": self.fairness, "": self.chosen}
        return {metric: kind for kind, metrics in kinds.items() for metric in metrics}

    @property
    def metrics(self) -> list[str]:
        return list(self.groups)


@dataclass(frozen=True)
class Layout(ABC, Generic[LayoutFacts]):
    protocol: str
    facts: LayoutFacts
    settings: Values
    accuracy_metric: str
    fairness_metric: str | None
    uninformed_model: ClassVar[str]
    """It is fair only because it knows nothing."""
    reports_final_epoch: ClassVar[bool] = False
    """Whether the selected epoch's metrics are those under `best/`."""
    with_stability: ClassVar[tuple[str, ...]] = ()
    """The metrics whose deviations across runs are compared too."""

    @property
    def scope(self) -> str:
        """What the protocol puts before its own metrics."""
        return split_scope(self.accuracy_metric)[0]

    @property
    def headline(self) -> list[str]:
        return [metric for metric in (self.accuracy_metric, self.fairness_metric) if metric]

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    @abstractmethod
    def swept_metrics(self) -> list[str]:
        """Those that are drawn against a setting."""

    @property
    @abstractmethod
    def explained(self) -> list[str]:
        """The metrics that a note explains wherever they are shown."""

    @abstractmethod
    def panels(self, chosen: list[str], is_partial: bool = False) -> list[Panel]:
        """For the metrics that the user chose, or else the usual ones.

        `is_partial` says that a finished row lacks the accuracy metric.
        """

    @abstractmethod
    def notes(self) -> list[str]:
        """What a reader must know about the data before trusting a table."""

    @abstractmethod
    def method(self) -> list[str]:
        """Sentences on how the numbers came about."""

    @abstractmethod
    def group_lines(self) -> dict[str, str]:
        """What each group is, by its title."""

    def by_user(self, details: pd.DataFrame) -> pd.DataFrame:
        """A trial's details with one line a user."""
        return details

    def scored_note(self) -> str:
        facts = self.facts
        if not facts.unscored:
            return f"Scored: all {facts.test_events:,} test events."
        rest = ", ".join(
            f"{reason} {_percent(count / facts.test_events)}" for reason, count in facts.unscored.items()
        )
        scored = _percent(facts.scored_share)
        return f"Scored: {scored} of the {facts.test_events:,} test events. The rest: {rest}."

    def _evaluated(self) -> str:
        evaluated = f"{self.facts.evaluated_users:,} users evaluated"
        if left_out := self.facts.users_not_evaluated:
            evaluated += f"; not evaluated: {counted(left_out)}"
        return f"{evaluated}."

    def _events(self) -> str:
        events = self.facts.events
        return (
            f"There are {events['train']:,} training, {events['valid']:,} validation and {events['test']:,} "
            f"test events (split seed {self.settings['split_seed']})."
        )


def _percent(share: float) -> str:
    """Of a share that is neither none nor all, and so must not look it."""
    if 0.01 <= share <= 0.99:
        return f"{share:.0%}"
    if 0.001 <= share <= 0.999:
        return f"{share:.1%}"
    return "under 0.1%" if share < 0.001 else "over 99.9%"


def counted(reasons: dict[str, int]) -> str:
    return ", ".join(f"{count:,} ({reason})" for reason, count in reasons.items())
