"""A prepared data set, as results name it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from harness.tasks.base import Prepared
from harness.tasks.flat import array_hash, flatten


@dataclass(frozen=True, eq=False)
class Dataset:
    """A prepared data set, and the name and filters under which its results are filed."""

    name: str
    prepared: Prepared
    filters: dict[str, Any] = field(default_factory=dict)
    changed_settings: tuple[str, ...] = ()
    features: Any = None
    """For the methods that need them."""

    @cached_property
    def features_hash(self) -> str | None:
        return self.features and array_hash(flatten(self.features))

    @cached_property
    def identity(self) -> dict[str, Any]:
        return {
            "dataset": self.name,
            "fingerprint": self.prepared.fingerprint,
            "content": self.prepared.content,
            "features": self.features_hash,
            "protocol": self.prepared.protocol,
            "data_settings": self.prepared.settings | self.filters,
        }

    @property
    def description(self) -> dict[str, Any]:
        """The fields that its records share."""
        return self.identity | {
            "task": self.prepared.task,
            "facts": self.prepared.facts,
            "accuracy_metric": self.prepared.accuracy_metric,
            "fairness_metric": self.prepared.fairness_metric,
            "changed_data_settings": [*self.changed_settings, *self.filters],
        }
