import pytest
import torch

from harness.tasks.ranking import negatives

# Of 6 items, user 0 has two, user 1 none, user 2 all but one, and user 3 all.
USERS = torch.tensor([0] * 2 + [2] * 5 + [3] * 6)
ITEMS = torch.tensor([0, 3, 0, 1, 3, 4, 5, 0, 1, 2, 3, 4, 5])


@pytest.mark.parametrize("path", ["table of free items", "hash table", "search"])
def test_every_path_is_uniform_over_the_users_free_items(path, monkeypatch):
    if path == "hash table":
        monkeypatch.setattr(negatives, "SLOTS_PER_EDGE", 1)
    torch.manual_seed(0)
    sampler = negatives.NegativeSampler(USERS, ITEMS, 4, 6)
    draw = (lambda: sampler._search(slice(None))) if path == "search" else sampler.draw
    drawn = torch.stack([draw() for _ in range(1500)])
    shares = torch.bincount(drawn[:, :2].flatten()) / 3000
    assert shares[[0, 3]].tolist() == [0, 0]
    assert shares[[1, 2, 4, 5]].tolist() == pytest.approx([0.25] * 4, abs=0.03)
    assert drawn[:, 2:7].unique().tolist() == [2]
    assert drawn[:, 7:].unique().tolist() == [5]
