"""Read each data source once, and prepare it once for each set of task settings."""

from typing import Any

from harness.data.loading import load_log
from harness.data.log import Log
from harness.data.named.downloads import find_named, unavailable
from harness.data.named.sets import NAMED_SETS
from harness.data.spec import FILTERS, ReadSettings
from harness.errors import ImpossiblePairing
from harness.settings import Settings
from harness.suites.schema import DatasetEntry
from harness.tasks.base import load_task
from harness.trials.trial import Dataset


class DatasetCache:
    def __init__(self, entry: DatasetEntry, download: bool = True) -> None:
        self.entry, self.download = entry, download
        self._logs: dict[str, Log] = {}
        self._datasets: dict[tuple[str, str], Dataset | ImpossiblePairing] = {}

    def log(self, reading: ReadSettings) -> Log:
        key = reading.model_dump_json()
        if key not in self._logs:
            source = self.entry.source
            if (
                not self.download
                and isinstance(source, str)
                and source in NAMED_SETS
                and not find_named(NAMED_SETS[source])
            ):
                raise unavailable(
                    NAMED_SETS[source], f"a dry run downloads nothing; `harness data fetch {source}` does"
                )
            self._logs[key] = load_log(source, reading, name=self.entry.name)
        return self._logs[key]

    def dataset(self, task: str, reading: ReadSettings, settings: Settings) -> Dataset:
        key = (reading.model_dump_json(), settings.model_dump_json())
        if key not in self._datasets:
            log = self.log(reading)
            try:
                prepared = load_task(task).prepare(log, settings)
            except ImpossiblePairing as reason:
                self._datasets[key] = reason
            else:
                filters: dict[str, Any] = reading.model_dump(mode="json", include=FILTERS, exclude_none=True)
                changed = tuple(settings.model_dump(exclude_defaults=True, exclude={"protocol"}))
                self._datasets[key] = Dataset(log.name, prepared, filters, changed)
        if isinstance(found := self._datasets[key], ImpossiblePairing):
            raise found
        return found
