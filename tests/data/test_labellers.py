from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest, false_discovery_control

from harness.data.generator import demo_log
from harness.data.labellers import HEAD, RISING, TAIL, History, Slope, Threshold, Trend
from harness.data.loading import load_log
from harness.tasks.ranking.settings import RankingSettings
from support import ranking_data


def history_of(series):
    windows, items = np.nonzero(series.T)
    counts = series[items, windows]
    windows = windows.repeat(counts)
    ids = np.arange(len(series))
    return History(ids, items.repeat(counts), windows, windows, series.shape[1], ids)


def test_the_papers_labellers_by_hand():
    history = history_of(np.array([[9, 0, 0], [0, 1, 5], [3, 1, 0], [2, 2, 2], [1, 0, 4]]))

    def codes(labeller, **settings):
        return labeller(RankingSettings(**settings)).label(history).codes.tolist()

    assert codes(Slope, head_ratio=0.2) == [HEAD, RISING, TAIL, TAIL, RISING]
    assert codes(Slope, head_ratio=0.2, rho=1) == [HEAD, RISING, TAIL, TAIL, TAIL]
    assert codes(Slope, head_ratio=0.99)[1] == RISING, "degree 0 at the start is never the head"
    assert codes(Threshold, theta=3) == [HEAD, RISING, HEAD, TAIL, RISING]


@pytest.mark.parametrize("seed", range(3))
def test_trend_agrees_with_scipys_tests(seed):
    random = np.random.default_rng(seed)
    series = random.poisson(random.lognormal(0.5, 1, (300, 1)) * np.ones(5))
    series[:40, -1] *= 6
    history = history_of(series)
    is_recent = np.arange(5) >= history.times[len(history.times) * 4 // 5]
    total, recent = series.sum(axis=1), series[:, is_recent].sum(axis=1)
    rate = recent.sum() / total.sum()
    head = np.isin(np.arange(300), np.argsort(recent - total, kind="stable")[:30])
    tested = np.flatnonzero(~head & (total >= 3))
    p_values = [binomtest(recent[item], total[item], rate, "greater").pvalue for item in tested]
    rising = tested[
        (false_discovery_control(p_values) <= 0.1) & (recent[tested] >= 1.5 * rate * total[tested])
    ]
    groups = Trend(RankingSettings()).label(history)
    assert len(rising) > 3 and np.flatnonzero(groups.members("T2H")).tolist() == rising.tolist()
    assert (groups.members("SfH") == head).all()


def test_on_the_demo_trend_finds_most_planted_risers_and_few_others():
    last = ranking_data(demo_log(), "strict").periods[-1].training
    planted, rising = np.char.startswith(last.item_ids.astype(str), "rising"), last.item_groups.members("T2H")
    assert rising[planted].mean() > 0.75 and planted[rising].mean() > 0.9


@pytest.mark.parametrize(
    "name", ["ml-100k", "ml-1m-recent", "online-retail", "amazon-grocery", "amazon-beauty"]
)
def test_on_shuffled_times_trend_labels_almost_nothing(data_dir, name):
    log = load_log(data_dir / name)
    events = log.events.assign(time=np.random.default_rng(0).permutation(log.events["time"]))
    facts = ranking_data(replace(log, events=events), "strict", folds=1, repeats="drop").facts
    assert facts.group_sizes["T2H"] <= 0.002 * facts.items


def test_the_slope_rule_says_how_many_it_labels_by_chance(data_dir):
    facts = ranking_data(
        load_log(data_dir / "ml-100k"), "strict", folds=1, labeller="slope", windows="equal-length"
    ).facts
    assert facts.labelled_by_chance / facts.items == pytest.approx(0.64, abs=0.06)
