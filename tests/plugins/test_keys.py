"""What a result's key depends on, and what it does not."""

import importlib
import pickle
import shutil
import subprocess
import sys
from dataclasses import dataclass

import pandas as pd
import pytest

import harness
from harness.baselines.popularity import ItemScorer
from harness.errors import InputError
from harness.methods.lookup import find_method
from harness.model import Model
from harness.plan.trial import Trial
from harness.plugins import libraries
from harness.plugins.hashing import PACKAGE, content_hash
from harness.results.rows import read_rows
from harness.tasks.base import Dataset
from support import run_here, small_data, write_model

SIGNED = """
import importlib, sys
from pathlib import Path
HERE = Path(__file__).parent
{top}

class Signed(Model):
    deterministic = True
    {declared}
    def scorer(self):
        {inside}
        return ItemScorer(float(SIGN) * self.view.edges.items.bincount().float())
"""


def signed(folder, top="", inside="", declared=""):
    return f"{write_model(folder, SIGNED.format(top=top, inside=inside, declared=declared))}:Signed"


def accuracy(out, model):
    work, ran = run_here(out, dataset="demo", protocol="paper", model=model)
    (row,) = (row for row in read_rows(work.store) if not row.stale)
    assert not row.failed, row.failed[0].traceback
    return row.metrics["sampled/hr_20"].mean, len(ran)


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("helper.py", {"top": "from helper import SIGN"}),
        ("helper.py", {"inside": "from helper import SIGN"}),
        ("nets/helper.py", {"inside": "from nets import helper; SIGN = helper.SIGN"}),
        ("helper.py", {"inside": "SIGN = importlib.import_module('hel' + 'per').SIGN"}),
        ("lib/deep.py", {"top": "sys.path.insert(0, str(HERE / 'lib')); from deep import SIGN"}),
        ("sign.txt", {"top": "SIGN = (HERE / 'sign.txt').read_text()[7:]"}),
        ("sign.txt", {"inside": "SIGN = (HERE / 'sign.txt').read_text()[7:]"}),
        ("../sign.txt", {"inside": "SIGN = (HERE.parent / 'sign.txt').read_text()[7:]"}),
        (
            "data/sign.txt",
            {
                "inside": "SIGN = (HERE / 'data/sign.txt').read_text()[7:]",
                "declared": "data_files = ('data/*.txt',)",
            },
        ),
    ],
)
def test_an_edited_helper_or_side_file_gives_a_new_result(tmp_path, monkeypatch, file, code):
    project, out = tmp_path / "project", tmp_path / "runs"
    (project / file).parent.mkdir(parents=True, exist_ok=True)
    project.mkdir(exist_ok=True)
    (project / file).write_text("SIGN = +1")
    if file == "helper.py":  # The calling script has imported it already.
        monkeypatch.syspath_prepend(project)
        monkeypatch.setitem(sys.modules, "helper", None)
        del sys.modules["helper"]
        callers = importlib.import_module("helper")
    model = signed(project, **code)
    good, _ = accuracy(out, model)
    assert accuracy(out, model) == (good, 0)
    (project / file).write_text("SIGN = -1")
    assert harness.leaderboard(out)["stale"].all()
    bad, ran = accuracy(out, model)
    assert bad < good / 10 and ran == 1 and len(list(out.glob("results/*"))) == 2
    assert file != "helper.py" or sys.modules["helper"] is callers


def test_a_file_that_the_model_writes_itself_is_no_input(tmp_path):
    (tmp_path / "calls").write_text("")
    model = signed(
        tmp_path, top="SIGN = 1", inside="(HERE / 'calls').write_text((HERE / 'calls').read_text() + 'x')"
    )
    assert [accuracy(tmp_path / "runs", model)[1] for _ in range(2)] == [1, 0]


def test_a_declared_file_has_to_exist(tmp_path):
    with pytest.raises(InputError, match=r"data_files names gone\.npy"):
        find_method(signed(tmp_path, declared="data_files = ('gone.npy',)"))


@pytest.mark.parametrize("out", ["project/runs", "elsewhere"])
def test_a_renamed_project_keeps_its_results(tmp_path, monkeypatch, cli, out):
    (tmp_path / "project").mkdir()
    (tmp_path / "project" / "helper.py").write_text("SIGN = 1")
    good, _ = accuracy(tmp_path / out, signed(tmp_path / "project", top="from helper import SIGN"))
    (tmp_path / "project").rename(tmp_path / "renamed")
    out = tmp_path / out.replace("project", "renamed")
    monkeypatch.chdir(tmp_path / "renamed")
    assert not harness.leaderboard(out)["stale"].any()
    assert ("not found" in cli("leaderboard", "--out", out)) == (out.name == "elsewhere")
    printed = cli("run", "--dataset=demo", "--protocol=paper", "--model=my_model.py:Signed", "--out", out)
    assert "already done" in cli.errors and f"{good:.4f}" in printed
    assert "other code" not in printed and "not found" not in cli("leaderboard", "--out", out)
    assert not any(str(tmp_path) in path.read_text() for path in out.glob("results/*/result.json"))


