"""A folder written in each released format must keep opening whole. Never regenerate one."""

import json
from pathlib import Path

import pytest

import harness
from harness.results.record import FORMAT_VERSION
from harness.results.store import Store


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_released_folder_opens_whole(version):
    store = Store(Path(__file__).parent / f"format-{version}")
    for record in store.records():
        written = json.loads((store.trial_folder(record.key) / "result.json").read_text())
        del written["format_version"]
        assert record.model_dump(include=set(written)) == written
        assert store.curves(record.key)["epoch"].tolist() == [1, 2]
    (final,) = (record for record in store.records() if record.stage == "final")
    (row,) = harness.leaderboard(store.folder, suite="stored").to_dict("records")
    assert row["sampled/hr_20"] == pytest.approx(store.details(final.key)["sampled/hr_20"].mean())
    assert (row["model"], row["search_trials"]) == ("mf", 1) and not store.damaged
