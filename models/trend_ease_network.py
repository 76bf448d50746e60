"""How Trend-EASE weighs its signals: a small network, trained by a softmax over each shortlist."""

import torch
from torch import Tensor

HIDDEN = 32
MOST_STEPS, LISTS_PER_STEP, LEARNING_RATE = 300, 128, 0.02
PULL = 8.0
"""A penalty on the squared weights against the summed loss, so that few lists move them little."""
HIDDEN_LOGIT = -1e4


class Network:
    """The first signal, a linear term and one hidden layer. Untrained, it keeps the shortlist's order."""

    def __init__(self, signals: Tensor, generator: torch.Generator) -> None:
        sample = signals[:: 1 + len(signals) // 500].flatten(0, 1)
        self.mean, self.scale = sample.mean(dim=0), 1 / (sample.std(dim=0, correction=0) + 0.1)
        width = signals.shape[2]
        self.first = torch.randn(HIDDEN, width, generator=generator) / width**0.5
        self.bias, self.second, self.linear = torch.zeros(HIDDEN), torch.zeros(HIDDEN), torch.zeros(width)

    def __call__(self, signals: Tensor) -> Tensor:
        first = self.first * self.scale
        hidden = torch.nn.functional.linear(signals, first, self.bias - first @ self.mean).relu_()
        return signals[..., 0] + hidden @ self.second + signals @ (self.linear * self.scale)


def train_network(signals: Tensor, is_candidate: Tensor, targets: Tensor) -> Network:
    """`targets` has each place's weight in its list's loss."""
    generator = torch.Generator().manual_seed(0)
    network = Network(signals, generator)
    weights = [
        each.requires_grad_() for each in (network.first, network.second, network.linear, network.bias)
    ]
    optimiser = torch.optim.Adam(weights, LEARNING_RATE, fused=True)
    steps = min(MOST_STEPS, 1 + len(signals) // 2)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / steps)
        batch = torch.randperm(len(signals), generator=generator)[:LISTS_PER_STEP]
        logits = network(signals[batch]).masked_fill(~is_candidate[batch], HIDDEN_LOGIT)
        chances, wanted = logits.log_softmax(dim=1), targets[batch]
        loss = -(wanted * chances).sum() / wanted.sum()
        penalty = PULL / targets.sum() * sum(each.square().sum() for each in weights[:3])
        optimiser.zero_grad()
        (loss + penalty).backward()
        optimiser.step()
    for each in weights:
        each.requires_grad_(False)
    return network
