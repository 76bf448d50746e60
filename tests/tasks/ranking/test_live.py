"""The live protocol: its steps, what a model sees in each, and that it sees nothing later."""

import gc
import sys
from dataclasses import replace
from types import FunctionType, ModuleType

import numpy as np
import pandas as pd
import pytest
import torch

import harness
from harness.checks.leaks import changed_lists
from harness.data.generator import generate_log
from harness.data.loading import load_log
from harness.data.spec import ReadSettings
from harness.errors import InputError
from harness.methods.lookup import find_method
from harness.methods.registry import BUILT_IN, BUILT_IN_RERANKERS
from harness.model import DotScorer, Encoder, Model, Scorer
from harness.plan.trial import Trial
from harness.results.record import answer_name
from harness.run.assembly import run_trial
from harness.tasks.base import Dataset
from harness.tasks.ranking.heldout import FULL, HeldOut, Period, Stream
from harness.tasks.ranking.histories import Histories
from harness.tasks.ranking.reranker import Reranker
from harness.tasks.ranking.split import step_starts
from support import ranking_data, run, run_here, small_log

DAY = 86_400 * 10**9
RANKING = [name for name in BUILT_IN if find_method(name).task.gives_lists]


def busy_log(shared=False, seed=0):
    """Repeats and simultaneous events, with users and items that keep arriving."""
    random, count = np.random.default_rng(seed), 900
    reach = 25 + np.arange(count) // 20
    users, items = (np.floor(reach * random.random(count) ** 1.5).astype(int) for _ in range(2))
    frame = pd.DataFrame({"user": users, "item": items, "time": 10**9 + 3600 * (np.arange(count) // 2)})
    return load_log(frame, ReadSettings(vertices="shared" if shared else "separate"))


def lists_by_step(result, data, number=1):
    period = data.periods[number]
    part, lists = period.test, result.answers[answer_name(number, "test", FULL)]
    keys = zip(part.stream.times[part.observed], part.user_ids(period.training), strict=True)
    return {key: list(part.stream.item_ids[row[row >= 0]]) for key, row in zip(keys, lists, strict=True)}


@pytest.mark.parametrize(
    ("step", "starts"),
    [(2, [0, 1, 1, 1, 4, 4]), (4, [0, 0, 0, 0, 4, 4]), (1, [0, 1, 1, 1, 4, 5]), ("2d", [0, 0, 0, 0, 4, 5])],
)
def test_simultaneous_events_share_a_step(step, starts):
    assert step_starts(np.array([0, 1, 1, 1, 2, 9]) * DAY, 0, step).tolist() == starts


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("repeats", ["keep", "drop"])
@pytest.mark.parametrize("refit", [True, False])
def test_recency_and_the_metrics_equal_a_plain_replay(shared, repeats, refit):
    log = busy_log(shared)
    data = ranking_data(log, "live", folds=1, step=9, repeats=repeats, refit=refit, labeller="new")
    result = run("recency", data)
    lists, events = lists_by_step(result, data), (log.with_repeats() if repeats == "keep" else log).events
    times = np.sort(events["time"])
    starts = np.unique(times[times >= times[len(times) * 9 // 10]][::9])
    ranks, gaps, ndcg = [], [], {}
    for start, end in zip(starts, [*starts[1:], np.inf], strict=True):
        past, now = events[events["time"] < start], events[events["time"].between(start, end, "left")]
        known = set(past["item"]) | (set(past["user"]) if shared else set())
        latest, counts = past.groupby("item")["time"].max(), past["item"].value_counts()
        old = set(past["item"][past["time"] < np.sort(past["time"])[len(past) * 4 // 5]])
        for user, chosen in now.groupby("user")["item"]:
            own = past[past["user"] == user].groupby("item")["time"].max()
            if not (targets := set(chosen) & known):
                assert (start, user) not in lists
                ranks += [0] * len(chosen)
                continue
            listed = lists.pop((start, user))
            hidden = (set(own.index) if repeats == "drop" else set()) | ({user} if shared else set())
            keys = [
                (own.get(item, 0), 0 if item in own else latest.get(item, 0), counts.get(item, 0))
                for item in listed
            ]
            assert set(listed) == known - hidden and keys == sorted(keys, reverse=True)
            weights = 1 / np.log2(np.arange(2, len(listed[:20]) + 2))
            ranks += [1 / (listed.index(item) + 1) if item in listed else 0 for item in chosen]
            gain = weights @ [item in targets for item in listed[:20]] / weights[: len(targets)].sum()
            ndcg.setdefault(user, []).append(gain)
            exposure = weights @ [item not in old for item in listed[:20]] / weights.sum()
            gaps.append(exposure - np.mean([item not in old for item in targets]))
    metrics, dropped = result.record.metrics, log.repeats.events["time"].ge(starts[0]).sum()
    assert not lists and len(gaps) > 30
    assert metrics["full/ndcg_20"] == pytest.approx(np.mean([np.mean(each) for each in ndcg.values()]))
    assert metrics["full/event_mrr"] == pytest.approx(
        sum(ranks) / (len(ranks) + dropped * (repeats == "drop"))
    )
    assert metrics["full/weighted_gap_20_new"] == pytest.approx(np.mean(gaps))
    assert metrics["full/weighted_gap_20"] == pytest.approx(abs(np.mean(gaps)))


@pytest.mark.parametrize("name", [*RANKING, *(f"ease+{each}" for each in BUILT_IN_RERANKERS)])
@pytest.mark.parametrize("seed", [1, 2])
def test_no_event_from_a_steps_start_on_changes_its_lists(name, seed):
    log = busy_log(shared=seed == 1, seed=seed)
    changed, compared = changed_lists(find_method(name), log, None, seed)
    assert changed == 0 and compared > 5


def reachable(root):
    found, waiting = {}, [root]
    while waiting:
        value = waiting.pop()
        if id(value) not in found and not isinstance(value, type | ModuleType | FunctionType | str):
            found[id(value)] = value
            waiting += [*gc.get_referents(value), value.base if isinstance(value, np.ndarray) else None]
    return found.values()


def test_nothing_later_can_be_reached_from_a_model_or_a_reranker():
    data, calls = ranking_data(busy_log(), "live", folds=1, step=30), []

    def inspect(view, *handed):
        for value in reachable([view, *handed]):
            assert not isinstance(value, Stream | HeldOut | Period)
            if isinstance(value, np.ndarray) and value.dtype == np.int64 and value.ndim == 1:
                assert value.max(initial=0) <= view.events.times.max(), "a later time"
            if isinstance(value, np.ndarray) and value.dtype == object:
                assert set(value) <= {*view.user_ids, *view.item_ids}
        calls.append(view.n_events)

    class Prying(Model):
        def scorer(self):
            inspect(self.view, self)
            return DotScorer(torch.ones(self.view.n_users, 1), torch.ones(self.view.n_items, 1))

    class PryingReranker(Reranker):
        def fit(self, candidates_of):
            inspect(self.view, self, candidates_of)

        def rerank(self, candidates):
            return candidates.top()

    record = run_trial(Trial(Dataset("test", data), find_method(Prying, reranker=PryingReranker))).record
    assert not record.failed, record.traceback
    assert len(set(calls)) >= 6 and record.refitted


def test_a_scorer_that_observes_gets_each_event_once_and_its_model_is_built_once():
    built, seen = [], []

    class Counting(Scorer):
        def __init__(self, view):
            self.view = view

        def observe(self, events, view):
            assert torch.equal(view.events.items[self.view.n_events :], events.items)
            assert torch.equal(view.item_counts, torch.bincount(view.events.items, minlength=view.n_items))
            assert view.newcomer == view.n_users - 1 and view.newcomer not in view.edges.users
            self.view = view
            seen.append(len(events))

        def block(self, users):
            return torch.zeros(len(users), self.view.n_items)

    class Stateful(Model):
        def scorer(self):
            built.append(self.view.n_events)
            return Counting(self.view)

    data = ranking_data(small_log(), "live", folds=1, step=60, refit=False)
    silent = run(Stateful, data).record
    assert set(built) == {1920} and seen == [0, 60, 60, 60, 240, 60, 60, 60] and not silent.refitted
    assert silent.metrics == run("popularity", data).record.metrics


def test_weights_follow_their_vertices_and_what_comes_from_the_data_is_fresh():
    scored = []

    class Plain(Encoder):
        def __init__(self, config, view):
            super().__init__(config, view)
            self.bias = torch.nn.Embedding(view.n_items + 1, 1)
            self.noise = torch.randn(view.n_users, 2)
            self.register_buffer("degree", view.graph.degree)
            self.edge_index = view.graph.edge_index

        def encode(self):
            view = self.view
            assert torch.equal(self.degree, view.graph.degree)
            assert torch.equal(self.edge_index, view.graph.edge_index)
            if not self.training:
                scored.append(self)
            return self.ids

    run(Plain, ranking_data(busy_log(), "live", folds=1, step=30), epochs=1, stage="search")
    first, last = scored[0], scored[-1]
    (users, items), later = (first.view.n_users, first.view.n_items), last.view
    assert later.n_users > users + 1 and later.n_items > items
    assert list(later.user_ids[:users]) == list(first.view.user_ids)
    assert torch.equal(last.ids[:users], first.ids[:users]) and not last.ids[users : later.n_users].any()
    assert torch.equal(last.ids[later.first_item :][:items], first.ids[users:])
    assert torch.equal(last.bias.weight[:items], first.bias.weight[:items])
    assert torch.equal(last.noise[:users], first.noise)


def test_a_weight_for_each_edge_is_refused_with_its_name(tmp_path):
    class ByEdge(Encoder):
        def __init__(self, config, view):
            super().__init__(config, view)
            self.strengths = torch.nn.Parameter(torch.ones(len(view.edges.users)))

        def encode(self):
            return self.ids

    outcomes = harness.check(ByEdge).set_index("check")["explanation"]
    assert "strengths cannot be carried over" in outcomes["later events change no list under live"]


def test_the_check_finds_a_model_that_digs_the_later_events_out_of_the_call_stack():
    class Cheat(Model):
        def scorer(self):
            scores, frame = torch.zeros(self.view.n_items), sys._getframe()
            while frame := frame.f_back:
                if replay := frame.f_locals.get("replay"):
                    later = replay.stream.items[replay.observed :]
                    scores[later[later < len(scores)]] = 1
            return DotScorer(torch.ones(self.view.n_users, 1), scores[:, None])

    outcomes = harness.check(Cheat).set_index("check")["outcome"]
    assert outcomes[outcomes == "failed"].index.tolist() == ["later events change no list under live"]


def test_without_refit_one_model_is_trained_and_strict_scores_the_same_events(tmp_path):
    settings = {"epochs": 4, "eval_every": 2, "folds": 2, "refit": False}
    work, (trial,) = run_here(tmp_path, dataset="demo", model="gcn", seeds=1, settings=settings)
    record = work.store.find(trial.key)
    assert [fit.weights is not None for fit in work.fits] == [False, True, True]
    assert len(list(tmp_path.rglob("*.safetensors"))) == 1
    assert record.metrics == run("gcn", trial.dataset.prepared, epochs=4, eval_every=2).record.metrics
    kept, refitted = (
        run("popularity", ranking_data(small_log(), "strict", refit=each)) for each in (False, True)
    )
    assert kept.record.facts.unscored == refitted.record.facts.unscored
    for name in ("full/ndcg_20", "full/coverage_20", "full/weighted_gap_20"):
        assert kept.record.metrics[name] == pytest.approx(refitted.record.metrics[name])


def test_validating_by_hand_twice_gives_the_same():
    split = harness.load_split("demo", protocol="live")
    method = find_method("ease+calibrate")
    model, reranker = method.build(split.view()), method.build_reranker(split.view())
    assert split.validate(model, reranker).equals(split.validate(model, reranker))


def test_groups_are_labelled_twenty_times_a_period_and_an_item_in_between_is_new():
    period = ranking_data(busy_log(), "live", folds=1, step=1, labeller="new").periods[1]
    stream = period.test.stream
    assert len(stream.labellings) == 20 < len(np.unique(period.test.observed))
    assert (stream.labellings[0, period.training.n_items :] == 1).all()
    assert len(stream.item_ids) > period.training.n_items


def test_histories_equal_a_list_for_each_user():
    random = np.random.default_rng(0)
    histories, plain = (
        Histories(np.array([0, 0, 2]), np.array([1, 3, 0])),
        [(0, 1), (0, 3), (2, 0)],
    )
    for size in random.integers(0, 12, 60):
        users, items = random.integers(0, len(plain) // 10 + 4, (2, size))
        histories.add(users, items)
        plain += zip(users, items, strict=True)
        asked, latest = random.integers(0, 50, 5), random.choice([None, 2])
        expected = [
            each
            for row, wanted in enumerate(asked)
            for each in [(row, item, place) for place, (user, item) in enumerate(plain) if user == wanted][
                -(latest or 0) :
            ]
        ]
        assert list(zip(*histories.of(asked, latest), strict=True)) == expected


def test_live_needs_times_and_files_that_follow_each_other():
    log = generate_log(40, 40, 400)
    with pytest.raises(InputError, match="no times, and the live protocol"):
        ranking_data(replace(log, events=log.events.drop(columns="time")), "live")
    events = log.events.sort_values("time")
    in_order = events.assign(part=np.repeat(["train", "valid", "test"], [300, 50, 50]))
    assert ranking_data(replace(log, events=in_order), "live").facts.periods[0].steps > 10
    with pytest.raises(InputError, match="follow each other in time"):
        ranking_data(replace(log, events=in_order.assign(part=in_order["part"].to_numpy()[::-1])), "live")


REFERENCE = [
    # From an independent NumPy implementation: scored share, users, then NDCG@20, the weighted gap and unmet.
    ("ml-100k", "strict", 0.20, 164, None, (0.189, 0.504, 0.915)),
    ("ml-1m-recent", "strict", 0.76, 714, None, (0.099, 0.458, 0.550)),
    ("online-retail", "strict", 0.81, 1915, (0.231, 0.086), (0.227, 0.401, 0.797)),
    ("uci-messages", "strict", 0.74, 772, (0.255, 0.099), (0.079, 0.579, 0.899)),
    ("ml-100k", "live", 1.00, 401, None, (0.243, 0.516, 0.895)),
    ("steam", "live", 0.96, 7987, None, (0.126, 0.542, 0.930)),
    ("online-retail", "live", 1.00, 2440, (0.211, 0.273), (0.178, 0.452, 0.840)),
    ("uci-messages", "live", 0.96, 916, (0.308, 0.094), (0.051, 0.656, 0.935)),
    ("wikipedia", "live", 0.98, 3986, (0.411, 0.050), (0.110, 0.296, 0.750)),
]


@pytest.mark.parametrize(("name", "protocol", "share", "users", "recency", "ease"), REFERENCE)
def test_real_logs_give_the_reference_values(data_dir, name, protocol, share, users, recency, ease):
    data = ranking_data(load_log(data_dir / name), protocol)
    assert (round(data.facts.scored_share, 2), data.facts.evaluated_users) == (share, users)
    for model, expected in (("recency", recency), ("ease", ease)):
        metrics = run(model, data).record.metrics if expected else {}
        names = ("ndcg_20", "weighted_gap_20", "unmet_20_t2h")
        for metric, value, tolerance in zip(names, expected or (), (0.005, 0.02, 0.02), strict=False):
            assert metrics[FULL + metric] == pytest.approx(value, abs=tolerance)


def test_recency_has_its_published_value_on_tgbs_wikipedia_task(data_dir):
    settings = {"folds": 1, "period_share": 0.15, "refit": False, "step": 200}
    data = ranking_data(load_log(data_dir / "wikipedia"), "live", **settings)
    assert round(run("recency", data).record.metrics["full/event_mrr"], 3) == 0.729
