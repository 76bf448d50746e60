"""What a search finds on validation, and its CPU time, beside plain Optuna and stock Tune with ASHA.

    python benchmarks/search.py FOLDER [CASE...] [--seeds 5] [--trials 8]

FOLDER keeps the fits, so the script goes on where it stopped. No test event is read. A time is the sum of the
candidates' own CPU time on one thread.
"""

import argparse
import json
import time
from pathlib import Path

import optuna
import pandas as pd
import torch

from harness.kernels.allocator import keep_freed_memory
from harness.plan.options import Options, SearchOptions
from harness.plan.plan import make_plan
from harness.plan.spaces import Choices
from harness.plan.trial import Trial
from harness.results.store import Store
from harness.run.assembly import run_trial
from harness.run.fit import Fit, run_fit
from harness.run.search import FIRST_SEARCH_SEED, Search

LOGS = {"ml-100k": "paper", "uci-messages": "strict"}
FOR_ACCURACY = {f"{model}:{log}": (model, log) for log in LOGS for model in ("gcn", "fairdge", "sasrec")}
FOR_BOTH = {"fairdge:front": ("fairdge", "uci-messages"), "sp-ad:front": ("sp-ad", "ml-100k")}


def experiment_of(case, trials, seed, prune):
    model, log = (FOR_ACCURACY | FOR_BOTH)[case]
    given = {"model": model, "dataset": log, "protocol": LOGS[log], "search_seed": seed, "prune": prune}
    if model == "sp-ad":
        given["settings"] = {"titles": False, "epochs": 1000}
    else:
        given["settings"] = {"repeats": "drop"}  # As the baseline release does.
    kind, budget = (SearchOptions, 2 * trials) if case in FOR_BOTH else (Options, trials)
    return make_plan(kind.of(given | {"tune": budget})).experiments[0]


def record_of(trial, store):
    if store.find(trial.key) is None:
        store.save(run_trial(trial))
    return store.find(trial.key)


def score(points):
    """The best accuracy. With a fairness gap too, the area that the front dominates up to a gap of 1."""
    if len(points[0]) == 1:
        return max(points)[0]
    area, fairest = 0.0, 1.0
    for accuracy, gap in sorted(points, reverse=True):
        area += accuracy * max(0.0, fairest - gap)
        fairest = min(fairest, gap)
    return area


def ours(experiment, store):
    search, records = Search(experiment, experiment.search, store), {}
    while batch := search.ask():
        records |= {trial.key: record_of(trial, store) for trial in batch}
        search.tell(records)
    points = [each.values for each in search.record.candidates if each.values]
    return score(points), sum(record.seconds["cpu"] for record in records.values())


def distributions(experiment):
    return {
        key: optuna.distributions.CategoricalDistribution(each.choices)
        if isinstance(each, Choices)
        else optuna.distributions.FloatDistribution(each.low, each.high, log=each.log)
        for key, each in experiment.search.space.items()
    }


def defaults(experiment):
    return {key: experiment.method.settings[key] for key in experiment.search.space}


def search_trial(experiment, settings):
    method = experiment.method.with_settings(settings)
    return Trial(experiment.dataset, method, FIRST_SEARCH_SEED, stage="search")


def unpruned_optuna(experiment, store):
    """The search of 0.2.0: eight start-up candidates, batches of four, and each trained to its end."""
    objectives, options, seconds = experiment.search.objectives, experiment.options, 0.0
    sampler = optuna.samplers.TPESampler(seed=options.search_seed, n_startup_trials=8)
    study = optuna.create_study(directions=[each.metric.direction for each in objectives], sampler=sampler)
    study.enqueue_trial(defaults(experiment))
    while left := options.budget - len(study.trials):
        for proposal in [study.ask(distributions(experiment)) for _ in range(min(4, left))]:
            record = record_of(search_trial(experiment, proposal.params), store)
            study.tell(proposal, [record.validation[each.name] for each in objectives])
            seconds += record.seconds["cpu"]
    return score([each.values for each in study.trials]), seconds


def stock_tune(experiment, store):
    """One trial at a time, which tells ASHA the most. The best score of a stopped trial counts too."""
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search.optuna import OptunaSearch

    from harness.run.cluster import connect
    from harness.run.machine import this_machine

    metric, epochs = f"valid/{experiment.search.objectives[0].name}", experiment.method.settings["epochs"]
    default = search_trial(experiment, {})

    def train(settings, default):
        import torch._dynamo  # noqa: F401

        keep_freed_memory()
        started = time.thread_time()

        def report(row):
            tune.report({"epoch": row["epoch"], "score": row[metric], "cpu": time.thread_time() - started})

        trial = Trial(default.dataset, default.method.with_settings(settings), default.seed, stage="search")
        (part,) = run_fit(Fit((trial,), 0), threads=1, report=report).parts
        if not part.info.failed:  # Tune stops a trial by an exception.
            report(part.curves.iloc[-1])

    goal = {"metric": "score", "mode": "max"}
    seed = experiment.options.search_seed
    searcher = OptunaSearch(
        distributions(experiment), points_to_evaluate=[defaults(experiment)], seed=seed, **goal
    )
    config = tune.TuneConfig(
        search_alg=searcher,
        scheduler=ASHAScheduler(time_attr="epoch", max_t=epochs, grace_period=epochs // 10, **goal),
        num_samples=experiment.options.budget,
        max_concurrent_trials=1,
    )
    with connect(None, this_machine()) as cluster:
        trainable = tune.with_parameters(train, default=default)
        where = tune.RunConfig(storage_path=str(cluster.scratch), verbose=0)
        curves = [
            each.metrics_dataframe
            for each in tune.Tuner(trainable, tune_config=config, run_config=where).fit()
        ]
    return max(each["score"].max() for each in curves), sum(each["cpu"].max() for each in curves)


SEARCHES = {
    "0.2.0": (unpruned_optuna, False),
    "not pruned": (ours, False),
    "pruned": (ours, True),
    "Tune with ASHA": (stock_tune, False),
}


def measure(folder, case, name, seed, trials):
    kept, store = folder / f"{case} {name} {trials} {seed}.json", Store(folder / "runs")
    if not kept.exists():
        store.create()
        search, prune = SEARCHES[name]
        kept.write_text(json.dumps(search(experiment_of(case, trials, seed, prune), store)))
    found, seconds = json.loads(kept.read_text())
    return {"case": case, "search": name, "seed": seed, "score": found, "seconds": seconds}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(FOR_ACCURACY | FOR_BOTH))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument(
        "--trials", type=int, default=8, help="a search for two objectives gets twice as many"
    )
    given = parser.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    lines = pd.DataFrame(
        measure(given.folder, case, name, seed, given.trials)
        for seed in range(given.seeds)
        for case in given.cases or FOR_ACCURACY | FOR_BOTH
        for name in SEARCHES
        if case in FOR_ACCURACY or name != "Tune with ASHA"
    )
    means = lines.groupby(["case", "search"], sort=False)[["score", "seconds"]].mean()
    print(means.unstack().round(4).to_string())
    by_seed = lines[lines["case"].isin(FOR_ACCURACY)].set_index(["search", "seed", "case"])
    if len(by_seed):
        ratios = (by_seed / by_seed.loc["0.2.0"]).groupby(["search", "seed"], sort=False).mean()
        print("\nFor accuracy, as a share of 0.2.0's: the mean, and its standard error over the seeds")
        print(ratios.groupby("search", sort=False).agg(["mean", "sem"]).round(3).to_string())


if __name__ == "__main__":
    main()
