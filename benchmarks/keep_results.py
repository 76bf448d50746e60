"""Keep an output folder's leaderboard as a small JSON file, from which write_results.py fills the docs.

python benchmarks/keep_results.py rising runs/rising
python benchmarks/keep_results.py labellers
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

import harness
from harness.data.loading import load_log
from harness.reporting.leaderboard import read_boards, row_entries
from harness.reporting.tables.exports import frame_records
from harness.results.store import Store
from harness.tasks.ranking.preparation import prepare
from harness.tasks.ranking.settings import RankingSettings

FOLDER = Path(__file__).parent / "results"
LOGS = ("ml-100k", "ml-1m-recent", "online-retail", "amazon-grocery", "amazon-beauty")
OF_FAIRDGE = ["hr_20", "ndcg_20", "rhr", "rnd", "t2h_top1", "full/hr_20"]
METRICS = {
    "rising": ["ndcg_20", "demand_gap_20", "demand_gap_10", "gap_20_t2h", "exposure_20_t2h", "demand_t2h"],
    "table3": OF_FAIRDGE,
    "table4": OF_FAIRDGE,
    "static": OF_FAIRDGE,
    "sequence": ["full/ndcg_10"],
    "spad": ["accuracy", "auroc", "eo_gap", "best/accuracy", "best/eo_gap"],
}
RIVALS = {
    "rising": ["fairdge", "ease", "recent-popularity", "trend-ease+calibrate"],
    "table3": ["fairdge"],
    "table4": ["fairdge", "fairdge-paper"],
    "static": [],
    "sequence": [],
    "spad": ["sp-ad"],
}
"""The trained rows are tested against these, and each `+fair` row against its plain one."""
ALSO_TESTED = ("ease", "ease+quota", "trend-ease", "trend-ease+calibrate")
OF_ROWS = (
    "dataset",
    "model",
    "runs",
    "failed",
    "evaluated_users",
    "search_trials",
    "runs_at_epoch_cap",
    "metrics",
)
OF_DIFFERENCES = ("dataset", "metric", "model", "against", "difference", "low", "high", "verdict")


def leaderboard(name: str, out: str) -> dict[str, list[dict[str, Any]]]:
    store = Store(out)
    rows = row_entries(store, read_boards(store, metric=METRICS[name]), METRICS[name])
    if stale := [row["model"] for row in rows if row["stale"]]:
        sys.exit(f"These rows are from other code, so run them again: {', '.join(stale)}")
    frames = [harness.compare(out, rival) for rival in RIVALS[name]]
    for fair in dict.fromkeys(row["model"] for row in rows if row["model"].endswith("+fair")):
        frames.append(harness.compare(out, fair.removesuffix("+fair"), model=fair))
    differences = [line for frame in frames for line in frame_records(frame)]
    trained = {row["model"] for row in rows if row["runs"] > 1}
    differences = [line for line in differences if line["model"] in {*trained, *ALSO_TESTED}]
    return {
        "rows": [{key: row[key] for key in OF_ROWS} for row in rows],
        "differences": [{key: line[key] for key in OF_DIFFERENCES} for line in differences],
    }


def labellers() -> dict[str, list[dict[str, Any]]]:
    """How many items each rule calls rising in the last period. Once the times are shuffled, none rises."""
    rows = []
    for name in LOGS:
        log = load_log(name)
        times = np.random.default_rng(0).permutation(log.events["time"].to_numpy())
        shuffled = load_log(log.events.assign(time=times)[["user", "item", "time"]])
        for labeller in ("slope", "trend"):
            for kind, each in (("real", log), ("shuffled", shuffled)):
                sizes = prepare(each, RankingSettings(labeller=labeller)).facts.group_sizes
                counts = {"rising": sizes["T2H"], "items": sum(sizes.values())}
                rows.append({"dataset": name, "labeller": labeller, "times": kind, **counts})
    return {"rows": rows}


def as_text(content: dict[str, list[dict[str, Any]]]) -> str:
    """One entry a line and six decimals, so that a rerun gives a small diff."""
    rounded = json.loads(json.dumps(content), parse_float=lambda text: round(float(text), 6))
    parts = (f'"{key}": [\n' + ",\n".join(map(json.dumps, lines)) + "\n]" for key, lines in rounded.items())
    return "{" + ",\n".join(parts) + "}\n"


if __name__ == "__main__":
    result = sys.argv[1]
    found = labellers() if result == "labellers" else leaderboard(result, sys.argv[2])
    (FOLDER / f"{result}.json").write_text(as_text(found))
