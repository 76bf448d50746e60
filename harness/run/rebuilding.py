"""How a model that knows nothing of steps follows them: it is built again on each view, with its weights."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from harness.model import Model, TrainingConfig
from harness.tasks.ranking.events import Events
from harness.tasks.ranking.scorer import Pairs, Scorer
from harness.tasks.ranking.view import RankingView


def observing_scorer(model: Model) -> Any:
    """The model's scorer, able to observe later events if it ranks."""
    scorer = model.scorer()
    needs_help = isinstance(model.view, RankingView) and not hasattr(scorer, "observe")
    return Rebuilding(model, scorer) if needs_help else scorer


class Rebuilding(Scorer):
    tracked_steps = 3
    """A step costs several epochs, so few are taken in choosing one."""

    def __init__(self, model: Model, scorer: Scorer) -> None:
        self.model, self.first, self.latest = model, scorer, scorer
        self.trains = isinstance(model.config, TrainingConfig)
        self.newcomer: int | None = None

    @property
    def has_refitted(self) -> bool:
        """Whether a model that fits itself as it is built has done so on later events."""
        return not self.trains and self.latest is not self.first

    def block(self, users: Tensor) -> Tensor:
        scores = self.latest.block(users)
        if self.newcomer is None or len(scores) != len(users):
            return scores
        # Training never showed it a user without an event, so it has nothing to say about one.
        return scores.masked_fill(users[:, None].to(scores.device) == self.newcomer, 0)

    def pairs(self, pairs: Pairs) -> Tensor:
        return self.latest.pairs(pairs)

    def embeddings(self) -> tuple[Tensor, Tensor] | None:
        return self.first.embeddings()

    def observe(self, events: Events, view: RankingView) -> None:
        later = self._built_on(view)
        if self.trains:
            carry_over(self._weights, self.model, later)
            self.newcomer = view.newcomer
        self.latest = later.eval().scorer()

    @cached_property
    def _weights(self) -> dict[str, Tensor]:
        """All that was learned or drawn at random. What a fresh model has too comes from the data."""
        fresh = _tensors(self._built_on(self.model.view))
        return {
            name: tensor
            for name, tensor in _tensors(self.model).items()
            if isinstance(tensor, nn.Parameter) or (name in fresh and not _are_equal(tensor, fresh[name]))
        }

    def _built_on(self, view: RankingView) -> Model:
        with torch.enable_grad():  # A model may fit itself by gradients as it is built.
            return self.model.built_on(view).to(view.device)


def carry_over(weights: dict[str, Tensor], trained: Model, later: Model) -> None:
    """A new user, item or group gets zeros."""
    places = _tensors(later)
    for name, weight in weights.items():
        place = places.get(name)
        if place is not None and is_lazy(place):
            place.materialize(weight.shape)
        grown = None if place is None else _grown(weight, place.shape, trained.view, later.view)
        if place is not None and grown is not None:
            place.detach().copy_(grown)
        elif isinstance(weight, nn.Parameter):
            raise TypeError(
                f"{name} cannot be carried over to later events: the constructor must make it, and its size "
                "may follow only the numbers of users, items or vertices. Or give the scorer an observe()"
            )
    extras = {name: value for name, value in trained.state_dict().items() if name.endswith("_extra_state")}
    if extras:
        later.load_state_dict(extras, strict=False)


def _grown(weight: Tensor, shape: torch.Size, old: RankingView, new: RankingView) -> Tensor | None:
    if weight.ndim != len(shape):
        return None
    weight = weight.detach()
    for axis, (before, after) in enumerate(zip(weight.shape, shape, strict=True)):
        if before == after:
            continue
        if (before, after) == (old.n_vertices, new.n_vertices):
            weight = _with_zeros(weight, axis, old.first_item, new.first_item - old.first_item)
        elif after - before not in (new.n_users - old.n_users, new.n_items - old.n_items) and not (
            old.has_item_groups
            and (before, after) == (len(old.item_groups.names), len(new.item_groups.names))
        ):
            return None
        weight = _with_zeros(weight, axis, weight.shape[axis], after - weight.shape[axis])
    return weight


def _with_zeros(weight: Tensor, axis: int, place: int, count: int) -> Tensor:
    first, second = weight.tensor_split([place], dim=axis)
    zeros = weight.new_zeros(*weight.shape[:axis], count, *weight.shape[axis + 1 :])
    return torch.cat([first, zeros, second], dim=axis)


def _tensors(model: nn.Module) -> dict[str, Tensor]:
    """Parameters, buffers and plain attributes."""
    attributes = {
        f"{prefix}.{name}".lstrip("."): value
        for prefix, module in model.named_modules()
        for name, value in vars(module).items()
        if isinstance(value, Tensor)
    }
    return attributes | dict(model.named_buffers()) | dict(model.named_parameters())


def _are_equal(first: Tensor, second: Tensor) -> bool:
    if is_lazy(second) or first.shape != second.shape or first.dtype != second.dtype:
        return False
    return first.layout != torch.strided or torch.allclose(first, second.to(first.device), equal_nan=True)
