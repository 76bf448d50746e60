"""Graph convolutions (Kipf and Welling, ICLR 2017) on a graph's prepared matrix."""

from torch import Tensor, nn

from harness.kernels.linear import linear
from harness.layers.dropout import dropout
from harness.tasks.graph import Graph


class GraphConvolution(nn.Linear):
    """Â·X·W + b, initialised as PyG's GCNConv is."""

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)

    def convolve(self, features: Tensor, graph: Graph) -> Tensor:
        return self(graph.normalised @ features)


class TwoLayerGCN(nn.Module):
    def __init__(self, width: int, dropout_rate: float) -> None:
        super().__init__()
        self.first, self.second = GraphConvolution(width, width), GraphConvolution(width, width)
        self.dropout_rate = dropout_rate

    def forward(self, features: Tensor, graph: Graph) -> Tensor:
        hidden = self.first.convolve(features, graph).relu()
        return self.second.convolve(dropout(hidden, self.dropout_rate, self.training), graph)
