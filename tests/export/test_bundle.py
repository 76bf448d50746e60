"""A bundle, unpacked where neither the data nor the project is."""

import io
import shutil
import zipfile
from contextlib import redirect_stdout
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

import harness
from harness.cli.app import app
from harness.data.generator import generate_log
from harness.export.bundle.suites import without_folders
from harness.results.rows import read_rows
from harness.results.store import Store
from support import run_here, write_model

MODEL = """
from pathlib import Path
import numpy as np
from harness.baselines.popularity import Popularity
from helper import NAME

class Mine(Popularity):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        for name in (NAME, ".token", "../logs/shop.csv"):
            (Path(__file__).parent / name).read_text()
"""
VIEWS = [(), ("--format", "latex"), ("--format", "json"), ("--against", "best"), ("--format", "markdown")]


def leaderboards(out):
    printed = []
    for view in VIEWS:
        with redirect_stdout(io.StringIO()) as text:
            app(["leaderboard", "--out", str(out), *view], standalone_mode=False)
        printed.append(text.getvalue())
    return printed


def write_data(folder):
    folder.mkdir()
    events, random = generate_log(120, 160, 2400).events[["user", "item", "time"]], np.random.default_rng(0)
    events = events.assign(
        user="person-" + events["user"].astype(str),
        item="thing-" + events["item"].astype(str),
        rating=random.integers(1, 4, len(events)),
    )
    events.to_csv(folder / "shop.csv", index=False)
    users = events["user"].unique()
    table = pd.DataFrame({"user": users, "gender": random.choice(["F", "M"], len(users))})
    table.to_csv(folder / "users.csv", index=False)
    return folder / "shop.csv"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    project, there = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("there")
    log, out, code = write_data(project / "logs"), project / "runs", project / "code"
    code.mkdir()
    for name, text in {"helper.py": "NAME = 'prior.txt'", "prior.txt": "1", ".token": "private"}.items():
        (code / name).write_text(text)
    mine = f"{write_model(code, MODEL)}:Mine"
    ranking = {"dataset": log, "settings": {"folds": 2, "k_core": 2}, "seeds": 2}
    run_here(out, model=["popularity", "random", f"{mine}+quota"], keep_outputs=True, **ranking)
    run_here(out, model="itemknn", trials=2, **ranking)
    live = {"folds": 1, "step": "12h", "refit": False, "k": 10, "repeats": "keep", "ties": "rows"}
    run_here(out, dataset=log, model="itemknn", protocol="live", trials=2, settings=live)
    rating = {"epochs": 2, "titles": False, "accuracy_floor": 0.0}
    run_here(out, dataset=log, model=["majority", "ep"], seeds=[3], settings=rating)
    found = SimpleNamespace(
        project=project,
        there=there,
        tables=leaderboards(out),
        rows=read_rows(Store(out)),
        best=[file.read_text() for file in out.glob("searches/*/best.yaml")],
        file=harness.bundle(out, there / "bundle.zip"),
    )
    shutil.unpack_archive(found.file, there)
    shutil.rmtree(project)
    return found


def test_it_rebuilds_the_same_tables(made, caplog):
    assert leaderboards(made.there / "runs") == made.tables
    assert (made.there / "tables.md").read_text() == made.tables[-1]
    assert {row.state for row in read_rows(Store(made.there / "runs"))} == {"current"}
    assert not caplog.text


def test_its_suites_give_the_same_numbers(made, tmp_path):
    shutil.unpack_archive(made.file, tmp_path)
    log = write_data(tmp_path / "data")
    # The two files that the README says are left out.
    (tmp_path / "models/.token").touch()
    shutil.copytree(log.parent, tmp_path / "logs")
    suites = sorted(tmp_path.glob("rerun-*.yaml"))
    for suite in suites:
        assert f"harness run --suite {suite.name} --out rerun" in (tmp_path / "README.md").read_text()
        run_here(tmp_path / "rerun", suite=suite)

    def numbers(rows):
        return {(row.dataset, row.protocol, row.model): row.metrics for row in rows}

    assert len(suites) == 3 and numbers(read_rows(Store(tmp_path / "rerun"))) == numbers(made.rows)
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:-40]))
    with pytest.raises(harness.InputError, match="fingerprint"):
        run_here(tmp_path / "rerun", suite=suites[0])


