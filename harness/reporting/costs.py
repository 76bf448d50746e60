"""What a row cost to train and to evaluate, as metrics of its table."""

from collections.abc import Sequence
from dataclasses import replace

from harness.results.record import CPU, Record
from harness.results.rows import Row
from harness.tasks.metric import Stored

SECONDS, MEMORY = "seconds", "memory"
COSTS = {
    name: Stored(name, title, "minimize", about)
    for name, title, about in (
        (SECONDS, "Seconds", "Wall time of a run's fits, with their validation and ranking."),
        ("cpu_seconds", "CPU seconds", "The same in processor time, over all threads."),
        ("train_seconds", "Training seconds", "Wall time of the epochs alone."),
        ("epoch_seconds", "Seconds an epoch", "Wall time of one epoch."),
        (MEMORY, "Memory (MB)", "The most that a fit added to its process. A GPU's own memory is not in it."),
    )
}
DECIMALS = {"epoch_seconds": 3, MEMORY: 0}
"""The others have two."""


def costs_of(record: Record) -> dict[str, float]:
    """Up to format 2 the memory was that of the whole process, which is no cost of the model."""
    seconds = record.seconds
    costs = {SECONDS: seconds.get("total"), "cpu_seconds": seconds.get("cpu")}
    if record.trains:
        costs |= {"train_seconds": seconds.get("train"), "epoch_seconds": seconds.get("epoch")}
    if seconds and record.format_version >= 3:
        costs[MEMORY] = record.peak_memory / 1e6
    return {name: value for name, value in costs.items() if value is not None}


def with_costs(row: Row, name: str) -> Row:
    def measured(record: Record) -> Record:
        costs = {key: value for key, value in costs_of(record).items() if key == name}
        return record.model_copy(update={"metrics": record.metrics | costs})

    return replace(row, records=list(map(measured, row.records)))


def machines(records: Sequence[Record]) -> str:
    found = dict.fromkeys(
        record.environment["processor"] if device == CPU else device
        for record in records
        if "processor" in record.environment
        for device in record.devices or [CPU]
    )
    return " and ".join(found)
