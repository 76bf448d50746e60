"""One declaration gives the flags, the keywords and a suite's keys."""

import inspect

import pytest
import typer.main

import harness
from harness.cli import run as commands
from harness.cli.app import app
from harness.methods.lookup import find_method
from harness.plan.options import Options, SearchOptions
from harness.plan.yaml_files import yaml_text
from support import plan_of


@pytest.mark.parametrize(("name", "kind"), [("run", Options), ("search", SearchOptions)])
def test_flags_keywords_and_suite_keys_agree(name, kind):
    flags = {each.name for each in typer.main.get_command(app).commands[name].params}
    keywords = set(inspect.signature(getattr(harness, name)).parameters)
    assert keywords == set(kind.model_fields) == flags | {"callbacks"}
    assert set(kind.suite_keys().values()) == flags - {"suite"}


def test_the_three_ways_give_the_same_options(tmp_path, monkeypatch, cli):
    values = {
        "protocol": "paper",
        "seeds": 2,
        "tune": 3,
        "batch_size": 2,
        "trial_timeout": 9.5,
        "name": "mine",
    }
    values |= {"fairness_level": 0.1, "workers": 1, "out": str(tmp_path / "elsewhere"), "sep": ";"}
    keywords = plan_of(dataset="demo", model="mf", settings={"epochs": "3"}, prune=True, **values).options
    suite = {"datasets": ["demo"], "models": ["mf"], "set": {"epochs": "3"}, "prune": True, **values}
    (tmp_path / "suite.yaml").write_text(yaml_text(suite | {"out": "elsewhere"}))
    assert plan_of(tmp_path / "suite.yaml").options.model_copy(update={"suite": None}) == keywords
    plans = []
    monkeypatch.setattr(commands, "_print_preview", plans.append)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]
    cli(
        "run",
        "--dataset=demo",
        "--model=mf",
        "--set=epochs=3",
        "--prune",
        "--in-process",
        "--dry-run",
        *flags,
    )
    assert plans[0].options.model_copy(update={"dry_run": False}).model_dump() == keywords.model_dump()


@pytest.mark.parametrize(
    ("options", "in_python", "as_flags"),
    [
        (
            {"in_process": True, "workers": 2},
            "in_process=True runs one trial at a time here, so drop `address` and `workers`",
            "--in-process --workers=2",
        ),
        (
            {"protocol": "paper", "settings": {"folds": 2}},
            "they need protocol='strict'",
            "--protocol=paper --set=folds=2",
        ),
        ({"settings": {"user_groups": "x", "folds": 0}}, "folds=0", "--set=folds=0"),
        (
            {"model": "gcn+fair", "settings": {"fair_groups": "users"}},
            "with settings={'user_groups': 'FILE|COLUMN'}",
            "--model=gcn+fair --set=fair_groups=users",
        ),
    ],
)
def test_an_error_names_keywords_in_python_and_flags_on_the_command_line(
    tmp_path, cli, options, in_python, as_flags
):
    with pytest.raises(harness.InputError) as raised:
        harness.run(**{"dataset": "demo", "model": "gcn", "out": tmp_path} | options)
    assert in_python in str(raised.value) and "--" not in str(raised.value)
    assert "=True" not in cli("run", "--dataset=demo", "--model=gcn", *as_flags.split(), exits=2)


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="'seed'"):
        harness.run(dataset="demo", model="gcn", seed=1)


@pytest.mark.parametrize("spelling", [None, "None", "none", "null"])
def test_an_optional_number_can_be_set_to_none(spelling):
    assert find_method("fairdge", {"id_lr": spelling}).settings["id_lr"] is None
    with pytest.raises(harness.InputError, match="lr="):
        find_method("fairdge", {"lr": spelling})
