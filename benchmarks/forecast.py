"""How often the audit's interval for expected demand holds what the next period brings.

    python benchmarks/forecast.py LOG...

Each log is cut at 60, 70, 80 and 90% of its events, and the next period is as long as the last one.
"""

import sys

import pandas as pd

import harness
from harness.data.loading import load_log


def forecasts(name: str) -> pd.DataFrame:
    log = load_log(name)
    events = log.with_repeats().events.sort_values("time").assign(time=lambda e: pd.to_datetime(e["time"]))
    settings = {"vertices": "shared" if log.shared_vertices else "separate", "missing": "", "ids": "text"}
    lists = events[["user"]].drop_duplicates().assign(item=events["item"].iloc[0])
    found = []
    for share in (0.6, 0.7, 0.8, 0.9):
        as_of, until = (events["time"].iloc[int(len(events) * share * more)] for more in (1, 1.1))
        before = harness.audit(events[events["time"] < as_of], lists, as_of="end", settings=settings)
        known = events[events["time"] <= until]
        after = harness.audit(known, lists, as_of=as_of, settings=settings)
        lines = before.groups.merge(after.groups[["group", "demand"]], on="group", suffixes=("", "_outcome"))
        found.append(lines.assign(log=name, share=share, is_protected=lines["group"] == before.protected))
    return pd.concat(found)


if __name__ == "__main__":
    lines = pd.concat(map(forecasts, sys.argv[1:]))
    print(f"{lines['demand'].isna().sum()} of {len(lines)} forecasts are unknown")
    lines = lines.dropna(subset="demand").assign(
        held=lambda f: f["demand_outcome"].between(f["demand_low"], f["demand_high"]),
        width=lambda f: f["demand_high"] - f["demand_low"],
        error=lambda f: (f["demand_outcome"] - f["demand"]).abs(),
    )
    summary = {"n": ("held", "size"), "held": ("held", "mean")} | {
        c: (c, "median") for c in ("width", "error")
    }
    for by in ("log", "is_protected", lambda _: "all"):
        print(lines.groupby(by).agg(**summary).round(3))
