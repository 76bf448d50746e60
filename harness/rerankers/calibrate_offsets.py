"""Lists in the order of shifted scores, and the shifts that give each group a share of the places."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from harness.tasks.ranking.heldout import PADDING
from harness.tasks.ranking.lists import DISCOUNT
from harness.tasks.ranking.reranker import Candidates, pair_keys

TOP = 5
"""So many first places get offsets of their own."""
UNIT_PLACES, UNITS = (10, 100), 2.3
"""Scores are scaled so that these places of a typical user lie as far apart as their ranks' logarithms."""
DITHER = 0.1
"""Offsets differ this much between users, so that those with the same scores do not all tip at once."""
TIE_SLOPE = 0.02
"""Times the logarithm of the rank, it keeps tied items in their order."""
MOST_ROUNDS, PRECISION = 40, 0.002
EXPOSURE_FLOOR = 0.001
"""An item with a far smaller share than this of both demand and exposure gets no offset."""
ABSENT = -1e6


@dataclass(frozen=True)
class Offsets:
    top: Tensor
    rest: Tensor
    """By group, for the first `TOP` places and for the others."""
    items: Tensor


@dataclass(frozen=True)
class Pool:
    """Users by columns: each group's best items, which are all that can reach a list."""

    items: Tensor
    values: Tensor
    """The scores, less the user's best."""
    ranks: Tensor
    """In the model's own list, from 1."""
    groups: Tensor
    """Of each column."""
    keys: Tensor
    """Of each user."""
    n_groups: int

    @classmethod
    def of(cls, candidates: Candidates, members: Sequence[Tensor]) -> "Pool":
        best = {group: candidates.top_of(each) for group, each in enumerate(members) if len(each)}
        items, found = (torch.cat(parts, dim=1) for parts in zip(*best.values(), strict=True))
        groups = torch.cat([torch.full_like(top[0], group) for group, (top, _) in best.items()])
        keys = candidates.tie_keys
        by_ties = keys.priority(torch.arange(len(items), device=items.device), items).argsort(descending=True)
        order = by_ties.gather(1, found.gather(1, by_ties).argsort(descending=True, stable=True))
        values = (found - found.amax(dim=1, keepdim=True)).float().where(items != PADDING, ABSENT)
        return cls(items, values, order.argsort() + 1, groups, keys.users, len(members))

    @classmethod
    def joined(cls, pools: Sequence["Pool"]) -> "Pool":
        """Of stand-ins. Each gets a key of its own, since one user may stand for many newcomers."""
        rows = {
            name: torch.cat([getattr(each, name) for each in pools]) for name in ("items", "values", "ranks")
        }
        keys = torch.arange(len(rows["items"]), device=rows["items"].device)
        return replace(pools[0], items=rows["items"], values=rows["values"], ranks=rows["ranks"], keys=keys)

    @property
    def unit(self) -> float:
        """The difference of scores that an offset of 1 stands for."""
        ordered, counts = (
            self.values.sort(descending=True).values,
            (self.items != PADDING).sum(dim=1, keepdim=True),
        )
        upper, lower = (
            ordered.gather(1, (counts.clamp(max=place) - 1).clamp(min=0)) for place in UNIT_PLACES
        )
        spreads = (upper - lower).where(upper > lower, ordered[:, :1] - lower)
        return float(spreads[spreads > 0].median()) / UNITS if (spreads > 0).any() else 1.0

    def scaled(self, unit: float) -> "Pool":
        """Where all of a user's scores are tied, the logarithms of the ranks stand in for them."""
        is_there = self.items != PADDING
        has_spread = (is_there & (self.values < 0)).any(dim=1, keepdim=True)
        values = (self.values / unit).clamp(min=ABSENT / 100) - self.ranks.log() * torch.where(
            has_spread, TIE_SLOPE, 1
        )
        return replace(self, values=values.where(is_there, ABSENT))

    def places(self, offsets: Offsets | None, length: int) -> Tensor:
        """Each user's columns, best first."""
        if offsets is None:
            return _best(self.values, length)
        values = self.shifted(offsets.items)
        top = _best(values + offsets.top[self.groups], min(TOP, length))
        rest = (values + offsets.rest[self.groups]).scatter_(1, top, 2 * ABSENT)
        return torch.cat([top, _best(rest, min(length, rest.shape[1]) - top.shape[1])], dim=1)

    def shifted(self, by_item: Tensor) -> Tensor:
        numbers = torch.arange(1, self.n_groups + 1, device=self.keys.device)
        dither = pair_keys(self.keys[:, None], numbers) * (DITHER / 2**31)
        # An item that came since the offsets were solved has none.
        by_item = pad(by_item, (0, 1))[self.items.clamp(max=len(by_item))]
        return self.values + dither[:, self.groups] + by_item

    def weights(self, places: Tensor) -> Tensor:
        """Each list's share one unit."""
        weights = self.values.new_tensor(DISCOUNT[: places.shape[1]]) * (self.items.gather(1, places) >= 0)
        return weights / weights.sum(dim=1, keepdim=True).clamp(min=1e-9)

    def shares(self, places: Tensor) -> Tensor:
        """Each group's weighted exposure, summed over the lists."""
        totals = self.values.new_zeros(self.n_groups)
        return totals.index_add_(0, self.groups[places].flatten(), self.weights(places).flatten())


