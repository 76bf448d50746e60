"""An epoch of TGN on TGB's Wikipedia task, beside the same model from PyG's and from tgm-lib's own classes.

python benchmarks/tgn.py      # the last needs `pip install tgm-lib`

PyG's also runs under the evaluator, as `--model benchmarks/tgn.py:PyGExample`. Both peers have the settings
of their examples, with one constant in place of the edge features.
"""

import torch
from timing import side_by_side
from torch import nn
from torch.nn.functional import softplus
from torch_geometric.nn import TGNMemory, TransformerConv
from torch_geometric.nn.models.tgn import IdentityMessage, LastAggregator, LastNeighborLoader

import harness
from harness.model import Model, Scorer, TrainingConfig

WIDTH, NEIGHBOURS, BATCH = 100, 10, 200
USERS, VERTICES = 8228, 9228
"""Room for all of Wikipedia's."""
TASK = {"folds": 1, "period_share": 0.15, "refit": False, "step": 200}


class ExampleConfig(TrainingConfig):
    epochs: int = 30
    patience: int = 5
    eval_every: int = 1
    lr: float = 0.0001


class Peer(Model):
    Config = ExampleConfig

    def __init__(self, config, view):
        super().__init__(config, view)
        self.left, self.right, self.last = (
            nn.Linear(WIDTH, WIDTH),
            nn.Linear(WIDTH, WIDTH),
            nn.Linear(WIDTH, 1),
        )
        self.origin = view.events.times[0]
        self.sources, self.targets, self.seconds = self.columns(view.events)
        self.build()
        self.optimiser = torch.optim.Adam(self.parameters(), config.lr)

    def columns(self, events):
        return events.users, events.items + USERS, (events.times - self.origin) // 10**9

    def logits(self, users, items):
        return self.last((self.left(users) + self.right(items)).relu())[..., 0]

    def learn(self, users, items, negatives):
        loss = (softplus(-self.logits(users, items)) + softplus(self.logits(users, negatives))).mean()
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        self.store.detach()
        return loss.detach()

    def scorer(self):
        raise NotImplementedError


class PyGExample(Peer):
    def build(self):
        self.store = TGNMemory(VERTICES, 1, WIDTH, WIDTH, IdentityMessage(1, WIDTH, WIDTH), LastAggregator())
        self.convolution = TransformerConv(WIDTH, WIDTH // 2, heads=2, dropout=0.1, edge_dim=WIDTH + 1)
        self.recent = LastNeighborLoader(VERTICES, NEIGHBOURS)

    def embed(self, vertices, seconds):
        needed, edges, events = self.recent(vertices.unique())
        states, updated = self.store(needed)
        ages = self.store.time_enc((updated[edges[0]] - seconds[events]).float())
        embeddings = self.convolution(states, edges, torch.cat([ages, torch.zeros(len(ages), 1)], dim=1))
        return embeddings[torch.searchsorted(needed, vertices)]

    def take_in(self, sources, targets, seconds):
        self.store.update_state(sources, targets, seconds, torch.zeros(len(sources), 1))
        self.recent.insert(sources, targets)

    def batches(self, *columns):
        return zip(*(each.split(BATCH) for each in columns), strict=True) if len(columns[0]) else ()

    def train_epoch(self):
        self.store.reset_state()
        self.recent.reset_state()
        for sources, targets, seconds in self.batches(self.sources, self.targets, self.seconds):
            negatives = USERS + torch.randint(self.view.n_items, sources.shape)
            embeddings = self.embed(torch.stack([sources, targets, negatives]), self.seconds)
            self.take_in(sources, targets, seconds)
            loss = self.learn(*embeddings)
        return {"loss": loss}

    def scorer(self):
        return PyGScorer(self)


class PyGScorer(Scorer):
    def __init__(self, model):
        self.model, self.seconds = model, model.seconds[:0]
        model.store.reset_state()
        model.recent.reset_state()
        self.observe(model.view.events, model.view)

    def observe(self, events, view):
        self.n_items, columns = view.n_items, self.model.columns(events)
        self.seconds = torch.cat([self.seconds, columns[2]])
        for batch in self.model.batches(*columns):
            self.model.take_in(*batch)

    def block(self, users):
        embeddings = self.model.embed(torch.cat([users, USERS + torch.arange(self.n_items)]), self.seconds)
        items = embeddings[len(users) :]
        return torch.cat(
            [self.model.logits(part[:, None], items) for part in embeddings[: len(users)].split(32)]
        )


class TGMLib(Peer):
    def build(self):
        from tgm import DGraph
        from tgm.data import DGData, DGDataLoader
        from tgm.hooks import DeduplicationHook, HookManager, NegativeEdgeSamplerHook, RecencyNeighborHook
        from tgm.nn.encoder import tgn

        message = tgn.IdentityMessage(1, WIDTH, WIDTH)
        self.store = tgn.TGNMemory(VERTICES, 1, WIDTH, WIDTH, message, tgn.LastAggregator())
        self.convolution = tgn.GraphAttentionEmbedding(WIDTH, WIDTH, 1, self.store.time_enc)
        ends = torch.stack([self.sources, self.targets], dim=1).int()
        graph = DGraph(DGData.from_raw(self.seconds, ends, torch.zeros(len(ends), 1)))
        self.hooks = HookManager(keys=["train"])
        seeds = ["edge_src", "edge_dst", "neg"], ["edge_time", "edge_time", "neg_time"]
        self.hooks.register("train", NegativeEdgeSamplerHook(USERS, USERS + self.view.n_items))
        self.hooks.register("train", RecencyNeighborHook(VERTICES, [NEIGHBOURS], *seeds))
        self.hooks.register("train", DeduplicationHook())
        self.loader = DGDataLoader(graph, BATCH, hook_manager=self.hooks)

    def train_epoch(self):
        self.store.reset_state()
        self.hooks.reset_state()
        with self.hooks.activate("train"):
            for batch in self.loader:
                seeds = torch.cat([batch.edge_src, batch.edge_dst, batch.neg])
                neighbours = batch.nbr_nids[0].flatten()
                is_there = neighbours >= 0
                edges = torch.stack([neighbours, seeds.repeat_interleave(NEIGHBOURS)])[:, is_there]
                embeddings = self.convolution(
                    *self.store(batch.unique_nids.long()),
                    batch.global_to_local(edges).long(),
                    batch.nbr_edge_time[0].flatten()[is_there],
                    batch.nbr_edge_x[0].flatten(0, 1)[is_there],
                )
                self.store.update_state(
                    batch.edge_src.long(), batch.edge_dst.long(), batch.edge_time, batch.edge_x
                )
                loss = self.learn(*embeddings[batch.global_to_local(seeds)].chunk(3))
        return {"loss": loss}


def main():
    from importlib.util import find_spec

    from harness.baselines.tgn import TGN, TGNConfig
    from harness.kernels.allocator import keep_freed_memory

    torch.set_num_threads(1)
    keep_freed_memory()
    view = harness.load_split("wikipedia", protocol="live", settings=TASK).view()
    models = [TGN(TGNConfig(), view), PyGExample(ExampleConfig(), view)]
    if find_spec("tgm"):
        models.append(TGMLib(ExampleConfig(), view))
    seconds = side_by_side(*(model.train_epoch for model in models), rounds=3, warm_ups=0)
    for model, each in zip(models, seconds, strict=True):
        print(f"{type(model).__name__}: {each:.1f} CPU seconds an epoch, {each / seconds[0]:.2f} times ours")


if __name__ == "__main__":
    main()
