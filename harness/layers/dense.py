"""`nn.Linear` on the faster dense product."""

from torch import Tensor, nn

from harness.kernels.linear import linear


class Dense(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
