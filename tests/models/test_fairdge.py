from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cosine_similarity
from torch_geometric.nn import GCNConv

from harness.data.labellers import HEAD, RISING, TAIL
from harness.errors import ImpossiblePairing, InputError
from harness.methods.lookup import find_method
from harness.models.fairdge_networks import GroupContrast
from harness.plan.spaces import load_space
from harness.tasks.ranking.view import RankingView
from support import build_model, graph_data, plan_of, run, run_here, small_data, with_groups, write_model

NAMES = ["fairdge", "fairdge-paper", "fairdge-lightgcn"]
NO_GROUP_LOSSES = {"gamma2": 0, "gamma3": 0, "gamma4": 0}


def gradients(model, loss):
    named = dict(model.named_parameters())
    found = torch.autograd.grad(loss, list(named.values()), allow_unused=True, materialize_grads=True)
    return dict(zip(named, found, strict=True))


def plain_gcn(layers, features, graph):
    def convolve(layer, inputs):
        conv = GCNConv(layer.in_features, layer.out_features)
        conv.lin.weight, conv.bias = layer.weight, layer.bias
        return conv(inputs, graph.edge_index)

    return convolve(layers.second, convolve(layers.first, features).relu())


def plain_embedding(model, snapshots):
    """Eq. 1–5 on stock layers."""
    degrees = torch.stack(
        [torch.bincount(g.edge_index[0], minlength=len(model.ids)) for g in snapshots]
    ).log1p()
    long_term = model.trend.long_term(degrees[..., None].repeat(1, 1, model.config.width))[0][-1]
    short_term = model.trend.short_term(degrees.T[:, None])[..., -1]
    embedded = torch.stack([plain_gcn(model.evolution.gcn, model.ids, graph) for graph in snapshots])
    return model.fusion(
        torch.cat([(long_term + short_term) / 2, model.evolution.gru(embedded)[0][-1]], dim=1)
    )


@pytest.mark.parametrize("windows", [[[0, 1, 2, 3]], [[0, 1], [2, 3]], [[0, 1], [2], [3]]])
def test_the_embedding_and_its_gradients_match_stock_layers(windows):
    model = build_model("fairdge-paper", sliding_windows=len(windows), dropout=0)
    with torch.no_grad():
        model.evolution.gcn.first.bias.normal_(), model.evolution.gcn.second.bias.normal_()
    runs = [[model.view.snapshots[index] for index in window] for window in windows]
    ours, plain = model.encode(), sum(plain_embedding(model, each) for each in runs) / len(runs)
    torch.testing.assert_close(ours, plain)
    direction = torch.randn_like(ours)
    found, expected = (gradients(model, (embedding * direction).sum()) for embedding in (ours, plain))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_the_static_ablation_is_a_gcn_on_the_union():
    model = build_model("fairdge", structure_gru=False, degree_trend=False, skip=0).eval()
    torch.testing.assert_close(
        model.encode(), model.fusion(plain_gcn(model.static, model.ids, model.view.graph))
    )


def test_the_lightgcn_variant_adds_the_fused_embedding_to_lightgcn():
    model = build_model("fairdge-lightgcn", layers=2, skip=0.3)
    lightgcn = build_model("lightgcn", layers=2)
    lightgcn.load_state_dict(model.backbone.state_dict())
    fused = model.fusion(torch.cat([model.trend(), lightgcn.encode()], dim=1))
    torch.testing.assert_close(model.encode(), lightgcn.encode() + 0.3 * fused)


