"""Turn a name, a path, a frame or a PyG `TemporalData` into a `Log`."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from harness.data.generator import demo_log
from harness.data.log import HELD_OUT_AGAIN, REPEATED, SELF_LOOP, Log
from harness.data.named.downloads import cached_log, data_folder, fetch, find_copy
from harness.data.named.sets import DEMO, NAMED_SETS, NamedSet
from harness.data.names import END_NAMES, normalise_name
from harness.data.readers.events import nothing_left, read_log
from harness.data.readers.folders import MOVIELENS_LOGS, find_log, find_parts
from harness.data.readers.groups import read_groups
from harness.data.spec import FILTERS, ReadSettings
from harness.data.summary import size_note
from harness.errors import InputError, unknown_name
from harness.messages import note, slow_step

# The papers' data, known by its number of events and its fingerprint wherever it lies.
_PUBLISHED = {477_419: ("3a8e5ad6c903ee6d", "movielens"), 100_000: ("a4b3be5f7fb2e0a2", "ml-100k")}
CACHED_FROM = 20
"""Megabytes."""


def load_log(source: Any, settings: ReadSettings | None = None, *, name: str | None = None) -> Log:
    """Read and filter a named data set, a file, a folder, a pandas frame or a PyG `TemporalData`.

    A named set that is not on this machine is downloaded, unless `HARNESS_OFFLINE=1`.
    """
    settings = settings or ReadSettings()
    try:
        with slow_step(f"Reading {source if isinstance(source, str | os.PathLike) else 'the events'}"):
            log = _load(source, settings)
    except OSError as error:
        raise InputError(f"Cannot read the data: {error}") from None
    log = replace(log, name=name or log.name)
    if log.events.empty:
        raise nothing_left(log.name, log.dropped)
    for role in ("user", "item", "time"):
        if count := log.dropped.get(f"missing {role}"):
            note(f"{log.name}: dropped {count:,} of {log.rows:,} rows for a missing {role}.")
    is_named = isinstance(source, str) and source in NAMED_SETS
    if log.shared_vertices and not (settings.vertices or is_named):
        note(
            f"{log.name}: {log.columns['user']} and {log.columns['item']} share ids, so they are one set of "
            f"vertices, without its {log.self_loops:,} self-loops. --set vertices=separate keeps them apart."
        )
    fingerprint, published_as = _PUBLISHED.get(len(log.events), (None, None))
    if fingerprint and not log.published_as and log.fingerprint == fingerprint:
        return replace(log, published_as=published_as)
    return log


def log_name(source: object) -> str:
    """What results call the log of a source."""
    if not isinstance(source, str | os.PathLike):
        return "frame"
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if path.is_dir() and not find_parts(path):
        return path.name
    if path.name in MOVIELENS_LOGS:
        return path.parent.name
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def dataset_names() -> list[str]:
    """The named sets, and the folders of `HARNESS_DATA_DIR`."""
    folders = data_folder().glob("[!.]*/") if os.environ.get("HARNESS_DATA_DIR") else ()
    return sorted({DEMO, *NAMED_SETS, *(folder.name for folder in folders)})


def _load(source: Any, settings: ReadSettings) -> Log:
    if isinstance(source, str) and (source == DEMO or source in NAMED_SETS):
        if Path(source).exists() and Path(source).resolve() != (data_folder() / source).resolve():
            note(f"Using the named data set {source}. For the one in this folder, pass ./{source}.")
        return _load_demo(settings) if source == DEMO else _load_named(NAMED_SETS[source], settings)
    if isinstance(source, str | os.PathLike):
        return _load_path(_find_path(os.fspath(source)), settings)
    if any(kind.__name__ == "TemporalData" for kind in type(source).__mro__):
        source = _temporal_frame(source)
    if not isinstance(source, pd.DataFrame):
        raise InputError(
            f"Expected a name, a path, a pandas frame or a TemporalData, not {type(source).__name__}."
        )
    return _read(log_name(source), {"": source}, settings)


def _find_path(source: str) -> Path:
    if "://" in source:
        raise InputError(f"{source} is an address. Download the file and pass its path.")
    path = Path(os.path.expanduser(source))
    if source and path.exists():
        return path
    is_bare = path.name == source
    if source and is_bare and (data_folder() / source).is_dir():
        return data_folder() / source
    if is_bare and not path.suffix:
        raise unknown_name("data set or path", source, dataset_names())
    raise InputError(f"{path} does not exist. Pass a file, a folder or one of {', '.join(dataset_names())}.")


def _load_path(path: Path, settings: ReadSettings) -> Log:
    absolute = Path(os.path.abspath(path))
    files = find_log(path) if path.is_dir() else {"": path}
    folder = absolute.parent if files.get("") == path else absolute
    groups = files.pop("groups", None)
    log = replace(_read(log_name(path), files, settings), folder=folder)
    if groups:
        members = read_groups(groups, "item", settings, "--encoding ")
        log = replace(log, groups=members, files=[*log.files, str(groups)])
    return log


def _load_named(named: NamedSet, given: ReadSettings) -> Log:
    if copy := find_copy(named):
        log = _load_path(
            copy, given.model_copy(update={"vertices": given.vertices or named.defaults.vertices})
        )
        if log.rows != named.copy_rows:
            note(f"{copy} has {log.rows:,} rows, but a copy of {named.name} should have {named.copy_rows:,}.")
        return log
    # Its layout is fixed, so --columns and the like are meant for another file of the same command.
    overrides = given.model_dump(include=FILTERS, exclude_none=True)
    settings = ReadSettings.parse(named.defaults.model_dump() | overrides, named.name)
    files = fetch(named.name)
    path, has_window = next(iter(files.values())), named.defaults.window != (None, None)
    # The k-core is taken after the cache, so trying another k reads nothing again.
    uncut = settings.model_copy(update={"k_core": None})

    def read() -> Log:
        log = _read_rows(named.name, files, uncut)
        return replace(log, events=named.finish(log.events)) if named.finish else log

    log = _filter(cached_log(path, uncut, read) if named.megabytes >= CACHED_FROM else read(), settings)
    if named.rows and log.rows != named.rows:
        note(f"{path} has {log.rows:,} rows, but the publisher's {named.name} has {named.rows:,}.")
    # FairDGE states its date windows but no other filter. The other sets are published whole.
    is_whole = settings == named.defaults or not log.dropped
    is_published = settings.window == named.defaults.window and (has_window or is_whole)
    if has_window and (mismatch := size_note(named.published_as, *log.events[["user", "item"]].nunique())):
        note(f"{named.name}: {mismatch}")
    return replace(
        log,
        snapshots=named.snapshots,
        folder=path.parent.absolute(),
        published_as=named.published_as if is_published and not log.shared_vertices else None,
    )


def _load_demo(settings: ReadSettings) -> Log:
    log = demo_log()
    if not (filters := settings.model_dump(include=FILTERS, exclude_none=True)):
        return log
    filtered = _read(DEMO, {"": log.events}, ReadSettings(time_format="ns", **filters))
    return replace(filtered, generated=True, snapshots=log.snapshots)


def _temporal_frame(data: Any) -> pd.DataFrame:
    columns: dict[str, Any] = {key: getattr(data, key, None) for key in ("src", "dst", "t")}
    if any(tensor is None or tensor.shape != (len(columns["src"]),) for tensor in columns.values()):
        raise InputError("A TemporalData needs src, dst and t, each with one value an event.")
    return pd.DataFrame({key: tensor.numpy(force=True) for key, tensor in columns.items()})


def _read(name: str, sources: Mapping[str, Path | pd.DataFrame], settings: ReadSettings) -> Log:
    return _filter(_read_rows(name, sources, settings), settings)


def _read_rows(name: str, sources: Mapping[str, Path | pd.DataFrame], settings: ReadSettings) -> Log:
    filters = (*settings.window, settings.min_rating)
    if "train" in sources and (filters != (None, None, None) or (settings.k_core or 1) > 1):
        raise InputError(
            f"{name} is a ready-made split, which is used as given. Remove start, end, min_rating and k_core."
        )
    return read_log(name, sources, settings)


def _filter(log: Log, settings: ReadSettings) -> Log:
    return keep_core(set_repeats_aside(settle_vertices(log, settings.vertices)), settings.k_core)


def settle_vertices(log: Log, vertices: str | None) -> Log:
    """With one set of vertices and no self-loops, if that is asked for or is what the columns say."""
    users, items = log.events["user"], log.events["item"]
    has_ends = all(normalise_name(log.columns.get(role, "")) in END_NAMES[role] for role in END_NAMES)
    if not (vertices == "shared" if vertices else has_ends and users.isin(items.unique()).any()):
        return log
    rows = np.flatnonzero(users != items)
    return replace(_keep(log, rows, {SELF_LOOP: len(users) - len(rows)}), shared_vertices=True)


def set_repeats_aside(log: Log) -> Log:
    """Each pair's earliest event, in an order that does not depend on the order of the rows.

    Of events at the same time, the one with the lowest rating stays. Of a ready-made split's parts, the
    earliest keeps the pair.
    """
    events = log.events
    parts = pd.factorize(events["part"])[0] if "part" in events else np.zeros(len(events), dtype=np.int8)
    keys = events.assign(part=parts).filter(["user", "item", "part", "order", "time", "rating"])
    table = pa.Table.from_pandas(keys, preserve_index=False)
    order = pc.sort_indices(table, [(name, "ascending") for name in keys]).to_numpy().astype(np.int64)
    is_new = _changes(events["user"].array.take(order)) | _changes(events["item"].array.take(order))
    first = order[is_new]
    first = first[np.lexsort([keys[name].to_numpy()[first] for name in ("time", "part") if name in keys])]
    held_out = int((_changes(parts[order]) & ~is_new).sum())
    kept = _keep(log, first, {REPEATED: len(events) - len(first) - held_out, HELD_OUT_AGAIN: held_out})
    # A row with the pair and the time of another is a duplicate, and no event.
    moment = next(name for name in ("time", "order", "part") if name in keys)
    is_later = _changes(keys[moment].to_numpy()[order])
    if not log.has_times:
        is_later |= _changes(parts[order])
    repeats = order[is_later & ~is_new]
    return replace(kept, repeats=log.taking(repeats) if len(repeats) else None)


def keep_core(log: Log, k: int | None) -> Log:
    """The largest part of the log in which every vertex is in `k` pairs or more."""
    if k is None or k == 1:
        return log
    ends, ids = pd.factorize(pd.concat([log.events["user"], log.events["item"]]))
    ends, rows = ends.reshape(2, -1), np.arange(len(log.events))
    ends[1] += 0 if log.shared_vertices else len(ids)
    while not (strong := (np.bincount(ends.ravel())[ends] >= k).all(axis=0)).all():
        rows, ends = rows[strong], ends[:, strong]
    core = _keep(log, rows, {f"outside the {k}-core": len(log.events) - len(rows)})
    if log.repeats is None:
        return core
    inside, again = (pd.MultiIndex.from_frame(each.events[["user", "item"]]) for each in (core, log.repeats))
    repeats = np.flatnonzero(again.isin(inside))
    return replace(core, repeats=log.repeats.taking(repeats) if len(repeats) else None)


def _changes(values: np.ndarray) -> np.ndarray:
    """Whether each value differs from the one before it."""
    return np.r_[True, np.asarray(values[1:] != values[:-1])][: len(values)]


def _keep(log: Log, rows: np.ndarray, reasons: dict[str, int]) -> Log:
    dropped = Counter(log.dropped) + Counter(reasons)
    return replace(log.taking(rows), dropped=dict(dropped))
