"""A trained model as safetensors, with what is needed to take it up again."""

import json
from dataclasses import dataclass
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

State = dict[str, Any]
PROBE, NOTES = "harness:probe", "harness:notes"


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
        return save({name: each.detach().cpu().contiguous().clone() for name, each in tensors.items()})

    @classmethod
    def from_bytes(cls, content: bytes) -> "Weights | None":
        try:
            tensors = load(content)
        except SafetensorError:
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