def test_comments_and_docstrings_of_a_plug_in_are_not_code(tmp_path):
    first = find_method(signed(tmp_path, top="SIGN = 1")).source.code_hash
    assert (
        find_method(signed(tmp_path, top="SIGN = (1)  # plus", declared='"""Words."""')).source.code_hash
        == first
    )


def test_a_plug_in_travels_without_its_folder(tmp_path):
    folder = tmp_path / "project"
    (folder / "nets").mkdir(parents=True)
    (folder / "nets" / "factors.py").write_text("FACTOR = 7\n")
    (tmp_path / "more.txt").write_text("8")
    source = """
    from pathlib import Path
    class Mine(Model):
        data_files = ("../more.txt",)
        def scorer(self):
            from nets.factors import FACTOR
            return FACTOR, (Path(__file__).parent / "../more.txt").read_text()
    """
    packed = pickle.dumps(find_method(f"{write_model(folder, source)}:Mine").source)
    shutil.rmtree(folder)
    (tmp_path / "more.txt").unlink()
    with pickle.loads(packed).load() as (kind, _):
        assert kind.scorer(None) == (7, "8")


def test_a_key_covers_the_code_that_its_trial_runs_and_no_other():
    def files(name):
        return set(Trial(Dataset("test", small_data()), find_method(name)).code_files)

    assert {"models/fairdge.py", "baselines/lightgcn.py", "kernels/gru.py"} <= files("fairdge-lightgcn")
    assert {
        "methods/method.py",
        "run/training.py",
        "plugins/process_state.py",
        "tasks/ranking/evaluation.py",
        "tasks/ranking/list_metrics.py",
        "layers/gcn.py",
    } <= files("gcn")
    assert "rerankers/quota.py" in files("gcn+quota") - files("gcn")
    others = (
        "data/readers/",
        "data/named/",
        "data/labellers",
        "reporting/",
        "cli/",
        "tasks/rating/",
        "layers/attention",
        "kernels/gru",
    )
    assert not [file for file in files("gcn") if file.startswith(others)]


