"""A log's counts, as FairDGE's Table 2 gives them."""

from typing import Any

import pandas as pd

from harness.data.log import Log

# From FairDGE (Li et al., KDD 2024), Table 2.
PUBLISHED_COUNTS = {
    "amazon-books": {"users": 4_054, "items": 17_651, "interactions": 72_317},
    "movielens": {"users": 2_342, "items": 5_579, "interactions": 477_419},
    "goodreads": {"users": 16_701, "items": 20_823, "interactions": 1_084_781},
}
CLOSE = 0.01


def describe_log(log: Log) -> dict[str, Any]:
    """Plain values, ready for JSON. `published` holds the paper's counts where the data set is its own."""
    events = log.events
    published = PUBLISHED_COUNTS.get(log.published_as or "")
    pairs = len(events) - int(events.duplicated(["user", "item"]).sum())
    graph = _graph(events["user"].nunique(), events["item"].nunique(), pairs) | {"interactions": len(events)}
    if log.shared_vertices:
        vertices = pd.concat([events["user"], events["item"]]).nunique()
        graph |= {"vertices": vertices, "density": pairs / (vertices * (vertices - 1))}
    return {
        "generated": log.generated,
        "files": list(log.files),
        "columns": log.columns,
        "columns_left": list(log.columns_left),
        "rows": log.rows,
        **graph,
        "shared_vertices": log.shared_vertices,
        "self_loops": log.self_loops,
        "first_time": _iso(events["time"].min()) if log.has_times else None,
        "last_time": _iso(events["time"].max()) if log.has_times else None,
        "rated": int(events["rating"].notna().sum()) if "rating" in events else 0,
        "dropped": dict(log.dropped),
        "fingerprint": log.fingerprint,
        "published": _graph(**published) if published else None,
    }


def size_note(published_as: str | None, users: int, items: int) -> str | None:
    """Where a data set has the paper's dates, and not its graph."""
    counts = PUBLISHED_COUNTS.get(published_as or "")
    if not counts or (abs(users / counts["users"] - 1) < CLOSE and abs(items / counts["items"] - 1) < CLOSE):
        return None
    note = (
        f"This is not the FairDGE paper's graph: it has {users:,} users and {items:,} items, and the "
        f"paper's Table 2 {counts['users']:,} and {counts['items']:,}."
    )
    return f"{note} The data set fairdge-release is that graph." if published_as == "movielens" else note


def _graph(users: int, items: int, interactions: int) -> dict[str, float]:
    return {
        "interactions": interactions,
        "users": users,
        "items": items,
        "vertices": users + items,
        "density": interactions / (users * items),
    }


def _iso(nanoseconds: int) -> str:
    return pd.Timestamp(int(nanoseconds), unit="ns", tz="UTC").isoformat()
