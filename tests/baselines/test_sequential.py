"""TALE and SASRec."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from torch.nn import MultiheadAttention

from harness.errors import ImpossiblePairing
from harness.methods.lookup import find_method
from support import build_model, make_log, ranking_data, run, sequence_view, small_data

QUICK = {
    "tale": {},
    "sasrec": {"epochs": 15, "lr": 0.01, "dropout": 0.1, "softmax_negatives": 20, "length": 8},
}


def walks(shuffled=False):
    """Each user goes round a ring of 60 items from a start of their own, a step a day."""
    random = np.random.default_rng(0)
    rows = []
    for user in range(200):
        items = (random.integers(60) + np.arange(9)) % 60
        rows += [(user, item, day * 86_400 * 10**9) for day, item in enumerate(items)]
        if shuffled:
            rows[-9:-2] = [
                (user, item, time)
                for item, (*_, time) in zip(random.permutation(items[:7]), rows[-9:], strict=False)
            ]
    return ranking_data(make_log(rows), snapshots=2)


@pytest.mark.parametrize("name", QUICK)
def test_order_matters(name):
    # Without the order, the item before a walk's start is as likely as the one after its end.
    ordered, shuffled = (run(name, walks(each), **QUICK[name]).record.validation for each in (False, True))
    assert ordered["full/hr_1"] > 0.9 and shuffled["full/hr_1"] < 0.65


@pytest.mark.parametrize("name", QUICK)
def test_the_validation_item_is_read_for_the_test_alone(name):
    settings = QUICK[name] | ({"recency": 0.5, "floor": 0} if name == "tale" else {})
    splits = (ranking_data(make_log(forks()), snapshots=2, reads_validation=each) for each in (True, False))
    reading, blind = (run(name, data, **settings).record for data in splits)
    assert reading.validation == blind.validation and reading.validation["full/hr_1"] < 0.5
    assert reading.metrics["full/hr_1"] > 0.9 and blind.metrics["full/hr_1"] < 0.3


def forks():
    """Pairs of an item and its partner, so that only the validation item tells the test item."""
    random = np.random.default_rng(0)
    firsts = [random.choice(20, 4, replace=False) for _ in range(200)]
    return [
        (user, item, step * 86_400 * 10**9)
        for user, each in enumerate(firsts)
        for step, item in enumerate(np.column_stack([each, each + 20]).ravel())
    ]


@pytest.mark.parametrize("name", QUICK)
def test_it_needs_a_sequence(name):
    with pytest.raises(ImpossiblePairing, match="no times"):
        find_method(name).check(replace(small_data().training, times=None, windows=None))
    with pytest.raises(ImpossiblePairing, match="two training events"):
        find_method(name).check(sequence_view([[0], [1]])._data)


def test_sasrec_takes_the_order_of_rows_for_times():
    timed = make_log(forks())
    rows = replace(timed, events=timed.events.rename(columns={"time": "order"}))
    by_time, by_rows = (run("sasrec", ranking_data(log), epochs=1).record.metrics for log in (timed, rows))
    assert by_rows["full/ndcg_20"] == by_time["full/ndcg_20"]


def test_tale_is_ridge_regression_of_the_next_item_on_its_weighted_prefix():
    random = np.random.default_rng(0)
    sequences = [random.choice(12, random.integers(1, 8), replace=False) for _ in range(40)]
    days = [np.sort(random.choice(30, len(each), replace=False)) for each in sequences]
    events = [
        (item, day) for each in zip(sequences, days, strict=True) for item, day in zip(*each, strict=True)
    ]

    def scale(item, day):
        return sum(other == item and day - 10 <= then <= day for other, then in events) ** -0.5

    sources, targets, histories = [], [], np.zeros((40, 12))
    for user, (items, when) in enumerate(zip(sequences, days, strict=True)):
        for place, item in enumerate(items):
            sources.append(row := np.zeros(12))
            targets.append(np.eye(12)[item] * scale(item, when[place]))
            for before in range(max(0, place - 4), place):
                weight = max(np.exp((when[before] - when[place]) / 5), 0.2)
                row[items[before]] = weight * scale(items[before], when[before])
        for back, item in enumerate(items[::-1][:4]):
            histories[user, item] = np.exp(-back / 3)
    expected = Ridge(alpha=2, fit_intercept=False).fit(sources, targets).predict(histories)

    settings = {"ridge": 2, "interval_days": 5, "floor": 0.2, "trend_days": 10, "trend_power": 0.5}
    model = find_method("tale", settings | {"recency": 3, "length": 4}).build(sequence_view(sequences, days))
    assert_allclose(model.scorer().block(torch.arange(40)), expected, atol=1e-5)


def packed(lengths):
    earlier = torch.cat([torch.arange(length) for length in lengths])
    return earlier, torch.cat([torch.arange(length).flip(0) for length in lengths])


def test_no_position_sees_a_later_one_or_another_users():
    model, lengths = build_model("sasrec", length=5, blocks=2, heads=2).eval(), [3, 5, 1, 4, 5]
    items, owners = torch.arange(sum(lengths)), torch.arange(5).repeat_interleave(torch.tensor(lengths))
    states = model.read(items, *packed(lengths))
    for place in items:
        changed = (model.read(items.index_fill(0, place, 99), *packed(lengths)) != states).any(dim=1)
        assert changed.tolist() == ((items >= place) & (owners == owners[place])).tolist()


def test_packed_attention_equals_torchs_on_one_sequence_at_a_time():
    model, lengths = build_model("sasrec", length=6, heads=4).eval(), [4, 6, 2, 5]
    (block,), attention = model.blocks, MultiheadAttention(64, 4)
    attention.in_proj_weight.data = torch.cat([each.weight for each in (block.query, block.key, block.value)])
    attention.in_proj_bias.data = torch.cat([each.bias for each in (block.query, block.key, block.value)])
    attention.out_proj.load_state_dict(block.output.state_dict())
    items, expected = torch.randperm(100)[: sum(lengths)], []
    for sequence in items.split(lengths):
        states = 8 * model.items[sequence] + model.positions[: len(sequence)].flip(0)
        query, future = block.attention_norm(states), torch.ones(len(states), len(states)).triu(1).bool()
        states = block.forward_norm(query + attention(query, states, states, attn_mask=future)[0])
        expected.append(model.norm(states + block.outer(block.inner(states).relu())))
    torch.testing.assert_close(model.read(items, *packed(lengths)), torch.cat(expected))


def test_an_epoch_predicts_each_of_the_latest_items_once_from_the_one_before(monkeypatch):
    view = sequence_view([[3, 1, 4, 0, 2], [5], [2, 5]])
    model, seen = find_method("sasrec", {"length": 3, "batch_users": 1}).build(view), []
    read, loss = model.read, view.loss
    monkeypatch.setattr(model, "read", lambda items, *places: seen.append(items) or read(items, *places))
    monkeypatch.setattr(view, "loss", lambda links: seen.append(links.items) or loss(links))
    model.train_epoch()
    pairs = zip(torch.cat(seen[::2]).tolist(), torch.cat(seen[1::2]).tolist(), strict=True)
    assert sorted(pairs) == [(0, 2), (1, 4), (2, 5), (4, 0)]
