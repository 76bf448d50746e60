"""One SP-AD epoch against the same epoch written edge by edge on PyG's SAGEConv.

Run `python benchmarks/discriminator.py [DATASET]`. The default is a generated log of MovieLens-100K's size.
"""

import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, one_hot
from torch.nn.utils.parametrizations import spectral_norm

from harness.data.generator import generate_log
from harness.data.loading import load_log
from harness.kernels.allocator import keep_freed_memory
from harness.methods.lookup import find_method
from harness.model import adam, take_step
from harness.models.sp_ad import SPADConfig
from harness.tasks.rating.preparation import prepare
from harness.tasks.rating.task import RatingSettings
from harness.tasks.rating.training_data import TrainingData
from harness.tasks.rating.view import RatingView

TARGET = 6.0
ROUNDS = 5


class PerEdge(nn.Module):
    """SP-AD for two groups, as the paper's equations read."""

    def __init__(self, data: TrainingData, config: SPADConfig) -> None:
        from torch_geometric.nn import SAGEConv

        super().__init__()
        self.config, width, view = config, config.width, RatingView(data)
        self.features = [torch.tensor(side.toarray()) for side in (data.user_features, data.item_features)]
        self.edges, self.labels = torch.stack([view.edges.users, view.edges.items]), view.labels
        groups = view.groups[view.edges.users]
        self.groups, self.weights = groups.float(), (len(groups) / (2 * groups.bincount()))[groups]

        user_size, item_size = (side.shape[1] for side in self.features)
        sizes = [(item_size, user_size), (user_size, item_size), (width, width), (width, width)]
        self.layers = nn.ModuleList(SAGEConv(size, width) for size in sizes)
        for layer in self.layers:
            spectral_norm(layer.lin_l)
            spectral_norm(layer.lin_r)
        self.predictor = nn.Sequential(
            nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, data.n_classes)
        )
        self.discriminator = nn.Sequential(
            nn.Linear(width + data.n_classes, width), nn.ReLU(), nn.Linear(width, 1)
        )
        self.optimiser = adam([*self.layers.parameters(), *self.predictor.parameters()], config.lr)
        self.discriminator_optimiser = adam(self.discriminator.parameters(), config.discriminator_lr)

    def encode(self) -> tuple[Tensor, Tensor]:
        users, items = self._convolve(0, *self.features)
        return self._convolve(2, users.relu(), items.relu())

    def train_epoch(self) -> None:
        users, items = self.encode()
        logits = self.predictor(torch.cat([users[self.edges[0]], items[self.edges[1]]], dim=1))
        hiding = self.config.alpha * self._discriminator_loss(self._rows(users))
        take_step(self.optimiser, cross_entropy(logits, self.labels) - hiding)
        with torch.no_grad():
            users, _ = self.encode()
        self.train_discriminator(users)

    def train_discriminator(self, users: Tensor) -> None:
        rows = self._rows(users)
        for _ in range(self.config.discriminator_steps):
            take_step(self.discriminator_optimiser, self._discriminator_loss(rows))

    def _convolve(self, first: int, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        to_users, to_items = self.layers[first], self.layers[first + 1]
        return to_users((items, users), self.edges.flip(0)), to_items((users, items), self.edges)

    def _rows(self, users: Tensor) -> Tensor:
        return torch.cat([users[self.edges[0]], one_hot(self.labels)], dim=1)

    def _discriminator_loss(self, rows: Tensor) -> Tensor:
        return binary_cross_entropy_with_logits(self.discriminator(rows)[:, 0], self.groups, self.weights)


def measure(dataset: str | None = None) -> list[dict[str, Any]]:
    """Median CPU seconds on one thread, with the two forms taking turns."""
    log = load_log(dataset) if dataset else generate_log(943, 1682, 100_000)
    data = prepare(log, RatingSettings()).periods[0].training
    ours: Any = find_method("sp-ad").build(RatingView(data))
    theirs = PerEdge(data, ours.config)
    users = ours.scorer().users.detach()
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return [
            _compare(f"An sp-ad epoch on {data.n_edges:,} edges", ours.train_epoch, theirs.train_epoch),
            _compare(
                f"Its {ours.config.discriminator_steps} discriminator steps",
                lambda: ours.train_discriminator(users),
                lambda: theirs.train_discriminator(users),
            ),
        ]
    finally:
        torch.set_num_threads(threads)


def _compare(work: str, ours: Callable[[], object], theirs: Callable[[], object]) -> dict[str, Any]:
    # The first round builds indices and optimiser state.
    rounds = [(_seconds(ours), _seconds(theirs)) for _ in range(ROUNDS + 1)][1:]
    ours_seconds, theirs_seconds = map(median, zip(*rounds, strict=True))
    return {
        "work": work,
        "against": "the per-edge form",
        "ours_seconds": ours_seconds,
        "theirs_seconds": theirs_seconds,
        "ratio": theirs_seconds / ours_seconds,
        "target": TARGET,
    }


def _seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


if __name__ == "__main__":
    keep_freed_memory()
    for row in measure(*sys.argv[1:2]):
        print(
            "{work}: {ours_seconds:.4f} s against {theirs_seconds:.4f} s for {against}, "
            "{ratio:.1f} times faster (target {target:g})".format(**row)
        )
