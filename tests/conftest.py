import os
from pathlib import Path

import pytest

# No test downloads a named data set from its publisher.
os.environ["HARNESS_OFFLINE"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Ray lowers its workers' priority, which starves them on a busy machine.
os.environ.setdefault("RAY_worker_niceness", "0")

import harness.execution.offline  # noqa: F401


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("HARNESS_DATA_DIR")
    if not folder:
        pytest.skip("needs the real data sets in HARNESS_DATA_DIR")
    return Path(folder).resolve()
