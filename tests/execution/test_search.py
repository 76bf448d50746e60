import optuna
import pytest

from harness.data.generator import generate_log
from harness.errors import InputError
from harness.execution.runner import open_backlog
from harness.execution.search import choose
from harness.results.manifests import Candidate
from harness.results.rows import read_rows
from harness.trials.direct import run_trial
from harness.trials.job import run_job
from harness.trials.trial import Trial
from support import command, run_without_ray, write_model

EVENTS = generate_log(120, 160, 2400).events
SEARCH = {
    "dataset": EVENTS,
    "model": "mf+fair",
    "protocol": "paper",
    "seeds": 2,
    "settings": {"epochs": 4, "width": 8, "snapshots": 4},
}


def search(out, **options):
    work, ran = run_without_ray(out, **SEARCH | options)
    return work.searches[0], ran


def test_a_search_starts_at_the_default_and_ends_on_fresh_seeds(tmp_path):
    found, ran = search(tmp_path, trials=10)
    record, default = found.record, found.row.method.settings
    assert record.objectives == ["sampled/ndcg_20", "sampled/rnd"] and record.directions == [
        "maximize",
        "minimize",
    ]
    assert record.candidates[0].settings == {key: default[key] for key in found.space}
    assert "fair_weight" in found.space and "width" not in found.space
    values = [each.values for each in record.candidates]
    undominated = [
        number
        for number, own in enumerate(values)
        if not any(other != own and other[0] >= own[0] and other[1] <= own[1] for other in values)
    ]
    assert record.front == undominated
    assert [(trial.stage, trial.seed) for trial in ran] == [("search", 1_000_000)] * 10 + [
        ("final", 0),
        ("final", 1),
    ]

    chosen = found.chosen()
    again = run_trial(Trial(found.row.dataset, found.method(chosen.settings), 1_000_000, stage="search"))
    assert [again.record.validation[name] for name in record.objectives] == chosen.values
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{tmp_path}/searches/{record.id}/optuna.db")
    assert [trial.values for trial in study.trials] == values


def test_a_stopped_or_extended_search_equals_an_uninterrupted_one(tmp_path):
    whole, _ = search(tmp_path / "whole", trials=14)
    ran = search(tmp_path / "parts", trials=8, limit=3)[1]
    states = command(out=tmp_path / "parts", trials=8, **SEARCH).preview()["state"]
    assert (states == "to run").sum() == 10, "a batch counts when it has ended"
    ran += search(tmp_path / "parts", trials=8)[1]
    assert sum(trial.stage == "search" for trial in ran) == 8
    ran += search(tmp_path / "parts", trials=10)[1]
    extended, last = search(tmp_path / "parts", trials=14)
    assert extended.record.candidates == whole.record.candidates
    keys = [trial.key for trial in ran + last]
    assert len(keys) == len(set(keys))
    work, again = run_without_ray(tmp_path / "parts", **SEARCH, trials=8)
    assert not again and len(work.store.searches()[0].candidates) == 14


def test_the_study_is_rewritten_only_when_the_search_has_changed(tmp_path):
    def study(trials):
        found, _ = search(tmp_path, trials=trials)
        path = tmp_path / "searches" / found.record.id / "optuna.db"
        return optuna.load_study(study_name=None, storage=f"sqlite:///{path}")

    study(2).set_user_attr("note", "mine")
    assert study(2).user_attrs["note"] == "mine"
    assert len(study(3).trials) == 3


def test_the_trials_left_reach_zero_when_a_search_chooses_stored_repeats(tmp_path):
    run_without_ray(tmp_path, **SEARCH)
    work = command(out=tmp_path, **SEARCH, tune=1)
    backlog = open_backlog(work.plan, work.store, work.resources)
    assert backlog.count_left().total() == 3
    backlog.finish(job := backlog.take(), run_job(job))
    assert backlog.is_finished and backlog.count_left().total() == 0


def test_the_searches_of_several_models_take_turns(tmp_path):
    models = ["itemknn", "ease", "mf"]
    _, ran = run_without_ray(tmp_path, limit=3, **SEARCH | {"model": models, "tune": 4})
    assert {trial.method.name for trial in ran} == set(models)


