"""GCN and FairDGE on stock layers: GCNConv on edge lists, nn.GRU, torch's dropout and gathered scores.

Under one seed each starts from the same weights as our model, and it uses the same sampler and optimiser.
"""

import torch
from torch import nn
from torch.nn.functional import dropout
from torch_geometric.nn import GCNConv

from harness.baselines.gcn import GCN
from harness.model import Scorer
from harness.models.fairdge import FairDGE


class GatheredScorer(Scorer):
    def __init__(self, embeddings, n_users, config):
        self.config = config
        if config.decoder == "distance":
            embeddings = embeddings / embeddings.norm(dim=1, keepdim=True).clamp(min=1)
        self.users, self.items = embeddings[:n_users], embeddings[n_users:]

    def pairs(self, pairs):
        users, items = self.users.index_select(0, pairs.users), self.items.index_select(0, pairs.items)
        if self.config.decoder == "dot":
            return (users * items).sum(dim=1)
        return (self.config.radius - (users - items).square().sum(dim=1)) / self.config.temperature

    def block(self, users):
        raise NotImplementedError("Only training is timed")


class StockLayers(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.rate = ours.dropout_rate
        self.first, self.second = (GCNConv(ours.first.in_features, ours.first.out_features) for _ in range(2))
        for stock, layer in ((self.first, ours.first), (self.second, ours.second)):
            stock.lin.weight, stock.bias = layer.weight, layer.bias

    def forward(self, features, graph):
        hidden = dropout(self.first(features, graph.edge_index).relu(), self.rate, self.training)
        return self.second(hidden, graph.edge_index)


class StockGCN(GCN):
    def __init__(self, config, view):
        super().__init__(config, view)
        self.network = StockLayers(self.network)

    def decode(self, embeddings):
        return GatheredScorer(embeddings, self.view.n_users, self.config)


class StockFairDGE(FairDGE):
    def __init__(self, config, view):
        super().__init__(config, view)
        self.layers = StockLayers(self.evolution.gcn)

    def encode(self):
        degrees = self.trend.windows[0].values
        long_term, _ = self.trend.long_term(degrees.T[..., None].repeat(1, 1, self.config.width))
        short_term = self.trend.short_term(degrees[:, None])
        snapshots = torch.stack([self.layers(self.ids, graph) for graph in self.view.snapshots])
        structure = self.evolution.gru(snapshots)[1][-1]
        fused = self.fusion(torch.cat([(long_term[-1] + short_term[..., -1]) / 2, structure], dim=1))
        return structure + self.config.skip * fused if self.config.skip else fused

    def decode(self, embeddings):
        return GatheredScorer(embeddings, self.view.n_users, self.config)
