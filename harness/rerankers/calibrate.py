"""Calibration: one score offset for each item group, so that its share of the lists meets its demand."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor

from harness.kernels.top import top_k
from harness.settings import Settings
from harness.tasks.ranking.events import some_users
from harness.tasks.ranking.reranker import Candidates, Reranker, pair_keys
from harness.tasks.ranking.training_data import TrainingData

RECENT_SHARE, MOST_USERS = 0.2, 400
"""Who will come next is not known, so some users of the latest training events stand in for them."""
MOST_VALUES = 2**24
"""Fewer stand in where there are very many groups."""
MOST_ROUNDS, PRECISION = 40, 0.003
DITHER = 0.02
"""Offsets differ this much between users, so that tied or shared scores do not all tip at once."""
ABSENT = -1e6


class CalibrateConfig(Settings):
    strength: float = Field(default=1.0, ge=0, le=1)
    """How far the target moves from the model's own shares to the expected demand."""
    depth: int | None = Field(default=None, ge=1, le=100)
    """The places whose shares are calibrated; by default the data's `k`."""


class Calibrate(Reranker):
    """Each item group gets the share of the top places that it is expected to have of the demand.

    With constraints on the groups' total exposure alone, no lists have a higher total score than these.
    """

    Config = CalibrateConfig
    deterministic = True
    offsets: Tensor | None = None

    @classmethod
    def check(cls, config: CalibrateConfig, data: TrainingData) -> None:
        data.require_item_groups()

    @property
    def depth(self) -> int:
        return self.config.depth or self.view.k

    def fit(self, candidates_of: Callable[[Tensor], Iterator[Candidates]]) -> None:
        view = self.view
        if view.expected_demand is None or not self.config.strength:
            return
        sizes = torch.bincount(view.groups, minlength=len(view.expected_demand))
        members = view.groups.argsort(stable=True).split(sizes.tolist())
        best = torch.cat([self._best_of_groups(each, members) for each in candidates_of(self._stand_ins())])
        own = shares(best)
        # A group without demand in the backtest was empty then. It has no forecast, and keeps its share.
        demand = view.expected_demand.where(sizes > 0, 0)
        if demand.any() and own.any():
            target = (demand / demand.sum() * own[demand > 0].sum()).where(demand > 0, own)
            self.offsets = solve_offsets(best, own.lerp(target, self.config.strength))

    def rerank(self, candidates: Candidates) -> Tensor:
        if self.offsets is None:
            return candidates.top()
        offsets = (self.offsets + self._dither(candidates)) * _deviations(candidates.scores)
        adjusted = offsets.gather(1, candidates.look_up(self.view.groups)).add_(candidates.scores)
        lists = replace(candidates, scores=adjusted).top()
        # The offsets choose what is on the page. Within it the model's order is the most accurate.
        page = lists[:, : self.depth]
        page[:] = page.gather(1, candidates.scores_of(page).argsort(dim=1, descending=True, stable=True))
        return lists

    def _stand_ins(self) -> Tensor:
        view = self.view
        users = view.events.users[view.events.ages < RECENT_SHARE] if view.n_snapshots else view.edges.users
        return some_users(
            users, min(MOST_USERS, 1 + MOST_VALUES // (len(view.item_groups.names) * self.depth))
        )

    def _best_of_groups(self, candidates: Candidates, members: tuple[Tensor, ...]) -> Tensor:
        """Users by groups by places: the only scores that can reach the top, in deviations."""
        scores, depth = candidates.scores, self.depth
        best = scores.new_full((len(scores), len(members), depth), -torch.inf)
        for group, items in enumerate(members):
            count = min(depth, len(items))
            best[:, group, :count] = top_k(scores.index_select(1, items), count)[0]
        best = (best - best.amax(dim=(1, 2), keepdim=True)) / _deviations(scores)[:, :, None]
        return (best + self._dither(candidates)[:, :, None]).float().nan_to_num(ABSENT, neginf=ABSENT)

    def _dither(self, candidates: Candidates) -> Tensor:
        user_keys = candidates.tie_keys.users[:, None]
        groups = torch.arange(1, len(self.view.item_groups.names) + 1, device=user_keys.device)
        return (pair_keys(user_keys, groups) * (DITHER / 2**31)).to(candidates.scores.dtype)


def shares(best: Tensor) -> Tensor:
    """Each group's share of the top places."""
    values, places = best.flatten(1).topk(best.shape[2], sorted=False)
    counts = torch.bincount(places[values > ABSENT / 2] // best.shape[2], minlength=best.shape[1])
    return counts / counts.sum().clamp(min=1)


def solve_offsets(best: Tensor, target: Tensor) -> Tensor:
    """Each round moves every offset halfway to where it would meet its target if the others stood still."""
    _, groups, depth = best.shape
    offsets, numbers = best.new_zeros(groups), torch.arange(groups, device=best.device)[:, None]
    is_present = best > ABSENT / 2
    filled = is_present.sum(dim=(1, 2)).clamp(max=depth).sum()
    wanted = (target * filled).round().long().minimum(is_present.sum(dim=(0, 2))).clamp(min=1)
    for _ in range(MOST_ROUNDS):
        shifted = best + offsets[:, None]
        values, places = shifted.flatten(1).topk(min(2, groups) * depth)
        rivals = values[:, None].masked_fill((places // depth)[:, None] == numbers, ABSENT).topk(depth).values
        # A group's j-th best gets a place once it passes the j-th from last of its rivals.
        needed = (rivals.flip(2) - shifted).where(is_present, torch.inf).transpose(0, 1).flatten(1)
        if ((needed < 0).sum(dim=1) - wanted).abs().sum() / 2 < PRECISION * filled:
            break
        steps = torch.stack(
            [each.kthvalue(k).values for each, k in zip(needed, wanted.tolist(), strict=True)]
        )
        offsets = offsets + steps.where(steps.abs() < -ABSENT / 2, 0) / 2
    return offsets


def _deviations(scores: Tensor) -> Tensor:
    """Of each user's candidates, so that one offset means as much to everyone."""
    counts = (scores.shape[1] - scores.isneginf().sum(dim=1, keepdim=True, dtype=torch.int32)).clamp(min=1)
    below_best = (scores - scores.amax(dim=1, keepdim=True)).nan_to_num_(0, 0, 0)
    means = below_best.sum(dim=1, keepdim=True) / counts
    deviations = (below_best.square_().sum(dim=1, keepdim=True) / counts - means**2).sqrt()
    return deviations.where(deviations > 0, 1)
