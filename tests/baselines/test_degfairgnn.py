import math

import pytest
import torch
from torch.nn.functional import leaky_relu
from torch.testing import assert_close

from harness.baselines.degfairgnn import DebiasingLayer, Degrees
from harness.tasks.graph import Graph
from support import build_model

# Users have degrees 3, 1, 2 and 0 (mean 1.5), and items 3, 2 and 1 (mean 2).
GRAPH = Graph.between(torch.tensor([0, 0, 0, 1, 2, 2]), torch.tensor([0, 1, 2, 0, 0, 1]), 4, 7)
NEIGHBOURS = [[4, 5, 6], [4], [4, 5], [], [0, 1, 2], [0, 2], [0]]
IS_LOW = [False, True, False, True, False, False, True]
DEGREES = Degrees(GRAPH, first_item=4, kappa=1)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def test_the_layer_follows_its_equations_vertex_by_vertex():
    layer, features = DebiasingLayer(6, omega=0.3), torch.randn(7, 6)
    hidden = math.sqrt(32) * layer.linear(features)
    outputs, sizes = [], []
    for vertex, (neighbours, is_low) in enumerate(zip(NEIGHBOURS, IS_LOW, strict=True)):
        degree, total = len(neighbours), hidden[neighbours].sum(dim=0)
        waves = [wave(degree / 10_000 ** (2 * i / 32)) for i in range(16) for wave in (math.sin, math.cos)]
        scale, shift = (leaky_relu(part(torch.tensor(waves))) for part in (layer.scale, layer.shift))
        context = (1 + scale) * (layer.low if is_low else layer.high)(total / max(degree, 1)) + shift
        outputs.append(
            leaky_relu((hidden[vertex] + total + (0.3 if is_low else -0.3) * context) / (degree + 1))
        )
        sizes.append(context.norm() + scale.norm() + shift.norm())
    assert_close(layer(features, GRAPH, DEGREES), (torch.stack(outputs), torch.stack(sizes).mean()))


def test_identical_inputs_differ_by_degree_only_through_omega():
    features = torch.randn(6).expand(7, -1)
    plain, _ = DebiasingLayer(6, omega=0)(features, GRAPH, DEGREES)
    assert_close(plain, plain[0].expand(7, -1))
    debiased, _ = DebiasingLayer(6, omega=0.1)(features, GRAPH, DEGREES)
    assert_close(debiased[0], debiased[4])
    assert not debiased[0].allclose(debiased[2], atol=1e-3)


@pytest.mark.parametrize(("matrix", "vertices"), [("low", [1, 6]), ("high", [0, 2, 4, 5])])
def test_each_context_matrix_reaches_its_own_group_alone(matrix, vertices):
    layer, features = DebiasingLayer(6, omega=0.1), torch.randn(7, 6)
    before, _ = layer(features, GRAPH, DEGREES)
    getattr(layer, matrix).weight.data += 1
    after, _ = layer(features, GRAPH, DEGREES)
    assert (before != after).any(dim=1).nonzero().flatten().tolist() == vertices


def test_the_gap_between_low_and_high_items_shrinks_as_its_weight_rises(trained, history):
    is_low = torch.tensor(history.sum(axis=0) < history.sum(axis=0).mean())
    gaps = []
    for weight in (0, 0.1, 10):
        model = trained("degfairgnn", 60, parity_weight=weight, width=16)
        items = model.scorer().embeddings()[1]
        gaps.append((items[is_low].mean(dim=0) - items[~is_low].mean(dim=0)).square().mean())
        assert_close(model.parity_gap(items), gaps[-1])
    assert gaps[0] > gaps[1] > gaps[2]


def test_the_gap_is_zero_when_every_item_is_low():
    assert build_model("degfairgnn", kappa=1000).train_epoch()["parity"] == 0
