"""The calls that a notebook makes."""

import pickle
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import torch
from safetensors import safe_open

import harness
from harness.model import Encoder, EncoderConfig
from harness.rerankers.quota import Quota
from support import ROOT, run, run_here, small_data, small_log

EXAMPLES = ROOT / "examples"


def my_model():
    class Mine(Encoder):
        def encode(self):
            return self.view.graph.normalised @ self.ids

    return Mine


def test_a_call_stays_a_call_once_the_folder_of_its_name_is_imported():
    script = (
        "import harness.run.fit, harness.audit.lists; print(harness.run.__name__, harness.audit.__name__)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "run audit\n"
    assert pickle.loads(pickle.dumps(harness.run)) is harness.run


def test_layers_and_buffers_may_have_the_names_of_the_class_methods():
    class Remembering(Encoder):
        def __init__(self, config, view):
            super().__init__(config, view)
            self.memory = torch.nn.Linear(config.width, config.width)
            self.register_buffer("uses", torch.ones(1))

        @classmethod
        def memory(cls, config, data):
            return 2 * super().memory(config, data)

        def encode(self):
            return self.memory(self.ids) * self.uses

    assert run(Remembering, epochs=1).record.status == "finished"
    training = small_data().training
    assert Remembering.memory(EncoderConfig(), training) == 2 * Encoder.memory(EncoderConfig(), training)


def test_a_class_a_dict_suite_and_a_dict_space(tmp_path):
    mine = my_model()
    suite = {
        "datasets": [small_log().events],
        "protocol": "paper",
        "seeds": 2,
        "set": {"epochs": 2},
        "models": [
            mine,
            {"model": mine, "fair": True, "reranker": Quota},
            {"model": "fairdge", "set": {"backbone": mine}},
        ],
    }
    board = harness.run(suite, out=tmp_path, in_process=True, metric="mrr_10")
    assert dict(board[["model", "runs"]].to_numpy()) == {"Mine": 2, "Mine+fair+quota": 2, "fairdge": 2}
    assert board["sampled/mrr_10"].notna().all()
    options = {"space": {"width": {"choices": [4, 8]}}, "seeds": 1, "settings": {"epochs": 1, "folds": 1}}
    candidates = harness.search(mine, "demo", 3, out=tmp_path, in_process=True, **options)
    assert candidates["width"][1:].isin([4, 8]).all() and candidates["chosen"].sum() == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": 3}, "model=3"),
        ({"model": dict}, "must extend"),
        ({"model": "gcn", "settings": "epochs=5"}, "is a dict"),
        ({"model": "gcn", "seeds": "many"}, "seeds"),
        ({"suite": {"modles": ["gcn"]}}, "Did you mean 'models'"),
        ({"model": "gcn", "dataset": 5}, "Expected a name"),
    ],
)
def test_bad_input_is_an_input_error(tmp_path, options, message):
    with pytest.raises(harness.InputError, match=message):
        harness.run(**{"dataset": "demo", "out": tmp_path} | options)


def test_a_model_can_be_tried_by_hand_and_scores_as_in_a_trial():
    from harness.baselines.ease import EASE

    split = harness.load_split(small_log().events, protocol="paper", settings={"snapshots": 4})
    ease = EASE(EASE.Config(), split.view())
    assert split.validate(ease).to_dict() == run("ease").record.validation
    assert (
        split.validate(ease, Quota(Quota.Config(), split.view())).to_dict()
        == run("ease+quota").record.validation
    )
    model = my_model()(EncoderConfig(lr=0.1), split.view())
    before = split.validate(model)["full/hr_20"]
    for _ in range(30):
        model.train_epoch()
    assert split.validate(model)["full/hr_20"] > before and model.training


def test_the_examples_are_short_and_the_timed_one_beats_popularity(tmp_path):
    assert all(len(path.read_text().splitlines()) < 60 for path in EXAMPLES.glob("*.py"))
    models = [f"{EXAMPLES}/recent_taste.py:RecentTaste", "popularity"]
    run_here(tmp_path, dataset="demo", model=models, seeds=1, settings={"folds": 1})
    accuracy = harness.leaderboard(tmp_path).set_index("model")["full/ndcg_20"]
    assert accuracy["RecentTaste"] > 1.5 * accuracy["popularity"]


@pytest.mark.parametrize(
    ("model", "label", "protocol"),
    [
        ("gcn+fair", "gcn+fair", "paper"),
        ("ease+quota", "ease+quota", "strict"),
        ("recent_taste.py:RecentTaste+boost.py:Boost", "RecentTaste+Boost", "strict"),
    ],
)
def test_a_kept_model_recommends_by_its_label_from_a_moved_project(
    tmp_path, monkeypatch, model, label, protocol
):
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "project"))
    settings = {} if model.startswith("ease") else {"epochs": 2}
    work, (trial,) = run_here(
        "runs", dataset="demo", model=model, seeds=1, protocol=protocol, settings=settings, keep_outputs=True
    )
    with safe_open(work.store.trial_folder(trial.key) / "outputs" / "model.safetensors", "pt") as weights:
        assert len(weights.keys()) > 2 or not trial.method.trains
    direct = harness.recommend(model, ["u5", "u2"], dataset="demo", k=7, settings=settings, out="elsewhere")
    monkeypatch.chdir((tmp_path / "project").rename(tmp_path / "moved"))
    pd.testing.assert_frame_equal(harness.recommend(label, ["u5", "u2"], k=7), direct)
    assert direct["user"].tolist() == ["u5"] * 7 + ["u2"] * 7


def test_a_class_without_a_file_recommends_if_it_is_given_again(tmp_path):
    mine = my_model()
    run_here(tmp_path, dataset="demo", model=mine, seeds=1, protocol="paper", settings={"epochs": 1})
    assert len(harness.recommend(mine, "u1", out=tmp_path)) == 10
    with pytest.raises(harness.InputError, match="defined in memory"):
        harness.recommend("Mine", "u1", out=tmp_path)
