"""FairDGE: Li, Yang, Cao and co-authors, Toward Structure Fairness in Dynamic Graph Embedding, KDD 2024.

Equation numbers are the paper's. docs/fairdge.md lists where this departs from it.
"""

from functools import cached_property
from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from harness.errors import ImpossiblePairing
from harness.kernels.gru import KEPT_BYTES, KEPT_WIDTHS
from harness.kernels.linear import linear
from harness.layers.gcn import TwoLayerGCN
from harness.model import Losses, Pairs, Part, adam, take_step
from harness.models.fairdge_backbone import plug_in, require_driven
from harness.models.fairdge_networks import DegreeTrend, GroupContrast, StructuralEvolution
from harness.tasks.ranking.training_data import TrainingData
from harness.tasks.ranking.view import FairGroups, RankingView
from harness.two_rates import TwoRateConfig, TwoRateEncoder

OWN_BACKBONE = "gcn-gru"


class FairDGEConfig(TwoRateConfig):
    epochs: int = Field(default=300, ge=1)
    lr: float = Field(default=0.005, gt=0)
    id_lr: float | None = Field(default=0.3, gt=0)
    temperature: float = Field(default=0.12, gt=0)
    gamma1: float = Field(default=1.0, ge=0)
    """The weight of the link loss."""
    gamma2: float = Field(default=0.003, ge=0)
    """The weight of the group classifier's loss; 0 switches it off."""
    gamma3: float = Field(default=0.003, ge=0)
    """The weight of the contrastive loss; 0 switches it off."""
    gamma4: float = Field(default=0.25, ge=0)
    """The weight of the fairness loss; 0 switches it off."""
    penalty: float = Field(default=1e-7, ge=0)
    """The weight of the parameters' L1 norm plus squared L2 norm."""
    fair_groups: FairGroups = "trend"
    """Whose losses are evened out: the protected item group's and its reference's (T2H and SfH), the head's
    and the tail's by `degree`, or the protected `users`' and the others'."""
    tau: float = Field(default=0.5, gt=0)
    """The temperature of the contrastive loss."""
    contrast_negatives: int = Field(default=8, ge=1, le=256)
    """Items of the other groups that each item is contrasted with."""
    degree_trend: bool = True
    """Whether the embedding includes the trend of the vertex's degree."""
    degree_layers: int = Field(default=3, ge=1, le=8)
    """Layers of the degree trend's GRU."""
    backbone: str = OWN_BACKBONE
    """What embeds the structure: a GCN on each snapshot and a GRU, or any encoder's name or file.py:Class.
    Its own settings are `backbone.NAME`."""
    structure_gru: bool = True
    """False replaces the gcn-gru backbone with a GCN on the union of the snapshots."""
    structure_layers: int = Field(default=1, ge=1, le=8)
    """Layers of the gcn-gru backbone's GRU."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """Between the GCN's two layers."""
    sliding_windows: int = Field(default=1, ge=1)
    """Cut the snapshots into this many runs, start the GRUs afresh in each, and average the results."""
    skip: float = Field(default=0.0, ge=0)
    """Above 0, the embedding is the backbone's plus this multiple of the fused one."""


