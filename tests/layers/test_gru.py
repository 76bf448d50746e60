import pytest
import torch
from torch import nn

from harness.kernels import gru as gru_kernel
from harness.layers.gru import LastStateGRU, ScalarSeries


@pytest.fixture(params=["one block", "many blocks", "some recomputed", "all recomputed"])
def blocks(request, monkeypatch):
    torch.manual_seed(0)
    if request.param != "one block":
        monkeypatch.setattr(gru_kernel, "BLOCK_ROWS", 7)
    if request.param.endswith("recomputed"):
        monkeypatch.setattr(gru_kernel, "KEPT_BYTES", 50_000 if request.param.startswith("some") else 0)


def assert_same(ours, theirs, inputs, **tolerance):
    torch.testing.assert_close(ours, theirs, **tolerance)
    direction = torch.randn_like(ours)
    torch.testing.assert_close(
        torch.autograd.grad(ours, inputs, direction),
        torch.autograd.grad(theirs, inputs, direction),
        **tolerance,
    )


def repeated(values, width):
    return values.T[..., None].expand(-1, -1, width)


@pytest.mark.parametrize(("steps", "layers"), [(1, 1), (1, 3), (2, 2), (6, 1), (6, 3)])
@pytest.mark.usefixtures("blocks")
class TestAgainstTorch:
    def test_vectors(self, steps, layers):
        gru, first = LastStateGRU(5, layers).double(), nn.Linear(5, 5).double()
        sequences = torch.randn(steps, 30, 5, dtype=torch.float64, requires_grad=True)
        inputs = [sequences, *gru.parameters(), *first.parameters()]
        assert_same(gru.over_vectors(sequences, first), gru(first(sequences))[0][-1], inputs)

    def test_scalars_with_shared_prefixes(self, steps, layers):
        gru, values = LastStateGRU(5, layers).double(), torch.randint(3, (60, steps)).double()
        ours = gru.over_scalars(ScalarSeries(values))
        assert_same(ours, gru(repeated(values, 5))[0][-1], list(gru.parameters()))


def test_float32_at_a_size_that_takes_the_fast_products():
    torch.manual_seed(0)
    gru, first = LastStateGRU(64, 3), nn.Linear(64, 64)
    sequences, values = torch.randn(4, 1200, 64, requires_grad=True), torch.randint(9, (1500, 4)).log1p()
    close = {"rtol": 1e-4, "atol": 2e-4}
    inputs = [sequences, *gru.parameters(), *first.parameters()]
    assert_same(gru.over_vectors(sequences, first), gru(first(sequences))[0][-1], inputs, **close)
    ours = gru.over_scalars(ScalarSeries(values))
    assert_same(ours, gru(repeated(values, 64))[0][-1], list(gru.parameters()), **close)


def test_a_retained_graph_gives_the_same_gradient_twice():
    gru, sequences = LastStateGRU(4, 2), torch.randn(3, 9, 4, requires_grad=True)
    total = gru.over_vectors(sequences, nn.Linear(4, 4)).sum()
    first, second = (torch.autograd.grad(total, sequences, retain_graph=True) for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_each_distinct_prefix_is_computed_once(monkeypatch):
    monkeypatch.setattr("harness.layers.gru.ROW_MULTIPLE", 1)
    (block,), rows = ScalarSeries(torch.tensor([[0.0, 1, 2], [5, 1, 2], [0, 1, 3], [0, 1, 2]])).tree
    assert [step.flatten().tolist() for step in block.inputs] == [[0, 5], [1, 1], [2, 3, 2]]
    assert [step.tolist() for step in block.parents] == [[0, 1], [0, 0, 1]]
    assert rows.tolist() == [0, 2, 1, 0]


def test_activations_past_the_limit_are_not_kept(monkeypatch):
    monkeypatch.setattr(gru_kernel, "BLOCK_ROWS", 10)
    monkeypatch.setattr(gru_kernel, "KEPT_BYTES", 25_000)
    states = LastStateGRU(8, 2).over_vectors(torch.randn(3, 100, 8), nn.Linear(8, 8))
    cells = [cell for tape in states.grad_fn.tapes.values() for step in tape for cell in step]
    assert 15_000 < sum(tensor.nbytes for cell in cells for tensor in cell) <= 25_000
