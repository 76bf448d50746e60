"""Draw a negative item for every training edge."""

import torch
from torch import Tensor

SLOTS_PER_EDGE = 32


class NegativeSampler:
    """Uniform over the items that the edge's user has no training edge to."""

    def __init__(self, users: Tensor, items: Tensor, n_users: int, n_items: int) -> None:
        """The edges are sorted by user and then item."""
        self.n_items = n_items
        self.users = users
        self.row_keys = users * n_items
        self.edge_keys = self.row_keys + items
        degree = torch.bincount(users, minlength=n_users)
        self.free = n_items - degree
        self.starts = degree.cumsum(0) - degree
        places = torch.arange(len(users), device=users.device) - self.starts[users]
        self.free_before_keys = self.edge_keys - places
        # A hash table that clears most draws without a search, in memory linear in the edges.
        self.slot_mask = (1 << min(SLOTS_PER_EDGE * len(users), n_users * n_items).bit_length()) - 1
        self.taken = torch.zeros(self.slot_mask + 1, dtype=torch.bool, device=users.device)
        self.taken[self.edge_keys & self.slot_mask] = True

    def draw(self) -> Tensor:
        items = torch.randint(
            self.n_items, self.users.shape, dtype=torch.int32, device=self.users.device
        ).long()
        keys = self.row_keys + items
        suspects = self.taken.index_select(0, keys & self.slot_mask).nonzero().flatten()
        found = torch.searchsorted(self.edge_keys, keys[suspects]).clamp(max=len(keys) - 1)
        clashes = suspects[self.edge_keys[found] == keys[suspects]]
        items[clashes] = self._draw_free(self.users[clashes])
        return items

    def _draw_free(self, users: Tensor) -> Tensor:
        ranks = torch.randint(2**62, users.shape, device=users.device) % self.free[users].clamp(min=1)
        before = torch.searchsorted(self.free_before_keys, users * self.n_items + ranks, right=True)
        # A user who has every item has no negative; the clamp keeps the index valid.
        return (ranks + before - self.starts[users]).clamp(max=self.n_items - 1)
