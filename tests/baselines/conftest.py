import numpy as np
import pytest
import torch

from support import build_model, small_data


@pytest.fixture
def trained():
    """Builds a model on the small data set, trains it, and returns it ready for scoring."""

    def train(name, epochs, **options):
        model = build_model(name, **options)
        for _ in range(epochs):
            model.train_epoch()
        return model.eval()

    return train


@pytest.fixture
def history():
    """The small data set's training edges as a dense users-by-items table."""
    data = small_data().training
    table = np.zeros((data.n_users, data.n_items))
    table[data.users, data.items] = 1
    return table


@pytest.fixture
def adjacency(history):
    n_users, n_items = history.shape
    blocks = [[np.zeros((n_users, n_users)), history], [history.T, np.zeros((n_items, n_items))]]
    return torch.tensor(np.block(blocks), dtype=torch.float32)


@pytest.fixture(scope="session")
def library():
    """PyTorch Geometric Temporal's recurrent layers."""
    from harness.errors import InputError
    from harness.layers import pyg_temporal

    try:
        return pyg_temporal.recurrent_layers()
    except InputError:
        pytest.skip(f"needs `{pyg_temporal.INSTALL}`")