def test_it_holds_no_data_and_no_absolute_path(made):
    with zipfile.ZipFile(made.file) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    own = {name for name in files if not name.startswith(("runs/", "rerun-"))}
    code = {f"models/{name}" for name in ("my_model.py", "helper.py", "prior.txt")}
    assert own == {"README.md", "tables.md", "versions.txt", *code}
    for name, content in files.items():
        if name.endswith(".parquet"):
            frame = pd.read_parquet(io.BytesIO(content))
            assert not {"rating", "group", "predicted"} & {each.split("/")[-1] for each in frame}
            assert frame.empty or not name.endswith("answers.parquet")
            content = frame.to_csv().encode()
        for private in ("person-", "thing-", "private", str(made.project.parent), made.project.name + "/"):
            assert private.encode() not in content, name
    assert b"shop.csv, which my_model.py reads, is left out" in files["README.md"]
    assert len(made.best) == 2
    for best in made.best:
        assert str(made.project) not in best
        assert YAML().load(best)["datasets"][0]["source"].startswith("../")


def test_what_needs_the_data_says_so(made, cli):
    out = made.there / "runs"
    assert "a bundle has no lists" in cli("leaderboard", "--out", out, "--metric", "ndcg_37", exits=2)
    assert "damaged" not in cli.errors
    cli("leaderboard", "--out", out, "--metric", "coverage_20", "--metric", "ndcg_20", "--against", "best")
    assert "damaged" not in cli.errors


def test_bad_input(made, cli, tmp_path):
    before = made.file.read_bytes()
    assert "exists" in cli("bundle", "--out", made.there / "runs", "--to", made.file, exits=2)
    assert "no folder" in cli("bundle", "--out", made.there / "runs", "--to", tmp_path / "a/b.zip", exits=2)
    assert "no test results" in cli("bundle", "--out", tmp_path, "--to", tmp_path / "b.zip", exits=2)
    assert made.file.read_bytes() == before and not any(tmp_path.iterdir())


def test_namesakes_keep_their_labels_and_an_edited_model_stays_stale(tmp_path):
    source = "from harness.baselines.popularity import Popularity\nclass Mine(Popularity):\n    x = {}\n"
    files = []
    for number in (1, 2):
        (folder := tmp_path / f"project/v{number}").mkdir(parents=True)
        files.append(write_model(folder, source.format(number)))
    out, log = tmp_path / "project/runs", generate_log(120, 160, 2400).events
    run_here(out, dataset=log, model=[f"{each}:Mine" for each in files], seeds=1, settings={"folds": 1})
    write_model(files[1].parent, source.format(3))
    shutil.unpack_archive(harness.bundle(out, tmp_path / "b.zip"), tmp_path / "there")
    here, there = (
        {row.model: row.state for row in read_rows(Store(each))} for each in (out, tmp_path / "there/runs")
    )
    assert here == there and sorted(here.values()) == ["current", "other"]


def test_only_absolute_paths_are_shortened():
    plain = ["full/ndcg_20", "%d/%m/%Y", "../models/a/b.py", "/", "https://example.org/a/b"]
    assert without_folders(plain) == plain
    first, second, error = without_folders(
        ["/my home/a/w.npy", "/my home/b/w.npy", "No file '/home/a/w.npy'"]
    )
    assert first != second and first.endswith("/w.npy") and "home" not in first + error


def test_the_final_name_appears_only_once_the_file_is_whole(made, tmp_path, monkeypatch):
    target, seen, write = tmp_path / "bundle.zip", [], zipfile.ZipFile.write
    monkeypatch.setattr(
        zipfile.ZipFile, "write", lambda *given: (seen.append(target.exists()), write(*given))
    )
    harness.bundle(made.there / "runs", target)
    assert seen and not any(seen) and zipfile.ZipFile(target).testzip() is None
