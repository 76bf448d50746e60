import shutil

import pytest

from harness.data.generator import generate_log
from harness.errors import ImpossiblePairing, InputError
from harness.methods.lookup import find_method
from harness.methods.registry import BUILT_IN
from harness.plan.spaces import load_space
from harness.plan.suites import suite_names
from harness.plan.yaml_files import yaml_text
from support import ROOT, plan_of, write_model


def make_plan(suite=None, dataset=None, model=None, settings=None, **options):
    return plan_of(suite, dataset=dataset, model=model, settings=settings, **options)


def write_suite(folder, **content):
    (folder / "mine.yaml").write_text(yaml_text(content))
    return folder / "mine.yaml"


@pytest.fixture
def timeless(tmp_path):
    events = generate_log(60, 80, 900).events[["user", "item"]]
    (tmp_path / "split").mkdir()
    events[:800].to_csv(tmp_path / "split" / "train.csv", index=False)
    events[800:].to_csv(tmp_path / "split" / "test.csv", index=False)
    return tmp_path / "split"


@pytest.mark.parametrize(
    ("suite", "rows"),
    {
        "demo": 12,
        "table3": 30,
        "table4": 14,
        "table5": 8,
        "table6": 6,
        "table8": 15,
        "figure2": 42,
        "figure3": 16,
        "figure4": 6,
        "spad": 5,
    }.items(),
)
def test_every_suite_expands_on_another_data_set(suite, rows):
    plan = make_plan(suite, "demo")
    assert suite in suite_names() and len(plan.experiments) == rows and not plan.skipped


def test_the_papers_data_is_never_substituted(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(InputError, match=r"(?s)put it in .*amazon-books.*ratings_Books.csv.*demo"):
        make_plan("table3")


def test_flags_override_the_suite_and_narrow_scopes_override_wide_ones(tmp_path):
    suite = write_suite(
        tmp_path,
        datasets=[{"source": "demo", "snapshots": 3}],
        set={"epochs": 9, "width": 8, "snapshots": 5},
        models=[
            {"model": "gcn", "set": {"epochs": 7, "width": 16}},
            "gcn+fair",
            {"model": "mf", "vary": {"lr": [0.5]}},
            "random",
        ],
    )
    plan = make_plan(
        suite,
        settings={"gcn+fair.lr": "0.3", "GCN.lr": "0.2", "lr": "0.1", "epochs": "2"},
        seeds=2,
    )
    assert [
        [row.method.settings.get(key) for key in ("lr", "epochs", "width")] for row in plan.experiments
    ] == [
        [0.2, 2, 16],
        [0.3, 2, 8],
        [0.5, 2, 8],
        [None, None, None],
    ]
    assert {row.dataset.prepared.periods[0].training.n_snapshots for row in plan.experiments} == {3}
    assert len({id(row.dataset) for row in plan.experiments}) == 1, "data is prepared once"
    assert [trial.seed for trial in plan.experiments[0].repeats()] == [0, 1]


def test_the_default_protocol_is_strict_outside_the_papers_suites():
    assert make_plan(None, "demo", "random").experiments[0].dataset.prepared.protocol == "strict"
    assert make_plan("table3", "demo", "random").experiments[0].dataset.prepared.protocol == "paper"
    assert (
        make_plan("table3", "demo", "random", protocol="strict").experiments[0].dataset.prepared.protocol
        == "strict"
    )


def test_a_model_flag_picks_the_suites_variants():
    assert len(make_plan("table4", "demo", ["fairdge", "gcn"]).experiments) == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"epoch": 5}}, "Did you mean 'epochs'"),
        ({"settings": {"gat.lr": 0.1}}, "Valid choices: data, gcn"),
        ({"settings": {"fair_weight": 1}}, "Unknown setting"),
        ({"settings": {"epochs": "many"}}, "epochs='many'"),
        ({"settings": {"lr": "nan"}}, "finite"),
        ({"settings": {"snapshots": 1_000_000}}, "less than or equal to 1000"),
        ({"protocol": "loose"}, "'paper', 'strict' or 'live'"),
        ({"seeds": 0}, "1 to 1000 repeats"),
        ({"suite": "tabel3"}, "Did you mean 'table3'"),
    ],
)
def test_bad_input_names_the_valid_choices(options, message):
    with pytest.raises(InputError, match=message):
        plan_of(dataset="demo", model="gcn", **options)


