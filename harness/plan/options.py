"""What a user can ask for. Each field is at once a flag, a Python keyword and a key of a suite file."""

import math
import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator

from harness.errors import InputError
from harness.settings import ClassName, Settings, Values, as_list, without_none

MAX_REPEATS = 1000
MAX_SEARCH_TRIALS = 10_000
READING, COMPUTE, SEARCH = "Reading a file", "Compute", "Search"

Item = TypeVar("Item")
OneOrMany = Annotated[list[Item], BeforeValidator(as_list)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


@dataclass(frozen=True)
class Option:
    """How a field is presented, where its name and type do not say it all."""

    metavar: str | None = None
    panel: str | None = None
    flag: str | None = None
    suite_key: str | None = None
    python_only: bool = False


class DatasetEntry(Settings):
    """Any other key is a reading or data setting for this data set alone."""

    model_config = ConfigDict(extra="allow")

    source: object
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
    set: Values = Field(default_factory=dict)
    vary: dict[str, Annotated[list[object], Field(min_length=1)]] = Field(default_factory=dict)
    """One row for each value of each key. These define the rows, so `--set` does not override them."""
    grid: dict[str, Annotated[list[object], Field(min_length=1)]] = Field(default_factory=dict)
    """One row for each pair of values of its two keys, and a heat map of them."""
    space: Path | Values | None = None
    """A search space, or its file, to use instead of the model's own."""
    plot: Literal["sweep", "time", "convergence", "groups", "cutoffs"] | None = None
    """The figure of the report that shows these rows."""

    @property
    def n_rows(self) -> int:
        if self.grid:
            return math.prod(map(len, self.grid.values()))
        varied = sum(map(len, self.vary.values()))
        return varied + 1 if not varied or self.plot == "sweep" else varied

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        if not (self.model or self.inherit):
            raise ValueError("give its `model`, or the row to `inherit` from")
        if self.grid and len(self.grid) != 2:
            raise ValueError(f"`grid` takes two settings, not {len(self.grid)}")
        if self.grid and (self.vary or self.plot):
            raise ValueError("`grid` makes its own rows and figure, so remove `vary` and `plot`")
        if self.inherit and self.space:
            raise ValueError("a row that inherits is not searched, so remove its `space`")
        return self


class DataOptions(Settings):
    """Those of every command that reads a log."""

    settings: Annotated[Values, Option("KEY=VALUE", flag="--set", suite_key="set")] = {}
    """Change a setting; MODEL.KEY=VALUE for one model."""
    columns: Annotated[str | dict[str, str | int] | None, Option(panel=READING)] = None
    """Column names or positions from 0, as in user=A,item=B,time=C."""
    sep: Annotated[str | None, Option(panel=READING)] = None
    """The field separator."""
    encoding: Annotated[str | None, Option(panel=READING)] = None
    """The text encoding, if not UTF-8."""
    time_format: Annotated[str | None, Option(panel=READING)] = None
    """A strptime pattern, or the unit of numeric times."""
    missing: Annotated[OneOrMany[object], Option("TEXT", READING)] = []
    """A spelling that means no value, such as NA."""

    @classmethod
    def of(cls, values: Mapping[str, object], owner: str = "the run") -> Self:
        """None stands for an option that was not given."""
        return cls.parse(without_none(values), owner)

    @classmethod
    def presentation(cls, name: str) -> Option:
        declared = [each for each in cls.model_fields[name].metadata if isinstance(each, Option)]
        return declared[0] if declared else Option()

    @classmethod
    def flags(cls) -> dict[str, str]:
        """The field that each flag sets."""
        return {
            cls.presentation(name).flag or "--" + name.replace("_", "-"): name
            for name in cls.model_fields
            if not cls.presentation(name).python_only
        }

    @property
    def given(self) -> Values:
        """The options that are not left to their defaults."""
        return {name: value for name, value in self if name in self.model_fields_set}

    @property
    def reading(self) -> Values:
        """The reader's settings that were given as options of their own."""
        return {name: value for name, value in self.given.items() if self.presentation(name).panel == READING}

    @field_validator("settings", mode="before")
    @classmethod
    def _require_mapping(cls, settings: object) -> object:
        if not isinstance(settings, Mapping):
            raise ValueError('settings is a dict, as in {"epochs": 5}')
        return settings


class Options(DataOptions):
    """Those of `harness run`."""

    suite: Annotated[str | Path | Values | None, Option("NAME|FILE")] = None
    """A built-in suite or a YAML file."""
    dataset: Annotated[list[DatasetEntry], Option("NAME|PATH", suite_key="datasets")] = []
    """A named data set, a file or a folder."""
    model: Annotated[list[ModelEntry], Option("NAME|FILE.py:Class", suite_key="models")] = []
    """A model, to which you can add +fair, +calibrate, +mmr, +quota or +FILE.py:Class."""
    protocol: Annotated[Literal["paper", "strict", "live"], Option("paper|strict|live")] = "strict"
    """How the data is split and ranked."""
    seeds: Annotated[int | list[Seed], Option("N")] = 5
    """Repeats of each model."""
    repeat: Annotated[Literal["seeds", "identical"], Option("seeds|identical")] = "seeds"
    """Vary the seed, or only the order of the training edges."""
    metric: Annotated[OneOrMany[ClassName], Option("NAME|FILE.py:Class")] = []
    """Show this metric, such as mrr_20 or ndcg_50."""
    name: str = Field(default="one-off", min_length=1, max_length=200)
    """What the folder and MLflow call this suite of experiments."""
    description: str = ""
    """The question that the suite asks."""
    fairness_level: Annotated[float | None, Option("X")] = Field(default=None, ge=0)
    """The value of the fairness metric at which trade-off curves are compared."""
    keep_outputs: bool = False
    """Write out the model, its embeddings and its lists."""
    out: Annotated[Path, Option("DIR")] = Path("runs")
    """The folder that holds the results."""
    dry_run: bool = False
    """List the trials and which are done, and run nothing."""

    tune: Annotated[int, Option("N", SEARCH)] = Field(default=0, ge=0, le=MAX_SEARCH_TRIALS)
    """First search N candidates for every model."""
    trial_seeds: Annotated[int, Option("N", SEARCH)] = Field(default=1, ge=1, le=100)
    """Score a candidate as the mean over this many seeds."""
    batch_size: Annotated[int, Option("N", SEARCH)] = Field(default=4, ge=1)
    """Candidates proposed together, and so run at once."""
    prune: Annotated[bool, Option(panel=SEARCH)] = False
    """Stop candidates that fall behind: about half the time, for a slightly lower score."""
    search_seed: Annotated[Seed, Option("N", SEARCH)] = 0
    """The seed of the sampler that proposes candidates."""

    in_process: Annotated[bool, Option(panel=COMPUTE)] = False
    """Run here, without Ray, so that a debugger works."""
    address: Annotated[str | None, Option("HOST:PORT", COMPUTE)] = None
    """Join this Ray cluster; by default RAY_ADDRESS's. `local` starts Ray here."""
    cpus_per_trial: Annotated[int, Option("N", COMPUTE)] = Field(default=1, ge=1)
    """Threads for each trial."""
    gpus_per_trial: Annotated[float | None, Option("X", COMPUTE)] = Field(default=None, ge=0)
    """A share of a GPU for models that use one, or 0; by default from each trial's size."""
    workers: Annotated[int | None, Option("N", COMPUTE)] = Field(default=None, ge=1)
    """The most fits at once; by default all that there is room for."""
    trial_timeout: Annotated[float | None, Option("SECONDS", COMPUTE)] = Field(
        default=None, gt=0, le=1_000_000
    )
    """Fail a trial when one of its fits takes longer."""
    callbacks: Annotated[OneOrMany[Any], Option(python_only=True)] = []
    """Ray Tune callbacks, such as its loggers."""

    @classmethod
    def suite_keys(cls) -> dict[str, str]:
        """The field that each key sets. A suite cannot name another suite."""
        names = [name for name in cls.flags().values() if name != "suite"]
        return {cls.presentation(name).suite_key or name: name for name in names}

    @property
    def seed_list(self) -> list[int]:
        return list(range(self.seeds) if isinstance(self.seeds, int) else dict.fromkeys(self.seeds))

    @property
    def budget(self) -> int:
        """The candidates of each search; 0 if there is none."""
        return self.tune

    @property
    def cluster_address(self) -> str | None:
        """As in Ray, the default is `RAY_ADDRESS`, and `local` stands for none."""
        address = self.address or os.environ.get("RAY_ADDRESS")
        return None if self.in_process or address in ("", "local") else address

    @field_validator("dataset", mode="before")
    @classmethod
    def _allow_bare_sources(cls, entries: object) -> object:
        return [
            each if isinstance(each, dict | DatasetEntry) else {"source": each} for each in as_list(entries)
        ]

    @field_validator("model", mode="before")
    @classmethod
    def _allow_bare_names(cls, entries: object) -> object:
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

    @field_validator("gpus_per_trial")
    @classmethod
    def _one_device(cls, gpus: float | None) -> float | None:
        if gpus is not None and (gpus > 1 or 0 < gpus < 0.01):
            raise ValueError("a trial runs on one device, so give 0, or 0.01 to 1")
        return gpus

    @model_validator(mode="after")
    def _possible_in_process(self) -> Self:
        if not self.in_process:
            return self
        if self.address not in (None, "local") or (self.workers or 1) > 1:
            raise ValueError("--in-process runs one trial at a time here, so drop --address and --workers")
        if self.callbacks:
            raise ValueError("callbacks are called by Ray Tune, which --in-process does not start")
        if self.trial_timeout and threading.current_thread() != threading.main_thread():
            raise ValueError("in this process, only the main thread's trials can have a --trial-timeout")
        return self


class SearchOptions(Options):
    """Those of `harness search`."""

    name: str = Field(default="search", min_length=1, max_length=200)
    """What the folder and MLflow call this suite of experiments."""
    trials: Annotated[int | None, Option("N", SEARCH)] = Field(default=None, ge=1, le=MAX_SEARCH_TRIALS)
    """Candidates in all; by default as --tune says. Raising it extends the study."""
    objective: Annotated[OneOrMany[ClassName], Option("METRIC", SEARCH)] = []
    """What to optimise; by default accuracy against the protocol's fairness metric."""
    space: Annotated[Path | Values | None, Option("FILE", SEARCH)] = None
    """A search space instead of the model's own."""
    test_front: Annotated[bool, Option(panel=SEARCH)] = False
    """Repeat and test the whole front, for a trade-off curve."""

    @property
    def budget(self) -> int:
        if not (budget := self.trials or self.tune):
            raise InputError("Say how many candidates to try, as in --trials 20.")
        return budget
