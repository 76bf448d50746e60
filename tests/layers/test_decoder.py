import pytest
import torch

from harness.layers.decoder import DotScorer, distance_scorer
from harness.tasks.ranking.scorer import Pairs


def plain_distance(users, items):
    users, items = (side / side.norm(dim=-1, keepdim=True).clamp(min=1) for side in (users, items))
    return (1.5 - (users - items).square().sum(dim=-1)) / 0.3


DECODERS = {
    "dot": (DotScorer, lambda users, items: (users * items).sum(dim=-1)),
    "distance": (lambda users, items: distance_scorer(users, items, 1.5, 0.3), plain_distance),
}


@pytest.mark.parametrize(("make", "plain"), DECODERS.values(), ids=DECODERS)
@pytest.mark.parametrize("count", [1, 25, 200])
def test_matches_gathered_scores_in_outputs_and_gradients(make, plain, count):
    """With 200, pairs repeat and outnumber the cells of the score table, as drawn negatives may."""
    torch.manual_seed(0)
    users, items = ((torch.randn(size, 5) / 2).requires_grad_() for size in (7, 9))
    pairs = Pairs(torch.randint(1, 6, (count,)).sort().values, torch.randint(8, (count,)), 7, 9)
    direction = torch.randn(count)
    found, expected = (
        (logits, torch.autograd.grad(logits, [users, items], direction))
        for logits in (make(users, items).pairs(pairs), plain(users[pairs.users], items[pairs.items]))
    )
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
    chosen = torch.tensor([6, 0, 3])
    torch.testing.assert_close(make(users, items).block(chosen), plain(users[chosen, None], items))


def test_distance_on_a_hand_worked_case():
    # The user is clipped to (0.6, 0.8). The squared distances are 1 and 0.45.
    scorer = distance_scorer(torch.tensor([[3.0, 4]]), torch.tensor([[0, 0], [0, 0.5]]), 2, 0.5)
    assert scorer.block(torch.tensor([0]))[0].tolist() == pytest.approx([2, 3.1])
