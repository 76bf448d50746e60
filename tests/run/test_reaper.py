import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from harness import processes
from harness.processes import scratch_folder
from support import assert_all_end, is_alive

# The shell ends at once, so no ancestry leads from the owner to the sleeper.
OWNER = """
import subprocess, sys
from harness import processes

def orphan():
    return int(subprocess.check_output("sleep 120 >/dev/null 2>&1 & echo $!", shell=True))

with processes.watching() as mark:
    with processes.marking(mark):
        helper = orphan()
    print(helper, orphan(), flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("killed", [True, False], ids=["SIGKILL", "end of the block"])
def test_an_orphaned_helper_ends_with_its_owner_and_a_bystander_does_not(killed):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", OWNER], **pipes) as owner:
        helper, bystander = (psutil.Process(int(word)) for word in owner.stdout.readline().split())
        assert is_alive(helper)
        if killed:
            owner.kill()
        # The reaper holds the same output, so this also waits for it.
        owner.communicate(timeout=60)
    assert_all_end([helper])
    assert is_alive(bystander)
    bystander.kill()


def test_marking_takes_back_only_what_it_added(monkeypatch):
    monkeypatch.setenv("THE_USERS", "theirs")
    monkeypatch.setenv("THE_LIBRARYS", "before")
    with processes.marking({"THE_MARK": "1", "THE_USERS": "1"}):
        assert os.environ["THE_MARK"] == "1"
        os.environ["THE_LIBRARYS"] = "after"
    assert "THE_MARK" not in os.environ
    assert (os.environ["THE_USERS"], os.environ["THE_LIBRARYS"]) == ("theirs", "after")


def test_the_next_command_removes_a_killed_ones_folder_and_no_other(tmp_path):
    script = "import sys; from harness.processes import scratch_folder\n"
    script += "with scratch_folder(sys.argv[1]) as folder: print(folder, flush=True); sys.stdin.read()"
    (unknown := tmp_path / "harness-notes").mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) as owner:
        theirs = Path(owner.stdout.readline().strip())
        with scratch_folder(str(tmp_path)) as own:
            assert set(tmp_path.iterdir()) == {unknown, theirs, own}
        owner.kill()
    assert theirs.exists()
    with scratch_folder(str(tmp_path)):
        pass
    assert list(tmp_path.iterdir()) == [unknown]