@pytest.mark.parametrize("fair_groups", ["trend", "degree"])
def test_the_losses_match_plain_formulas(fair_groups, monkeypatch):
    weights = {"gamma1": 0.7, "gamma2": 0.2, "gamma3": 0.4, "gamma4": 1.3}
    model = build_model("fairdge-paper", fair_groups=fair_groups, tau=0.3, penalty=1e-4, dropout=0, **weights)
    view = model.view
    negatives, partners = view.draw_negatives(), model.contrast.draw()
    monkeypatch.setattr(view, "draw_negatives", lambda: negatives)
    monkeypatch.setattr(model.contrast, "draw", lambda: partners)

    embeddings = model.encode()
    items, clipped = embeddings[view.n_users :], embeddings.renorm(2, 0, 1)
    per_edge = 0
    for pairs, label in ((view.edges, 1.0), (negatives, 0.0)):
        logits = 2 - (clipped[pairs.users] - clipped[view.n_users + pairs.items]).square().sum(dim=1)
        per_edge += (
            binary_cross_entropy_with_logits(logits, torch.full_like(logits, label), reduction="none") / 2
        )
    head = torch.tensor(small_data().training.head)
    sides = (view.groups == RISING, view.groups == HEAD) if fair_groups == "trend" else (head, ~head)
    first, second = (per_edge[side[view.edges.items]].mean() for side in sides)
    similar = (cosine_similarity(items[:, None], items[partners], dim=2) / 0.3).exp()
    expected = {
        "link": per_edge.mean(),
        "class": -model.classifier(items).softmax(dim=1)[range(len(items)), view.groups].log().mean(),
        "contrast": -(similar[:, 0] / similar.sum(dim=1)).log().mean(),
        "fair": (first - second).abs(),
    }
    total = sum(weight * loss for weight, loss in zip(weights.values(), expected.values(), strict=True))
    expected["loss"] = total + 1e-4 * sum(p.norm(1) + p.norm(2) ** 2 for p in model.parameters())

    losses = model.losses()
    torch.testing.assert_close(losses, expected)
    torch.testing.assert_close(gradients(model, losses["loss"]), gradients(model, expected["loss"]))


def test_contrast_on_a_hand_worked_case():
    contrast = GroupContrast(torch.tensor([0, 0, 1, 1]), negatives=2, temperature=0.5)
    items = torch.tensor([[1.0, 0], [3, 0], [0, 2], [0, 5]])
    # Cosines are 1 within a group and 0 across: −log(e² / (e² + 2)).
    assert contrast.loss(items, contrast.draw()).item() == pytest.approx(0.239545, abs=1e-5)


def test_contrast_draws_every_allowed_partner_and_no_other():
    torch.manual_seed(0)
    groups = torch.tensor([2, 0, 1, 1, 0, 2, 1, 2, 1])
    contrast = GroupContrast(groups, negatives=3, temperature=1)
    draws = torch.stack([contrast.draw() for _ in range(100)])
    for item, group in enumerate(groups):
        alike = set((groups == group).nonzero().flatten().tolist())
        assert set(draws[:, item, 0].tolist()) == alike - {item}
        assert set(draws[:, item, 1:].flatten().tolist()) == set(range(9)) - alike


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("gamma", ["gamma1", "gamma2", "gamma3", "gamma4"])
def test_each_loss_changes_the_gradient_of_every_shared_parameter(name, gamma):
    def found(value):
        model = build_model(name, penalty=0, **{gamma: value})
        return gradients(model, model.losses()["loss"])

    # The two weights build the same network and draw the same samples.
    light, heavy = found(0.5), found(2.0)
    for key in light:
        if not key.startswith("classifier") and not key.endswith("bias"):
            assert (light[key] - heavy[key]).norm() > 1e-4 * light[key].norm(), key


@pytest.mark.parametrize("name", NAMES)
def test_every_branch_gets_a_gradient_from_the_losses(name):
    model = build_model(name, penalty=0)
    assert [key for key, value in gradients(model, model.losses()["loss"]).items() if not value.any()] == []


@pytest.mark.parametrize("branch", ["trend.long_term", "trend.short_term", "evolution.gcn", "evolution.gru"])
def test_each_branch_changes_the_gradients_of_the_others(branch):
    def found(scale):
        model = build_model("fairdge", penalty=0)
        for parameter in model.get_submodule(branch).parameters():
            parameter.data *= scale
        return gradients(model, model.losses()["loss"])

    with_it, without = found(1), found(0)
    for key in ("ids", "fusion.weight", "trend.long_term.weight_hh_l0", "trend.short_term.weight"):
        assert (with_it[key] - without[key]).norm() > 1e-3 * with_it[key].norm(), key


@pytest.mark.parametrize(("degree_trend", "structure_gru"), [(True, False), (False, True), (False, False)])
def test_the_order_of_snapshots_matters_to_each_temporal_branch(degree_trend, structure_gru):
    data = small_data().training
    forward, backward = (
        build_model("fairdge", each, degree_trend=degree_trend, structure_gru=structure_gru).eval().encode()
        for each in (data, replace(data, windows=3 - data.windows))
    )
    assert torch.allclose(forward, backward, atol=1e-4) == (not degree_trend and not structure_gru)


