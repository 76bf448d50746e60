import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import GATConv

from harness.errors import InputError
from harness.layers.attention import GraphAttention, Neighbourhoods
from harness.tasks.graph import Graph
from support import build_model


def copy_to_pyg(layer):
    heads, size = layer.source_attention.shape
    theirs = GATConv(heads * size, size, heads=heads).to(layer.weight.dtype)
    pairs = [
        (layer.weight, theirs.lin.weight),
        (layer.source_attention, theirs.att_src),
        (layer.target_attention, theirs.att_dst),
        (layer.bias, theirs.bias),
    ]
    for ours, other in pairs:
        other.data.copy_(ours.view_as(other))
    return theirs, pairs


@pytest.mark.parametrize(("heads", "scale"), [(1, 1), (4, 1), (2, 1000)])
def test_outputs_and_gradients_match_pyg_on_a_directed_graph_with_isolated_vertices(heads, scale):
    torch.manual_seed(0)
    edge_index = (torch.rand(20, 20) < 0.2).fill_diagonal_(False).nonzero().T
    layer = GraphAttention(8, heads).double()
    layer.bias.data.normal_()
    theirs, pairs = copy_to_pyg(layer)
    features = (scale * torch.randn(23, 8).double()).requires_grad_()
    direction = torch.randn(23, 8).double()

    actual, expected = layer(features, Neighbourhoods(Graph(edge_index, 23))), theirs(features, edge_index)

    assert_close(actual, expected)
    ours, others = zip(*pairs, strict=True)
    for found, wanted in zip(
        torch.autograd.grad(actual, [features, *ours], direction),
        torch.autograd.grad(expected, [features, *others], direction),
        strict=True,
    ):
        assert_close(found.flatten(), wanted.flatten())


def test_the_model_is_two_of_pygs_layers(trained):
    model = trained("gat", 3)
    edge_index = model.view.graph.edge_index
    first, second = copy_to_pyg(model.first)[0], copy_to_pyg(model.second)[0]
    assert_close(model.encode(), second(torch.nn.functional.elu(first(model.ids, edge_index)), edge_index))


def test_heads_must_divide_the_width():
    with pytest.raises(InputError, match="width=10 must be a multiple of heads=4"):
        build_model("gat", width=10)
