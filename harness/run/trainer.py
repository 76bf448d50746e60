"""One model for one period: built, then trained or restored, and saved as safetensors."""

import copy
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from harness.methods.method import Method
from harness.plan.pruning import Pruning
from harness.run.rebuilding import observing_scorer
from harness.run.training import History, Reporter, Validator, seeded, train, train_and_select
from harness.tasks.base import BEST, Evaluator, Period, Prepared, ViewOptions
from harness.tasks.metric import Metric
from harness.tasks.ranking.training_data import Features

State = dict[str, Any]
PROBE, NOTES, CHECKSUM = "harness:probe", "harness:notes", "harness:checksum"


@dataclass(frozen=True)
class Weights:
    states: dict[str, State]
    """By the prefix of the metrics that each gives. Its tensors are stored under that prefix too."""
    probe: Tensor
    """A few scores under the last of the states."""
    notes: dict[str, Any]

    def to_bytes(self) -> bytes | None:
        """None for a state that holds more than dense tensors."""
        tensors = {
            prefix + name: value for prefix, state in self.states.items() for name, value in state.items()
        }
        if not all(isinstance(each, Tensor) and each.layout == torch.strided for each in tensors.values()):
            return None
        notes = json.dumps(self.notes | {"states": {key: list(state) for key, state in self.states.items()}})
        tensors |= {PROBE: self.probe, NOTES: torch.frombuffer(bytearray(notes.encode()), dtype=torch.uint8)}
        tensors = {name: each.detach().cpu().contiguous().clone() for name, each in tensors.items()}
        return save(tensors | {CHECKSUM: torch.tensor(_checksum(tensors))})

    @classmethod
    def from_bytes(cls, content: bytes) -> "Weights | None":
        """None if they are damaged. Those of 0.2.0 have no checksum."""
        try:
            tensors = load(content)
        except (SafetensorError, KeyError):
            return None
        if CHECKSUM in tensors and int(tensors.pop(CHECKSUM)) != _checksum(tensors):
            return None
        notes = json.loads(tensors[NOTES].numpy().tobytes())
        states = {
            key: {name: tensors[key + name] for name in names} for key, names in notes.pop("states").items()
        }
        return cls(states, tensors[PROBE], notes)

    def matches(self, probe: Tensor) -> bool:
        """Up to the rounding of another machine."""
        tolerance = 1e-4 * float(self.probe.abs().max())
        return probe.shape == self.probe.shape and torch.allclose(probe.cpu(), self.probe, 0, tolerance)


def _checksum(tensors: dict[str, Tensor]) -> int:
    checksum = 0
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(name.encode(), checksum)
        checksum = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum


class Trainer:
    def __init__(
        self,
        method: Method,
        period: Period,
        device: torch.device,
        seed: int,
        repeat: str,
        features: Features | None,
    ) -> None:
        self.method, self.period, self.device, self.history = method, period, device, History()
        identical = repeat == "identical"
        self.seed = 0 if identical else seed
        self.view_options = ViewOptions(method.fair_settings, seed if identical else None, features)
        self.evaluator = method.task.make_evaluator(period, device, features=features)
        self.states: dict[str, State] = {"": {}}
        """The weights to report, by the prefix of their metrics. Empty for a model that does not train."""

    def train(self, epochs: int | None) -> None:
        """A model that does not train is only built."""
        with seeded(self.seed, self.method.is_deterministic):
            self._build()
            if self.method.trains and epochs is not None:
                list(train(self.model, epochs, self.history))
                self.states = {"": copy.deepcopy(self.model.state_dict())}

    def train_and_select(
        self,
        prepared: Prepared,
        own_metric: Metric | None,
        pruning: Pruning | None = None,
        report: Reporter | None = None,
    ) -> None:
        """For as many epochs as validation chooses."""
        with seeded(self.seed):
            self._build()
            validator = Validator(prepared, self.evaluator, own_metric)
            train_and_select(self.model, validator, self.device, self.history, pruning, report)
        selected = self.history.selected_state
        if selected is None or prepared.reports_final_epoch:
            self.states = {"": copy.deepcopy(self.model.state_dict())}
        if selected is not None:
            self.states[BEST if prepared.reports_final_epoch else ""] = selected

    def restore(self, weights: Weights) -> bool:
        """Whether the model now scores as it did when the weights were stored."""
        with seeded(self.seed):
            self._build()
        self.states = weights.states
        try:
            if weights.matches(self.probe()):
                return True
        except (RuntimeError, AttributeError):  # It keeps something outside its state_dict().
            pass
        self.states = {"": {}}
        return False

    def probe(self) -> torch.Tensor:
        with self.scorer(list(self.states)[-1], self.method.is_deterministic) as scorer:
            return self.evaluator.probe(scorer)

    @contextmanager
    def scorer(self, prefix: str = "", deterministic: bool = False) -> Iterator[Any]:
        """Seeded afresh, so that an answer does not depend on what was asked before it."""
        if self.states[prefix]:
            self.model.load_state_dict(self.states[prefix])
        with seeded((self.seed + 2**31) % 2**32, deterministic), torch.no_grad():
            yield observing_scorer(self.model.eval())

    def evaluator_for(self, method: Method) -> Evaluator:
        """With the method's re-ranker, which gets a view of its own."""
        if method.reranker is None:
            return self.evaluator
        reranker = method.build_reranker(self._view(ViewOptions(features=self.view_options.features)))
        return method.task.make_evaluator(self.period, self.device, reranker, self.view_options.features)

    def _build(self) -> None:
        self.model = self.method.build(self._view(self.view_options)).to(self.device)

    def _view(self, view_options: ViewOptions) -> object:
        return self.method.task.make_view(self.period.training, view_options, self.device)
