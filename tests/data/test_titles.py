import numpy as np
import pytest

from harness.data import features
from harness.errors import InputError

TITLES = ["Voyage to Mars", "A Trip Through Outer Space", "Baking Bread at Home"]


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(features, "cache_folder", lambda: tmp_path)


def test_embeddings_carry_meaning_and_are_computed_once(tmp_path, monkeypatch):
    monkeypatch.delenv("HARNESS_OFFLINE")
    try:
        vectors = features.embed_titles(TITLES)
    except InputError as error:
        pytest.skip(str(error))
    assert vectors.shape == (3, 384)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-5)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.2

    # A damaged cache is rebuilt from the model on this machine, with downloads off.
    monkeypatch.setenv("HARNESS_OFFLINE", "1")
    next(tmp_path.rglob("*.npy")).write_bytes(b"")
    np.testing.assert_array_equal(features.embed_titles(TITLES), vectors)

    monkeypatch.setattr(features, "_load_model", lambda: pytest.fail("the cache was not used"))
    np.testing.assert_array_equal(features.embed_titles(TITLES), vectors)


def test_without_the_model_the_error_names_the_way_out(tmp_path, monkeypatch):
    monkeypatch.setenv("SENTENCE_TRANSFORMERS_HOME", str(tmp_path / "no-models"))
    with pytest.raises(InputError, match=r"HARNESS_OFFLINE is set.*--set titles=false"):
        features.embed_titles(TITLES)
