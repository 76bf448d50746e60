from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import rrelu
from torch.testing import assert_close

from harness.baselines.evolvegcn import EvolvingWeights, random_leaky_relu
from harness.errors import ImpossiblePairing
from harness.methods.lookup import find_method
from support import build_model, graph_data, small_data


def share_weights(ours, theirs):
    pairs = [
        (ours.initial, theirs.initial_weight),
        (ours.direction, theirs.pooling_layer.select.weight),
        *zip(ours.gru.parameters(), theirs.recurrent_layer.parameters(), strict=True),
    ]
    for mine, other in pairs:
        other.data.copy_(mine.view_as(other))
    return pairs


def always_active():
    """Three snapshots that each touch every vertex, so that leaving out inactive ones changes nothing."""
    users, windows = np.divmod(np.arange(12 * 6), 6)
    items = np.where(windows % 2, 12 + (users + windows) % 12, (users + windows) % 12)
    order = np.lexsort((items, users))
    return graph_data(12, 24, users[order], items[order], windows[order] // 2, 3)


def test_the_cell_matches_the_librarys_at_every_snapshot(library):
    model = build_model("evolvegcn", width=16, gate_bias=0, init_scale=1)
    theirs = library.EvolveGCNH(model.view.n_vertices, 16)
    share_weights(model.first, theirs)
    weights = model.first.initial
    for graph in model.view.snapshots:
        features = torch.randn(model.view.n_vertices, 16)
        weights = model.first(weights, features)
        assert_close(graph.normalised @ features @ weights, theirs(features, graph.edge_index))


def test_both_back_ends_agree_in_outputs_and_gradients_when_every_vertex_is_active(library):
    ours, theirs = (
        build_model("evolvegcn", always_active(), width=8, gate_bias=1, init_scale=1, backend=backend).eval()
        for backend in ("native", "pyg-temporal")
    )
    pairs = share_weights(ours.first, theirs.first) + share_weights(ours.second, theirs.second)
    actual, expected = ours.encode(), theirs.encode()
    assert_close(actual, expected)
    (actual.square().sum() + expected.square().sum()).backward()
    for mine, other in [*pairs, (ours.ids, theirs.ids)]:
        assert_close(mine.grad, other.grad.view_as(mine))


def test_the_back_end_takes_a_size_at_which_the_librarys_share_rounds_up(library):
    data = replace(always_active(), item_ids=np.arange(27), head=np.zeros(27, bool))
    for width in range(1, 40):
        assert build_model("evolvegcn", data, width=width, backend="pyg-temporal").encode().shape == (
            39,
            width,
        )
    with pytest.raises(ImpossiblePairing, match="at least width=40 vertices"):
        find_method("evolvegcn", {"backend": "pyg-temporal", "width": 40}).check(data)


def test_skipping_inactive_vertices_equals_convolving_whole_snapshots():
    model = build_model("evolvegcn", width=16, gate_bias=0, init_scale=1, accumulate=False).eval()
    first, second = model.first.initial, model.second.initial
    for graph in model.view.snapshots:
        first = model.first(first, model.ids[graph.degree > 0])
        hidden = rrelu(graph.normalised @ model.ids @ first)
        second = model.second(second, hidden[graph.degree > 0])
    assert_close(model.encode(), graph.normalised @ hidden @ second)


def test_an_early_snapshots_active_vertices_change_the_first_layers_weights():
    data = small_data().training
    moved = replace(data, windows=np.where((data.windows == 0) & (data.users % 2 == 0), 1, data.windows))
    outputs = []
    for each in (data, moved):
        model = build_model("evolvegcn", each).eval()
        # The second layer's weights stand still, so only the first layer's summary can carry the change.
        model.second.gru.bias_hh.data[64:128] = 100
        outputs.append(model.encode())
    assert (outputs[0] - outputs[1]).norm() > 1e-3 * outputs[0].norm()


def test_weights_evolve_and_all_their_parts_receive_gradients(trained):
    model = trained("evolvegcn", 3)  # The third epoch predicts the last snapshot.
    steps = [model.first.initial]
    for vertices, _ in model.active_parts[1:]:
        steps.append(model.first(steps[-1], model.ids[vertices]))
        assert not steps[-1].allclose(steps[-2], atol=1e-4)
    assert all(parameter.grad.abs().sum() > 0 for parameter in model.parameters())


def test_too_few_vertices_repeat_the_last_and_none_leave_the_weights_alone():
    cell = EvolvingWeights(4, gate_bias=0)
    cell.direction.data = torch.tensor([2.0, 0, 0, 0])
    features = torch.tensor([[0.5, 1, 2, 3], [1.0, 4, 5, 6]])
    summary = (features * features[:, :1].tanh())[[1, 0, 0, 0]]
    assert_close(cell(cell.initial, features), cell.gru(summary, cell.initial))
    assert cell(cell.initial, features[:0]).equal(cell.initial)


def test_the_activation_has_rrelus_distribution():
    torch.manual_seed(0)
    values, levels = torch.randn(20_001), torch.linspace(0, 1, 11)
    slopes = random_leaky_relu(values, training=True) / values
    assert (slopes[values > 0] == 1).all()
    expected = (rrelu(values, training=True) / values)[values < 0]
    assert_close(slopes[values < 0].quantile(levels), expected.quantile(levels), atol=0.006, rtol=0)
