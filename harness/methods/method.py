"""A leaderboard row's method: a model, its fairness loss, its re-ranker and their settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic.fields import FieldInfo

from harness.errors import InputError, unknown_name
from harness.methods.registry import MODELS
from harness.model import Model, Part, TrainingConfig
from harness.plugins.process_state import restoring_process
from harness.plugins.sources import Source
from harness.settings import Settings, Values
from harness.tasks.base import Task, TrainingSet
from harness.tasks.ranking.reranker import ForSomeUsers, Reranker, StrengthSettings
from harness.tasks.ranking.view import FairSettings
from harness.tasks.registry import TASKS

MODEL, PART, RERANKER = "model", "part", "reranker"
CLASH_PREFIX = "rerank_"
"""Before a re-ranker's setting that has the name of one of the model's."""
NOT_FOR_PARTS = {
    "epochs",
    "patience",
    "eval_every",
    "decoder",
    "radius",
    "temperature",
    "loss",
    "softmax_negatives",
    "batch_size",
}
"""A model that is built on another trains and decodes by itself."""


@dataclass(frozen=True, eq=False)
class Method:
    source: Source
    fair: bool = False
    reranker: Source | None = None
    settings: Values = field(default_factory=dict)
    uses: tuple[Source, ...] = ()

    @property
    def suffixes(self) -> str:
        return self.name.removeprefix(self.source.name)

    @property
    def trained_name(self) -> str:
        return f"{self.source.name}+fair" if self.fair else self.source.name

    @property
    def name(self) -> str:
        return f"{self.trained_name}+{self.reranker.name}" if self.reranker else self.trained_name

    @property
    def base(self) -> "Method":
        """What is trained: this method without its re-ranker."""
        own = {key: value for key, value in self.settings.items() if key not in self.reranker_keys}
        return replace(self, reranker=None, settings=own)

    @property
    def sources(self) -> dict[str, Source]:
        """By role."""
        parts = {f"{PART}{number}": source for number, source in enumerate(self.uses)}
        return {MODEL: self.source, **parts, **({RERANKER: self.reranker} if self.reranker else {})}

    @property
    def model_class(self) -> type[Model]:
        return self.source.loaded

    @property
    def task(self) -> Task:
        return TASKS[self.model_class.task]

    @property
    def trains(self) -> bool:
        return issubclass(self.model_class.Config, TrainingConfig)

    @property
    def needs_features(self) -> bool:
        return any(source.loaded.needs_features for source in self.sources.values())

    @property
    def is_deterministic(self) -> bool:
        return not self.trains and all(declares_deterministic(each.loaded) for each in self.sources.values())

    @property
    def reranker_keys(self) -> dict[str, str]:
        """The re-ranker's settings, by what this method calls them."""
        taken = self.model_class.Config.model_fields | FairSettings.model_fields
        own = [key for group in self._reranker_groups for key in group.model_fields]
        return {CLASH_PREFIX + key if key in taken else key: key for key in own}

    @property
    def fields(self) -> dict[str, FieldInfo]:
        return {key: group.model_fields[own] for group, keys in self._groups() for key, own in keys.items()}

    @property
    def parts(self) -> dict[str, Source]:
        """The models that it is built on, by the setting that names each."""
        names = {source.portable_request: source for source in self.uses}
        return {
            key: names[value]
            for key, value in self.settings.items()
            if isinstance(value, str) and value in names
        }

    @property
    def part_keys(self) -> list[str]:
        """Their settings, as in `backbone.lr`. Only those that are given are among `settings`."""
        return [
            f"{name}.{key}"
            for name, source in self.parts.items()
            for key in source.loaded.Config.model_fields
            if key not in (*NOT_FOR_PARTS, *source.loaded.trade_off)
        ]

    @property
    def trade_off(self) -> set[str]:
        declared = (*self.reranker.loaded.trade_off, *StrengthSettings.model_fields) if self.reranker else ()
        keys = {own: key for key, own in self.reranker_keys.items()}
        fair = FairSettings.model_fields if self.fair else ()
        return {*self.model_class.trade_off, *fair, *(keys.get(own, own) for own in declared)}

    @property
    def fair_settings(self) -> Values:
        return {key: self.settings[key] for key in FairSettings.model_fields} if self.fair else {}

    @property
    def config(self) -> Settings:
        return self._values(*self._groups()[0])

    @property
    def changed_settings(self) -> list[str]:
        changed = [key for key in self.settings if "." in key]
        for group, keys in self._groups():
            values = self._values(group, keys)
            defaults = {own: about.get_default() for own, about in group.model_fields.items()}
            changed += [key for key, own in keys.items() if getattr(values, own) != defaults[own]]
        return changed

    def value_of(self, key: str) -> Any:
        """A part's setting that was not given is the model's own of that name, or else the part's default."""
        name, _, own = key.partition(".")
        if key in self.settings or own in self.settings:
            return self.settings.get(key, self.settings.get(own))
        return self.parts[name].loaded.Config.model_fields[own].get_default()

    def with_settings(self, changes: Mapping[str, Any]) -> "Method":
        """A copy with these settings validated and applied."""
        for key in changes:
            if key.partition(".")[0] not in self.fields:
                raise unknown_name(f"setting of {self.name}", key, self.fields or ["(it has none)"])
        classes = {
            key: self._find_encoder(value) for key, value in changes.items() if isinstance(value, type)
        }
        given = {**self.settings, **changes} | {key: each.portable_request for key, each in classes.items()}
        settings: Values = {}
        for group, keys in self._groups():
            values = group.parse({own: given[key] for key, own in keys.items() if key in given}, self.name)
            dumped = values.model_dump(mode="json")
            settings |= {key: dumped[own] for key, own in keys.items()}

        known = {source.portable_request: source for source in (*self.uses, *classes.values())}
        names = self.model_class.uses(replace(self, settings=settings).config)
        uses = {name: known.get(name) or self._find_encoder(name) for name in names}
        for key, value in settings.items():
            if isinstance(value, str) and value in uses:
                settings[key] = uses[value].portable_request
        method = replace(self, settings=settings, uses=tuple(uses[name] for name in names))
        return method._with_part_settings({key: value for key, value in given.items() if "." in key})

    def _with_part_settings(self, given: Values) -> "Method":
        if unknown := sorted(given.keys() - set(self.part_keys)):
            raise unknown_name(
                f"setting of {self.name}", unknown[0], self.part_keys or ["(it is built on no other model)"]
            )
        settings = dict(self.settings)
        for name, source in self.parts.items():
            own = _of_part(given, name)
            typed = source.loaded.Config.parse(own, f"the {name} {source.name}").model_dump(mode="json")
            settings |= {f"{name}.{key}": typed[key] for key in sorted(own)}
        return replace(self, settings=settings)

    def check(self, training: TrainingSet) -> None:
        """Raise `ImpossiblePairing` if this method cannot run on the training data."""
        for role, source in self.sources.items():
            config = self._config_of(role, source)
            if source.is_built_in:
                source.loaded.check(config, training)
            else:
                with restoring_process(), source.importable():
                    source.loaded.check(config, training)
        if self.fair:
            training.require_fair_groups(self.settings["fair_groups"])

    def memory(self, training: TrainingSet) -> int:
        """Bytes to train, and then to rank and score."""
        with self.source.importable():
            return self.model_class.memory(self.config, training) + training.evaluation_memory

    def build(self, view: object) -> Model:
        return self.model_class(self.config, view, *self._parts_with_settings())

    def _parts_with_settings(self) -> list[Part]:
        return [Part(source.loaded, _of_part(self.settings, name)) for name, source in self.parts.items()]

    def build_reranker(self, view: object) -> Reranker:
        assert self.reranker is not None
        config, *strength = (self._values(*group) for group in self._reranker_settings())
        reranker = self.reranker.loaded(config, view)
        return reranker if strength in ([], [StrengthSettings()]) else ForSomeUsers(strength[0], reranker)

    @property
    def _reranker_groups(self) -> list[type[Settings]]:
        if self.reranker is None:
            return []
        own = self.reranker.loaded.Config
        return [own] if "strength" in own.model_fields else [own, StrengthSettings]

    def _values(self, group: type[Settings], keys: Mapping[str, str]) -> Settings:
        return group.model_validate({own: self.settings[key] for key, own in keys.items()})

    def _config_of(self, role: str, source: Source) -> Settings:
        if role in (MODEL, RERANKER):
            return self.config if role == MODEL else self._values(*self._reranker_settings()[0])
        return source.loaded.Config.parse({}, source.name)

    def _groups(self) -> list[tuple[type[Settings], dict[str, str]]]:
        """Each class of settings, with its fields by what this method calls them."""
        own: list[type[Settings]] = [self.model_class.Config]
        if self.fair:
            own.append(FairSettings)
        groups = [(group, {key: key for key in group.model_fields}) for group in own]
        return groups + self._reranker_settings()

    def _reranker_settings(self) -> list[tuple[type[Settings], dict[str, str]]]:
        return [
            (group, {key: own for key, own in self.reranker_keys.items() if own in group.model_fields})
            for group in self._reranker_groups
        ]

    def _find_encoder(self, request: str | type) -> Source:
        source = MODELS.find(request)
        if not hasattr(source.loaded, "epoch_edges") or source.loaded.has_fair_loss:
            raise InputError(f"{self.name} cannot be built on {source.name}, which is not a plain encoder.")
        return source


def _of_part(settings: Values, name: str) -> Values:
    return {
        key.removeprefix(f"{name}."): value for key, value in settings.items() if key.startswith(f"{name}.")
    }


def declares_deterministic(kind: type) -> bool:
    return bool(vars(kind).get("deterministic"))
