"""`harness run` and `harness search` as Python calls."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from harness.execution.resources import Resources
from harness.execution.runner import Outcome, execute, open_searches, preview, tuning_searches
from harness.execution.search import Search, SearchSettings
from harness.reporting.leaderboard import rows_frame
from harness.results.store import Store
from harness.settings import as_list
from harness.suites.plan import Plan, make_plan


class Work:
    """A validated command. Building it reads the data and starts nothing."""

    def __init__(
        self,
        suite: str | Path | None = None,
        *,
        dataset: Any = None,
        model: str | Sequence[str] | None = None,
        settings: Mapping[str, Any] | None = None,
        out: str | Path = "runs",
        dry_run: bool = False,
        keep_outputs: bool = False,
        objective: str | Sequence[str] | None = None,
        space: str | Path | None = None,
        **options: Any,
    ) -> None:
        """`options` are the fields of `Resources`, `SearchSettings` and a suite. None means not given."""
        options = {key: value for key, value in options.items() if value is not None}
        resources, searching = (
            {key: options.pop(key) for key in group.model_fields if key in options}
            for group in (Resources, SearchSettings)
        )
        self.resources = Resources.parse(resources, "the run")
        search = SearchSettings.parse(searching, "the search") if searching or objective or space else None
        if search and not suite:
            options.setdefault("name", "search")
        self.store = Store(out)
        self.plan: Plan = make_plan(
            suite, dataset, model, settings, keep_outputs=keep_outputs, download=not dry_run, **options
        )
        if search:
            self.searches = open_searches(
                self.plan, search, as_list(objective), Path(space) if space else None
            )
        else:
            self.searches = tuning_searches(self.plan)

    def preview(self) -> pd.DataFrame:
        return pd.DataFrame(preview(self.plan, self.searches, self.store))

    def execute(self) -> Outcome:
        return execute(self.plan, self.searches, self.store, self.resources)


def run(suite: str | Path | None = None, *, dry_run: bool = False, **options: Any) -> pd.DataFrame:
    """Run what is missing and return its leaderboard, or with `dry_run` the trials and their states.

    The options are the command's flags with underscores; `--set` is the dict `settings`.
    """
    work = Work(suite, dry_run=dry_run, **options)
    return work.preview() if dry_run else rows_frame(work.execute().rows())


def search(model: str, dataset: Any, trials: int, *, dry_run: bool = False, **options: Any) -> pd.DataFrame:
    """Search, repeat the chosen settings over fresh seeds, and return the candidates."""
    work = Work(model=model, dataset=dataset, trials=trials, dry_run=dry_run, **options)
    if dry_run:
        return work.preview()
    return pd.concat(map(candidates_frame, work.execute().searches), ignore_index=True)


def candidates_frame(search: Search) -> pd.DataFrame:
    """One line a candidate, with its objectives on validation."""
    record, chosen = search.record, search.chosen()
    return pd.DataFrame(
        {"dataset": record.dataset, "model": record.model, "trial": each.number, "state": each.state}
        | dict(zip(record.objectives, each.values or [float("nan")] * len(record.objectives), strict=True))
        | each.settings
        | {"on_front": each.number in record.front, "chosen": each is chosen, "error": each.error}
        for each in record.candidates
    )
