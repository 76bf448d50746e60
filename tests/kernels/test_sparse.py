import pytest
import torch

from harness.kernels.sparse import SparseMatrix


@pytest.mark.parametrize(
    ("shape", "count"), [((5, 8), 0), ((5, 8), 60), ((40_000, 6), 300), ((6, 40_000), 300)]
)
def test_matches_the_dense_product_in_outputs_and_gradients(shape, count):
    torch.manual_seed(0)
    rows, columns = (torch.randint(size, (count,)) for size in shape)
    values = torch.randn(count)
    plain = torch.zeros(shape).index_put_((rows, columns), values, accumulate=True)
    dense, direction = torch.randn(3, shape[1]).T.requires_grad_(), torch.randn(shape[0], 3)
    found, expected = (
        (output, torch.autograd.grad(output, dense, direction))
        for output in (SparseMatrix(rows, columns, values, shape) @ dense, plain @ dense)
    )
    torch.testing.assert_close(found, expected)


def test_a_table_of_the_wrong_height_is_refused():
    matrix = SparseMatrix(torch.tensor([0]), torch.tensor([1]), torch.ones(1), (2, 3))
    with pytest.raises(ValueError, match=r"\(2, 3\).*\(4, 1\)"):
        matrix @ torch.ones(4, 1)
