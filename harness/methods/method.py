"""A model as a leaderboard row has it: its source, its suffixes and its resolved settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pydantic.fields import FieldInfo

from harness.data.groups import T2H
from harness.errors import ImpossiblePairing, InputError, unknown_name
from harness.methods.registry import ModelSource, find_model, split_suffixes
from harness.model import Encoder, Model, TrainingConfig
from harness.plugins.hashing import code_hash
from harness.settings import Settings
from harness.tasks.ranking.settings import FairSettings


@dataclass(frozen=True)
class Method:
    source: ModelSource
    fair: bool = False
    quota: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    uses: tuple[ModelSource, ...] = ()

    @property
    def name(self) -> str:
        return self.source.name + "+fair" * self.fair + "+quota" * self.quota

    @property
    def model_class(self) -> type[Model]:
        return self.source.load()

    @property
    def task(self) -> str:
        return self.model_class.task

    @property
    def trains(self) -> bool:
        return issubclass(self.model_class.Config, TrainingConfig)

    @property
    def fields(self) -> dict[str, FieldInfo]:
        return self.model_class.Config.model_fields | (FairSettings.model_fields if self.fair else {})

    @property
    def trade_off(self) -> set[str]:
        return {*self.model_class.trade_off, *(FairSettings.model_fields if self.fair else ())}

    @property
    def fair_settings(self) -> dict[str, Any]:
        return {key: self.settings[key] for key in FairSettings.model_fields} if self.fair else {}

    @property
    def config(self) -> Settings:
        config = self.model_class.Config
        return config.model_validate({key: self.settings[key] for key in config.model_fields})

    @property
    def changed_settings(self) -> list[str]:
        values = {**dict(self.config), **self.fair_settings}
        return [key for key, about in self.fields.items() if values[key] != about.get_default()]

    @cached_property
    def code(self) -> tuple[str, list[str]]:
        """The hash of all the source that can change this method's numbers, and its own files."""
        sources = (self.source, *self.uses)
        built_in = sorted({file for source in sources for file in source.built_in_files()})
        outside = {file: text for source in sources for file, text in source.outside_sources().items()}
        return code_hash(self.task, built_in, outside.values()), [*built_in, *outside]

    def with_settings(self, changes: Mapping[str, Any]) -> "Method":
        """A copy with these settings validated and applied."""
        for key in changes:
            if key not in self.fields:
                raise unknown_name(f"setting of {self.name}", key, self.fields or ["(it has none)"])
        given = {**self.settings, **changes}
        settings: dict[str, Any] = {}
        groups: list[type[Settings]] = [self.model_class.Config, *[FairSettings] * self.fair]
        parsed = [
            group.parse({key: given[key] for key in group.model_fields if key in given}, self.name)
            for group in groups
        ]
        for each in parsed:
            settings |= each.model_dump(mode="json")
        uses = tuple(map(self._find_encoder, self.model_class.uses(parsed[0])))
        return replace(self, settings=settings, uses=uses)

    def check(self, training: Any) -> None:
        """Raise `ImpossiblePairing` if this method cannot run on the training data."""
        self.model_class.check(self.config, training)
        for source in self.uses:
            part = source.load()
            part.check(part.Config.parse({}, source.name), training)
        if self.fair:
            training.require_fair_groups(self.settings["fair_groups"])
        if self.quota:
            training.require_groups([T2H])

    def build(self, view: Any) -> Model:
        return self.model_class(self.config, view, *(source.load() for source in self.uses))

    def _find_encoder(self, name: str) -> ModelSource:
        source = find_model(name)
        model = source.load()
        if not issubclass(model, Encoder) or model.has_fair_loss:
            raise InputError(f"{self.name} cannot be built on {name}, which is not a plain encoder.")
        return source


def find_method(request: str, settings: Mapping[str, Any] | None = None) -> Method:
    """Resolve a request such as `gcn+fair` or `my_model.py:MyModel+quota`."""
    name, suffixes = split_suffixes(request)
    method = Method(find_model(name), "fair" in suffixes, "quota" in suffixes)
    if suffixes and method.task != "ranking":
        raise ImpossiblePairing(f"{method.name}: +fair and +quota apply to ranking models only.")
    if method.fair and not method.trains:
        raise ImpossiblePairing(
            f"{method.name}: +fair adds a loss, and {name} does not train. Try {name}+quota."
        )
    if method.fair and method.model_class.has_fair_loss:
        raise ImpossiblePairing(f"{method.name}: the fairness loss is already part of {name}.")
    return method.with_settings(settings or {})
