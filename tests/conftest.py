import gc
import logging
import os
import sys
from pathlib import Path

import pytest

# No test downloads a named data set from its publisher.
os.environ["HARNESS_OFFLINE"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Ray lowers its workers' priority, which starves them on a busy machine.
os.environ.setdefault("RAY_worker_niceness", "0")

from harness.cli.app import main
from harness.export.tracking.client import NO_REPORTS

# For the tests that read MLflow themselves.
os.environ.update(NO_REPORTS)

# What `--quick` leaves out: these need Ray, MLflow or a browser, or take many seconds.
SLOW = """
    api checks cli export housekeeping plugins rerankers/test_rerankers.py results/test_store.py
    test_devices.py reporting/test_browser.py reporting/test_figures.py reporting/test_mlflow_ui.py
    reporting/test_own_metrics.py reporting/test_paper.py run/test_cluster.py run/test_faults.py
    run/test_hanging.py run/test_launcher.py run/test_periods.py run/test_search.py run/test_tune.py serving
""".split()  # noqa: SIM905


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Run without Ray, MLflow or the real data sets.")


def pytest_configure(config):
    if config.getoption("quick"):
        sys.modules.update(ray=None, mlflow=None)  # Importing them now fails.
        os.environ.pop("HARNESS_DATA_DIR", None)


def pytest_collection_finish():
    # Or every full collection would walk all of torch, Ray and MLflow.
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_ignore_collect(collection_path, config):
    if config.getoption("quick") and collection_path in {Path(__file__).parent / name for name in SLOW}:
        return True


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("HARNESS_DATA_DIR")
    if not folder:
        pytest.skip("needs the real data sets in HARNESS_DATA_DIR")
    return Path(folder).resolve()


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process. Returns standard output, or standard error if `exits` is set."""

    def cli(*arguments, exits=0):
        monkeypatch.setattr(sys, "argv", ["harness", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == exits, printed.err
        cli.errors, cli.output = printed.err, printed.out
        return printed.err if exits else printed.out

    log = logging.getLogger("harness")
    for name in ("handlers", "propagate"):
        monkeypatch.setattr(log, name, getattr(log, name))
    return cli