class FairDGE(TwoRateEncoder):
    """Degree trend and structure, fused, and trained on links, groups, contrast and fairness together."""

    Config = FairDGEConfig
    config: FairDGEConfig
    needs_snapshots = True
    has_fair_loss = True
    trade_off: ClassVar[tuple[str, ...]] = ("gamma1", "gamma4", "fair_groups")

    def __init__(self, config: FairDGEConfig, view: RankingView, backbone: Part | None = None) -> None:
        super().__init__(config, view)
        width, self.part = config.width, backbone
        if backbone is not None:
            del self.ids  # The backbone has its own.
            self.backbone, width = plug_in(backbone, config, view)
        elif config.structure_gru:
            self.evolution = StructuralEvolution(
                view.snapshots, config.sliding_windows, width, config.structure_layers, config.dropout
            )
        else:
            self.static = TwoLayerGCN(width, config.dropout)
        if config.degree_trend:
            self.trend = DegreeTrend(view.snapshots, config.sliding_windows, width, config.degree_layers)
        self.fusion = nn.Linear(2 * width if config.degree_trend else width, width)
        if config.gamma2:
            self.classifier = nn.Sequential(
                nn.Linear(width, width), nn.ReLU(), nn.Linear(width, len(view.item_groups.names))
            )
        if config.gamma3:
            self.contrast = GroupContrast(view.groups, config.contrast_negatives, config.tau)

    def built_on(self, view: RankingView) -> "FairDGE":
        return type(self)(self.config, view, self.part)

    @cached_property
    def optimiser(self) -> torch.optim.Optimizer:
        if self.part is None:
            return super().optimiser
        require_driven(self.part, self.config, self.view)
        config, given = self.config, self.part.settings
        lr, decay = given.get("lr", config.lr), given.get("weight_decay", config.weight_decay)
        own = [each for name, each in self.named_parameters() if not name.startswith("backbone.")]
        optimiser = adam(own, config.lr, config.weight_decay)
        layers = dict(self.backbone.named_parameters())
        ids = [layers.pop("ids")] if "ids" in layers else []
        # Where the id table is all that it has, that is what its `lr` is for.
        id_lr = given.get("id_lr") or (None if layers else given.get("lr")) or config.id_lr or lr
        for parameters, rate in ((ids, id_lr), (list(layers.values()), lr)):
            optimiser.add_param_group({"params": parameters, "lr": rate, "weight_decay": decay})
        return optimiser

    def epoch_edges(self) -> Pairs:
        return self.backbone.epoch_edges() if self.part else self.view.edges

    def structure(self) -> Tensor:
        """Eq. 4."""
        if self.config.backbone != OWN_BACKBONE:
            return self.backbone.encode()
        if self.config.structure_gru:
            return self.evolution(self.ids)
        return self.static(self.ids, self.view.graph)

    def encode(self) -> Tensor:
        """Eq. 5."""
        structure = self.structure()
        parts = torch.cat([self.trend(), structure], dim=1) if self.config.degree_trend else structure
        fused = linear(parts, self.fusion.weight, self.fusion.bias)
        return structure + self.config.skip * fused if self.config.skip else fused

    def losses(self) -> dict[str, Tensor]:
        """The losses that are switched on (Eq. 8–11), and under `loss` their weighted sum (Eq. 12)."""
        config, view = self.config, self.view
        embeddings = self.encode()
        items = embeddings[view.first_item :]
        links = view.score_links(self.decode(embeddings))
        losses = {"link": view.loss(links)}
        if config.gamma2:
            losses["class"] = cross_entropy(self.classifier(items), view.groups)
        if config.gamma3:
            losses["contrast"] = self.contrast.loss(items, self.contrast.draw())
        if config.gamma4:
            losses["fair"] = view.fairness_gap(links, config.fair_groups)
        weights = {
            "link": config.gamma1,
            "class": config.gamma2,
            "contrast": config.gamma3,
            "fair": config.gamma4,
        }
        theta = torch.cat([parameter.flatten() for parameter in self.parameters()])
        penalty = config.penalty * (theta.abs().sum() + theta.square().sum())
        return {"loss": sum((weights[name] * loss for name, loss in losses.items()), penalty), **losses}

    def train_step(self) -> Losses:
        losses = self.losses()
        take_step(self.optimiser, losses["loss"])
        return {name: loss.detach() for name, loss in losses.items()}

    @classmethod
    def uses(cls, config: FairDGEConfig) -> tuple[str, ...]:
        return () if config.backbone == OWN_BACKBONE else (config.backbone,)

    @classmethod
    def check(cls, config: FairDGEConfig, data: TrainingData) -> None:
        if cls.uses(config) and not config.structure_gru:
            raise ImpossiblePairing(
                f"structure_gru=false removes the GRU of the {OWN_BACKBONE} backbone, and the backbone is "
                f"{config.backbone}. Leave structure_gru alone, or set backbone={OWN_BACKBONE}"
            )
        if _gru_layers(config):
            data.require_snapshots()
            if config.sliding_windows > data.n_snapshots:
                raise ImpossiblePairing(
                    f"{config.sliding_windows} sliding windows need as many snapshots, and there are "
                    f"{data.n_snapshots}. Lower sliding_windows or raise snapshots"
                )
        if config.gamma2 or config.gamma3:
            data.require_groups()
        if config.gamma4:
            data.require_fair_groups(config.fair_groups)

    @classmethod
    def memory(cls, config: FairDGEConfig, data: TrainingData) -> int:
        table = 4 * data.n_vertices * config.width
        steps = max(data.n_snapshots, 1)
        kept = min(KEPT_WIDTHS * table * steps * _gru_layers(config), 2 * config.sliding_windows * KEPT_BYTES)
        return table * (30 + 10 * steps) + kept + 400 * data.n_edges * (steps if data.cumulative else 1)


class FairDGEPaperConfig(FairDGEConfig):
    epochs: int = Field(default=400, ge=1)
    patience: int = Field(default=0, ge=0)
    lr: float = Field(default=5e-4, gt=0)
    id_lr: float | None = Field(default=None, gt=0)
    temperature: float = Field(default=1.0, gt=0)
    gamma1: float = Field(default=0.25, ge=0)
    gamma2: float = Field(default=0.25, ge=0)
    gamma3: float = Field(default=0.25, ge=0)
    gamma4: float = Field(default=0.25, ge=0)
    structure_layers: int = Field(default=3, ge=1, le=8)


class FairDGEPaper(FairDGE):
    """FairDGE with the paper's equations and weights taken literally."""

    Config = FairDGEPaperConfig
    trade_off = (*FairDGE.trade_off, "gamma2", "gamma3")


class FairDGELightGCNConfig(FairDGEConfig):
    lr: float = Field(default=0.05, gt=0)
    id_lr: float | None = Field(default=None, gt=0)
    init_scale: float = Field(default=0.1, gt=0)
    decoder: Literal["distance", "dot"] = "dot"
    backbone: str = "lightgcn"
    skip: float = Field(default=0.1, ge=0)
    layers: int = Field(default=3, ge=1, le=16)
    """LightGCN's rounds of propagation."""


class FairDGELightGCN(FairDGE):
    """Our variant: the degree trend and all four losses on LightGCN, with a skip connection."""

    Config = FairDGELightGCNConfig


def _gru_layers(config: FairDGEConfig) -> int:
    layers = config.degree_layers if config.degree_trend else 0
    if config.backbone == OWN_BACKBONE and config.structure_gru:
        layers += config.structure_layers
    return layers
