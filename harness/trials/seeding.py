"""Seed every global generator, and hold a class to its word if it says that it uses none."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


@contextmanager
def seeded(seed: int, deterministic: bool = False) -> Iterator[None]:
    seed_everything(seed)
    before = _states() if deterministic else None
    yield
    if deterministic and _states() != before:
        raise TypeError("it declares deterministic = True, but draws random numbers. Remove the declaration")


def _states() -> list[Any]:
    numpy_state: Any = np.random.get_state()
    cuda = torch.cuda.get_rng_state().tolist() if torch.cuda.is_initialized() else None
    return [
        random.getstate(),
        numpy_state[1].tobytes(),
        numpy_state[2:],
        torch.get_rng_state().tolist(),
        cuda,
    ]
