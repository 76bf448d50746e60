import gc
from dataclasses import replace
from types import FunctionType, ModuleType

import numpy as np
import torch
from scipy.stats import chisquare
from torch.nn.functional import binary_cross_entropy_with_logits

from harness.data.groups import SFH, T2H
from harness.data.log import Log
from harness.model import DotScorer
from harness.tasks.ranking.heldout import HeldOut
from harness.tasks.ranking.prepared import RankingData
from harness.tasks.ranking.settings import FairSettings
from harness.tasks.ranking.training_data import TrainingData
from harness.tasks.ranking.view import RankingView
from support import build_model, small_data


def test_negatives_are_uniform_over_the_users_other_items():
    users, items = np.array([0, 0, 0, 1, 1, 1, 1, 1]), np.array([0, 2, 5, 0, 1, 2, 3, 4])
    view = RankingView(TrainingData(2, 6, users, items, None, 0, False, None, np.zeros(6, bool)))
    torch.manual_seed(0)
    drawn = torch.stack([view.draw_negatives().items for _ in range(1000)])
    counts = drawn[:, :3].flatten().bincount(minlength=6)
    assert counts[[0, 2, 5]].sum() == 0 and chisquare(counts[[1, 3, 4]]).pvalue > 0.01
    assert (drawn[:, 3:] == 5).all()


def test_the_loss_is_cross_entropy_plus_the_weighted_gap():
    view = RankingView(small_data().training, fair=FairSettings(fair_weight=3))
    torch.manual_seed(0)
    users, items = torch.randn(view.n_users, 4), torch.randn(view.n_items, 4)
    scores = view.score_links(DotScorer(users, items))
    matrix = users @ items.T

    def link_loss(mask):
        rows = view.edges.users[mask]
        logits = torch.cat([matrix[rows, view.edges.items[mask]], matrix[rows, scores.negatives.items[mask]]])
        return binary_cross_entropy_with_logits(logits, (torch.arange(len(logits)) < len(rows)).float())

    group = view.groups[view.edges.items]
    expected = link_loss(group >= 0) + 3 * (link_loss(group == T2H) - link_loss(group == SFH)).abs()
    torch.testing.assert_close(view.loss(scores), expected)

    degrees = view.edges.items.bincount()
    head = torch.from_numpy(small_data().training.head)
    assert head.sum() == view.n_items // 10 and degrees[head].min() >= degrees[~head].max()
    in_head = head[view.edges.items]
    torch.testing.assert_close(
        view.fairness_gap(scores, "degree"), (link_loss(in_head) - link_loss(~in_head)).abs()
    )


def test_fair_narrows_a_planted_gap():
    # The generator's head items are popular and its rising items mostly rare, so their links are harder.
    def gap(name, **settings):
        model = build_model(name, **settings)
        for _ in range(40):
            model.train_epoch()
        model.eval()
        scorer = model.scorer()
        return np.mean([model.view.fairness_gap(model.view.score_links(scorer)).item() for _ in range(10)])

    plain = gap("gcn")
    assert plain > 0.05 and gap("gcn+fair") < plain / 2


def test_snapshots_divide_the_edges_or_accumulate_them():
    training = small_data().training
    sizes = [graph.edge_index.shape[1] // 2 for graph in RankingView(training).snapshots]
    assert sizes == small_data().facts["snapshot_events"]
    cumulative = RankingView(replace(training, cumulative=True)).snapshots
    assert [graph.edge_index.shape[1] // 2 for graph in cumulative] == np.cumsum(sizes).tolist()


def test_shuffled_edges_keep_their_negatives_and_windows():
    def triples(order_seed):
        view = RankingView(small_data().training, edge_order_seed=order_seed)
        torch.manual_seed(0)
        return torch.stack(
            [view.edges.users, view.edges.items, view.windows, view.draw_negatives().items]
        ).T.tolist()

    assert triples(1) != triples(2) and sorted(triples(1)) == sorted(triples(2))


def test_nothing_held_out_is_reachable_and_writes_do_not_reach_shared_data():
    training = small_data().training
    model = build_model("fairdge")
    seen, pending = set(), [model.view]
    while pending:
        value = pending.pop()
        if id(value) not in seen and not isinstance(value, type | ModuleType | FunctionType):
            seen.add(id(value))
            assert not isinstance(value, HeldOut | RankingData | Log)
            pending += gc.get_referents(value)
    assert id(training) in seen
    model.view.edges.items.zero_()
    assert training.items.any()
