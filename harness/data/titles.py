"""Sentence embeddings of item titles, computed once and kept in the user's cache folder."""

import hashlib
import json
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from harness.data.named.downloads import cache_folder, is_offline
from harness.errors import InputError

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def embed_titles(titles: list[str]) -> np.ndarray:
    """One unit vector a title."""
    key = hashlib.sha256(json.dumps([MODEL, titles]).encode()).hexdigest()[:24]
    path = cache_folder() / "titles" / f"{key}.npy"
    # A missing, damaged or unwritable cache costs only time.
    with suppress(OSError, ValueError, EOFError):
        return np.load(path)
    print(f"Embedding {len(titles):,} titles with {MODEL}.", file=sys.stderr)
    vectors = _load_model().encode(titles, show_progress_bar=False)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            np.save(Path(scratch, path.name), vectors)
            Path(scratch, path.name).replace(path)
    return vectors


def _load_model() -> Any:
    # The hub's client reads this when it is imported.
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from sentence_transformers import SentenceTransformer

    # Without local_files_only, even a model that is on this machine is looked up on the hub.
    with suppress(OSError, ValueError):
        return SentenceTransformer(MODEL, device="cpu", local_files_only=True)
    if is_offline():
        raise _unavailable("HARNESS_OFFLINE is set")
    print(f"Downloading {MODEL} (90 MB) from Hugging Face.", file=sys.stderr)
    try:
        return SentenceTransformer(MODEL, device="cpu", token=False)
    except Exception as error:  # The client's network errors share no base class.
        raise _unavailable(str(error).strip().partition("\n")[0] or type(error).__name__) from None


def _unavailable(cause: str) -> InputError:
    return InputError(
        f"Title features need {MODEL}, which is not on this machine and cannot be downloaded ({cause}). "
        "Put it in Hugging Face's cache, or leave the titles out with --set titles=false."
    )
