import shutil

import pytest

import harness
from harness.plugins.hashing import PACKAGE
from harness.results.rows import read_rows
from support import ROOT, run, run_here, small_data, write_model

BOOST = f"{ROOT}/examples/boost.py:Boost"
COUNTED = """
from pathlib import Path

class Counted(Encoder):
    def encode(self):
        return self.ids
    def train_epoch(self):
        with Path(__file__).with_name("epochs").open("a") as file:
            file.write("x")
        return super().train_epoch()
"""
RERANKERS = """
from harness import Reranker

class Shuffle(Reranker):
    def rerank(self, candidates):
        candidates.scores.mul_(torch.rand_like(candidates.scores) + 0.1)
        self.view.edges.items.zero_()
        return candidates.top(length=20)

class Unpopular(Reranker):
    class Config(Settings):
        lr: float = 1.0
    def fit(self, candidates_of):
        self.fits = getattr(self, "fits", 0) + 1
        lists = torch.cat([each.top(length=5) for each in candidates_of(torch.arange(self.view.n_users))])
        self.shown = lists.flatten().bincount(minlength=self.view.n_items)
    def rerank(self, candidates):
        assert self.fits == 1
        return candidates.top(candidates.scores - self.config.lr * self.shown[candidates.items])
"""


def by_model(store):
    return {row.model: row.first for row in read_rows(store)}


@pytest.mark.parametrize("protocol", ["paper", "strict"])
def test_quotas_rule_in_an_outside_file_gives_exactly_its_numbers(tmp_path, protocol):
    shutil.copy(PACKAGE / "rerankers" / "quota.py", tmp_path / "copied.py")
    ours, theirs = (
        run(f"mf+{name}", small_data(protocol), epochs=4).record
        for name in ("quota", f"{tmp_path}/copied.py:Quota")
    )
    assert ours.metrics == theirs.metrics and ours.key != theirs.key


def test_rerankers_share_one_trained_model_now_and_later(tmp_path):
    model, file = f"{write_model(tmp_path, COUNTED)}:Counted", write_model(tmp_path, RERANKERS, "r.py")
    options = {"dataset": "demo", "seeds": 1, "settings": {"epochs": 2, "folds": 2}}
    rows = [f"{model}+{each}" for each in (f"{file}:Shuffle", "quota", f"{file}:Unpopular")]
    together, _ = run_here(tmp_path / "together", model=[*rows, model], **options)
    assert len((tmp_path / "epochs").read_text()) == 3 * 2
    for row in (model, *reversed(rows)):
        apart, _ = run_here(tmp_path / "apart", model=row, keep_outputs=row != model, **options)
    assert len((tmp_path / "epochs").read_text()) == 2 * 3 * 2
    first, second = by_model(together.store), by_model(apart.store)
    assert len({record.metrics["full/ndcg_20"] for record in first.values()}) == 4
    for name, record in first.items():
        assert (record.metrics, record.selected_epoch) == (
            second[name].metrics,
            first["Counted"].selected_epoch,
        )
    assert first["Counted+Unpopular"].settings["rerank_lr"] == 1


def test_a_model_that_its_weights_do_not_restore_is_trained_again(tmp_path):
    source = """
    class Forgetful(Model):
        Config, counts = TrainingConfig, None
        def train_epoch(self):
            self.counts = self.view.edges.items.bincount().float()
            return {}
        def scorer(self):
            return ItemScorer(torch.ones(self.view.n_items) if self.counts is None else self.counts)
    """
    model = f"{write_model(tmp_path, source)}:Forgetful"
    for rows in (model, [f"{model}+quota", "popularity+quota"]):
        work, _ = run_here(
            tmp_path / "runs", dataset="demo", model=rows, seeds=1, protocol="paper", settings={"epochs": 1}
        )
    records = by_model(work.store)
    assert records["Forgetful+quota"].metrics == records["popularity+quota"].metrics


def test_tuning_gives_a_reranked_row_the_model_of_the_plain_row(tmp_path):
    work, ran = run_here(
        tmp_path, dataset="demo", model=["itemknn", f"itemknn+{BOOST}"], tune=4, protocol="paper"
    )
    records = by_model(work.store)
    assert records["itemknn+Boost"].settings == records["itemknn"].settings | {"lift": 1, "strength": 1}
    assert len(work.fits) == 4 + 1 and {trial.method.name for trial in ran if trial.stage == "search"} == {
        "itemknn"
    }


def test_the_example_lifts_the_protected_items():
    exposures = [run(f"ease+{BOOST}", lift=lift).record.metrics["full/exposure_20_t2h"] for lift in (0, 1, 3)]
    assert run("ease").record.metrics["full/exposure_20_t2h"] == exposures[0] < exposures[1] < exposures[2]


@pytest.mark.parametrize("reranker", ["calibrate", "mmr", "quota", BOOST])
def test_ours_keep_the_contract(reranker):
    assert harness.check(reranker)["outcome"].tolist()[:4] == ["passed"] * 4


@pytest.mark.parametrize(
    ("body", "check", "hint"),
    [
        ("candidates.scores.topk(20).indices", 0, "no candidate"),
        ("candidates.top()[:, [0, 0]]", 0, "twice"),
        ("candidates.top().roll(1, 1).index_fill(1, torch.tensor(0), -1)", 0, "empty place"),
        ("candidates.scores", 0, "item numbers"),
        (
            "candidates.top(torch.tensor(np.random.default_rng().random(candidates.scores.shape)))",
            1,
            "global generator",
        ),
        ("candidates.top()", 2, "model's own"),
        (
            "candidates.top(candidates.scores + "
            "self.view.expected_demand[self.view.groups][candidates.items])",
            3,
            "TypeError",
        ),
    ],
)
def test_each_fault_is_found_and_explained(tmp_path, body, check, hint):
    source = (
        "import numpy as np\nfrom harness import Reranker\nclass Faulty(Reranker):\n    def "
        f"rerank(self, candidates):\n        return {body}\n"
    )
    line = harness.check(f"{write_model(tmp_path, source)}:Faulty").iloc[check]
    assert line["outcome"] == "failed" and hint in line["explanation"]
