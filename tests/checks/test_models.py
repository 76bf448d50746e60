import pytest

import harness
from harness.methods.registry import BUILT_IN
from support import ROOT, run, write_model

EXAMPLE = ROOT / "examples" / "my_model.py"


def failures(model):
    results = harness.check(model)
    return dict(results.loc[results["outcome"] == "failed", ["check", "explanation"]].to_numpy())


@pytest.mark.parametrize(
    "model", [*BUILT_IN, f"{EXAMPLE}:MyModel", f"{EXAMPLE.parent}/recent_taste.py:RecentTaste"]
)
def test_every_model_keeps_the_contract(model):
    results = harness.check(model).set_index("check")
    assert "failed" not in set(results["outcome"]), results["explanation"].str.cat()
    assert results["outcome"].iloc[0] == "passed"
    odd_graphs = results.loc["empty snapshots, isolated vertices and 30 vertices"]
    assert odd_graphs["outcome"] == "passed" or odd_graphs["explanation"] == "for ranking models"


def test_the_example_is_short_and_learns():
    assert len(EXAMPLE.read_text().splitlines()) < 30
    learned = run(f"{EXAMPLE}:MyModel+fair+quota", epochs=40).record.metrics["full/hr_20"]
    assert learned > 2 * run("random").record.metrics["full/hr_20"]


@pytest.mark.parametrize(
    ("body", "check", "hint"),
    [
        ("return self.ids[:5]", "runs as a trial", "one a vertex"),
        ("return self.ids + numpy.random.default_rng().random()", "a seed repeats", "global generator"),
        ("return torch.dropout(self.ids, 0.5, True)", "scoring twice agrees", "self.training"),
        ("return self.ids.detach() + 0 * self.ids", "training changes the scores", "detach"),
        (
            "self.age = getattr(self, 'age', 1) + self.training; return self.ids.roll(self.age, 0)",
            "the selected epoch can be restored",
            "buffers",
        ),
        (
            "return self.ids / self.view.graph.degree[:, None]",
            "empty snapshots, isolated vertices and 30 vertices",
            "degree",
        ),
    ],
)
def test_each_fault_is_found_and_explained(tmp_path, body, check, hint):
    path = write_model(
        tmp_path, f"import numpy\nclass Faulty(Encoder):\n    def encode(self):\n        {body}\n"
    )
    assert hint in failures(f"{path}:Faulty")[check]


def test_faults_outside_encode_are_found(tmp_path):
    source = """
    class Centred(DotScorer):
        def block(self, users):
            return super().block(users) - super().block(users).mean(0)

    class Faulty(Encoder):
        search_space = {"depth": {"low": 1, "high": 3}}
        def encode(self):
            return self.ids
        def scorer(self):
            return Centred(*self.ids.split([self.view.n_users, self.view.n_items]))
        def train_epoch(self):
            self.ids.data += 1
            return {}
    """
    assert set(failures(f"{write_model(tmp_path, source)}:Faulty")) == {
        "blocks and pairs agree",
        "later events change no list under live",
        "the search space fits the config",
    }


def test_fair_is_skipped_for_an_own_loss_and_fails_where_the_tasks_loss_is_thrown_away(tmp_path):
    own = harness.check(f"{EXAMPLE.parent}/recent_taste.py:RecentTaste").set_index("check")
    assert own.loc["+fair has an effect", "outcome"] == "skipped"
    source = """
    class Wasteful(Encoder):
        def encode(self):
            return self.ids
        def train_epoch(self):
            self.ids.data += 0.1
            return {"loss": self.view.loss(self.scorer())}
    """
    assert set(failures(f"{write_model(tmp_path, source)}:Wasteful")) == {"+fair has an effect"}
