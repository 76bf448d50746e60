import pytest

from harness.errors import ImpossiblePairing, InputError
from harness.methods.lookup import find_method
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
        ("gcn+fare", InputError, "calibrate, fair, file.py:Class, mmr, quota"),
        ("popularity+fair", ImpossiblePairing, "does not train"),
        ("fairdge+fair", ImpossiblePairing, "already part"),
        ("ep+quota", ImpossiblePairing, "ranking models only"),
        ("gcn+quota+quota", InputError, "one re-ranker"),
        ("gcn+nowhere.py:Mine", InputError, "no re-ranker file"),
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
    assert "sources.py" not in str(error.value)


def test_an_entry_point_loads_like_a_built_in(tmp_path, monkeypatch):
    write_model(tmp_path, PLAIN.format(1), "published_model.py")
    (tmp_path / "published-1.dist-info").mkdir()
    (tmp_path / "published-1.dist-info" / "METADATA").write_text("Name: published\nVersion: 1\n")
    (tmp_path / "published-1.dist-info" / "entry_points.txt").write_text(
        "[harness.models]\nmine = published_model:Mine\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    method = find_method("Mine+fair")
    assert method.name == "mine+fair" and list(method.source.snapshot.files) == ["published_model.py"]
