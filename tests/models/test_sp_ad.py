import copy
from functools import cache
from importlib.resources import files

import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy, cross_entropy, one_hot

from harness.data.generator import generate_log
from harness.methods.lookup import find_method
from harness.plan.yaml_files import read_yaml
from harness.tasks.rating.preparation import prepare
from harness.tasks.rating.task import RatingSettings
from harness.tasks.rating.view import RatingView
from support import rating_data, run


@cache
def small(attribute="gender"):
    return rating_data(generate_log(60, 300, 1200), attribute=attribute)


def build(name, data=None, **settings):
    torch.manual_seed(0)
    return find_method(name, settings).build(RatingView((data or small()).training))


def assert_same_gradients(ours, theirs, our_inputs, their_inputs=None):
    torch.testing.assert_close(ours, theirs)
    expected = torch.autograd.grad(theirs, their_inputs or our_inputs)
    torch.testing.assert_close(torch.autograd.grad(ours, our_inputs), expected, rtol=1e-4, atol=1e-6)


def per_edge_task_loss(predictor, view, users, items):
    rows = torch.cat([users[view.edges.users], items[view.edges.items]], dim=1)
    return cross_entropy(predictor.output(predictor.hidden(rows).relu()), view.labels)


def per_edge_discriminator_loss(discriminator, view, users):
    rows = torch.cat([users[view.edges.users], one_hot(view.labels)], dim=1)
    logits, groups = discriminator.output(discriminator.hidden(rows).relu()), view.groups[view.edges.users]
    weights = len(groups) / groups.bincount() / view.n_groups
    if view.n_groups == 2:
        return binary_cross_entropy(logits[:, 0].sigmoid(), groups.float(), weights[groups])
    return cross_entropy(logits, groups, weights)


@pytest.mark.parametrize("dense_from", [0, 2], ids=["dense features", "sparse features"])
def test_the_encoder_equals_pygs_sage(dense_from, monkeypatch):
    from torch_geometric.nn import SAGEConv

    monkeypatch.setattr("harness.tasks.rating.view.DENSE_FROM", dense_from)
    model, data = build("ep"), small().training
    edges = torch.stack([model.view.edges.users, model.view.edges.items])
    assert len(edges[1].unique()) < data.n_items, "isolated vertices are part of the test"

    def convolve(layer, neighbours, own, edge_index):
        theirs = SAGEConv((neighbours.shape[1], own.shape[1]), 32)
        theirs.lin_l, theirs.lin_r = layer.neighbours, layer.own
        return theirs((neighbours, own), edge_index)

    users, items = (torch.tensor(side.toarray()) for side in (data.user_features, data.item_features))
    for depth, (to_users, to_items) in enumerate(
        zip(model.encoder.user_layers, model.encoder.item_layers, strict=True)
    ):
        if depth:
            users, items = users.relu(), items.relu()
        users, items = (
            convolve(to_users, items, users, edges.flip(0)),
            convolve(to_items, users, items, edges),
        )
    ours, theirs = torch.cat(model.encoder()), torch.cat([users, items])
    torch.testing.assert_close(ours, theirs)
    assert_same_gradients(ours.square().mean(), theirs.square().mean(), list(model.encoder.parameters()))


def test_the_predictor_equals_the_per_edge_form(monkeypatch):
    monkeypatch.setattr("harness.models.sp_ad_networks._CPU_BLOCK", 100)
    model = build("ep")
    theirs = per_edge_task_loss(model.predictor, model.view, *model.encoder())
    assert_same_gradients(model.view.loss(model.scorer()), theirs, list(model.parameters()))


@pytest.mark.parametrize("attribute", ["gender", "region"], ids=["two groups", "four groups"])
def test_the_collapsed_discriminator_equals_the_per_edge_form(attribute):
    model = build("ad", small(attribute))
    discriminator, parameters = model.discriminator, list(model.discriminator.parameters())
    users = torch.randn(60, 32, requires_grad=True)
    theirs = per_edge_discriminator_loss(discriminator, model.view, users)
    assert_same_gradients(discriminator.loss(users), theirs, [users, *parameters])

    discriminator.set_gradients(users.detach())
    expected = torch.autograd.grad(per_edge_discriminator_loss(discriminator, model.view, users), parameters)
    torch.testing.assert_close([each.grad for each in parameters], list(expected), rtol=1e-4, atol=1e-7)


