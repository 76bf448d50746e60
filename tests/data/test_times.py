import itertools
from datetime import date

import numpy as np
import pandas as pd
import pytest

from harness.data.loading import load_log
from harness.data.readers import tables
from harness.data.spec import ReadSettings
from harness.errors import InputError
from harness.tasks.ranking.settings import RankingSettings
from harness.tasks.ranking.split import cut_events, order_events

NOON = 1_706_702_400 * 10**9  # 31 January 2024, 12:00 UTC
MIDNIGHT = NOON - 12 * 3600 * 10**9
DAY = 86_400 * 10**9


@pytest.fixture
def times(tmp_path):
    def times(*cells, **settings):
        path = tmp_path / "log.tsv"
        path.write_text("user\titem\ttime\n" + "".join(f"u\t{n}\t{cell}\n" for n, cell in enumerate(cells)))
        return load_log(path, ReadSettings(**settings)).events.sort_values("item")["time"].tolist()

    return times


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("1706702400", NOON),
        ("1706702400123", NOON + 123_000_000),
        ("1706702400123456", NOON + 123_456_000),
        ("1706702400123456789", NOON + 123_456_789),
        ("1706702400.123456789", NOON + 123_456_789),
        ("1.7067024E+09", NOON),
        ("3", 3 * 10**9),
        ("-1.5", -1_500_000_000),
        ("2024-01-31", MIDNIGHT),
        ("20240131", MIDNIGHT),
        ("20240131.0", MIDNIGHT),
        ("20240131120000", NOON),
        ("2024/01/31 12:00", NOON),
        ("2024-01-31T12:00:00.123456789Z", NOON + 123_456_789),
        ("2024-01-31 14:00:00+02:00", NOON),
        ("2024-01-31 12:00:00 UTC", NOON),
        ("31/01/2024", MIDNIGHT),
        ("1/31/2024 12:00 PM", NOON),
        ("31.01.2024 12:00:00", NOON),
        ("31 Jan 2024", MIDNIGHT),
        ("January 31, 2024", MIDNIGHT),
        ("Wed Jan 31 05:00:00 -0700 2024", NOON),
    ],
)
def test_a_time_is_read_exactly(times, cell, expected):
    assert times(cell) == [expected]


def test_a_date_without_a_zone_is_utc_beside_dates_with_one(times):
    assert times("2024-01-31T14:00:00+02:00", "2024-01-31T12:00:00", "2024-01-31") == [NOON, NOON, MIDNIGHT]


def test_one_unambiguous_date_settles_the_order_for_all(times):
    assert times("01/02/2024", "31/01/2024") == [MIDNIGHT + DAY, MIDNIGHT]
    assert times("02/01/2024", "01/31/2024") == [MIDNIGHT + DAY, MIDNIGHT]


@pytest.mark.parametrize(
    ("cell", "time_format", "expected"),
    [
        ("01/02/2024", "%d/%m/%Y", MIDNIGHT + DAY),
        ("45322.5", "spreadsheet", NOON),
        ("45322.4166666667", "spreadsheet", NOON - 2 * 3600 * 10**9),
        ("45322", "seconds", 45_322 * 10**9),
        ("5", "ms", 5_000_000),
        ("2", "days", 2 * DAY),
    ],
)
def test_the_format_can_be_named(times, cell, time_format, expected):
    assert times(cell, time_format=time_format) == [expected]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "day-first or month-first.*--time-format '%d/%m/%Y'"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "line 4: '01/15/2024'"),
        (["13/01/24"], "line 2.*--time-format"),
        (["45322", "45323"], "--time-format spreadsheet"),
        (["1.7067E+12", "1.70671E+12"], "rounded by a spreadsheet"),
        (["1700000000", "soon"], "line 3: 'soon'"),
        (["1700000000", "0x10"], "line 3: '0x10'"),
        (["1700000000", "1700000001", "0"], "line 4: '0'.*--time-format s"),
        (["1700000000", "1700000000000"], "line 3.*outside the years"),
        (["1700000000000", "1700000000001", "1700000000"], "line 4.*--time-format ms"),
        (["1700000000", "253402300799"], "line 3.*outside the years"),
        (["1700000000", "9" * 25], "line 3.*outside the years"),
        (["2024-01-31", "9999-12-31"], "line 3: '9999-12-31'.*years 1679 to 2260"),
        (["2024-01-31", "0001-01-01"], "line 3.*years 1679 to 2260"),
        (["2024-01-31", "2024-02-30"], "line 3: '2024-02-30'"),
        (["2024-01-31", "now"], "line 3: 'now'"),
    ],
)
def test_a_doubtful_time_is_refused_with_its_line(times, cells, message):
    with pytest.raises(InputError, match=message):
        times(*cells)


