"""A dataclass of arrays as flat named arrays and back, so that prepared data can be hashed and stored."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any, get_args, get_type_hints

import numpy as np
from scipy.sparse import csr_array

_SPARSE_PARTS = ("data", "indices", "indptr", "shape")


def flatten(value: Any, name: str = "") -> dict[str, np.ndarray]:
    if value is None:
        return {}
    if isinstance(value, np.ndarray):
        return {name: value}
    if isinstance(value, csr_array):
        return {f"{name}.{part}": np.asarray(getattr(value, part)) for part in _SPARSE_PARTS}
    if not is_dataclass(value):
        return {name: np.array([json.dumps(value)], dtype=object)}
    parts = (flatten(getattr(value, each.name), f"{name}.{each.name}") for each in fields(value))
    return {key: array for part in parts for key, array in part.items()}


def unflatten(kind: Any, arrays: Mapping[str, np.ndarray], name: str = "") -> Any:
    if type(None) in get_args(kind):
        kind = get_args(kind)[0]
    if not any(key == name or key.startswith(f"{name}.") for key in arrays):
        return None
    if kind is np.ndarray:
        return arrays[name]
    if kind is csr_array:
        *parts, shape = (arrays[f"{name}.{part}"] for part in _SPARSE_PARTS)
        return csr_array(tuple(part.copy() for part in parts), shape=tuple(shape.tolist()))
    if not is_dataclass(kind):
        value = json.loads(arrays[name][0])
        return tuple(value) if isinstance(value, list) else value
    hints = get_type_hints(kind)
    values = {each.name: unflatten(hints[each.name], arrays, f"{name}.{each.name}") for each in fields(kind)}
    # A field that is newer than the arrays keeps its default.
    absent = {each.name for each in fields(kind) if values[each.name] is None and each.default is not MISSING}
    return kind(**{key: value for key, value in values.items() if key not in absent})  # type: ignore[operator]


def array_hash(arrays: Mapping[str, np.ndarray]) -> str:
    found = hashlib.sha256()
    for name, values in sorted(arrays.items()):
        found.update(repr((name, values.shape)).encode())
        if values.dtype.kind in "OU":
            found.update(json.dumps(values.tolist()).encode())
        else:
            # SciPy picks the width of its indices.
            found.update(np.ascontiguousarray(values, np.int64 if values.dtype.kind == "i" else None).data)
    return found.hexdigest()[:16]
