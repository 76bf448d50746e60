"""A model that never ends, in this process. test_cluster.py has the same under Ray."""

import re
import signal

import psutil

from harness.run import progress
from harness.run.runner import run_plan
from support import assert_all_end, plan_of, states, write_model

STUBBORN = """
import subprocess, time

class Stubborn(Model):
    def scorer(self):
        print(subprocess.Popen(["sleep", "100"]).pid)
        while True:
            try:
                time.sleep(1000)
            except Exception:
                pass
"""


def test_it_times_out_with_its_children_and_the_next_command_tries_it_again(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "REPORT_SECONDS", 0.05)
    model, handler = f"{write_model(tmp_path, STUBBORN)}:Stubborn", signal.getsignal(signal.SIGALRM)
    plan = plan_of(
        dataset="demo", model=model, protocol="paper", seeds=2, out=tmp_path / "runs", trial_timeout=0.5
    )
    errors = [each.error for each in run_plan(plan).records.values()]
    assert errors == ["it timed out after 0.5 s (--trial-timeout)"] * 2
    assert states(plan) == ["to run"] * 2
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0) and signal.getsignal(signal.SIGALRM) == handler
    printed = capsys.readouterr()
    assert re.search(r"\[0/2\] running Stubborn on demo, seed 0 for 0:00:0", printed.err)
    started = list(map(int, printed.out.split()))
    assert len(started) == 2
    assert_all_end([psutil.Process(pid) for pid in started if psutil.pid_exists(pid)])