def test_epochs_equal_the_papers_loop():
    model, plain = build("ad", discriminator_steps=3), build("ad")
    view, discriminator = plain.view, plain.discriminator
    main = torch.optim.Adam([*plain.encoder.parameters(), *plain.predictor.parameters()], lr=0.005)
    adversary = torch.optim.Adam(discriminator.parameters(), lr=0.001)
    for _ in range(4):
        users, items = plain.encoder()
        hiding = per_edge_discriminator_loss(discriminator, view, users)
        loss = per_edge_task_loss(plain.predictor, view, users, items) - 0.5 * hiding
        main.zero_grad()
        loss.backward()
        main.step()
        for _ in range(3):
            adversary.zero_grad()
            per_edge_discriminator_loss(discriminator, view, plain.encoder()[0].detach()).backward()
            adversary.step()
        torch.testing.assert_close(model.train_epoch()["loss"], loss.detach())
    torch.testing.assert_close(model.state_dict(), plain.state_dict(), rtol=0, atol=2e-4)


def spectral_norms(network):
    layers = [layer for layer in network.eval().modules() if isinstance(layer, nn.Linear)]
    return [torch.linalg.matrix_norm(layer.weight.detach(), 2).item() for layer in layers]


def test_every_encoder_weight_of_sp_ad_has_spectral_norm_near_one():
    normalised, plain = build("sp-ad", discriminator_steps=2), build("ad", discriminator_steps=2)
    for _ in range(60):
        normalised.train_epoch()
        plain.train_epoch()
    assert spectral_norms(normalised.encoder) == pytest.approx([1] * 8, abs=0.02)
    assert max(spectral_norms(plain.encoder)) > 1.5
    assert min(spectral_norms(normalised.predictor)) > 1.1


def test_wn_ad_learns_the_length_of_each_encoder_row_apart_from_its_direction():
    model = build("wn-ad")
    model.train_epoch()
    layers = [layer for layer in model.encoder.modules() if isinstance(layer, nn.Linear)]
    assert len(layers) == 8
    for layer in layers:
        torch.testing.assert_close(
            layer.weight.norm(dim=1), layer.parametrizations.weight.original0.abs()[:, 0]
        )


def test_ad_without_alpha_trains_its_predictor_as_ep_does():
    models = [build("ep"), build("ad", alpha=0), build("ad")]
    for _ in range(10):
        for model in models:
            model.train_epoch()
    ep, silent, active = (model.scorer().logits(model.view.edges) for model in models)
    assert torch.equal(ep, silent) and not torch.allclose(ep, active, atol=1e-3)


@pytest.mark.parametrize("name", ["ep", "wn-ad", "sp-ad"])
def test_a_saved_state_restores_the_predictions(name):
    model = build(name)
    model.train_epoch()
    state, expected = copy.deepcopy(model.state_dict()), model.eval().scorer().logits(model.view.edges)
    model.train().train_epoch()
    model.load_state_dict(state)
    assert torch.equal(model.eval().scorer().logits(model.view.edges), expected)


def test_on_planted_bias_the_adversary_lowers_the_gap():
    data = prepare(generate_log(), RatingSettings())
    # Search trials validate only; the gap is averaged over late epochs because it swings.
    late = {
        name: run(name, data, stage="search", epochs=200, eval_every=5).curves.tail(60).mean()
        for name in ("ep", "ad", "sp-ad")
    }
    majority = run("majority", data, stage="search").record.validation["accuracy"]
    for name in ("ad", "sp-ad"):
        assert late[name]["valid/eo_gap"] < 0.8 * late["ep"]["valid/eo_gap"]
    assert min(each["valid/accuracy"] for each in late.values()) > majority + 0.2


def test_identical_runs_share_their_start_but_differ_and_each_repeats():
    first, again, second = (run("sp-ad", small(), seed, repeat="identical", epochs=15) for seed in (0, 0, 1))
    pd.testing.assert_frame_equal(first.curves, again.curves, check_exact=True)
    pd.testing.assert_frame_equal(first.details, again.details, check_exact=True)
    assert not first.details.equals(second.details)
    start = pytest.approx(first.curves["train/loss"][0], abs=1e-5)
    assert second.curves["train/loss"][0] == start
    assert run("sp-ad", small(), seed=1, epochs=1).curves["train/loss"][0] != start


@pytest.mark.parametrize(("name", "epochs"), [("ep", 2000), ("ad", 2000), ("wn-ad", 5000), ("sp-ad", 4000)])
def test_defaults_are_the_papers_and_lie_in_the_search_space(name, epochs):
    settings = find_method(name).settings
    assert (settings["epochs"], settings["patience"], settings["lr"]) == (epochs, 0, 0.005)
    space = read_yaml(files("harness.search_spaces") / f"{name}.yaml")
    for key, values in space.items():
        default = settings[key]
        assert (
            default in values["choices"]
            if "choices" in values
            else values["low"] <= default <= values["high"]
        )
