import pytest
import torch

from harness.kernels.linear import linear

LAYOUTS = {
    "contiguous": lambda *shape: torch.randn(shape),
    "transposed": lambda *shape: torch.randn(shape[::-1]).t(),
    "strided": lambda *shape: torch.randn(*shape, 2)[..., 0],
}


@pytest.mark.parametrize("make", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("count", [0, 3, 700])
@pytest.mark.parametrize("has_bias", [True, False])
def test_matches_torch_in_outputs_and_two_orders_of_gradients(make, count, has_bias):
    torch.manual_seed(0)
    inputs = [each.requires_grad_() for each in (make(count, 48), make(40, 48), make(40))[: 2 + has_bias]]

    def results(function):
        output = function(*inputs)
        first = torch.autograd.grad(output.square().sum() / 1e3, inputs, create_graph=True)
        return output, first, torch.autograd.grad(first[0].square().sum(), inputs)

    torch.testing.assert_close(results(linear), results(torch.nn.functional.linear), rtol=1e-4, atol=1e-4)
