"""Each model against its twin whose mechanism is off, or whose snapshots are out of order."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from support import build_model, make_log, ranking_data, run, small_data

OFF = {
    "fairgnn": {"alpha": 0, "beta": 0, "least_accuracy": 1},
    "fairvgnn": {"adversary_weight": 1e-9, "keep_weight": 1e9, "clamp": 1e9, "gap_weight": 0},
    "degfairgnn": {"omega": 0, "parity_weight": 0, "context_weight": 0},
    "fairdge": {"gamma2": 0, "gamma3": 0, "gamma4": 0},
}
AIMS = {
    "fairgnn": lambda model: model.covariance(model.view.score_links(model.scorer())),
    "degfairgnn": lambda model: model.parity_gap(model.scorer().embeddings()[1]),
    "fairdge": lambda model: sum(
        model.view.fairness_gap(model.view.score_links(model.scorer())) for _ in range(5)
    ),
}
"""What each tries to lower."""


@pytest.mark.parametrize("name", AIMS)
def test_at_its_defaults_a_fair_model_meets_its_aim_better_than_its_twin(trained, name):
    ours, twin = (AIMS[name](trained(name, 150, width=16, **each)) for each in ({}, OFF[name]))
    assert ours < 0.8 * twin


def test_at_its_defaults_fairvgnn_drops_channels_and_clamps_weights_that_its_twin_keeps(trained):
    ours, twin = (trained("fairvgnn", 150, **each) for each in ({}, OFF["fairvgnn"]))
    kept, twins_kept = (model.generator.softmax(dim=1)[:, 0] for model in (ours, twin))
    assert 1 - kept.mean() > 3 * (1 - twins_kept.mean()) and kept.min() < 0.75
    assert ours.convolution.weight.abs().max() <= 0.5 < twin.convolution.weight.abs().max()


def test_at_its_defaults_tailgnn_embeds_forged_tails_better_than_its_twin(trained):
    def forged_loss(as_tail, **settings):
        model = trained("tailgnn", 80, width=16, **settings)
        torch.manual_seed(0)
        return model.view.loss(model.decode(model.propagate(model.forged, as_tail)[0]))

    # No vertex has so many neighbours, so nothing is forged or learned about tails.
    twin = trained("tailgnn", 80, width=16, tail_degree=10**6, eta=0, mu=0)
    twin.forged = build_model("tailgnn").forged
    torch.manual_seed(0)
    assert forged_loss(True) < 0.95 * twin.view.loss(twin.decode(twin.propagate(twin.forged, True)[0]))


@pytest.mark.parametrize(
    ("name", "settings", "selected"),
    [("gcn", {}, 1), ("fairgnn", {}, 2), ("fairgnn", {"least_accuracy": 0}, 0), ("fairvgnn", {}, 3)],
)
def test_epochs_are_selected_by_each_sources_rule(name, settings, selected):
    accuracy, unfairness = np.array([0.02, 0.2, 0.195, 0.16]), np.array([0.1, 0.7, 0.6, 0.3])
    assert build_model(name, **settings).select_epoch(accuracy, unfairness) == selected


def test_a_trial_keeps_the_weights_of_the_epoch_that_the_models_rule_selects():
    result = run("fairgnn", epochs=30, eval_every=1, least_accuracy=0.6, stage="search")
    curves = result.curves.set_index("epoch")
    accuracy, unfairness = curves["valid/sampled/ndcg_20"], curves["valid/sampled/rnd"]
    selected = unfairness[accuracy >= 0.6 * accuracy.max()].idxmin()
    assert result.record.selected_epoch == selected != accuracy.idxmax()
    assert result.record.validation["sampled/rnd"] == pytest.approx(unfairness[selected])


@pytest.mark.parametrize("name", ["evolvegcn", "mpnn-lstm"])
def test_an_epoch_reads_only_the_snapshots_before_the_one_that_it_predicts(name):
    model = build_model(name, width=8)
    predicted = [model.view.window_edges.index(model.epoch_edges()) for _ in range(40)]
    assert model.n_read == predicted[-1] and set(predicted) == set(range(4))
    data = small_data().training
    changed = replace(data, windows=np.where(data.windows >= 2, 5 - data.windows, data.windows))
    outputs = []
    for each in (data, changed):
        model = build_model(name, each, width=8)
        while model.epoch_edges() is not model.view.window_edges[2]:
            pass
        outputs.append(model.encode())
    assert torch.equal(*outputs)


@pytest.mark.parametrize(("name", "settings"), [("evolvegcn", {"accumulate": False}), ("mpnn-lstm", {})])
def test_reversing_the_snapshots_ruins_a_model_of_users_who_move_on(name, settings):
    """Each user moves on to the next of 12 shelves in each of 10 windows."""
    random = np.random.default_rng(0)
    rows = [
        (user, 8 * ((user + window) % 12) + item, window)
        for user in range(96)
        for window in range(10)
        for item in random.choice(8, 3, replace=False)
    ]
    data = ranking_data(make_log(rows), "strict", folds=1, snapshots=8)
    first = data.periods[0]
    backwards = replace(first, training=replace(first.training, windows=7 - first.training.windows))
    ordered, reverse = (
        run(name, each, stage="search", width=16, epochs=240, **settings).record.validation["full/ndcg_10"]
        for each in (data, replace(data, periods=(backwards,)))
    )
    assert ordered > 1.5 * reverse
