import optuna
import pytest

from harness.data.generator import generate_log
from harness.errors import InputError
from harness.plan.pruning import Pruning
from harness.plan.trial import Trial
from harness.results.manifests import Candidate
from harness.results.rows import read_rows
from harness.run.assembly import run_trial
from harness.run.search import choose
from support import plan_of, run_here, states, write_model

EVENTS = generate_log(120, 160, 2400).events
SEARCH = {
    "dataset": EVENTS,
    "model": "mf+fair",
    "protocol": "paper",
    "seeds": 2,
    "settings": {"epochs": 4, "width": 8, "snapshots": 4},
}


def search(out, **options):
    work, ran = run_here(out, **SEARCH | options)
    return work.searches[0], ran


def test_a_search_starts_at_the_default_and_ends_on_fresh_seeds(tmp_path):
    found, ran = search(tmp_path, trials=10)
    record, default = found.record, found.experiment.method.settings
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
    again = run_trial(
        Trial(
            found.experiment.dataset,
            found.experiment.method.with_settings(chosen.settings),
            1_000_000,
            stage="search",
        )
    )
    assert [again.record.validation[name] for name in record.objectives] == chosen.values
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{tmp_path}/searches/{record.id}/optuna.db")
    assert [trial.values for trial in study.trials] == values


def test_a_stopped_or_extended_search_equals_an_uninterrupted_one(tmp_path):
    whole, _ = search(tmp_path / "whole", trials=14)
    ran = search(tmp_path / "parts", trials=8, limit=3)[1]
    left = states(plan_of(out=tmp_path / "parts", trials=8, **SEARCH)).count("to run")
    assert left == 10, "a batch counts when it has ended"
    ran += search(tmp_path / "parts", trials=8)[1]
    assert sum(trial.stage == "search" for trial in ran) == 8
    ran += search(tmp_path / "parts", trials=10)[1]
    extended, last = search(tmp_path / "parts", trials=14)
    assert extended.record.candidates == whole.record.candidates
    keys = [trial.key for trial in ran + last]
    assert len(keys) == len(set(keys))
    work, again = run_here(tmp_path / "parts", **SEARCH, trials=8)
    assert not again and len(work.store.searches()[0].candidates) == 14


def test_the_study_is_rewritten_only_when_the_search_has_changed(tmp_path):
    def study(trials):
        found, _ = search(tmp_path, trials=trials)
        path = tmp_path / "searches" / found.record.id / "optuna.db"
        return optuna.load_study(study_name=None, storage=f"sqlite:///{path}")

    study(2).set_user_attr("note", "mine")
    assert study(2).user_attrs["note"] == "mine"
    assert len(study(3).trials) == 3


def test_the_searches_of_several_models_take_turns(tmp_path):
    models = ["itemknn", "ease", "mf"]
    _, ran = run_here(tmp_path, limit=3, **SEARCH | {"model": models, "tune": 4})
    assert {trial.method.name for trial in ran} == set(models)


def test_the_best_file_is_a_suite_of_the_same_trials(tmp_path):
    EVENTS.to_csv(tmp_path / "log.csv", index=False)
    options = SEARCH | {"dataset": tmp_path / "log.csv", "trials": 3}
    work, _ = run_here(tmp_path / "runs", **options)
    best = work.store.best_file(work.searches[0].record.id)
    assert states(plan_of(best, out=tmp_path / "runs")) == ["done", "done"]


def test_tuning_holds_the_fairness_weights_and_states_its_budget(tmp_path):
    work, _ = run_here(tmp_path, **SEARCH | {"model": ["fairdge", "fairgnn+fair", "popularity"], "tune": 2})
    searched = {key for each in work.searches for key in each.space}
    assert "lr" in searched and not searched & {
        "gamma1",
        "gamma4",
        "fair_weight",
        *work.plan.experiments[1].method.trade_off,
    }
    assert [row.search_trials for row in read_rows(work.store)] == [2, 2, 0]
    assert "fair_weight" not in plan_of(**SEARCH, trials=2, objective="ndcg_20").experiments[0].search.space


