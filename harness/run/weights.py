"""A trained model as safetensors, with what is needed to take it up again."""

import json
import zlib
from dataclasses import dataclass
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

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
