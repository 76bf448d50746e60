import pytest
import torch

from harness.kernels.sparse import RowIndex, SparseMatrix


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


def test_the_csr_tensor_that_a_gpu_multiplies_is_the_same_matrix():
    """With unsorted columns, a repeated entry and an empty row."""
    index = RowIndex(torch.tensor([2, 0, 2, 2]), torch.tensor([1, 3, 0, 1]), n_rows=3)
    values, dense = index.arrange(torch.tensor([1.0, 2.0, 3.0, 4.0])), torch.randn(4, 5)
    expected = torch.tensor([[0.0, 0, 0, 2], [0, 0, 0, 0], [3, 5, 0, 0]]) @ dense
    torch.testing.assert_close(index.as_csr(values, 4) @ dense, expected)
    torch.testing.assert_close(index.multiply(values, dense), expected)
