"""Exports that could be misread: each is read rightly, or the advice of its question works."""

import gzip
import re
import shlex

import numpy as np
import pandas as pd
import pytest

from harness.cli.options import parse_assignments
from harness.data.loading import load_log
from harness.data.readers import records
from harness.data.spec import ReadSettings
from harness.errors import InputError


@pytest.fixture(scope="module")
def clean():
    """200 orders of three lines, on whole hours."""
    random = np.random.default_rng(0)
    hours = pd.Timestamp("2024-02-20") + pd.to_timedelta(np.arange(200) * 5, "h")
    items = [random.choice(60, 3, replace=False) for _ in hours]
    users = random.integers(1, 80, 200).repeat(3)
    return pd.DataFrame({"user": users, "item": np.concatenate(items), "time": hours.repeat(3)})


def events(source, **settings):
    log = load_log(source, ReadSettings.parse(settings, "the data")).with_repeats()
    return sorted(log.events[["user", "item", "time"]].itertuples(index=False))


def advice(source, **settings):
    """The settings of each way out that the question offers."""
    with pytest.raises(InputError) as asked:
        events(source, **settings)
    ways = []
    for flag, value in re.findall(r"--(set|missing|time-format) ('[^']*'|\S*[^\s.,])", str(asked.value)):
        (value,) = shlex.split(value)
        ways.append(
            settings | (parse_assignments([value]) if flag == "set" else {flag.replace("-", "_"): value})
        )
    return ways


def saved(frame, folder):
    frame.to_csv(folder / "log.csv", index=False)
    return folder / "log.csv"


@pytest.mark.parametrize(
    ("name", "yes", "no"),
    [
        ("label:float", 1.0, 0.0),
        ("click", 1, 0),
        ("Is Clicked", True, False),
        ("y", 1, -1),
        ("bought", "Y", ""),
    ],
)
def test_rows_that_were_only_shown_are_asked_about(clean, tmp_path, name, yes, no):
    shown = clean.assign(item=clean["item"] + 100, **{name: no})
    path = saved(pd.concat([clean.assign(**{name: yes}), shown]), tmp_path)
    choices, everything = advice(path)
    assert events(path, **choices) == events(clean) and len(events(path, **everything)) == 1200


@pytest.mark.parametrize("column", [{"label": 1}, {"label": [0, 1, 2] * 200}, {"state_label": [0, 1] * 300}])
def test_other_labels_are_not(clean, column):
    assert events(clean.assign(**column)) == events(clean)


@pytest.mark.parametrize("blank", [["status"], ["status", "user", "time"]])
def test_an_orders_later_lines_take_its_first_lines_cells(clean, tmp_path, monkeypatch, blank):
    monkeypatch.setattr(records, "BATCH_ROWS", 100)  # Orders cross from one batch into the next.
    orders = clean.assign(status=np.where(clean.index // 3 % 10, "paid", "refunded"))
    paid = events(orders.query("status == 'paid'"))
    orders[blank] = orders[blank].astype(str).where(pd.Series(orders.index % 3 == 0), axis="index")
    for source in (orders, saved(orders, tmp_path)):
        above, empty = advice(source, where="status:paid")
        assert events(source, **above) == paid and len(paid) == 540 and len(events(source, **empty)) == 180


def test_a_blank_of_a_whole_order_is_not_filled(clean):
    orders = clean.assign(country=np.where(clean.index // 3 % 2, "UK", ""))
    orders["user"] = orders["user"].mask(orders.index // 3 == 1)
    assert (
        len(events(orders, where="country:UK"))
        == len(events(orders, where="country:UK", blanks="above"))
        == 297
    )


@pytest.mark.parametrize(("role", "word"), [("user", "0"), ("user", "walk-in"), ("item", "999999")])
def test_one_id_with_a_large_share_is_asked_about(clean, role, word):
    is_known = clean.index // 3 % 4 > 0
    log = clean.assign(**{role: clean[role].astype(str).where(is_known, word)})
    missing, kept = advice(log)
    assert events(log, **missing) == events(clean[is_known]) and "0" in {
        row.item for row in events(log, **missing)
    }
    assert word in {getattr(row, role) for row in events(log, **kept)}


@pytest.mark.parametrize(("true", "damaged"), [("{}", "{}.0"), ("{}", "{}.00"), ("{:04}", "{}")])
def test_ids_in_two_spellings_are_asked_about(clean, true, damaged):
    right = clean.assign(item=clean["item"].map(true.format))
    log = right.assign(item=right["item"].where(right.index < 500, clean["item"].map(damaged.format)))
    numbers, text = advice(log)
    assert events(log, **numbers) == events(right)
    assert len({row.item for row in events(log, **text)}) > 100


def test_one_such_pair_is_two_ids(clean):
    log = clean.assign(item=clean["item"].astype(str).mask(clean.index == 0, "7.0"))
    assert {"7", "7.0"} <= {row.item for row in events(log)}


@pytest.mark.parametrize("pattern", ["%Y%m%d%H", "%Y%m%d%H%M%S000", "%Y%m%dT%H%M%S"])
def test_dates_without_marks_are_dates(clean, pattern):
    assert events(clean.assign(time=clean["time"].dt.strftime(pattern))) == events(clean)


@pytest.mark.parametrize("pattern", ["%y%m%d%H", "%y%m%d%H%M"])
def test_those_without_a_century_are_asked_about(clean, pattern):
    log = clean.assign(time=clean["time"].dt.strftime(pattern))
    assert events(log, **advice(log)[0]) == events(clean)


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Europe/Berlin"])
@pytest.mark.parametrize(
    "pattern", ["%Y-%m-%d %H:%M:%S %Z", "%a %b %d %H:%M:%S %Z %Y", "%b %d, %Y %I:%M %p %Z"]
)
def test_a_zones_abbreviations_are_read_across_the_change_of_clocks(clean, zone, pattern):
    local = clean["time"].dt.tz_localize("UTC").dt.tz_convert(zone)
    log = clean.assign(time=local.dt.strftime(pattern))
    assert local.dt.strftime("%Z").nunique() == 2
    assert events(log) == events(log, time_format=pattern) == events(clean)


def test_an_abbreviation_of_several_zones_is_asked_about(clean):
    log = clean.assign(time=(clean["time"] + pd.Timedelta(hours=8)).astype(str) + " CST")
    assert advice(log) == [{"zones": "CST+01:00"}] and events(log, zones="CST+08:00") == events(clean)


@pytest.mark.parametrize("line", [b"\n", b",,\r\n"])
def test_endless_blank_lines_are_refused(tmp_path, line):
    with gzip.open(tmp_path / "log.csv.gz", "wb", compresslevel=1) as file:
        file.write(b"user,item,time\na,b,1\n" + line * 10_000_000)
    with pytest.raises(InputError, match="over 2,000,000 blank lines"):
        load_log(tmp_path / "log.csv.gz")