@pytest.mark.parametrize(
    ("form", "stray", "settled_by"),
    [
        ("17067024{:02}000", "-400000000000", "ms"),
        ("2024-01-31T12:00:{:02}", "1970-01-01", "iso"),
        ("17067024{:02}", "4102444800", "s"),
    ],
)
def test_a_time_far_from_all_others_is_refused_unless_it_is_dropped_or_accepted(
    times, form, stray, settled_by
):
    cells = [form.format(second) for second in range(30)]
    cells[7] = stray
    with pytest.raises(InputError, match=f"line 9: '{stray}'.*--time-format '{settled_by}'"):
        times(*cells)
    assert len(times(*cells, time_format=settled_by)) == 30
    assert len(times(*cells, start="2024-01-01", end="2024-12-31")) == 29


def test_a_slow_start_is_no_stray_time(times):
    assert len(times(*(f"{year}-01-01" for year in [*range(1996, 2020, 3), *[2020] * 200]))) == 208


@pytest.mark.parametrize("pattern", ["%Q", "%d %d"])
def test_a_bad_pattern_is_refused(times, pattern):
    with pytest.raises(InputError, match="--time-format"):
        times("2024-01-31", time_format=pattern)


def test_later_blocks_are_held_to_the_first_blocks_format(times, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK_CHARACTERS", 1)
    assert times("31/01/2024", "01/02/2024") == [MIDNIGHT, MIDNIGHT + DAY]
    with pytest.raises(InputError, match="line 4"):
        times("31/01/2024", "01/02/2024", "02/13/2024")


@pytest.mark.parametrize("form", ["170000000{}", "170000000000{}", "2023-11-14T22:13:2{}Z"])
def test_the_last_of_three_close_events_is_held_out_in_any_row_order(tmp_path, form):
    path = tmp_path / "log.csv"
    for rows in itertools.permutations([("C", 3), ("A", 1), ("B", 2)]):
        path.write_text("user,item,time\n" + "".join(f"u,{item},{form.format(n)}\n" for item, n in rows))
        events = (log := load_log(path)).events.iloc[order_events(log, RankingSettings())]
        (cut,) = cut_events("log", events, RankingSettings(protocol="paper"))
        assert [events["item"][part].tolist() for part in (cut.train, cut.valid, cut.test)] == [
            ["A"],
            ["B"],
            ["C"],
        ]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.to_datetime(["2024-01-31 13:00:00.000000001"]).tz_localize("Europe/Paris"), NOON + 1),
        (np.array(["2024-01-31T12:00"], dtype="datetime64[s]"), NOON),
        ([date(2024, 1, 31)], MIDNIGHT),
        ([1706702400.25], NOON + 250_000_000),
        ([NOON + 1], NOON + 1),
        (pd.to_timedelta([2], unit="D"), 2 * DAY),
    ],
)
def test_typed_times_keep_their_precision(column, expected):
    assert load_log(pd.DataFrame({"user": "u", "item": "i", "time": column})).events["time"][0] == expected


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (np.array([1700000001], dtype=np.float32), "float32"),
        (pd.period_range("2024-01-31", periods=1), "Convert them to timestamps"),
        (np.array(["9999-12-31"], dtype="datetime64[s]"), "row 1.*outside the years"),
    ],
)
def test_typed_times_that_cannot_be_kept_are_refused(column, message):
    with pytest.raises(InputError, match=message):
        load_log(pd.DataFrame({"user": "u", "item": "i", "time": column}))
