"""Write a split as CSV files, so that a baseline can be trained elsewhere."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.data.loading import load_log
from harness.errors import InputError
from harness.messages import slow_step
from harness.tasks.ranking.heldout import PADDING, Period
from harness.tasks.ranking.preparation import prepare_timeline
from harness.tasks.ranking.settings import RankingSettings, separate_reading
from harness.tasks.ranking.split import Cut, cut_events
from harness.tasks.ranking.timeline import Timeline


@slow_step("Exporting the split")
def export_split(
    dataset: Any, to: str | Path, *, protocol: str | None = None, settings: Mapping[str, Any] | None = None
) -> list[Path]:
    """Returns the files. With rolling periods there is a folder for each fit."""
    folder = Path(to).expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"{folder} is not an empty folder. Name a new one with --to, so that nothing is lost."
        )
    reading, split = separate_reading({**(settings or {}), **({"protocol": protocol} if protocol else {})})
    log = load_log(dataset, reading)
    parsed = RankingSettings.parse(split, "the split")
    if parsed.protocol == "live" or not parsed.refit:
        raise InputError(
            "Files cannot hand a model its events step by step. --protocol strict, without refit=false, "
            "exports the same periods."
        )
    timeline = Timeline(log, parsed.resolved(log))
    prepared, cuts = prepare_timeline(timeline), cut_events(log.name, timeline.events, timeline.settings)
    about = {"dataset": log.name, "fingerprint": prepared.fingerprint, "protocol": prepared.protocol}
    files = []
    try:
        for number, period in enumerate(prepared.periods):
            own = (
                folder
                if len(prepared.periods) == 1
                else folder / (f"period-{number}" if number else "validation")
            )
            own.mkdir(parents=True, exist_ok=True)
            for name, table in _tables(period, cuts[number], timeline):
                files.append(own / f"{name}.csv")
                table.to_csv(files[-1], index=False, lineterminator="\n")
        files.append(folder / "split.json")
        files[-1].write_text(json.dumps(about | {"settings": prepared.settings}, indent=1), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    return files


def _tables(period: Period, cut: Cut, timeline: Timeline) -> Iterator[tuple[str, pd.DataFrame]]:
    training, events = period.training, timeline.events.drop(columns=["part", "order"], errors="ignore")
    if timeline.times is not None and not (timeline.times % 10**9).any():
        events["time"] //= 10**9

    def pairs(users: np.ndarray, items: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"user": training.user_ids[users], "item": training.item_ids[items]})

    yield "train", events[cut.train]
    for name, part, mask in (("valid", period.valid, cut.valid), ("test", period.test, cut.test)):
        if part is not None:
            rows, items = part.targets.nonzero()
            yield name, pairs(part.users[rows], items).merge(events[mask], how="left")
    if period.test is not None and (candidates := period.test.candidates) is not None:
        rows, places = np.nonzero(candidates != PADDING)
        yield "candidates", pairs(period.test.users[rows], candidates[rows, places])
    if groups := training.item_groups:
        yield (
            "groups",
            pd.DataFrame({"item": training.item_ids, "group": np.array(groups.names)[groups.codes]}),
        )
