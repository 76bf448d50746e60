import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

import harness
from harness.cli.app import app, main
from harness.data.generator import generate_log
from support import run_here, write_model

ROOT = Path(__file__).parents[2]


def test_help_imports_nothing_heavy():
    command = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "harness", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in command.stderr.splitlines()}
    assert "leaderboard" in command.stdout and "typer" in imported
    assert not imported & {"torch", "ray", "mlflow", "pandas"}


@pytest.mark.parametrize(
    ("arguments", "choice"),
    [
        ("run --dataset demo --model gnc", "gcn"),
        ("run --suite tabel3", "table3"),
        ("run --suite demo --set epoch=5", "epochs"),
        ("run --suite demo --set epochs", "KEY=VALUE"),
        ("run --dataset ml100k --model gcn", "ml-100k"),
        ("run --suite demo --repeat same", "identical"),
        ("run --dataset demo --model random --cpus-per-trial 9999", "No node has"),
        ("run --dataset demo --model random --cpus-per-trial 9999 --dry-run", "No node has"),
        ("run --dataset demo --model random --out /dev/null/runs --dry-run", "not a writable folder"),
        ("run --dataset demo --model random --trial-timeout 0", "greater than 0"),
        ("run --dataset demo --model random --metric ndgc_50", "ndcg_20"),
        ("run --dataset demo --model random --in-process --workers 2", "one trial at a time"),
        ("run --dataset demo --model random --protocol paper --set folds=2", "--protocol strict"),
        ("run --dataset demo --model random --set folds=9", "Lower folds"),
        ("run --dataset demo --model random --set protected=risen", "rising"),
        ("run --dataset demo --model random --set select=gap_20_t2h", "cannot choose"),
        ("run --dataset demo --model random --set item_groups=brand", "reviews"),
        ("run", "--suite"),
        ("ui", "holds no results"),
    ],
)
def test_bad_input_exits_with_2_before_anything_is_written(arguments, choice, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["harness", *arguments.split()])
    with pytest.raises(SystemExit, match="2"):
        main()
    output = capsys.readouterr()
    assert choice in output.err and not output.out and not list(tmp_path.iterdir())


def test_a_dry_run_lists_what_is_done_and_writes_nothing(tmp_path):
    assert set(harness.run("demo", out=tmp_path / "runs", dry_run=True)["state"]) == {"to run"}
    assert not list(tmp_path.iterdir())
    run_here(tmp_path, dataset="demo", model="random", seeds=1)
    result = CliRunner().invoke(
        app, ["run", "--dataset=demo", "--model=random", "--seeds=3", f"--out={tmp_path}", "--dry-run"]
    )
    assert "3 trials: 1 done, 2 to run." in result.stdout


def test_list_names_models_suites_and_settings():
    listing = CliRunner().invoke(app, ["list"]).stdout
    assert all(name in listing for name in ("fairdge-lightgcn", "sp-ad", "table8", "goodreads"))
    settings = harness.list_settings("lightgcn+fair").set_index("setting")
    assert settings.loc["decoder", "default"] == "dot" and settings["description"].all()
    assert "k_core" in CliRunner().invoke(app, ["list", "data"]).stdout


def test_list_shows_what_a_search_draws_and_what_tuning_holds():
    settings = harness.list_settings("fairdge+calibrate").set_index("setting")
    assert settings.loc[["lr", "structure_layers", "tau"], "search"].tolist() == [
        "0.002 to 0.015, log",
        "1, 2",
        "",
    ]
    assert set(settings.index[settings["trade_off"]]) == {
        "gamma1",
        "gamma4",
        "fair_groups",
        "strength",
        "top_gap",
        "spread",
    }
    listing = CliRunner().invoke(app, ["list", "fairdge"]).stdout
    assert "gamma4 (trade-off)" in listing and "gamma2 (" not in listing and "\\n" not in listing
    assert all(
        "(trade-off)" not in CliRunner().invoke(app, ["list", name], catch_exceptions=False).stdout
        for name in ("ease", "random")
    )


def test_a_wheel_runs_a_new_users_model_and_csv_beside_their_own_models_py(tmp_path):
    source, site, project = tmp_path / "source", tmp_path / "site", tmp_path / "my project"
    for name in ("harness", "models", "baselines", "search_spaces"):
        shutil.copytree(
            ROOT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    expected = {
        str(Path(folder, name).relative_to(source))
        for folder, _, names in os.walk(source / "harness", followlinks=True)
        for name in names
    }
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--skip-dependency-check", source]
    subprocess.run(build, check=True, capture_output=True, cwd=tmp_path)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected
        wheel.extractall(site)

    project.mkdir()
    (project / "models.py").write_text("raise SystemExit('the wrong models.py')")
    shutil.copy(ROOT / "examples" / "my_model.py", project)
    generate_log(120, 160, 2400).events.to_csv(project / "log.csv", index=False)

    def command(arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(
            [sys.executable, "-m", "harness", *arguments.split()],
            cwd=project,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done

    tuned = "run --dataset log.csv --model my_model.py:MyModel --model gcn --model popularity"
    tuned += " --tune 2 --seeds 2 --set epochs=5 --set folds=1"
    first, second = command(tuned), command(tuned)
    assert all(line.startswith(("[", "9 trials to run")) for line in first.stderr.splitlines()), (
        "no log noise"
    )
    assert second.stdout == first.stdout and second.stderr == "All 9 trials are already done.\n"
    rows = json.loads(command("leaderboard --format json").stdout)
    assert {row["model"]: row["runs"] for row in rows} == {"MyModel": 2, "gcn": 2, "popularity": 1}
    assert all(f"{row['metrics']['full/hr_20']['mean']:.4f}" in first.stdout for row in rows)


def test_in_process_has_print_and_a_debugger_and_starts_no_ray(tmp_path):
    source = """
    class Curious(Model):
        def scorer(self):
            import sys
            print("ray is loaded:", "ray" in sys.modules)
            if not hasattr(self, "paused"):
                self.paused = breakpoint()
            return ItemScorer(torch.ones(self.view.n_items))
    """
    arguments = [
        "run",
        "--dataset=demo",
        "--protocol=paper",
        "--seeds=1",
        "--in-process",
        f"--model={write_model(tmp_path, source)}:Curious",
    ]
    done = subprocess.run(
        [sys.executable, "-m", "harness", *arguments],
        input="p self.view.n_users * 3\nc\n",
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "ray is loaded: False" in done.stdout and "(Pdb) 1500" in done.stdout


def test_help_has_an_example_for_each_command_and_no_value_after_a_flag():
    commands = [[each.name] for each in app.registered_commands] + [["data", "show"], ["data", "export"]]
    for words in commands:
        text = CliRunner().invoke(app, [*words, "--help"]).stdout
        assert f"Example: harness {' '.join(words)}" in text and "<bool>" not in text
