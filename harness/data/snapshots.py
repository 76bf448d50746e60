"""Cut a training period into windows."""

import numpy as np


def cut_windows(times: np.ndarray, count: int, rule: str | None) -> np.ndarray:
    """Each event's window, for events that are in time order."""
    if rule == "equal-length":
        return equal_length_windows(times, count)
    return equal_count_windows(len(times), count)


def equal_length_windows(times: np.ndarray, count: int) -> np.ndarray:
    """Each event's window. An event on a boundary falls on the later side."""
    first, span = int(times.min()), int(times.max()) - int(times.min())
    # Python integers, because nanoseconds overflow int64 when multiplied and lose digits as floats.
    boundaries = [first - (-span * index // count) for index in range(1, count)]
    return np.searchsorted(np.array(boundaries, dtype=np.int64), times, side="right")


def equal_count_windows(events: int, count: int) -> np.ndarray:
    """Each event's window, for events that are in time order."""
    return np.arange(events) * count // events


def degree_series(vertices: np.ndarray, windows: np.ndarray, n_vertices: int, count: int) -> np.ndarray:
    """A vertices-by-windows table of degrees."""
    cells = vertices.astype(np.int64) * count + windows
    return np.bincount(cells, minlength=n_vertices * count).reshape(n_vertices, count)
