"""Another encoder in the place of FairDGE's own structure branch."""

import copy
from typing import Any

import torch

from harness.model import Encoder, Part, RankingView, Settings, own_random_numbers

SHARED_SETTINGS = ("width", "init_scale", "dropout", "layers")
"""What a backbone takes from FairDGE's settings, unless it is given its own."""


def plug_in(part: Part, config: Settings, view: RankingView) -> tuple[Any, int]:
    """The backbone, and the width of its embeddings, which need not be its `width`."""
    encoder = _built(part, config, view)
    with torch.no_grad():
        width = encoder.eval().encode().shape[1]
    return encoder.train(), width


def require_driven(part: Part, config: Settings, view: RankingView) -> None:
    """Refuse a backbone whose own training moves a state that `epoch_edges` and `encode` leave still."""
    kind: Any = part.kind
    trains_itself = any(
        getattr(kind, name, None) is not getattr(Encoder, name) for name in ("train_epoch", "train_step")
    )
    if not trains_itself or kind.epoch_edges is not Encoder.epoch_edges:
        return
    twins = []
    for _ in range(2):
        with own_random_numbers(view.device):
            twins.append(_built(part, config, copy.copy(view)))
    trained, driven = twins
    with own_random_numbers(view.device):
        trained.train_epoch()
        before = {name: each.clone() for name, each in driven.named_buffers()}
        driven.encode()
    # Such as a batch norm's statistics.
    moved = {
        name
        for name, each in driven.named_buffers()
        if each.layout == torch.strided and not torch.equal(each, before[name])
    }
    learned = moved | dict(trained.named_parameters()).keys()
    driven.load_state_dict(
        {name: each for name, each in trained.state_dict().items() if name in learned}, strict=False
    )
    with torch.no_grad():
        first, second = (each.eval().encode() for each in twins)
    if not torch.allclose(first, second, atol=1e-5):
        raise TypeError(
            f"the backbone {kind.__name__} has a state that only its own training moves, and FairDGE does "
            "not call that. Move the state in epoch_edges(), which is called once an epoch"
        )


def _built(part: Part, config: Settings, view: RankingView) -> Any:
    own = part.kind.Config
    shared = {key: value for key, value in config if key in SHARED_SETTINGS and key in own.model_fields}
    return part.kind(own.parse(shared | dict(part.settings), part.kind.__name__), view).to(view.device)
