import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from harness.cli.app import data_app as app
from harness.errors import InputError


def run(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False).stdout


@pytest.fixture
def small_log(tmp_path):
    """Users with one, two and three events, and a repeat."""
    path = tmp_path / "[bold]log.csv"
    path.write_text("who;what;when\na;x;1\nb;y;2\nb;z;3\nc;x;4\nc;y;5\nc;z;6.5\nc;x;7\n")
    return path, "--columns", "user=who,item=what,time=when"


def test_json_accounts_for_every_row_and_user(small_log):
    facts = json.loads(run("show", *small_log, "--protocol", "paper", "--set", "snapshots=2", "--json"))
    assert [facts[key] for key in ("rows", "interactions", "users", "items", "vertices")] == [7, 6, 3, 3, 6]
    assert facts["dropped"] == {"repeated pair": 1}
    assert facts["density"] == pytest.approx(6 / 9)
    assert facts["first_time"] == "1970-01-01T00:00:01+00:00"
    assert facts["last_time"] == "1970-01-01T00:00:06.500000+00:00"
    assert facts["split"]["users_not_evaluated"] == {"under 3 events": 2}
    assert facts["split"]["snapshot_events"] == [2, 2]


def test_show_names_the_files_and_the_columns_that_it_read_and_left(tmp_path):
    (path := tmp_path / "log.csv").write_text(
        "Customer,sku,price,date\nNA,x,3,2024-01-01\nb,y,4,2024-01-02\n"
    )
    facts = json.loads(run("show", path, "--json", "--missing", "NA"))
    assert facts["columns"] == {"user": "Customer", "item": "sku", "time": "date"}
    assert (facts["files"], facts["columns_left"], facts["users"]) == ([str(path)], ["price"], 1)
    text = run("show", path)
    assert f"Files: {path}\nColumns read: user=Customer, item=sku, time=date\nColumns left: price" in text


def test_the_text_says_who_is_not_evaluated_and_keeps_the_name_as_written(small_log):
    text = run("show", *small_log, "--protocol", "paper")
    assert text.startswith("[bold]log")
    assert "Users not evaluated: under 3 events (2)" in text


@pytest.mark.parametrize("content", ["user,item,time\na,x,1\nb,y,2\n", "user,item\na,x\nb,y\n"])
def test_a_log_that_cannot_be_split_still_shows_its_counts(tmp_path, content):
    (tmp_path / "log.csv").write_text(content)
    text = run("show", tmp_path / "log.csv")
    assert "Rows read: 2" in text
    assert "It cannot be split: " in text


def test_a_misspelt_setting_lists_those_of_the_reader_and_the_split():
    with pytest.raises(InputError, match=r"Did you mean 'k_core'.*snapshots"):
        run("show", "demo", "--set", "kcore=2")


def test_fetch_prints_the_path_of_a_set_that_is_here(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_DATA_DIR", str(tmp_path))
    (tmp_path / "ml-1m").mkdir()
    (tmp_path / "ml-1m" / "ratings.dat").touch()
    assert run("fetch", "ml-1m").strip() == str(tmp_path / "ml-1m" / "ratings.dat")
    with pytest.raises(InputError, match="Valid choices: amazon-books"):
        run("fetch", "books")


def test_show_marks_generated_data_and_imports_no_training_library():
    script = (
        "import sys; from harness.cli.app import data_app as app; app(['show', 'demo'], "
        "standalone_mode=False);"
        "assert not {'torch', 'ray', 'mlflow'} & set(sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "demo (generated data)" in output
    assert all(group in output for group in ("FaT", "T2H", "H2T", "FaH"))
