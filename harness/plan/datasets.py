"""Read each data source once, and prepare it once for each set of task settings."""

from dataclasses import replace

from harness.data.loading import load_log
from harness.data.log import Log
from harness.data.named.downloads import is_here, unavailable
from harness.data.named.sets import NAMED_SETS
from harness.data.spec import ReadSettings
from harness.errors import ImpossiblePairing
from harness.kernels.allocator import release_freed_memory
from harness.messages import slow_step
from harness.plan.assignments import data_scoped
from harness.plan.options import DatasetEntry
from harness.settings import Settings
from harness.tasks.base import Dataset, Task


class DatasetCache:
    def __init__(self, entry: DatasetEntry, download: bool = True) -> None:
        self.entry, self.download = entry, download
        self.settings = data_scoped(entry.model_extra or {})
        self._logs: dict[str, Log] = {}
        self._datasets: dict[tuple[str, str, bool], Dataset | ImpossiblePairing] = {}

    def log(self, reading: ReadSettings) -> Log:
        key = reading.model_dump_json()
        if key not in self._logs:
            source = self.entry.source
            if (
                not self.download
                and isinstance(source, str)
                and source in NAMED_SETS
                and not is_here(NAMED_SETS[source])
            ):
                raise unavailable(
                    NAMED_SETS[source], f"a dry run downloads nothing; `harness data fetch {source}` does"
                )
            self._logs[key] = load_log(source, reading, name=self.entry.name)
        return self._logs[key]

    def dataset(
        self, task: Task, reading: ReadSettings, settings: Settings, features: bool = False
    ) -> Dataset:
        key = (repr(reading), repr(settings), features)
        if key not in self._datasets:
            try:
                self._datasets[key] = self._prepare(task, reading, settings, features)
            except ImpossiblePairing as reason:
                self._datasets[key] = reason
        if isinstance(found := self._datasets[key], ImpossiblePairing):
            raise found
        return found

    def _prepare(self, task: Task, reading: ReadSettings, settings: Settings, features: bool) -> Dataset:
        log = self.log(reading)
        if features:
            plain = self.dataset(task, reading, settings)
            with slow_step(f"Reading the features of {log.name}"):
                return replace(plain, features=task.read_features(log, settings))
        with slow_step(f"Splitting {log.name}"):
            prepared = task.prepare(log, settings)
        release_freed_memory()
        return Dataset.of(log.name, prepared, reading, settings)
