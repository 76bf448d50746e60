from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from harness.data.generator import Risers, generate_log
from harness.methods.lookup import find_method
from harness.models.trend_ease_network import train_network
from harness.models.trend_ease_signals import ITEM_HALF_LIVES, Signals
from support import make_log, ranking_data, run, sequence_view


def test_without_a_trend_it_is_about_as_good_as_ease():
    log = generate_log(300, 400, 9000)
    times = np.random.default_rng(0).permutation(log.events["time"])
    data = ranking_data(replace(log, events=log.events.assign(time=times)), "strict", folds=1)
    ours, plain = (run(name, data).record.metrics["full/ndcg_20"] for name in ("trend-ease", "ease"))
    assert ours > 0.95 * plain


def test_with_a_steep_trend_it_beats_ease_and_recent_popularity():
    data = ranking_data(generate_log(400, 500, 12_000, risers=Risers(0.1, 200, 12)), "strict", folds=1)
    ours, *rivals = (
        run(name, data).record.metrics["full/ndcg_20"] for name in ("trend-ease", "ease", "recent-popularity")
    )
    assert ours > 1.05 * max(rivals)


def test_it_follows_users_whose_taste_moves_on():
    random = np.random.default_rng(0)
    sequences = [(random.integers(200) + np.arange(25)) % 200 for _ in range(300)]
    days = [np.sort(random.choice(1000, 25, replace=False)) for _ in sequences]
    model = find_method("trend-ease", {"ridge": 50}).build(sequence_view(sequences, days))
    scores = model.scorer().block(torch.arange(300))
    # Plain EASE cannot tell the item after the end from the one before the start.
    ahead = [
        scores[user, (each[-1] + 1) % 200] > scores[user, each[0] - 1] for user, each in enumerate(sequences)
    ]
    assert np.mean(ahead) > 0.95


@pytest.mark.parametrize("days", [[[0, 0], [0, 0]], [[0, 1], [2, 3]]], ids=["one moment", "nobody returns"])
def test_with_nothing_to_rehearse_on_it_still_ranks(days):
    model = find_method("trend-ease").build(sequence_view([[0, 1], [1, 2]], days))
    assert model.network is None and model.scorer().block(torch.arange(2)).isfinite().all()


def test_under_live_it_learns_that_messages_get_replies():
    random = np.random.default_rng(0)
    sent = [random.choice(80, 2, replace=False) for _ in range(1500)]
    rows = [(*sent[number], 10 * number) for number in range(1500)]
    rows += [(*sent[number][::-1], 10 * number + 205) for number in range(1500)]
    data = ranking_data(
        replace(make_log(rows), shared_vertices=True), "live", folds=1, step=20, repeats="keep"
    )
    ours, recency = (run(name, data).record.metrics["full/event_mrr"] for name in ("trend-ease", "recency"))
    assert ours > 0.35 and recency < 0.1


@pytest.mark.parametrize("one_vertex_set", [False, True])
def test_the_signals_do_not_depend_on_the_steps_in_which_the_events_came(one_vertex_set):
    random = np.random.default_rng(0)
    users, items, times = *random.integers(30, size=(2, 400)), np.arange(400) // 2 * 10**9
    taste = csr_array(random.random((30, 30), dtype=np.float32))
    found = []
    for size in (400, 6):
        signals = Signals(taste, 300, keeps_repeats=True, one_vertex_set=one_vertex_set)
        for start in range(0, 400, size):
            signals.observe(*(each[start : start + size] for each in (users, items, times)), 30)
        found.append(signals.shortlists(np.arange(30)))
    assert torch.equal(found[0].items, found[1].items)
    assert torch.allclose(found[0].signals, found[1].signals, atol=1e-4)
    decayed = np.bincount(items, 0.5 ** ((398 - np.arange(400) // 2 * 2) / (300 * ITEM_HALF_LIVES[1])))
    assert signals.counts[:30, 0, 1] == pytest.approx(decayed)


def test_the_network_recovers_the_weights_of_a_softmax():
    torch.manual_seed(0)
    signals = torch.randn(6000, 8, 3)
    logits = signals @ torch.tensor([0.5, 1.5, -1.0])
    targets = torch.nn.functional.one_hot(logits.softmax(dim=1).multinomial(1)[:, 0]).float()
    learned = train_network(signals, torch.ones(6000, 8, dtype=torch.bool), targets)(signals)
    assert (learned.log_softmax(dim=1) - logits.log_softmax(dim=1)).abs().mean() < 0.15
