"""One row's way through a command: its search, if it has one, and then its repeats."""

import logging
from collections.abc import Mapping

from harness.execution import search_files
from harness.execution.search import Search
from harness.results.manifests import Plot, Selection, SuiteRecord
from harness.results.record import Record
from harness.results.store import Store
from harness.suites.plan import Plan, PlannedRow
from harness.trials.trial import Trial

logger = logging.getLogger(__name__)


class RowRun:
    def __init__(self, plan: Plan, row: PlannedRow, store: Store) -> None:
        self.plan, self.row, self.store = plan, row, store
        self.search = Search(row, row.search, store) if row.search else None
        self.batch: list[Trial] = []
        """The trials that it is waiting for."""
        self.is_repeating = False

    @property
    def trials_unasked(self) -> int:
        """At most. The store may hold those that the search has yet to propose or choose."""
        if self.search is None or self.is_repeating:
            return 0
        return self.search.trials_unasked + len(self.plan.repeats(self.row))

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
        keys, entry = [trial.key for trial in self.batch], self.row.entry
        swept = next(iter(self.row.varied), None) if entry.plot in ("sweep", "time") else None
        plots = [Plot(kind=entry.plot, setting=swept, keys=keys)] if entry.plot else []
        self.store.add_to_suite(SuiteRecord(name=self.plan.suite.name, keys=keys, plots=plots))
        return True

    def _save_search(self, search: Search) -> None:
        if search.record.candidates:
            search_files.save_search(self.store, search)
        else:
            self.store.add_to_suite(SuiteRecord(name=self.plan.suite.name, searches=[search.record.id]))

    def _select(self, search: Search) -> list[Trial]:
        """Record a finished search's choice and return its repeats, of which there are none if all failed."""
        trials = []
        if chosen := search.chosen():
            trials = self.plan.repeats(self.row, search.method(chosen.settings))
            keys = [trial.key for trial in trials]
            search.record.selections = [
                Selection(budget=search.settings.trials, number=chosen.number, keys=keys)
            ]
            search_files.save_search(self.store, search)
            search_files.save_best(self.store, search, chosen, self.plan.suite)
        else:
            logger.warning(
                "Every search trial of %s on %s failed.", self.row.method.name, self.row.dataset.name
            )
        search_files.save_study(self.store, search)
        return trials