@pytest.mark.parametrize(("gamma", "loss"), [("gamma2", "class"), ("gamma3", "contrast"), ("gamma4", "fair")])
def test_a_zero_weight_switches_its_loss_off(gamma, loss):
    everything = {"loss", "link", "class", "contrast", "fair"}
    assert set(build_model("fairdge", **{gamma: 0}).train_epoch()) == everything - {loss}


def test_the_fairness_loss_narrows_its_gap():
    def gap(gamma4):
        model = build_model("fairdge", width=16, gamma4=gamma4)
        for _ in range(40):
            model.train_epoch()
        return model.view.fairness_gap(model.view.score_links(model.eval().scorer())).item()

    assert gap(find_method("fairdge").config.gamma4) < gap(0) / 2


@pytest.mark.parametrize("name", NAMES)
def test_the_state_dict_restores_a_trained_model(name):
    trained, fresh = build_model(name), build_model(name, seed=1)
    trained.train_epoch()
    fresh.load_state_dict(trained.state_dict())
    assert torch.equal(trained.eval().encode(), fresh.eval().encode())


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("windows", "count"), [([0, 0, 0], 1), ([0, 2, 2], 3), ([0, 0, 1], 3)])
def test_a_tiny_graph_with_empty_snapshots_and_isolated_vertices(name, windows, count):
    users, items = np.array([0, 0, 1]), np.array([0, 1, 1])
    data = graph_data(3, 3, users, items, np.array(windows), count)
    find_method(name, NO_GROUP_LOSSES).check(data)
    model = build_model(name, data, **NO_GROUP_LOSSES)
    assert all(model.train_epoch()["loss"].isfinite() for _ in range(2))
    assert model.eval().scorer().block(torch.arange(3)).isfinite().all()


def test_only_the_losses_that_are_on_need_their_groups():
    codes = small_data().training.item_groups.codes
    no_rising, no_head = (with_groups(np.where(codes == group, TAIL, codes)) for group in (RISING, HEAD))
    for gamma, lacking in (("gamma2", no_rising), ("gamma3", no_rising), ("gamma4", no_head)):
        with pytest.raises(ImpossiblePairing, match="has 0"):
            find_method("fairdge", NO_GROUP_LOSSES | {gamma: 1}).check(lacking)
    find_method("fairdge", {"gamma4": 0}).check(no_head)
    find_method("fairdge", {"gamma2": 0, "gamma3": 0, "fair_groups": "degree"}).check(no_head)


@pytest.mark.parametrize(
    ("settings", "changes", "message"),
    [
        ({}, {"windows": None}, "needs snapshots"),
        ({"sliding_windows": 5}, {}, "there are 4"),
        ({"backbone": "gcn", "structure_gru": False}, {}, "the backbone is gcn"),
    ],
)
def test_impossible_pairings(settings, changes, message):
    with pytest.raises(ImpossiblePairing, match=message):
        find_method("fairdge", settings).check(replace(small_data().training, **changes))


@pytest.mark.parametrize(
    "backbone", ["gat", "evolvegcn", "mpnn-lstm", "fairgnn", "fairvgnn", "degfairgnn", "tailgnn", "mf"]
)
def test_a_registered_encoder_trains_as_the_backbone(backbone):
    model = build_model("fairdge", backbone=backbone, width=8, penalty=0)
    before = model.backbone.ids.clone()
    assert model.train_epoch()["loss"].isfinite()
    assert type(model.backbone) is find_method(backbone).model_class
    assert not torch.equal(model.backbone.ids, before)