def test_the_best_file_is_a_suite_of_the_same_trials(tmp_path):
    EVENTS.to_csv(tmp_path / "log.csv", index=False)
    options = SEARCH | {"dataset": tmp_path / "log.csv", "trials": 3}
    work, _ = run_without_ray(tmp_path / "runs", **options)
    preview = command(work.store.best_file(work.searches[0].record.id), out=tmp_path / "runs").preview()
    assert preview["state"].tolist() == ["done", "done"]


def test_tuning_holds_the_fairness_weights_and_states_its_budget(tmp_path):
    work, _ = run_without_ray(
        tmp_path, **SEARCH | {"model": ["fairdge", "fairgnn+fair", "popularity"], "tune": 2}
    )
    searched = {key for each in work.searches for key in each.space}
    assert "lr" in searched and not searched & {
        "gamma1",
        "gamma4",
        "fair_weight",
        *work.plan.rows[1].method.trade_off,
    }
    assert [row.search_trials for row in read_rows(work.store)] == [2, 2, 0]
    assert "fair_weight" not in command(**SEARCH, trials=2, objective="ndcg_20").plan.rows[0].search.space


def test_a_candidate_is_the_mean_of_its_seeds(tmp_path):
    work, _ = run_without_ray(tmp_path, **SEARCH, trials=2, trial_seeds=3, objective="HR@20")
    candidate = work.searches[0].record.candidates[1]
    scores = [work.store.find(key).validation["sampled/hr_20"] for key in candidate.keys]
    assert len(set(scores)) > 1 and candidate.values == [pytest.approx(sum(scores) / 3)]


def test_validation_decides_and_a_failure_never_wins(tmp_path):
    source = """
    from support import small_data

    class Table(Scorer):
        def __init__(self, scores):
            self.scores = scores
        def block(self, users):
            return self.scores[users]

    class Stub(Model):
        class Config(Settings):
            knows: str = "test"
        search_space = {"knows": {"choices": ["valid", "test", "nan", "crash"]}}
        def scorer(self):
            scores = torch.zeros(self.view.n_users, self.view.n_items)
            if self.config.knows == "nan":
                return Table(scores / 0)
            part = getattr(small_data(), self.config.knows)
            scores[part.users, part.targets.indices] = 1
            return Table(scores)
    """
    model = f"{write_model(tmp_path, source)}:Stub"
    found, _ = search(tmp_path, model=model, settings={"snapshots": 4}, trials=16, objective="ndcg_20")
    states = {each.settings["knows"]: each.state for each in found.record.candidates}
    assert states == {"valid": "complete", "test": "complete", "nan": "failed", "crash": "failed"}
    assert found.chosen().settings == {"knows": "valid"}


def test_pruning_stops_weak_trials_early(tmp_path):
    (tmp_path / "space.yaml").write_text("lr: {low: 1e-5, high: 0.1, log: true}")
    options = {
        "model": "lightgcn",
        "settings": {"epochs": 20, "eval_every": 2},
        "space": tmp_path / "space.yaml",
    }
    work, _ = run_without_ray(tmp_path, **SEARCH | options, trials=8, objective="ndcg_20", prune=True)
    pruned = [each for each in work.searches[0].record.candidates if each.state == "pruned"]
    assert pruned and all(4 <= work.store.find(each.keys[0]).epochs_run < 20 for each in pruned)
    assert work.searches[0].chosen().state == "complete"


def test_the_fairest_point_within_five_percent_is_chosen():
    points = [(0.400, 0.9), (0.385, 0.7), (0.381, 0.6), (0.379, 0.1)]
    front = [
        Candidate(number=n, settings={}, keys=[], state="complete", values=each)
        for n, each in enumerate(points)
    ]
    assert choose(front, ["maximize", "minimize"]).number == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "ndcg20"}, "Did you mean 'ndcg_20'"),
        ({"objective": "t2h_gap_20"}, "Neither a higher nor a lower"),
        ({"prune": True}, "single objective"),
        ({"model": "popularity", "settings": {}}, "no setting left"),
        ({"trials": 0}, "greater than or equal to 1"),
    ],
)
def test_bad_searches_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        command(**SEARCH | {"trials": 4} | options)
