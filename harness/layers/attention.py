"""Graph attention (Veličković et al., ICLR 2018) that never builds an edges-by-width table."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from harness.kernels.linear import linear
from harness.kernels.sparse import RowIndex
from harness.tasks.graph import Graph

SLOPE = 0.2


def heads_divide_width(config: Any) -> Any:
    """A validator for the settings of any attention whose heads share the width."""
    if config.width % config.heads:
        raise ValueError(f"width={config.width} must be a multiple of heads={config.heads}")
    return config


class Neighbourhoods:
    """A graph's edges and self-loops in the order of their targets, indexed from both ends."""

    def __init__(self, graph: Graph) -> None:
        loops = torch.arange(graph.n_vertices, device=graph.edge_index.device).expand(2, -1)
        sources, targets = torch.cat([graph.edge_index, loops], dim=1)
        self.by_target = RowIndex(targets, sources, graph.n_vertices)
        self.sources, self.targets = self.by_target.arrange(sources), self.by_target.arrange(targets)
        self.by_source = RowIndex(self.sources, self.targets, graph.n_vertices)


class GraphAttention(nn.Module):
    """PyG's `GATConv` with concatenated heads."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(width, width)))
        self.source_attention = nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, width // heads)))
        self.target_attention = nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, width // heads)))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, features: Tensor, edges: Neighbourhoods) -> Tensor:
        messages = linear(features, self.weight).unflatten(1, self.source_attention.shape)
        messages = messages.transpose(0, 1).contiguous()
        heads = [
            _Attend.apply(head, head @ source, head @ target, edges)
            for head, source, target in zip(
                messages, self.source_attention, self.target_attention, strict=True
            )
        ]
        return torch.cat(heads, dim=1) + self.bias


def _by_row(values: Tensor, index: RowIndex, reduction: str) -> Tensor:
    return torch.segment_reduce(values, reduction, offsets=index.starts, unsafe=True)


class _Attend(torch.autograd.Function):
    """One head: messages averaged by the softmax of LeakyReLU(source score + target score)."""

    @staticmethod
    def forward(
        context: Any, messages: Tensor, source: Tensor, target: Tensor, edges: Neighbourhoods
    ) -> Tensor:
        logits = source.index_select(0, edges.sources).add_(target.index_select(0, edges.targets))
        logits = leaky_relu(logits, SLOPE, inplace=True)
        weights = (logits - _by_row(logits, edges.by_target, "max").index_select(0, edges.targets)).exp_()
        totals = _by_row(weights, edges.by_target, "sum")[:, None]
        output = edges.by_target.multiply(weights, messages) / totals
        context.save_for_backward(messages, logits, weights, totals, output)
        context.edges = edges
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        messages, logits, weights, totals, output = context.saved_tensors
        by_target, by_source = context.edges.by_target, context.edges.by_source
        gradient = gradient / totals
        # Edge u→v adds slope · weight · gradient[v]·(messages[u] − output[v]) to the scores of both its
        # ends. Summed at either end, that is a sparse product.
        sloped = torch.ops.aten.leaky_relu_backward(weights, logits, SLOPE, True)
        offsets = (gradient * output).sum(dim=1)
        target = (gradient * by_target.multiply(sloped, messages)).sum(dim=1)
        target -= offsets * _by_row(sloped, by_target, "sum")
        sloped = by_source.arrange(sloped)
        source = (messages * by_source.multiply(sloped, gradient)).sum(dim=1)
        source -= by_source.multiply(sloped, offsets[:, None])[:, 0]
        return by_source.multiply(by_source.arrange(weights), gradient), source, target, None
