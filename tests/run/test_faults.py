"""The real command on real Ray, interrupted in every way."""

import ipaddress
import os
import re
import signal
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest
from mlflow import MlflowClient

import harness
from harness.export.tracking.database import local_uri
from harness.results.store import Store
from support import assert_all_end, hear_ctrl_c, is_alive, run_here, write_model

# While the file `tickets` exists, a fit has to take a ticket from it, or it waits to be interrupted.
GATED = """
import os, time, uuid
from pathlib import Path
FOLDER = Path({folder!r})

class Gated(Encoder):
    def __init__(self, config, view):
        super().__init__(config, view)
        with (FOLDER / "fits").open("a") as fits:
            print(os.environ.get("COMMAND_NUMBER"), file=fits)
        while (FOLDER / "tickets").exists():
            for ticket in list((FOLDER / "tickets").iterdir()):
                try:
                    ticket.unlink()
                except FileNotFoundError:
                    continue
                return
            (FOLDER / "waiting" / str(os.getpid())).touch()
            time.sleep(0.05)

    def encode(self):
        return self.ids
"""


def wait_until(condition, command=None):
    deadline = time.monotonic() + 300
    while not (result := condition()):
        assert time.monotonic() < deadline and (command is None or command.poll() is None)
        time.sleep(0.05)
    return result


def signal_helpers_first(command, number):
    """As a signal to the whole group arrives on a busy machine."""
    command.send_signal(signal.SIGSTOP)
    os.killpg(command.pid, number)
    time.sleep(0.3)
    command.send_signal(signal.SIGCONT)


def assert_only_loopback(processes):
    listening = 0
    for process in filter(is_alive, processes):
        assert not any(part.endswith("dashboard.py") for part in process.cmdline()), (
            "it probes cloud metadata"
        )
        for connection in process.net_connections():
            listening += connection.status == psutil.CONN_LISTEN
            for end in filter(None, (connection.laddr, connection.raddr)):
                address = ipaddress.ip_address(end.ip)
                assert (getattr(address, "ipv4_mapped", None) or address).is_loopback, (
                    process.cmdline(),
                    connection,
                )
    assert listening


@pytest.mark.parametrize(
    ("verb", "options", "stop"),
    [
        ("run", {"seeds": 4}, signal.SIGINT),
        ("search", {"seeds": 2, "trials": 6, "protocol": "paper"}, signal.SIGTERM),
    ],
    ids=["run", "search"],
)
def test_every_interruption_ends_in_the_uninterrupted_result(tmp_path, verb, options, stop):
    model = f"{write_model(tmp_path, GATED.format(folder=str(tmp_path)))}:Gated"
    reference, _ = run_here(
        tmp_path / "reference", dataset="demo", model=model, settings={"epochs": 3}, **options
    )
    store, tickets, waiting = Store(tmp_path / "runs"), tmp_path / "tickets", tmp_path / "waiting"
    tickets.mkdir()
    waiting.mkdir()
    # Too long for the path of a socket, and shared with another Ray.
    temporary = tmp_path / ("scratch-" * 6)
    others = [temporary / "ray" / "session_other", temporary / "harness-other"]
    for folder in others:
        folder.mkdir(parents=True)
    arguments = [
        sys.executable,
        "-m",
        "harness",
        verb,
        "--dataset",
        "demo",
        "--model",
        model,
        "--set",
        "epochs=3",
    ]
    arguments += [f"--{key}={value}" for key, value in options.items()]
    started = []

    def start():
        started.append(
            subprocess.Popen(
                arguments,
                cwd=tmp_path,
                env=os.environ | {"COMMAND_NUMBER": str(len(started)), "TMPDIR": str(temporary)},
                start_new_session=True,
                preexec_fn=hear_ctrl_c,
                text=True,
                stderr=subprocess.PIPE,
            )
        )
        return started[-1]

    def let_finish(count, command):
        goal = finished_fits() + count
        for ticket in range(count):
            (tickets / str(ticket)).touch()
        wait_until(lambda: finished_fits() == goal, command)

    def finished_fits():
        with store.lock("write"):
            ended = {record.key: 1 + len(record.periods) for record in store.records()}
            parts = [path for path in store.folder.glob("parts/*/*") if path.parent.name not in ended]
        return sum(ended.values()) + len(parts)

    def a_waiting_worker(command):
        for mark in waiting.iterdir():
            mark.unlink()
        return int(wait_until(lambda: list(waiting.iterdir()), command)[0].name)

    def interrupt(command, send, expected_code):
        a_waiting_worker(command)
        family = [psutil.Process(command.pid), *psutil.Process(command.pid).children(recursive=True)]
        assert_only_loopback(family)
        send()
        printed = command.communicate(timeout=120)[1]
        assert command.returncode == expected_code, printed
        expected = r"\[\d+/|\[\d+:\d\d:\d\d\] |\d+ trials to run|.*Finished trials"
        assert all(re.match(expected, line) for line in printed.splitlines()), printed
        assert_all_end(family)
        assert {*temporary.glob("ray/*"), *temporary.glob("harness*")} == set(others)

    try:
        command = start()
        os.kill(a_waiting_worker(command), signal.SIGKILL)
        let_finish(3, command)
        interrupt(command, lambda: signal_helpers_first(command, stop), 128 + stop)
        if verb == "run":
            command = start()
            let_finish(2, command)
            interrupt(command, command.kill, -signal.SIGKILL)
            assert list(store.folder.glob("parts/*/*")), "it was killed between periods"
        earlier, fits_left = store.records(), 16 - 5 if verb == "run" else 8 - 3
        (tmp_path / "fits").write_text("")
        tickets.rmdir()
        # Two commands at once, on one folder that has no MLflow database yet.
        finishers = [start() for _ in range(2 if verb == "run" else 1)]
        for finisher in finishers:
            progress = finisher.communicate(timeout=300)[1]
            assert finisher.returncode == 0, progress
        fits = (tmp_path / "fits").read_text().split()
        assert max(map(fits.count, fits)) <= fits_left, "only what was missing runs"
    finally:
        for each in started:
            each.kill()

    assert all(store.find(record.key) == record for record in earlier)
    assert len(store.records()) == len(reference.store.records()) and not list(store.folder.glob("parts/*"))
    for expected in reference.store.records():
        record = store.find(expected.key)
        assert (record.metrics, record.validation) == (expected.metrics, expected.validation)
        pd.testing.assert_frame_equal(
            store.details(record.key), reference.store.details(record.key), check_exact=True
        )
    assert set(harness.list_trials(store.folder)["state"]) == {"done"} and not any(
        store.folder.glob("commands/*")
    )
    assert store.searches() == reference.store.searches()
    client = MlflowClient(local_uri(store))
    runs = client.search_runs([each.experiment_id for each in client.search_experiments()])
    assert {run.info.status for run in runs} == {"FINISHED"}
    keys = [run.data.tags["key"] for run in runs if "key" in run.data.tags]
    assert sorted(keys) == sorted(record.key for record in store.records())
