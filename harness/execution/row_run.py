"""One row's way through a command: its search, if it has one, and then its repeats."""

import logging
import time
from collections.abc import Mapping
from itertools import chain

from harness.execution import search_files
from harness.execution.search import Search
from harness.results.manifests import TRADE_OFF, Plot, Selection, SuiteRecord
from harness.results.record import Record
from harness.results.store import Store
from harness.suites.plan import Plan, PlannedRow
from harness.suites.writing import data_recipe
from harness.trials.trial import Trial

logger = logging.getLogger(__name__)


class RowRun:
    def __init__(self, plan: Plan, row: PlannedRow, store: Store) -> None:
        self.plan, self.row, self.store = plan, row, store
        searched = row.root or row
        # An heir replays its parent's search. Their trials are the same, and run once.
        self.search = Search(searched, searched.search, store) if searched.search else None
        self.batch: list[Trial] = []
        """The trials that it is waiting for."""
        self.is_repeating = False

    @property
    def trials_unasked(self) -> int:
        """At most. The store may hold those that the search has yet to propose or choose."""
        if self.search is None or self.is_repeating:
            return 0
        return (0 if self.row.root else self.search.trials_unasked) + len(self.plan.repeats(self.row))

    def advance(self, records: Mapping[str, Record]) -> bool:
        """Take the records of the batch and set the next one. False if there is none."""
        if self.is_repeating:
            return False
        if self.search is None:
            self.batch = self.plan.repeats(self.row)
        else:
            self.search.tell(records)
            self._save_search(self.search)
            if self.search.candidates_left:
                self.batch = self.search.ask()
                return True
            self.batch = self._select(self.search)
        self.is_repeating = True
        self.store.add_to_suite(self._manifest([trial.key for trial in self.batch]))
        return True

    def repeats(self, search: Search) -> dict[int, list[Trial]]:
        """By the number of each candidate that it takes from a finished search, the chosen one first."""
        finalists = search.finalists()[: 1 if self.row.root else None]
        return {
            each.number: self.plan.repeats(self.row, self.row.with_searched(each.settings))
            for each in finalists
        }

    def _manifest(self, keys: list[str]) -> SuiteRecord:
        suite, name = self.plan.suite, self.row.entry.name
        return SuiteRecord(
            name=suite.name,
            keys=keys,
            plots=self._plots(keys),
            fairness_level=suite.fairness_level,
            names=dict.fromkeys(keys, name) if name else {},
            named_at=time.time() if name else 0,
            data={self.row.dataset.prepared.content: data_recipe(self.row, self.store.folder)},
        )

    def _plots(self, keys: list[str]) -> list[Plot]:
        kind, setting = self.row.entry.plot, next(iter(self.row.varied), None)
        plots = (
            [Plot(kind=kind, setting=setting if kind in ("sweep", "time") else None, keys=keys)]
            if kind
            else []
        )
        own = str(setting).rpartition(".")[2].replace("-", "_")
        if self.row.search and self.row.search.settings.test_front:
            plots.append(Plot(kind=TRADE_OFF, keys=keys))
        elif own in self.row.method.trade_off and isinstance(self.row.method.settings[own], int | float):
            plots.append(Plot(kind=TRADE_OFF, setting=own, keys=keys))
        return plots

    def _save_search(self, search: Search) -> None:
        if search.record.candidates:
            search_files.save_search(self.store, search)
        else:
            self.store.add_to_suite(SuiteRecord(name=self.plan.suite.name, searches=[search.record.id]))

    def _select(self, search: Search) -> list[Trial]:
        """Record a finished search's choice and return its repeats, of which there are none if all failed."""
        repeats, record = self.repeats(search), search.record
        selections = [
            Selection(budget=search.settings.trials, number=number, keys=[trial.key for trial in trials])
            for number, trials in repeats.items()
        ]
        record.selections = selections[::-1]
        search_files.save_search(self.store, search)
        if chosen := search.chosen():
            search_files.save_best(self.store, search, chosen, self.plan.suite)
        else:
            logger.warning("Every search trial of %s on %s failed.", record.model, record.dataset)
        search_files.save_study(self.store, search)
        return list(chain(*repeats.values()))
