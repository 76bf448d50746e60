import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge

from harness.layers import item_item, ridge
from harness.layers.ridge import RidgeConfig, largest_weights, ridge_weights
from harness.reporting.boards import make_boards
from harness.reporting.tables.notes import run_notes
from harness.results.rows import read_rows
from support import run, run_here, small_data


def test_past_the_limit_the_head_is_exact_and_the_tail_is_regressed_on_it(monkeypatch):
    monkeypatch.setattr(item_item, "CELLS_PER_BLOCK", 1000)
    monkeypatch.setattr(ridge, "TILE", 16)
    history = small_data().training.matrix.toarray().astype(np.float32)
    truncated = ridge_weights(RidgeConfig(ridge=30, dense_items=50), csr_array(history))
    weights = csr_array(np.eye(history.shape[1], dtype=np.float32)) @ truncated
    sizes, head = history.sum(axis=0), truncated.head
    tail = np.setdiff1d(np.arange(len(sizes)), head)
    assert len(head) == 50 and sizes[head].min() >= sizes[tail].max() and not weights.diagonal().any()
    for item in (*head[:3], *tail[:3]):
        inputs = head[head != item]
        expected = Ridge(alpha=30, fit_intercept=False).fit(history[:, inputs], history[:, item]).coef_
        assert_allclose(weights[inputs, item], expected, atol=1e-5)
        for other in tail[tail != item][:20]:
            alone = Ridge(alpha=30, fit_intercept=False).fit(history[:, [other]], history[:, item]).coef_
            assert weights[other, item] == pytest.approx(alone[0], abs=1e-6)


@pytest.mark.parametrize("name", ["ease", "tale", "trend-ease"])
def test_a_truncated_model_ranks_about_as_well(name):
    exact, truncated = (run(name, dense_items=limit).record.metrics["full/ndcg_100"] for limit in (1000, 50))
    assert truncated != exact and truncated > 0.9 * exact


def test_the_table_names_the_truncated_rows(tmp_path):
    suite = {
        "datasets": ["demo"],
        "protocol": "paper",
        "models": [{"model": "ease", "vary": {"dense_items": [100, 900]}}],
    }
    (board,) = make_boards(read_rows(run_here(tmp_path, suite=suite)[0].store))
    (note,) = [note for note in run_notes(board) if note.startswith("Truncated")]
    assert note.endswith(": ease[dense_items=100].")


@pytest.mark.parametrize("dense_items", [20, 60])
def test_the_largest_weights_are_each_rows_largest_positive_ones(dense_items):
    random = np.random.default_rng(0)
    history = csr_array(((random.random((200, 60)) < 0.2) * random.random((200, 60))).astype(np.float32))
    weights = ridge_weights(RidgeConfig(ridge=5, dense_items=dense_items), history)
    whole = (csr_array(np.eye(60, dtype=np.float32)) @ weights).clip(min=0)
    expected = np.where(whole >= np.sort(whole, axis=1)[:, [-7]], whole, 0)
    assert largest_weights(weights, 7).toarray() == pytest.approx(expected)
