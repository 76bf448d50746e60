"""When the lists were made, and what the gate lets through."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import harness
from harness.data.generator import demo_log
from harness.errors import InputError
from harness.plan.assignments import Assigned
from harness.serving.whole_log import WholeLog

EVENTS = demo_log().events.assign(time=lambda events: pd.to_datetime(events["time"]))
USERS, BY_COUNT = EVENTS["user"].unique(), EVENTS["item"].value_counts().index
TRAINING = WholeLog.read("demo", Assigned(), None).training
RISING, OLD = (
    TRAINING.item_ids[TRAINING.item_groups.members("T2H")],
    BY_COUNT[~BY_COUNT.str.startswith("rising")],
)
MIXED = [item for pair in zip(RISING[:10], OLD[:10], strict=True) for item in pair]


def lists_of(items, users=USERS):
    return pd.DataFrame([(user, item) for user in users for item in items], columns=["user", "item"])


def gate(lists, log="demo", **options):
    return harness.audit(log, lists, **{"as_of": "end", "max_shortfall": 0.15} | options)


def test_lists_near_demand_pass_and_every_output_has_the_dates(tmp_path, cli):
    lists_of(MIXED).to_csv(path := tmp_path / "shop.csv", index=False)
    command = ["audit", "--dataset", "demo", "--lists", path, "--as-of", "end", "--max-shortfall", 0.15]
    first, last = (f"{each:%Y-%m-%d}" for each in EVENTS["time"].agg(["min", "max"]))
    printed, result = cli(*command, "--report", tmp_path / "a.html"), json.loads(cli(*command, "--json"))
    for text in (printed, (tmp_path / "a.html").read_text()):
        assert f"History: {first} to {last}." in text and "pass the gate" in text and "shop.csv" in text
    assert result["passed"] and result["history"]["last"][:10] == result["judged"]["last"][:10] == last
    assert "The weighted gap is" in cli(*command, "--max-gap", 0.05, exits=1)


@pytest.mark.parametrize(
    ("lists", "reason"),
    [
        (lists_of(OLD[:20]), "less exposure than their share of demand"),
        (lists_of(MIXED, USERS[:2]), "Too few users have a list: 2 of"),
        (lists_of([*RISING[:8], *"abcdefghijkl"]), "60% of the places hold ids that are unknown"),
        (lists_of(RISING[:20]), "flood the lists"),
    ],
)
def test_each_way_to_fool_it_fails_with_its_reason(lists, reason):
    result = gate(lists)
    assert result.passed is False and len(result.failures) == 1 and reason in result.failures[0]


def test_rising_items_at_the_bottom_fail_the_weighted_gap():
    result = gate(lists_of([*OLD[:11], *RISING[:9]]), max_gap=0.1)
    (failure,) = result.failures
    weights = 1 / np.log2(np.arange(2, 22))
    assert result.protected_line["weighted_exposure"] == pytest.approx(weights[11:].sum() / weights.sum())
    assert failure.startswith("The weighted gap is")


def test_the_lists_of_users_who_have_left_count_for_nothing():
    active = EVENTS.sort_values("time")["user"][-len(EVENTS) // 10 :].unique()
    lists = pd.concat([lists_of(OLD[:20], active), lists_of(RISING[:20], np.setdiff1d(USERS, active))])
    result = gate(lists)
    assert result.active_users == len(active) < len(USERS) and result.protected_line["exposure"] == 0


@pytest.mark.parametrize("threshold", [{}, {"max_shortfall": None, "max_gap": 1}])
def test_a_log_without_rising_items_fails_with_its_last_date(threshold):
    flat = EVENTS.assign(time=np.random.default_rng(0).permutation(EVENTS["time"]))
    (failure,) = gate(lists_of(MIXED), flat, **threshold).failures
    assert failure.startswith("Nothing was checked") and f"{flat['time'].max():%Y-%m-%d}" in failure


@pytest.mark.parametrize("known_before", [0, 1])
def test_the_demand_for_new_products_is_unknown(tmp_path, known_before):
    launch = EVENTS.nlargest(300, "time").assign(item=[f"new{number % 8}" for number in range(300)])
    log = pd.concat([EVENTS, launch])
    groups = pd.DataFrame({"item": log["item"].unique()})
    is_new = groups["item"].str.startswith("new") | groups["item"].isin(OLD[50 : 50 + known_before])
    groups.assign(group=np.where(is_new, "new", "old")).to_csv(tmp_path / "groups.csv", index=False)
    options = {"log": log, "settings": {"item_groups": tmp_path / "groups.csv"}}
    result = gate(lists_of(MIXED), **options)
    assert (
        result.groups["demand"].isna().all() and "demand for the new items is unknown" in result.failures[0]
    )
    with pytest.raises(InputError, match="unknown"):
        result.shortfall()
    assert gate(lists_of(MIXED), against="catalogue", **options).passed


def test_the_interval_of_expected_demand_is_the_forecasts_past_error(tmp_path):
    wanted = [5, 5, 5, 2, 3, 5, 4, 6, 5, 7]  # Of each user's ten events in each period.
    rows = [
        (f"u{user}", f"{'a' if place < count else 'b'}{place}", (period * 10 + place) * 20 + user)
        for period, count in enumerate(wanted)
        for place in range(10)
        for user in range(20)
    ]
    early = [("first", f"{group}{place}", 0) for group in "ab" for place in range(10)]
    log = pd.DataFrame(early + rows, columns=["user", "item", "time"])
    log[["item"]].drop_duplicates().assign(group=lambda f: f["item"].str[0]).to_csv(
        tmp_path / "g.csv", index=False
    )
    settings = {"item_groups": tmp_path / "g.csv", "protected": "a", "period": 200}
    line = gate(lists_of(["a0"], log["user"].unique()), log, settings=settings).protected_line
    errors = np.diff(wanted[-7:]) / 10
    assert line["demand"] == pytest.approx(0.7)
    assert line["demand_low"] == pytest.approx(0.7 - stats.t.ppf(0.975, 6) * np.sqrt(np.mean(errors**2)))


def test_a_date_gives_what_the_split_that_begins_there_gives():
    strict = harness.audit("demo", lists_of(MIXED), protocol="strict")
    dated = harness.audit("demo", lists_of(MIXED), as_of=strict.as_of)
    assert dated.metrics == strict.metrics and dated.dates == strict.dates and dated.metrics


def test_events_after_until_change_nothing():
    first, last = (each.date() for each in EVENTS["time"].quantile([0.8, 0.9]))
    whole = harness.audit(EVENTS, lists_of(MIXED), as_of=first, until=last)
    cut = harness.audit(EVENTS[EVENTS["time"].dt.date <= last], lists_of(MIXED), as_of=str(first))
    assert whole.metrics == cut.metrics
    assert (whole.judged["first"][:10], whole.judged["last"][:10]) == (str(first), str(last))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"Say when the lists were made. The log runs from \d{4}-.*as_of='end'"),
        ({"as_of": "2024-02-30"}, "give a day that exists"),
        ({"as_of": "1999-01-01"}, "no event before the lists were made. The log runs from"),
        ({"as_of": "2099-01-01", "until": "2099-02-01"}, "no event between those dates"),
        ({"as_of": "2020-06-02", "until": "2020-06-01"}, "is before"),
        ({"as_of": "end", "until": "2020-06-01"}, "needs as_of='DATE'"),
        ({"as_of": "end", "protocol": "strict"}, "Keep one"),
        ({"as_of": "end", "max_gap": 5}, "a share from 0 to 1"),
    ],
)
def test_an_unknown_or_impossible_time_is_asked_about(options, message):
    with pytest.raises(InputError, match=message):
        harness.audit("demo", lists_of(MIXED), **options)


def popular_lists(events, own):
    """The most popular items, after the user's `own` or without them."""
    popular, had = events["item"].value_counts().index[:100], events.groupby("user")["item"].agg(list)
    others = [[item for item in popular if item not in had.get(user, ())][:20] for user in USERS]
    lists = [had.get(user, []) * own + each for user, each in zip(USERS, others, strict=True)]
    return pd.DataFrame({"user": USERS, "item": lists}).explode("item")