def test_only_an_edit_to_that_code_changes_a_key(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "harness", ignore=shutil.ignore_patterns("__pycache__"))
    script = """
import harness, harness.plugins.hashing as hashing
from harness.plan.options import Options
from harness.plan.plan import make_plan
for edits in (
    {},
    {"data/named/downloads.py": "X = 1", "layers/attention.py": "X = 1", "baselines/gcn.py": "'Doc' # why"},
    {"methods/method.py": "X = 1"},
):
    for file, text in edits.items():
        print(text, file=(hashing.PACKAGE / file).open("a"), flush=True)
    hashing._harness_file_hash.cache_clear()
    plan = make_plan(Options(dataset="demo", model="gcn"))
    print(plan.experiments[0].repeats()[0].key)
"""
    done = subprocess.run(
        [
            sys.executable,
            "-c",
            f"import os; import harness; assert harness.__file__.startswith(os.getcwd())\n{script}",
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    start, commented, changed = done.stdout.split()
    assert start == commented != changed


def test_two_models_that_share_a_helper_on_the_import_path_both_follow_its_edits(tmp_path, monkeypatch):
    (library := tmp_path / "library").mkdir()
    monkeypatch.syspath_prepend(library)
    models = []
    for name, code in (
        ("first", {"top": "from shared_sign import SIGN"}),
        ("second", {"inside": "from shared_sign import SIGN"}),
        ("third", {"top": "from shared_sign import SIGN"}),
    ):
        (tmp_path / name).mkdir()
        models.append(signed(tmp_path / name, **code, declared=f"name = {name!r}"))
    found = []
    for sign in (1, 1, -1):
        (library / "shared_sign.py").write_text(f"SIGN = {sign:+}")
        work, ran = run_here(tmp_path / "runs", dataset="demo", protocol="paper", model=models)
        found.append((len(ran), {row.metrics["sampled/hr_20"].mean for row in read_rows(work.store)}))
    (_, (good,)), again, (count, (bad,)) = found
    assert again == (0, {good}) and count == 3 and bad < good / 10


@dataclass(slots=True)
class Knob:
    sign: int


def test_a_class_without_a_file_always_runs_again_and_says_so(tmp_path, caplog):
    knob = Knob(1)

    class Mine(Model):
        deterministic = True

        def scorer(self):
            return ItemScorer(knob.sign * self.view.edges.items.bincount().float())

    good, _ = accuracy(tmp_path, Mine)
    assert accuracy(tmp_path, Mine) == (good, 1) and "Mine has no file" in caplog.text
    knob.sign = -1
    assert accuracy(tmp_path, Mine)[0] < good / 10
    work, ran = run_here(
        tmp_path, dataset="demo", protocol="paper", model=[Mine, {"model": Mine, "reranker": "quota"}]
    )
    assert (len(work.fits), len(ran)) == (1, 2), "within a command it is one model"


@pytest.mark.parametrize("module_name", ["my_model", "my_package.my_model"])
@pytest.mark.parametrize(
    ("top", "change"),
    [
        ("SIGN = 1", "module.SIGN = -1"),
        ("from collections import defaultdict; SIGNS = defaultdict(int, a=1)", "module.SIGNS['a'] = -1"),
        ("import numpy; SIGNS = {'a': numpy.ones(1)[0]}", "module.SIGNS['a'] *= -1"),
        ("SIGN = 1", "module.Signed.factor = -1"),
    ],
)
def test_an_imported_class_reuses_its_results_unless_it_was_changed_in_memory(
    tmp_path, monkeypatch, module_name, top, change
):
    folder = tmp_path.joinpath(*module_name.split(".")[:-1])
    folder.mkdir(exist_ok=True)
    (folder / "__init__.py").touch()
    inside = "SIGN = self.factor * (SIGNS['a'] if 'SIGNS' in globals() else globals()['SIGN'])"
    signed(folder, top=top, inside=inside, declared="factor = 1")
    monkeypatch.syspath_prepend(tmp_path)
    for name in (module_name, "my_package"):
        monkeypatch.setitem(sys.modules, name, None)
        del sys.modules[name]
    module = importlib.import_module(module_name)
    good, _ = accuracy(tmp_path / "runs", module.Signed)
    assert accuracy(tmp_path / "runs", module.Signed) == (good, 0)
    exec(change)
    work, (trial,) = run_here(tmp_path / "runs", dataset="demo", protocol="paper", model=module.Signed)
    assert work.store.find(trial.key).metrics["sampled/hr_20"] < good / 10


def test_a_key_has_the_versions_of_the_libraries_that_compute(tmp_path, monkeypatch):
    def keys():
        methods = map(find_method, ("gcn", signed(tmp_path, top="import networkx")))
        return [Trial(Dataset("test", small_data()), method).key for method in methods]

    before, release = keys(), libraries._release
    for name, changes in (("torch", [True, True]), ("networkx", [False, True]), ("mlflow", [False, False])):
        monkeypatch.setattr(
            libraries, "_release", lambda each, name=name: "99" if each == name else release(each)
        )
        assert [old != new for old, new in zip(before, keys(), strict=True)] == changes


def test_a_hash_of_code_is_the_same_in_every_python():
    """This value is what Python 3.11.7, 3.12.1 and 3.13.0 give."""
    code = b"""
def show(rows, width=3, *, unit=u'm'):
    class Local: pass
    return [f"{row['name']!r:>{width}} {row['n']:.{width}f}" f'{unit=}' "\\N{DEGREE SIGN}" for row in rows]
"""
    assert content_hash("a.py", code) == "7e919e85a75ad74e"
    assert content_hash("a.py", code.replace(b"width=3", b"width=0")) != content_hash("a.py", code)


def test_a_file_that_a_c_library_reads_counts_if_the_code_names_it(tmp_path):
    model = signed(
        tmp_path,
        top="import pyarrow.parquet as pq",
        inside="SIGN = pq.read_table(str(HERE / 'sign.parquet'))[0][0].as_py()",
    )
    found = []
    for sign in (1, 1, -1):
        pd.DataFrame({"sign": [sign]}).to_parquet(tmp_path / "sign.parquet")
        found.append(accuracy(tmp_path / "runs", model))
    assert [ran for _, ran in found] == [1, 0, 1] and found[2][0] < found[0][0]


def test_a_divergence_is_tried_again_once_the_side_file_that_caused_it_has_changed(tmp_path):
    model = signed(tmp_path, inside="SIGN = (HERE / 'sign.txt').read_text()")
    (tmp_path / "sign.txt").write_text("nan")
    work, (trial,) = run_here(tmp_path / "runs", dataset="demo", protocol="paper", model=model)
    assert work.store.find(trial.key).status == "diverged"
    (tmp_path / "sign.txt").write_text("1")
    assert accuracy(tmp_path / "runs", model)[1] == 1
