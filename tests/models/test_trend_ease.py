from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax

from harness.data.generator import Risers, generate_log
from harness.methods.method import find_method
from harness.models.trend_ease_blend import Shortlists
from support import ranking_data, run, sequence_view


@pytest.mark.parametrize("seed", range(3))
def test_without_a_trend_it_is_ease(seed):
    log = generate_log(300, 400, 9000, seed)
    times = np.random.default_rng(seed).permutation(log.events["time"])
    data = ranking_data(replace(log, events=log.events.assign(time=times)), "strict")
    assert run("trend-ease", data).record.metrics == run("ease", data).record.metrics


def test_with_a_steep_trend_it_beats_ease_and_recent_popularity():
    data = ranking_data(generate_log(400, 500, 12_000, risers=Risers(0.1, 200, 12)), "strict")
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
def test_with_nothing_to_rehearse_on_it_is_ease(days):
    view = sequence_view([[0, 1], [1, 2]], days)
    ours, plain = (
        find_method(name).build(view).scorer().block(torch.arange(2)) for name in ("trend-ease", "ease")
    )
    assert torch.equal(ours, plain)


def test_the_regression_finds_scipys_optimum():
    torch.manual_seed(0)
    values, is_hidden, prior = torch.randn(30, 3, 12), torch.rand(30, 12) < 0.2, torch.tensor([1.0, 0, 0])
    hits = (values[:, 1] + torch.randn(30, 12) > 1) * ~is_hidden * torch.rand(30, 1)

    def cost(blend):
        chances = log_softmax(np.where(is_hidden, -1e9, blend @ values.numpy()), axis=1)
        return ((blend - prior.numpy()) ** 2).sum() - (hits.numpy() * chances).sum()

    best = minimize(cost, np.zeros(3))
    blend, likelihood = Shortlists(None, None, values, is_hidden, hits).regress(prior, 2.0, prior)
    assert blend.tolist() == pytest.approx(best.x, abs=0.01) and likelihood == pytest.approx(
        -best.fun, abs=0.01
    )