def test_a_candidate_is_the_mean_of_its_seeds(tmp_path):
    work, _ = run_here(tmp_path, **SEARCH, trials=2, trial_seeds=3, objective="HR@20")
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


SLOW_AND_FAST = {
    "model": "lightgcn",
    "settings": {"epochs": 40, "eval_every": 2, "patience": 0},
    "space": {"lr": {"low": 1e-5, "high": 0.1, "log": True}},
    "trials": 9,
    "objective": "ndcg_20",
}


def test_pruning_stops_weak_trials_early_and_changes_no_epoch_that_it_runs(tmp_path):
    pruned, _ = search(tmp_path / "pruned", **SLOW_AND_FAST, prune=True)
    stopped = [each for each in pruned.record.candidates if each.state == "pruned"]
    assert len(stopped) > 3 and pruned.chosen().state == "complete"
    for candidate in stopped[:2]:
        curves = pruned.store.curves(candidate.keys[0])
        method = pruned.experiment.method.with_settings(candidate.settings)
        whole = run_trial(Trial(pruned.experiment.dataset, method, 1_000_000, stage="search")).curves
        assert 4 <= len(curves) < 40 and curves.equals(whole[: len(curves)])
    assert {each.state for each in search(tmp_path, **SLOW_AND_FAST)[0].record.candidates} == {"complete"}


def test_a_pruned_search_resumes_to_the_same_candidates(tmp_path):
    whole, _ = search(tmp_path / "whole", **SLOW_AND_FAST, prune=True)
    for _ in range(3):
        resumed, _ = search(tmp_path / "parts", **SLOW_AND_FAST, prune=True, limit=4)
    assert resumed.record.candidates == whole.record.candidates


def curve(*points):
    return [{"epoch": 10 * n, "valid/accuracy": a, "valid/gap": g} for n, (a, g) in enumerate(points, 1)]


@pytest.mark.parametrize(
    ("objectives", "own", "stops"),
    [
        (1, [(0.1, 0.5)], False),  # It is still warming up.
        (1, [(0.1, 0.5), (0.39, 0.5)], True),  # The median at epoch 20 is 0.4.
        (1, [(0.1, 0.5), (0.41, 0.5)], False),
        (1, [(0.41, 0.5), (0.1, 0.5)], False),  # Its best epoch counts.
        (2, [(0.1, 0.5), (0.39, 0.5)], True),
        (2, [(0.1, 0.5), (0.39, 0.1)], False),  # It is fairer than the median of 0.2.
        (2, [(0.39, 0.5), (0.1, 0.1)], True),  # But not in the epoch that would be selected.
    ],
)
def test_a_candidate_stops_when_it_is_behind_the_median_in_every_objective(objectives, own, stops):
    pruning = Pruning([("accuracy", "maximize"), ("gap", "minimize")][:objectives], ("accuracy", "maximize"))
    for earlier in ([(0.2, 0), (0.3, 0.1), (0.9, 0)], [(0.4, 0.2)], [(0.1, 0), (0.6, 0.3), (0.7, 0)]):
        pruning = pruning.after(curve(*earlier))
    assert pruning.should_stop(curve(*own), epochs=200, eval_every=10) == stops


def test_the_sampler_follows_the_results_within_eight_candidates(tmp_path):
    def proposed(objective):
        options = {"model": "ease", "settings": {}, "trials": 8, "objective": objective}
        return [each.settings for each in search(tmp_path, **options)[0].record.candidates]

    # They differ on which of the first four is best.
    for_page, for_first_place = proposed("ndcg_20"), proposed("ndcg_1")
    assert for_page[:4] == for_first_place[:4] and for_page[4:] != for_first_place[4:]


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
        ({"prune": True, "objective": "mrr_7"}, "compares learning curves"),
        ({"model": "popularity", "settings": {}}, "no setting left"),
        ({"trials": 0}, "greater than or equal to 1"),
    ],
)
def test_bad_searches_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        plan_of(**SEARCH | {"trials": 4} | options)