def test_a_suite_skips_what_a_flag_refuses(timeless):
    plan = make_plan("table3", timeless)
    reasons = {each.model: each.reason for each in plan.skipped}
    assert "no times" in reasons["fairdge"] and "item groups" in reasons["gcn+fair"]
    assert "gcn" in {row.method.name for row in plan.experiments}
    with pytest.raises(ImpossiblePairing, match="evolvegcn cannot run on split"):
        make_plan(None, timeless, "evolvegcn")


def test_paths_in_a_suite_count_from_its_folder(timeless):
    write_model(timeless.parent, "class Mine(Encoder):\n    def encode(self):\n        return self.ids\n")
    (row,) = make_plan(
        write_suite(timeless.parent, datasets="split", models=["my_model.py:Mine"])
    ).experiments
    assert (row.dataset.name, row.method.name) == ("split", "Mine")


def test_a_key_that_could_mean_the_model_or_the_data_needs_a_scope(tmp_path):
    source = """
    class Mine(Encoder):
        class Config(EncoderConfig):
            negatives: int = 1
        def encode(self): ...
    """
    model = f"{write_model(tmp_path, source)}:Mine"
    with pytest.raises(InputError, match=r"Mine\.negatives or data\.negatives"):
        make_plan(None, "demo", model, {"negatives": 5})
    (row,) = make_plan(None, "demo", model, {"Mine.negatives": 5, "data.negatives": 50}).experiments
    assert (row.method.settings["negatives"], row.dataset.prepared.settings["negatives"]) == (5, 50)


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_trainable_model_has_a_space_that_holds_its_defaults(name):
    method = find_method(name)
    space = load_space(method)
    assert space or not method.trains
    assert all(dimension.contains(method.settings[key]) for key, dimension in space.items())


def test_spaces_hold_the_trade_off_weights():
    assert {"gamma1", "gamma2", "gamma3", "gamma4"} <= set(load_space(find_method("fairdge")))
    assert list(load_space(find_method("fairdge-paper"))) == ["lr"]
    assert "alpha" in load_space(find_method("sp-ad")) and "fair_weight" in load_space(
        find_method("gat+fair")
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("depth: {low: 1, high: 2}", "Valid choices"),
        ("dropout: {low: 0, high: 2}", "less than 1"),
        ("lr: {low: 0.1, high: 0.01}", "low must be below high"),
        ("dropout: {low: 0, high: 0.5, log: true}", "above 0"),
        ("lr: [0.1, 0.2]", "choices"),
        ("decoder: {choices: [cosine]}", "'distance' or 'dot'"),
        ("lr: {low: ", "Cannot read"),
    ],
)
def test_a_users_space_is_checked_against_the_config(tmp_path, text, message):
    (tmp_path / "space.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_space(find_method("gcn"), tmp_path / "space.yaml")


def test_every_path_in_a_suite_counts_from_its_folder(tmp_path):
    folder = tmp_path / "c++"
    folder.mkdir()
    write_model(folder, "class Enc(Encoder):\n    def encode(self):\n        return self.ids\n", "enc.py")
    for name in ("boost.py", "rare_share.py"):
        shutil.copy(ROOT / "examples" / name, folder)
    (folder / "mine.csv").write_text(
        "item,group\n" + "".join(f"i{n},{'ab'[n % 3 > 0]}\n" for n in range(700))
    )
    models = [
        {"model": "fairdge", "set": {"backbone": "enc.py:Enc"}},
        {"model": "fairdge", "vary": {"backbone": ["gcn", "enc.py:Enc"]}},
        "enc.py:Enc+fair+boost.py:Boost",
    ]
    datasets = [{"source": "demo", "item_groups": "mine.csv"}]
    plan = make_plan(
        write_suite(folder, datasets=datasets, models=models, set={"select": "rare_share.py:RareShare"})
    )
    assert [row.method.uses[0].name for row in plan.experiments[:3]] == ["Enc", "gcn", "Enc"]
    assert plan.experiments[3].method.name == "Enc+fair+Boost"
    assert str(tmp_path) not in str([row.repeats()[0].identity for row in plan.experiments])
