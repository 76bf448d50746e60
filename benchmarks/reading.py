"""Time and peak memory of filtering a generated CSV log to a date window.

Usage: python benchmarks/reading.py [ROWS ...] [--keep SHARE]
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from harness.data.loading import load_log
from harness.data.spec import ReadSettings

FIRST, LAST = 946_684_800, 1_262_304_000  # The years 2000 to 2009.
BATCH = 500_000


def write_log(path: Path, rows: int) -> None:
    """Ids as long as Amazon's, and times in no order."""
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(b"user,item,rating,timestamp\n")
        for start in range(0, rows, BATCH):
            count = min(BATCH, rows - start)
            columns = {
                "user": 10**13 + random.integers(rows // 3, size=count),
                "item": 10**9 + random.integers(rows // 10, size=count),
                "rating": random.integers(1, 6, size=count),
                "time": random.integers(FIRST, LAST, size=count),
            }
            pyarrow.csv.write_csv(pa.table(columns), file, pyarrow.csv.WriteOptions(include_header=False))


def measure(path: Path, keep: float) -> str:
    start = pd.Timestamp(LAST - int((LAST - FIRST) * keep), unit="s").isoformat()
    began = time.process_time()
    log = load_log(path, ReadSettings(start=start))
    seconds = time.process_time() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return (
        f"{log.rows:>11,} rows ({path.stat().st_size / 1e6:,.0f} MB), {len(log.events):,} kept: "
        f"{seconds:.1f} CPU-seconds, {seconds / log.rows * 1e6:.2f} a million rows, peak {peak / 1e9:.2f} GB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[2_000_000, 20_000_000])
    parser.add_argument("--keep", type=float, default=0.1, help="the share of the period in the window")
    arguments = parser.parse_args()
    for rows in arguments.rows:
        # A fresh process for each size, so that its peak is its own.
        with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as pool:
            path = Path(folder, "log.csv")
            write_log(path, rows)
            print(pool.apply(measure, (path, arguments.keep)), flush=True)


if __name__ == "__main__":
    main()
