import os
import subprocess
import sys

import pytest

from harness.errors import InputError
from harness.plan.yaml_files import read_yaml, yaml_text
from support import plan_of

START = "datasets: [demo]\nmodels: [random]\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


def planned(folder, text):
    (folder / "suite.yaml").write_text(text, encoding="utf-8")
    return plan_of(folder / "suite.yaml")


def test_numbers_and_words_mean_what_they_look_like(tmp_path):
    plan = planned(tmp_path, START + "seeds: [007, 008, 010]\nname: NO\nprotocol: PAPER\nkeep_outputs: yes")
    assert plan.options.seed_list == [7, 8, 10] and plan.options.keep_outputs
    assert (plan.options.name, plan.options.protocol) == ("NO", "paper")


def test_what_is_written_is_read_back_in_order(tmp_path):
    content = {"z": ["010", "1e3", "NO", "2024-01-31", "é", 1e-05, None], "a": {"b": True}}
    (tmp_path / "x.yaml").write_text(yaml_text(content), encoding="utf-8")
    assert list(read_yaml(tmp_path / "x.yaml").items()) == list(content.items())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (START + "models: [ease]", 'line 3: "models" is given twice'),
        (START + "set:\n  k: 5\n  k: 10", 'line 5: "k" is given twice'),
        (START + "set: {start: 2024-02-30}", "start='2024-02-30': give a day that exists"),
        ("datasets: &a [*a]", r"line 1, \*a stands inside its own anchor"),
        (BOMB, "limit of 100,000 values"),
        ("models: " + "[" * 100_000, "limit of 20 levels"),
        ("#" * 1_000_001, "limit of 1,000,000 bytes"),
        ("seeds: " + "9" * 5000, "Cannot read"),
        (
            f"datasets: [demo]\nmodels: [{{model: gcn, vary: {{width: {[*range(1, 2002)]}}}}}]",
            "2,001 rows, past",
        ),
    ],
    ids=lambda text: text[-25:],
)
def test_bad_files_name_their_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        planned(tmp_path, text)


def test_a_name_with_an_accent_prints_under_an_ascii_locale(tmp_path):
    (tmp_path / "suite.yaml").write_text("datasets: [demo]\nmodels: [{model: random, name: é}]", "utf-8")
    command = [sys.executable, "-m", "harness", "run", "--suite", "suite.yaml", "--dry-run"]
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert (
        rb"\xe9"
        in subprocess.run(command, cwd=tmp_path, env=ascii_only, capture_output=True, check=True).stdout
    )
