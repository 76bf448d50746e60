"""The suite file: data sets, models, settings and repeats."""

from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, field_validator

from harness.errors import InputError, unknown_name
from harness.settings import Settings, as_list

FOLDER = Path(__file__).parent
MAX_REPEATS = 1000
MAX_SEARCH_TRIALS = 10_000
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class DatasetEntry(Settings):
    """Any other key is a reading or data setting for this data set alone."""

    model_config = ConfigDict(extra="allow")

    source: Any
    """A name or a path; from Python also a pandas frame or a PyG TemporalData."""
    name: str | None = None


class ModelEntry(Settings):
    model: str
    set: dict[str, Any] = Field(default_factory=dict)
    vary: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    """One row for each value of each key. These define the rows, so `--set` does not override them."""
    space: Path | None = None
    """A search space file to use instead of the model's own."""
    plot: Literal["sweep", "time", "convergence", "groups", "cutoffs"] | None = None
    """The figure of the report that shows these rows."""


class Suite(Settings):
    name: str = Field(default="one-off", min_length=1, max_length=200)
    description: str = ""
    protocol: Literal["paper", "strict"] = "strict"
    seeds: int | list[Seed] = 5
    """How many repeats, or exactly which seeds."""
    repeat: Literal["seeds", "identical"] = "seeds"
    tune: int = Field(default=0, ge=0, le=MAX_SEARCH_TRIALS)
    """Search trials for every model before its repeats."""
    datasets: list[DatasetEntry] = Field(default_factory=list)
    models: list[ModelEntry] = Field(default_factory=list)
    set: dict[str, Any] = Field(default_factory=dict)
    columns: Any = None
    sep: str | None = None
    encoding: str | None = None
    time_format: str | None = None

    @field_validator("datasets", mode="before")
    @classmethod
    def _allow_bare_sources(cls, entries: Any) -> Any:
        return [
            each if isinstance(each, dict | DatasetEntry) else {"source": each} for each in as_list(entries)
        ]

    @field_validator("models", mode="before")
    @classmethod
    def _allow_bare_names(cls, entries: Any) -> Any:
        named = [{"model": each} if isinstance(each, str) else each for each in as_list(entries)]
        return [
            ModelEntry.parse(each, "a suite's model") if isinstance(each, dict) else each for each in named
        ]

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
        return self.model_dump(include={"columns", "sep", "encoding", "time_format"}, exclude_none=True)


class Skip(BaseModel):
    """A row of a suite that cannot run, and why."""

    dataset: str
    protocol: str
    model: str
    reason: str


def suite_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def load_suite(name: str | Path) -> Suite:
    """A built-in suite, or a file whose relative paths count from its own folder."""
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
    from harness.data.named.sets import DEMO, NAMED_SETS

    def beside(text: Any) -> str:
        path = folder / Path(str(text)).expanduser()
        return str(path.absolute()) if path.exists() and text not in (DEMO, *NAMED_SETS) else str(text)

    def model_beside(request: str) -> str:
        file, marker, rest = request.rpartition(".py:")
        return f"{beside(file + '.py')}:{rest}" if marker else request

    datasets = [each.model_copy(update={"source": beside(each.source)}) for each in suite.datasets]
    models = [
        each.model_copy(
            update={"model": model_beside(each.model), "space": each.space and folder / each.space}
        )
        for each in suite.models
    ]
    return suite.model_copy(update={"datasets": datasets, "models": models})
