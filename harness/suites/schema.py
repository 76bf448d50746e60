"""The suite file: data sets, models, settings and repeats."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import ConfigDict, Field, field_validator, model_validator

from harness.data.named.sets import DEMO, NAMED_SETS
from harness.errors import InputError, unknown_name
from harness.methods.requests import split_request
from harness.plugins.finding import FILE_REQUEST
from harness.settings import ClassName, Settings, as_list, without_none

FOLDER = Path(__file__).parent
FILE_SETTINGS = ("item_groups", "user_groups", "item_table", "user_table")
MAX_REPEATS = 1000
MAX_SEARCH_TRIALS = 10_000
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class DatasetEntry(Settings):
    """Any other key is a reading or data setting for this data set alone."""

    model_config = ConfigDict(extra="allow")

    source: Any
    """A name or a path; from Python also a pandas frame or a PyG TemporalData."""
    name: str | None = None
    fingerprint: str | None = Field(default=None, coerce_numbers_to_str=True)
    """Data with any other is refused."""


class ModelEntry(Settings):
    model: ClassName | None = None
    """By default that of `inherit`."""
    name: str | None = Field(default=None, pattern=r"\S", max_length=200, coerce_numbers_to_str=True)
    """Its label in tables and figures."""
    inherit: str | None = Field(default=None, coerce_numbers_to_str=True)
    """The name or model of an earlier row, whose settings it takes, tuned ones too. It is never searched."""
    fair: bool = False
    reranker: ClassName | None = None
    """For a class, these two do what the suffixes do for a name."""
    set: dict[str, Any] = Field(default_factory=dict)
    vary: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    """One row for each value of each key. These define the rows, so `--set` does not override them."""
    space: Path | dict[str, Any] | None = None
    """A search space, or its file, to use instead of the model's own."""
    plot: Literal["sweep", "time", "convergence", "groups", "cutoffs"] | None = None
    """The figure of the report that shows these rows."""

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        if not (self.model or self.inherit):
            raise ValueError("give its `model`, or the row to `inherit` from")
        if self.inherit and self.space:
            raise ValueError("a row that inherits is not searched, so remove its `space`")
        return self


class Suite(Settings):
    name: str = Field(default="one-off", min_length=1, max_length=200)
    description: str = ""
    protocol: Literal["paper", "strict"] = "strict"
    seeds: int | list[Seed] = 5
    """How many repeats, or exactly which seeds."""
    repeat: Literal["seeds", "identical"] = "seeds"
    tune: int = Field(default=0, ge=0, le=MAX_SEARCH_TRIALS)
    """Search trials for every model before its repeats."""
    fairness_level: float | None = Field(default=None, ge=0)
    """The value of the fairness metric at which its trade-off curves are compared."""
    datasets: list[DatasetEntry] = Field(default_factory=list)
    models: list[ModelEntry] = Field(default_factory=list)
    set: dict[str, Any] = Field(default_factory=dict)
    columns: Any = None
    sep: str | None = None
    encoding: str | None = None
    time_format: str | None = None
    missing: Any = None

    @field_validator("datasets", mode="before")
    @classmethod
    def _allow_bare_sources(cls, entries: Any) -> Any:
        return [
            each if isinstance(each, dict | DatasetEntry) else {"source": each} for each in as_list(entries)
        ]

    @field_validator("models", mode="before")
    @classmethod
    def _allow_bare_names(cls, entries: Any) -> Any:
        named = [
            each if isinstance(each, dict | ModelEntry) else {"model": each} for each in as_list(entries)
        ]
        return [ModelEntry.parse(each, "a model") if isinstance(each, dict) else each for each in named]

    @field_validator("seeds")
    @classmethod
    def _limit_repeats(cls, seeds: int | list[int]) -> int | list[int]:
        if not 1 <= (seeds if isinstance(seeds, int) else len(seeds)) <= MAX_REPEATS:
            raise ValueError(f"give 1 to {MAX_REPEATS} repeats")
        return seeds

    @property
    def seed_list(self) -> list[int]:
        return list(range(self.seeds) if isinstance(self.seeds, int) else dict.fromkeys(self.seeds))

    @property
    def reading(self) -> dict[str, Any]:
        return without_none(
            reading_options(self.columns, self.sep, self.encoding, self.time_format, self.missing)
        )


def reading_options(columns: Any, sep: Any, encoding: Any, time_format: Any, missing: Any) -> dict[str, Any]:
    """The reader's settings that are also flags, keywords and fields of a suite."""
    return {
        "columns": columns,
        "sep": sep,
        "encoding": encoding,
        "time_format": time_format,
        "missing": missing,
    }


def suite_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def load_suite(name: str | Path | Mapping[str, Any]) -> Suite:
    """A built-in suite, a file whose relative paths count from its own folder, or the same as a dict."""
    if isinstance(name, Mapping):
        return Suite.parse(name, "the suite")
    if str(name).lower() in suite_names():
        path = FOLDER / f"{str(name).lower()}.yaml"
    elif not (path := Path(name).expanduser()).is_file():
        raise unknown_name("suite or suite file", str(name), suite_names())
    suite = Suite.parse({"name": path.stem, **read_yaml(path)}, f"the suite {name}")
    return suite if path.parent == FOLDER else _relative_to(path.parent, suite)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold `key: value` lines.")
    return content


def _relative_to(folder: Path, suite: Suite) -> Suite:
    def beside(text: Any) -> str:
        path = folder / Path(str(text)).expanduser()
        return str(path.absolute()) if path.exists() and text not in (DEMO, *NAMED_SETS) else str(text)

    def classes_beside(request: Any) -> Any:
        if not (isinstance(request, str) and ".py:" in request):
            return request
        matches = ((part, FILE_REQUEST.fullmatch(part)) for part in split_request(request, folder))
        return "+".join(
            f"{beside(match['file'])}:{match['name']}" if match else part for part, match in matches
        )

    def setting_beside(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [setting_beside(key, each) for each in value]
        is_file = (
            key.rpartition(".")[2].replace("-", "_") in FILE_SETTINGS and (folder / str(value)).is_file()
        )
        return beside(value) if is_file else classes_beside(value)

    def settings_beside(values: Mapping[str, Any]) -> dict[str, Any]:
        return {key: setting_beside(key, value) for key, value in values.items()}

    datasets = [
        each.model_copy(update={**settings_beside(each.model_extra or {}), "source": beside(each.source)})
        for each in suite.datasets
    ]
    models = [
        each.model_copy(
            update={
                "model": classes_beside(each.model),
                "reranker": classes_beside(each.reranker),
                "set": settings_beside(each.set),
                "vary": settings_beside(each.vary),
                "space": folder / each.space if isinstance(each.space, Path) else each.space,
            }
        )
        for each in suite.models
    ]
    return suite.model_copy(
        update={"datasets": datasets, "models": models, "set": settings_beside(suite.set)}
    )