def solve_offsets(
    pool: Pool, depth: int, target: Tensor, wanted: Tensor, spread: float, top_gap: float
) -> Offsets:
    """`target` has each group's share of the weighted exposure, and `wanted` each item's of the demand."""
    count, groups = len(pool.items), pool.groups

    def alike(by_item: Tensor) -> Offsets:
        values = pool.shifted(by_item)
        offsets = _solve(lambda each: pool.shares(_best(values + each[groups], depth)) / count, target)
        return Offsets(offsets, offsets, by_item)

    offsets = alike(torch.zeros_like(wanted))
    if spread:
        places = pool.places(offsets, depth)
        listed, weights = pool.items.gather(1, places).clamp(min=0).flatten(), pool.weights(places).flatten()
        exposure = torch.zeros_like(wanted).index_add_(0, listed, weights / count)
        offsets = alike(spread * ((wanted + EXPOSURE_FLOOR) / (exposure + EXPOSURE_FLOOR)).log())

    in_top = pool.shares(pool.places(offsets, TOP)) / count
    if depth <= TOP or (gap := (in_top - target).abs().sum() / 2) <= top_gap:
        return offsets
    values = pool.shifted(offsets.items)
    top = _solve(
        lambda each: pool.shares(_best(values + each[groups], TOP)) / count,
        target.lerp(in_top, top_gap / gap),
    )
    first = _best(values + top[groups], TOP)
    values.scatter_(1, first, 2 * ABSENT)
    length = min(depth, values.shape[1]) - first.shape[1]
    rest = _solve(
        lambda each: pool.shares(torch.cat([first, _best(values + each[groups], length)], dim=1)) / count,
        target,
    )
    return Offsets(top, rest, offsets.items)


def _solve(shares_of: Callable[[Tensor], Tensor], target: Tensor) -> Tensor:
    """Each offset takes steps towards its target, which grow until it overshoots and then halve."""
    offsets, steps, directions = (
        torch.zeros_like(target),
        torch.full_like(target, 0.5),
        torch.zeros_like(target),
    )
    best, least = offsets, torch.inf
    for _ in range(MOST_ROUNDS):
        errors = target - shares_of(offsets)
        if (gap := float(errors.abs().sum()) / 2) < least - PRECISION / 10:
            best, least = offsets, gap
        if gap < PRECISION:
            break
        steps *= torch.where(errors * directions < 0, 0.5, 1.2)
        directions = errors.sign()
        offsets = offsets + steps * errors / errors.abs().max()
    return best


def _best(values: Tensor, count: int) -> Tensor:
    return values.topk(min(count, values.shape[1])).indices
