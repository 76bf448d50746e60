import os
import re
import subprocess
import sys
from pathlib import Path

import harness
from support import ROOT

METRICS = ["full/ndcg_20", "full/weighted_gap_20"]


def test_the_tutorial_runs_as_written(tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL)
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-ec", "\n".join(blocks)], cwd=tmp_path, env=os.environ | path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Search budget: 3 trials for each model" in done.stdout
    assert len(list(tmp_path.glob("runs/report/figures/*trade-off-curves*.pdf"))) == 1
    board = harness.leaderboard(tmp_path / "runs").set_index("model")
    gain = board.loc["Calibrated", METRICS] - board.loc["EASE", METRICS]
    assert board.loc["EASE", "full/weighted_gap_20_t2h"] < 0 and gain.iloc[0] > 0 > gain.iloc[1]
    table = (tmp_path / "table.tex").read_text()
    assert all(part in table for part in (r"\label{", "EASE", "Calibrated", r"\textbf{"))
