import gc
from dataclasses import astuple, replace
from types import FunctionType, ModuleType

import numpy as np
import pytest
import torch
from scipy.stats import chisquare
from torch.nn.functional import binary_cross_entropy_with_logits

import harness
from harness.data.labellers import HEAD, RISING
from harness.data.log import Log
from harness.errors import InputError
from harness.model import DotScorer
from harness.tasks.base import Prepared
from harness.tasks.ranking.heldout import HeldOut
from harness.tasks.ranking.view import FairSettings, RankingView
from support import build_model, graph_data, make_log, ranking_data, small_data, small_log


def test_negatives_are_uniform_over_the_users_other_items():
    users, items = np.array([0, 0, 0, 1, 1, 1, 1, 1]), np.array([0, 2, 5, 0, 1, 2, 3, 4])
    view = RankingView(graph_data(2, 6, users, items))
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
    expected = link_loss(group >= 0) + 3 * (link_loss(group == RISING) - link_loss(group == HEAD)).abs()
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
    assert sizes == small_data().facts.snapshot_events
    cumulative = RankingView(replace(training, cumulative=True)).snapshots
    assert [graph.edge_index.shape[1] // 2 for graph in cumulative] == np.cumsum(sizes).tolist()


def test_shuffled_edges_keep_their_negatives_and_windows():
    def triples(order_seed):
        view = RankingView(small_data().training, edge_order_seed=order_seed)
        torch.manual_seed(0)
        windows = torch.zeros(view.n_vertices, view.n_vertices, dtype=torch.long)
        for number, graph in enumerate(view.snapshots):
            windows[tuple(graph.edge_index)] = number
        windows = windows[view.edges.users, view.edges.items + view.first_item]
        return torch.stack(
            [view.edges.users, view.edges.items, windows, view.draw_negatives().items]
        ).T.tolist()

    assert triples(1) != triples(2) and sorted(triples(1)) == sorted(triples(2))


def test_nothing_held_out_is_reachable_and_writes_do_not_reach_shared_data():
    training = small_data().training
    model = build_model("fairdge")
    view = model.view
    view.item_ids[0], view.item_groups.codes[:], view.sequences.events.times[:], view.events.items[:] = (
        "x",
        0,
        0,
        0,
    )
    assert training.item_ids[0] != "x" and training.item_groups.codes.any() and training.times.all()
    seen, pending = set(), [view]
    while pending:
        value = pending.pop()
        if id(value) not in seen and not isinstance(value, type | ModuleType | FunctionType):
            seen.add(id(value))
            assert not isinstance(value, HeldOut | Prepared | Log)
            pending += gc.get_referents(value)
    assert id(training) in seen
    model.view.edges.items.zero_()
    assert training.items.any()


def test_events_and_sequences_are_the_training_events_in_time_order():
    day = 86_400 * 10**9
    rows = [
        ("b", "x", 3),
        ("a", "z", 1),
        ("a", "x", 2),
        ("b", "y", 0),
        ("c", "y", 3),
        ("a", "y", 8),
        ("a", "w", 9),
    ]
    log = make_log([(user, item, 1_700_000_000 * 10**9 + time * day + time) for user, item, time in rows])
    log.events["rating"] = [1, 2, 3, 4, 5, 1, 1]
    log.events["part"] = ["train"] * 5 + ["valid", "test"]
    log.events.loc[6, ["user", "item"]] = ["c", "x"]
    view = RankingView(ranking_data(log).training)
    events = view.events
    assert list(zip(view.user_ids[events.users], view.item_ids[events.items], strict=True))[:3] == [
        ("b", "y"),
        ("a", "z"),
        ("a", "x"),
    ]
    assert (events.times - events.times[0]).tolist() == [0, day + 1, 2 * day + 2, 3 * day + 3, 3 * day + 3]
    assert events.ratings[:3].tolist() == [4, 2, 3] and view.ratings.tolist() == [3, 2, 1, 4, 5]
    assert events.days.tolist() == [3, 2, 1, 0, 0] and events.ages.tolist() == pytest.approx(
        [0.8, 0.6, 0.4, 0, 0]
    )
    assert view.item_ids[view.sequences[0].items].tolist() == ["z", "x"]
    assert view.sequences.latest(3).tolist() == [[-1, 2, 0], [-1, 1, 0], [-1, -1, 1]]
    assert view.sequences.latest(1).tolist() == [[0], [0], [1]]


def test_batches_hold_every_event_once_with_true_negatives():
    training = small_data().training
    view = RankingView(training)
    batches = list(view.batches(500, negatives=3))
    users, items, negatives, positions = (
        torch.cat(parts) for parts in zip(*map(astuple, batches), strict=True)
    )
    assert [len(each.users) for each in batches[:-1]] == [500] * (training.n_edges // 500)
    assert sorted(positions.tolist()) == list(range(training.n_edges)) != positions.tolist()
    assert torch.equal(view.events.users[positions], users) and torch.equal(
        view.events.items[positions], items
    )
    assert negatives.shape[1] == 3 and not training.matrix.toarray()[users[:, None], negatives].any()


def test_features_follow_the_ids_whatever_the_tables_order(tmp_path):
    log = make_log(
        [
            (f"u{user}", item, time)
            for user in range(3)
            for time, item in enumerate(np.roll(list("abcd"), user))
        ]
    )
    log.events.to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "items.csv").write_text("item,price,genres,title\nc,3,x|y,C\nunsold,5,y,U\na,1,x,A\n")
    view = harness.load_split(tmp_path / "log.csv", protocol="paper").view()
    assert view.item_ids.tolist() == ["a", "b", "c", "d"]
    assert view.item_features("genres").tolist() == [[1, 0], [0, 0], [1, 1], [0, 0]]
    assert view.item_features()[:, 0].tolist() == pytest.approx([-(1.5**0.5), 0, 0, 0])
    with pytest.raises(InputError, match="Did you mean 'price'"):
        view.item_features("prize")
    with pytest.raises(InputError, match="no user table"):
        view.user_features()
    with pytest.raises(ValueError, match="needs_features"):
        RankingView(small_data().training).item_features()


def test_fair_can_even_out_user_groups():
    data = ranking_data(small_log(), user_groups="gender")
    view = RankingView(data.training)
    scores = view.score_links(DotScorer(torch.randn(view.n_users, 4), torch.randn(view.n_items, 4)))
    is_woman = torch.tensor(view.user_groups.members("F"))[view.edges.users]
    expected = (scores.edge_losses[is_woman].mean() - scores.edge_losses[~is_woman].mean()).abs()
    torch.testing.assert_close(view.fairness_gap(scores, "users"), expected)
