"""Keep an output folder's leaderboard as a small JSON file, from which write_results.py fills the docs.

python benchmarks/keep_results.py rising runs/rising COMMIT
python benchmarks/keep_results.py labellers

COMMIT names the code that ran. Rows that the folder lacks stay as they were kept, each with its own source.
"""

import json
import statistics
import sys
from pathlib import Path
from typing import Any

import numpy as np

import harness
from harness.data.loading import load_log
from harness.data.spec import ReadSettings
from harness.reporting.boards import Board
from harness.reporting.leaderboard import read_boards, row_entries
from harness.reporting.stats.samples import read_samples
from harness.reporting.stats.significance import Sample, differences
from harness.reporting.tables.exports import frame_records
from harness.results.store import Store
from harness.tasks.ranking.preparation import prepare
from harness.tasks.ranking.settings import RankingSettings

FOLDER = Path(__file__).parent / "results"
LOGS = ("ml-100k", "movietweetings", "online-retail", "uci-messages", "wikipedia")
OF_FAIRDGE = ["hr_20", "ndcg_20", "rhr", "rnd", "t2h_top1", "full/hr_20"]
METRICS = {
    "rising": ["ndcg_20", "weighted_gap_20", "weighted_gap_5", "weighted_gap_20_t2h", "demand_t2h"],
    "tgb": ["event_mrr"],
    "table3": OF_FAIRDGE,
    "table4": OF_FAIRDGE,
    "static": OF_FAIRDGE,
    "sequence": ["full/ndcg_10"],
    "spad": ["accuracy", "auroc", "eo_gap", "best/accuracy", "best/eo_gap"],
}
RIVALS = {
    "rising": ["trend-ease", "trend-ease+calibrate", "fairdge"],
    "tgb": ["recency"],
    "table3": ["fairdge"],
    "table4": ["fairdge", "fairdge-paper"],
    "spad": ["sp-ad"],
}
"""The other rows are tested against these, and each `+fair` row against its plain one."""
OF_ROWS = (
    "dataset",
    "protocol",
    "model",
    "runs",
    "evaluated_users",
    "scored_share",
    "runs_at_epoch_cap",
    "metrics",
)
OF_DIFFERENCES = ("dataset", "protocol", "metric", "model", "against", "difference", "low", "high", "verdict")
Lines = list[dict[str, Any]]


def leaderboard(name: str, out: str, source: str) -> dict[str, Lines]:
    store = Store(out)
    rows = [
        line
        for board in read_boards(store, metric=METRICS[name])
        for line in _rows(store, board, name, source)
    ]
    models = {row["model"] for row in rows}
    tested = METRICS[name] if name == "tgb" else None
    frames = [harness.compare(out, rival, metric=tested) for rival in RIVALS.get(name, []) if rival in models]
    for fair in sorted(model for model in models if model.endswith("+fair") and model[:-5] in models):
        frames.append(harness.compare(out, fair.removesuffix("+fair"), model=fair))
    lines = [line for frame in frames for line in frame_records(frame) if line["model"] in models]
    return {"rows": rows, "differences": [{key: line[key] for key in OF_DIFFERENCES} for line in lines]}


def _rows(store: Store, board: Board, name: str, source: str) -> Lines:
    """Without the points of trade-off curves, and with the 95% interval of the first metric."""
    metric, lines = board.resolve(METRICS[name])[0], []
    samples = read_samples(store, board, [metric])[metric]
    for row, entry in zip(board.rows, row_entries(store, [board], METRICS[name]), strict=True):
        if row.stale or row.failed:
            sys.exit(f"{row.model} is from other code, or has failed runs. Run it again.")
        if "strength=" not in row.model:
            zero = Sample(np.zeros(1), 0 * samples[row].user_errors, samples[row].users)
            (interval,) = differences(zero, [samples[row]])
            entry["metrics"][metric] |= {"low": interval.low, "high": interval.high}
            seconds = statistics.fmean(record.seconds["cpu"] for record in row.finished)
            lines.append({key: entry[key] for key in OF_ROWS} | {"cpu_seconds": seconds, "source": source})
    return lines


def with_earlier(new: dict[str, Lines], file: Path) -> dict[str, Lines]:
    """A kept difference stays only while both of its rows do."""

    def is_renewed(line: dict[str, Any], role: str = "model") -> bool:
        return any(
            (row["dataset"], row["protocol"], row["model"]) == (line["dataset"], line["protocol"], line[role])
            for row in new["rows"]
        )

    old = json.loads(file.read_text()) if file.exists() else {"rows": [], "differences": []}
    lines = [line for line in old["differences"] if not (is_renewed(line) or is_renewed(line, "against"))]
    rows = [row for row in old["rows"] if not is_renewed(row)]
    return {"rows": new["rows"] + rows, "differences": new["differences"] + lines}


def labellers() -> dict[str, Lines]:
    """How many items each rule calls rising in the last period. Once the times are shuffled, none rises."""
    rows = []
    for name in LOGS:
        log = load_log(name)
        times = np.random.default_rng(0).permutation(log.events["time"].to_numpy())
        reading = ReadSettings(vertices="shared" if log.shared_vertices else None, time_format="ns")
        shuffled = load_log(log.events.assign(time=times)[["user", "item", "time"]], reading)
        for labeller in ("slope", "trend"):
            for kind, each in (("real", log), ("shuffled", shuffled)):
                sizes = prepare(each, RankingSettings(labeller=labeller, repeats="drop")).facts.group_sizes
                counts = {"rising": sizes["T2H"], "items": sum(sizes.values())}
                rows.append({"dataset": name, "labeller": labeller, "times": kind, **counts})
    return {"rows": rows}


def as_text(content: dict[str, Lines]) -> str:
    """One entry a line and six decimals, so that a rerun gives a small diff."""
    rounded = json.loads(json.dumps(content), parse_float=lambda text: round(float(text), 6))
    parts = (f'"{key}": [\n' + ",\n".join(map(json.dumps, lines)) + "\n]" for key, lines in rounded.items())
    return "{" + ",\n".join(parts) + "}\n"


if __name__ == "__main__":
    result, *arguments = sys.argv[1:]
    file = FOLDER / f"{result}.json"
    file.write_text(
        as_text(labellers() if result == "labellers" else with_earlier(leaderboard(result, *arguments), file))
    )
