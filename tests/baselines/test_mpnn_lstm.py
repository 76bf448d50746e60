from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from harness.baselines import mpnn_lstm
from support import build_model, small_data


def share_weights(ours, theirs):
    """Returns the pairs of parameters."""
    first, second = theirs._convolution_1, theirs._convolution_2
    others = [first.lin.weight, first.bias, second.lin.weight, second.bias]
    for part in (theirs._batch_norm_1, theirs._batch_norm_2, theirs._recurrent_1, theirs._recurrent_2):
        others += part.parameters()
    pairs = list(zip(ours.parameters(), others, strict=True))
    for mine, other in pairs:
        other.data.copy_(mine)
    return pairs


@pytest.mark.parametrize("recompute", [False, True])
def test_both_back_ends_agree_in_outputs_gradients_and_running_statistics(library, monkeypatch, recompute):
    if recompute:
        monkeypatch.setattr(mpnn_lstm, "BLOCK_VALUES", 0)
        monkeypatch.setattr(mpnn_lstm, "KEPT_VALUES", 0)
    ours, theirs = (
        build_model("mpnn-lstm", width=8, dropout=0, init_scale=1, backend=backend)
        for backend in ("native", "pyg-temporal")
    )
    pairs = share_weights(ours.network, theirs.network)
    theirs.hidden.load_state_dict(ours.hidden.state_dict())
    theirs.output.load_state_dict(ours.output.state_dict())

    actual, expected = ours.encode(), theirs.encode()
    assert_close(actual, expected)
    (actual.square().sum() + expected.square().sum()).backward()
    for mine, other in [*pairs, (ours.ids, theirs.ids)]:
        assert_close(mine.grad, other.grad, atol=1e-4, rtol=1e-4)
    assert_close(ours.eval().encode(), theirs.eval().encode())


def test_swapping_two_early_snapshots_changes_the_embeddings():
    data = small_data().training
    swapped = replace(data, windows=np.array([1, 0, 2, 3])[data.windows])
    before, after = (build_model("mpnn-lstm", each, dropout=0).encode() for each in (data, swapped))
    assert (before - after).norm() > 1e-2 * before.norm()


def test_stacked_snapshots_equal_one_snapshot_at_a_time(trained):
    model = trained("mpnn-lstm", 3, width=16)
    network, steps = model.network, []
    for graph in model.view.snapshots:
        first = network.norms[0](network.convolutions[0].convolve(model.ids, graph).relu())
        second = network.norms[1](network.convolutions[1].convolve(first, graph).relu())
        steps.append(torch.cat([first, second], dim=1))
    _, (states, _) = network.lstm(torch.stack(steps))
    assert_close(network(model.ids, model.stacked), torch.cat([states[0], states[1]], dim=1))


def test_both_lstms_and_every_other_part_receive_gradients(trained):
    model = trained("mpnn-lstm", 1, width=16)
    assert model.network.lstm.num_layers == 2
    assert all(parameter.grad.abs().sum() > 0 for parameter in model.parameters())