@pytest.mark.parametrize(("own", "sign"), [(False, "known and left out"), (True, "exactly what their user")])
def test_lists_that_knew_their_future_fail_and_are_not_filed(tmp_path, own, sign):
    starts = EVENTS["time"].quantile([0.7, 0.8, 0.9], interpolation="lower")
    honest = [popular_lists(EVENTS[EVENTS["time"] < start], own) for start in starts]
    assert not harness.audit("demo", honest[-1], protocol="strict").problems
    late = harness.audit("demo", popular_lists(EVENTS, own), protocol="strict", max_gap=1)
    assert sign in late.failures[0] and late.verdict.startswith("These lists cannot be judged")

    known = honest[-1][honest[-1]["item"].isin(EVENTS["item"][EVENTS["time"] < starts.iloc[0]])]
    one_fit = pd.concat([honest[0].assign(period=1), known.assign(period=2), known.assign(period=3)])
    with pytest.raises(InputError, match=f"period 2 seem to leak.*{sign}"):
        harness.audit("demo", one_fit, name="late", out=tmp_path / "runs")
    assert not (tmp_path / "runs").exists()


def test_a_buy_again_list_is_judged_on_repeats():
    again = EVENTS.assign(time=EVENTS["time"] + (EVENTS["time"].max() - EVENTS["time"].min()))
    result = harness.audit(
        pd.concat([EVENTS, again]), EVENTS[["user", "item"]], as_of=again["time"].min().ceil("D"), k=100
    )
    assert result.metrics["full/hr_100"] > 0.95 and not result.problems
