from functools import cache

import numpy as np
import pytest
import torch
from sklearn.metrics.pairwise import cosine_similarity

from harness.data.generator import generate_log
from harness.methods.lookup import find_method
from harness.methods.registry import BUILT_IN
from harness.tasks.ranking.heldout import HeldOut
from harness.tasks.ranking.list_metrics import Diversity, Novelty
from harness.tasks.ranking.lists import Lists
from harness.tasks.ranking.view import RankingView
from support import build_model, make_log, ranking_data, run

RANKING = [name for name in BUILT_IN if find_method(name).task.gives_lists]


@cache
def messages(protocol="paper"):
    """Vertices 0 to 9 only write, and 80 to 89 are only written to."""
    events = generate_log(80, 80, 1400).events
    source, target = (events[side].str.extract(r"(\d+)")[0].astype(int) for side in ("user", "item"))
    rows = [row for row in zip(source, target + 10, events["time"], strict=True) if row[0] != row[1]]
    return ranking_data(make_log(rows, shared_vertices=True), protocol, snapshots=3, labeller="slope")


def test_a_vertex_has_one_number_one_embedding_and_one_edge_to_each_neighbour():
    data = messages().training
    model = build_model("lightgcn", data)
    assert data.user_ids.tolist() == data.item_ids.tolist() and len(model.ids) == data.n_vertices == 90
    assert torch.equal(*model.scorer().embeddings())
    either_way = (data.matrix + data.matrix.T).toarray()
    assert data.matrix.multiply(data.matrix.T).nnz > 0
    assert ((model.view.graph.adjacency @ torch.eye(90)).numpy() == either_way).all()


@pytest.mark.parametrize("name", [*RANKING, "gcn+fair", "ease+quota", "ease+calibrate", "ease+mmr"])
def test_every_model_runs_and_nobody_is_their_own_candidate(name):
    data = messages()
    result = run(name, data, **({"epochs": 1} if find_method(name).trains else {}))
    assert np.isfinite(list(result.record.metrics.values())).all()
    for scope in data.scopes:
        lists = result.answers[f"0:test:{scope}"]
        assert not (lists == data.test.users[:, None]).any()
        assert ((lists >= 0).sum(axis=1) == 90 - data.test.masked.sum(axis=1)).all()


def test_nobody_is_their_own_negative_or_recommendation():
    period = messages("strict").periods[-1]
    view, own = RankingView(period.training), np.eye(period.training.n_users, dtype=bool)
    forbidden = own | period.training.matrix.toarray()
    for loss in ("bce", "softmax"):
        for _ in view.steps(loss, None, 50):
            negatives = view.draw_negatives()
            assert not forbidden[negatives.users, negatives.items].any()
    assert not any(forbidden[each.users[:, None], each.negatives].any() for each in view.batches(500, 5))
    everyone = HeldOut(np.arange(view.n_users), period.training.hidden, period.training.hidden)
    assert (everyone.masked.toarray() == forbidden).all()


def test_variety_counts_a_vertex_that_nobody_has_chosen():
    data = messages()
    chosen_by = data.training.matrix.T.toarray()
    items = np.array([np.flatnonzero(~chosen_by.any(axis=1))[0], *np.flatnonzero(chosen_by.any(axis=1))[:2]])
    lists = Lists(np.tile(items, (len(data.test.users), 1)), data.training, data.test)
    cosines = cosine_similarity(chosen_by[items])[np.triu_indices(3, 1)]
    assert Diversity(3).per_user(lists)[0] == pytest.approx(1 - cosines.mean())
    assert Novelty(1).per_user(lists)[0] == pytest.approx(np.log2(90))