def test_tgn_as_the_backbone_predicts_each_stretch_from_the_memory_of_those_before():
    model = build_model("fairdge", backbone="tgn", width=8, penalty=0)
    before, remembered = model.backbone.network.gru.weight_hh.clone(), []
    for _ in range(22):
        model.train_epoch()
        remembered.append(len(model.backbone.stretch_memory.neighbours) // 2)
    assert remembered == [number % 20 * model.view.n_events // 20 for number in range(22)]
    assert not torch.equal(model.backbone.network.gru.weight_hh, before)
    live = run("fairdge", small_data("live"), backbone="tgn", width=8, epochs=2, stage="search")
    assert live.record.validation["full/hr_100"] > 0


def test_a_backbones_own_settings_are_set_and_searched(tmp_path):
    settings = {"fairdge.backbone": "gat", "fairdge.backbone.heads": "2", "backbone.lr": 0.07, "epochs": 1}
    (experiment,) = plan_of(dataset="demo", model="fairdge", settings=settings, tune=2).experiments
    model = experiment.method.build(RankingView(small_data().training))
    assert model.backbone.config.heads == 2 and "backbone.heads" in experiment.method.changed_settings
    assert [group["lr"] for group in model.optimiser.param_groups] == [0.005, 0.3, 0.07]
    space = {"backbone.lr": {"low": 0.01, "high": 0.02}}
    settings = {"backbone": "tgn", "epochs": 1, "width": 8, "folds": 1}
    work, _ = run_here(
        tmp_path, dataset="demo", model="fairdge", settings=settings, space=space, trials=2, seeds=1
    )
    default, drawn = (each.settings["backbone.lr"] for each in work.searches[0].record.candidates)
    assert default == 0.005 and 0.01 <= drawn <= 0.02
    assert "backbone.neighbours" in load_space(find_method("fairdge", settings={"backbone": "tgn"}))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"backbone.lr": 1}, "built on no other model"),
        ({"backbone": "gcn", "backbone.epochs": 1}, "Unknown setting"),
        ({"backbone": "gcn", "backbone.lr": -1}, "the backbone gcn"),
    ],
)
def test_a_backbone_setting_that_would_do_nothing_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        find_method("fairdge", settings)


STATEFUL = """
class Stateful(Encoder):
    def __init__(self, config, view):
        super().__init__(config, view)
        self.register_buffer("state", torch.zeros_like(self.ids))

    def encode(self):
        return self.ids + self.state

    def {method}(self):
        self.state += 1
        return super().{method}()
"""


@pytest.mark.parametrize("method", ["train_epoch", "train_step", "epoch_edges"])
def test_a_stateful_backbone_is_driven_or_refused(tmp_path, method):
    path = write_model(tmp_path, STATEFUL.format(method=method))
    model = build_model("fairdge", backbone=f"{path}:Stateful", width=4)
    if method == "epoch_edges":
        model.train_epoch()
        assert (model.backbone.state == 1).all()
    else:
        with pytest.raises(TypeError, match="Move the state in epoch_edges"):
            model.train_epoch()


def test_a_backbone_from_a_file_may_have_another_width(tmp_path):
    file = tmp_path / "wide.py"
    file.write_text(
        "from harness.model import Encoder\n\n"
        "class Wide(Encoder):\n"
        "    def encode(self):\n"
        "        return self.ids.repeat(1, 3)\n"
    )
    assert build_model("fairdge", backbone=f"{file}:Wide", width=4).encode().shape[1] == 12
    assert run("fairdge", backbone=f"{file}:Wide", width=4, epochs=2).record.epochs_run == 2


@pytest.mark.parametrize("backbone", ["popularity", "fairdge"])
def test_a_backbone_must_be_a_plain_encoder(backbone):
    with pytest.raises(InputError, match="not a plain encoder"):
        find_method("fairdge", {"backbone": backbone})


def test_the_paper_row_has_the_published_settings():
    published = {f"gamma{index}": 0.25 for index in (1, 2, 3, 4)}
    published |= {
        "lr": 5e-4,
        "degree_layers": 3,
        "structure_layers": 3,
        "width": 64,
        "epochs": 400,
        "skip": 0,
    }
    published |= {"decoder": "distance", "radius": 2, "temperature": 1, "dropout": 0.1, "penalty": 1e-7}
    assert published.items() <= find_method("fairdge-paper").settings.items()


@pytest.mark.parametrize("name", ["fairdge", "gcn+fair", "fairgnn", "fairvgnn"])
@pytest.mark.parametrize("rising", [0, 1])
def test_a_model_trains_through_a_period_in_which_a_group_drops_out(name, rising):
    codes = np.where(small_data().training.head, HEAD, TAIL)
    codes[np.flatnonzero(codes == TAIL)[:rising]] = RISING
    losses = build_model(name, with_groups(codes)).train_epoch()
    assert all(torch.as_tensor(loss).isfinite() for loss in losses.values()) and losses.get("fair", 0) == 0
