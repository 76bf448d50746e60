import pytest
import torch

from harness.layers.dropout import dropout


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5, 0.9])
def test_has_the_statistics_of_torchs_dropout(rate):
    torch.manual_seed(0)
    ones = torch.ones(100_001, 4)
    ours, theirs = dropout(ones, rate, True), torch.nn.functional.dropout(ones, rate)
    torch.testing.assert_close(ours.unique(), theirs.unique(), rtol=1e-4, atol=0)
    # A row's four entries come from one draw, and must still be dropped independently.
    dropped = (ours == 0).double()
    assert dropped.mean(dim=0).tolist() == pytest.approx([rate] * 4, abs=0.006)
    torch.testing.assert_close(dropped.T.corrcoef(), torch.eye(4).double(), rtol=0, atol=0.015)


def test_the_gradient_passes_through_the_same_mask():
    values = (torch.rand(7, 3) + 1).requires_grad_()
    kept = dropout(values, 0.5, True)
    kept.sum().backward()
    assert torch.equal(values.grad, 2.0 * (kept != 0))


@pytest.mark.parametrize(("rate", "training"), [(0.5, False), (0.0, True)])
def test_does_nothing_in_evaluation_or_at_rate_zero(rate, training):
    values = torch.randn(5, 3)
    assert torch.equal(dropout(values, rate, training), values)
