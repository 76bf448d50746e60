import pickle
import shutil
import subprocess
import sys

import pytest

from harness.errors import ImpossiblePairing, InputError
from harness.methods.method import find_method
from harness.plugins.hashing import PACKAGE, current_code_hash
from support import write_model

PLAIN = "class Mine(Encoder):\n    def encode(self):\n        return self.ids * {}\n"


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("FairDGE", "fairdge"),
        ("MPNN-LSTM", "mpnn-lstm"),
        ("sp_ad", "sp-ad"),
        ("GCN+quota+Fair", "gcn+fair+quota"),
    ],
)
def test_the_papers_spellings_work(spelling, name):
    assert find_method(spelling).name == name


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("gnc", InputError, "Valid choices: ad, .*gcn"),
        ("gcn+fare", InputError, "fair, quota"),
        ("popularity+fair", ImpossiblePairing, "does not train"),
        ("fairdge+fair", ImpossiblePairing, "already part"),
        ("ep+quota", ImpossiblePairing, "ranking models only"),
        ("nowhere.py:Mine", InputError, "no model file"),
    ],
)
def test_bad_requests_say_why(name, error, message):
    with pytest.raises(error, match=message):
        find_method(name)


def test_a_wrong_class_lists_the_files_models(tmp_path):
    path = write_model(tmp_path, PLAIN.format(1) + "class Half(Encoder): pass\nclass Other: pass\n")
    for request, message in {
        "": "Valid choices: .*:Mine",
        ":Min": "no class 'Min'",
        ":Half": r"encode\(\)",
        ":Other": "must extend",
    }.items():
        with pytest.raises(InputError, match=message):
            find_method(f"{path}{request}")


def test_an_import_error_shows_the_users_own_line(tmp_path):
    path = write_model(tmp_path, "import not_installed_anywhere\n")
    with pytest.raises(InputError) as error:
        find_method(f"{path}:Mine")
    assert f'"{path}", line 4' in str(error.value) and "No module named" in str(error.value)
    assert "plugins.py" not in str(error.value)


def test_editing_a_plug_in_or_its_neighbour_changes_its_code_hash(tmp_path):
    (tmp_path / "factors.py").write_text("FACTOR = 1\n")
    path = write_model(tmp_path, "from factors import FACTOR\n" + PLAIN.format("FACTOR"))
    code, files = find_method(f"{path}:Mine").code
    assert code == find_method(f"{path}:Mine").code[0] == current_code_hash("ranking", files)
    (tmp_path / "factors.py").write_text("FACTOR = 2\n")
    edited = find_method(f"{path}:Mine")
    assert code != edited.code[0] == current_code_hash("ranking", files)
    assert edited.source.plugin.module().FACTOR == 2


def test_a_plug_in_travels_without_its_folder(tmp_path):
    folder = tmp_path / "project"
    (folder / "nets").mkdir(parents=True)
    (folder / "nets" / "factors.py").write_text("FACTOR = 7\n")
    path = write_model(folder, "from nets.factors import FACTOR\n" + PLAIN.format("FACTOR"))
    source = pickle.dumps(find_method(f"{path}:Mine").source.plugin)
    shutil.rmtree(folder)
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).module().FACTOR)"
    worker = subprocess.run([sys.executable, "-c", script], input=source, capture_output=True, cwd=tmp_path)
    assert worker.stdout.strip() == b"7", worker.stderr


def test_an_entry_point_loads_like_a_built_in(tmp_path, monkeypatch):
    write_model(tmp_path, PLAIN.format(1), "published_model.py")
    (tmp_path / "published-1.dist-info").mkdir()
    (tmp_path / "published-1.dist-info" / "METADATA").write_text("Name: published\nVersion: 1\n")
    (tmp_path / "published-1.dist-info" / "entry_points.txt").write_text(
        "[harness.models]\nmine = published_model:Mine\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    method = find_method("Mine+fair")
    assert method.name == "mine+fair" and str(tmp_path / "published_model.py") in method.code[1]


def test_a_models_hash_covers_what_it_is_built_on_and_no_other_model():
    files = find_method("fairdge-lightgcn").code[1]
    assert {"models/fairdge.py", "baselines/lightgcn.py"} <= set(files) and "baselines/gcn.py" not in files


def test_reports_and_the_command_line_are_not_in_the_hash(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "harness", ignore=shutil.ignore_patterns("__pycache__"))

    def hash_after_editing(*files):
        for file in files:
            with (tmp_path / "harness" / file).open("a") as source:
                source.write("# edited\n")
        script = (
            "from harness.plugins.hashing import code_hash; print(code_hash('ranking', ['baselines/gcn.py']))"
        )
        return subprocess.run(
            [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
        ).stdout

    start = hash_after_editing()
    assert start == hash_after_editing(
        "reporting/leaderboard.py", "cli/run.py", "baselines/gat.py", "tasks/rating/task.py"
    )
    assert (
        len({start, hash_after_editing("tasks/ranking/metrics.py"), hash_after_editing("baselines/gcn.py")})
        == 3
    )
