from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import cosine_similarity

from harness.data.loading import load_log
from harness.errors import ImpossiblePairing
from harness.layers import item_item
from harness.methods.lookup import find_method
from support import build_model, ranking_data, run, sequence_view, small_data


def all_scores(model):
    return model.eval().scorer().block(torch.arange(model.view.n_users)).detach().numpy()


@pytest.fixture(params=["one block", "many blocks"])
def blocks(request, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr(item_item, "CELLS_PER_BLOCK", 1000)


def test_ease_is_ridge_regression_of_each_item_on_the_others(history, blocks):
    scores = all_scores(build_model("ease", ridge=7))
    for item in (0, 40, history.shape[1] - 1):
        others = np.delete(history, item, axis=1)
        expected = Ridge(alpha=7, fit_intercept=False).fit(others, history[:, item]).predict(others)
        assert_allclose(scores[:, item], expected, atol=1e-4)


def test_itemknn_without_shrinkage_or_a_cut_sums_cosines(history, blocks):
    similarity = cosine_similarity(history.T)
    np.fill_diagonal(similarity, 0)
    scores = all_scores(build_model("itemknn", neighbours=2000, shrinkage=0))
    assert_allclose(scores, history @ similarity, atol=1e-5)


def test_itemknn_keeps_each_scored_items_nearest_neighbours(history, blocks):
    norms = np.linalg.norm(history, axis=0)
    similarity = history.T @ history / (np.outer(norms, norms) + 3)
    np.fill_diagonal(similarity, 0)
    weights = build_model("itemknn", neighbours=5, shrinkage=3).weights.toarray()
    assert_allclose(weights[weights > 0], similarity[weights > 0], atol=1e-6)
    assert (weights > 0).sum(axis=0).max() == 5
    assert_allclose(np.sort(weights, axis=0)[-5:], np.sort(similarity, axis=0)[-5:], atol=1e-6)


@pytest.mark.parametrize("name", ["ease", "itemknn", "tale", "trend-ease"])
def test_a_catalogue_past_the_limit_is_refused(name):
    limit = item_item.MAX_ITEMS
    find_method(name).check(replace(small_data().training, item_ids=np.arange(limit)))
    with pytest.raises(ImpossiblePairing, match=f"at most {limit:,} items.*k_core"):
        find_method(name).check(replace(small_data().training, item_ids=np.arange(limit + 1)))


@pytest.mark.parametrize(("recent", "windows"), [(1, [3]), (2, [2, 3]), (9, [0, 1, 2, 3])])
def test_recent_popularity_counts_the_latest_windows(recent, windows):
    data = small_data().training
    expected = np.bincount(data.items[np.isin(data.windows, windows)], minlength=data.n_items)
    assert (all_scores(build_model("recent-popularity", recent=recent)) == expected).all()


def test_mf_scores_by_the_dot_product_of_its_table(trained):
    model = trained("mf", 2)
    users, items = np.split(model.ids.detach().numpy(), [model.view.n_users])
    assert_allclose(all_scores(model), users @ items.T, atol=1e-5)


def test_lightgcn_averages_the_powers_of_the_normalised_adjacency(adjacency):
    model, matrix = build_model("lightgcn", layers=2), adjacency.numpy()
    matrix = matrix / np.sqrt(np.outer(matrix.sum(axis=0), matrix.sum(axis=0)))
    embeddings = (np.eye(len(matrix)) + matrix + matrix @ matrix) / 3 @ model.ids.detach().numpy()
    users, items = np.split(embeddings, [model.view.n_users])
    assert_allclose(all_scores(model), users @ items.T, atol=1e-5)


# The figures below come from a separate NumPy implementation, with λ = 500. Each has its tolerance.
@pytest.mark.parametrize(
    ("name", "protocol", "expected"),
    [
        ("ml-100k", "paper", [(0.425, 0.025), (0.216, 0.018), (0.091, 0.012)]),
        ("ml-1m-recent", "paper", [(0.387, 0.015), (0.115, 0.008), (0.047, 0.004)]),
    ],
)
def test_ease_matches_the_reference_values(data_dir, name, protocol, expected):
    # Under `paper` the split seed picks the held-out item among simultaneous events. That moves full/hr_20
    # on ml-1m-recent between 0.114 and 0.126, which is more than its tolerance, so splits are averaged.
    log, seeds = load_log(data_dir / name), range(3)
    results = [run("ease", ranking_data(log, protocol, split_seed=seed), ridge=500) for seed in seeds]
    metrics = pd.DataFrame(result.record.metrics for result in results).mean()
    for metric, reference in zip(["sampled/hr_20", "full/hr_20", "full/ndcg_20"], expected, strict=True):
        assert metrics[metric] == pytest.approx(reference[0], abs=reference[1])


def test_recent_popularity_halves_an_events_weight_with_each_half_life():
    # Of the four events, 3, 2, 1 and 0 come later.
    view = sequence_view([[0, 1], [0, 2]], days=[[0, 1], [2, 3]])
    model = find_method("recent-popularity", {"half_life": 0.25}).build(view)
    assert all_scores(model)[0].tolist() == [1 / 8 + 1 / 2, 1 / 4, 1]
