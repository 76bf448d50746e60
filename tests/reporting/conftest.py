"""Output folders made by real trials on tiny data, without Ray."""

import copy
import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from harness.data.generator import generate_log
from harness.methods.lookup import find_method
from harness.plan.trial import Trial
from harness.plugins.hashing import digest
from harness.results.manifests import Candidate, Plot, SearchRecord, Selection, Skip, SuiteRecord
from harness.results.store import Store
from harness.run.assembly import run_trial
from harness.tasks.base import Dataset
from support import ranking_data, rating_data, run, small_data

SHORT = {"epochs": 4, "eval_every": 2}
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE = 120_000
"""Milliseconds."""


def new_store(folder):
    store = Store(folder)
    store.create()
    for prepared in (small_data(), small_data("strict")):
        store.save_data(prepared.content, prepared.arrays())
    return store


@pytest.fixture(scope="session")
def results():
    """Each model's results by seed: ranking under `paper`, then `strict/...`, then `rating/...`."""
    made = {
        "popularity": [run("popularity")],
        "ease": [run("ease")],
        "random": [run("random", seed=seed) for seed in range(3)],
        "gcn": [run("gcn", seed=seed, **SHORT) for seed in range(3)],
        "strict/popularity": [run("popularity", small_data("strict"))],
        "strict/ease": [run("ease", small_data("strict"))],
    }
    ratings = rating_data(generate_log(120, 160, 2400), titles=False, accuracy_floor=0.0)
    made["rating/majority"] = [run("majority", ratings)]
    for name in ("ep", "ad"):
        made[f"rating/{name}"] = [run(name, ratings, seed, **SHORT) for seed in range(3)]
    return made


@pytest.fixture(scope="session")
def real(results, tmp_path_factory):
    """A folder of all those results, for tests that only read."""
    store = new_store(tmp_path_factory.mktemp("real"))
    for runs in results.values():
        for result in runs:
            store.save(result)
    return store


@pytest.fixture
def store(tmp_path):
    return new_store(tmp_path / "runs")


@pytest.fixture
def add(store, results):
    """Store copies of a model's results, with fields of their records changed. Returns the copies."""

    def add(name, seeds=None, **changes):
        copies = copy.deepcopy([each for each in results[name] if seeds is None or each.record.seed in seeds])
        for each in copies:
            key = digest([each.record.key, repr(changes)]) if changes else each.record.key
            each.record = each.record.model_copy(update={**changes, "key": key})
            store.save(each)
        return copies

    return add


@pytest.fixture(scope="session")
def studied(real, results, tmp_path_factory):
    """A folder with a suite that asks for every kind of plot, a search, a failure and a skip."""
    store = new_store(tmp_path_factory.mktemp("studied"))
    plain = [result for name in ("popularity", "ease", "gcn") for result in results[name]]
    swept = []
    for snapshots in (2, 6):
        prepared = ranking_data(generate_log(120, 160, 2400), snapshots=snapshots)
        dataset = Dataset("test", prepared, changed_settings=("snapshots",))
        store.save_data(prepared.content, prepared.arrays())
        swept.append(run_trial(Trial(dataset, find_method("gcn", SHORT))))
    failed = copy.deepcopy(results["gcn"][0])
    changes = {"key": "failed", "seed": 7, "status": "diverged", "error": "loss is <nan>", "metrics": {}}
    failed.record = failed.record.model_copy(update=changes)
    for result in (*plain, *swept, failed):
        store.save(result)

    keys = [result.record.key for result in plain]
    line = [result.record.key for result in (*swept, *results["gcn"])]
    plots = [Plot(kind=kind, setting="snapshots", keys=line) for kind in ("sweep", "time")]
    plots += [Plot(kind=kind, keys=keys) for kind in ("convergence", "groups", "cutoffs")]
    skip = Skip(dataset="test", protocol="paper", model="fairdge", reason="too few T2H items")
    store.add_to_suite(SuiteRecord(name="figures", keys=keys + line, plots=plots, skipped=[skip]))
    store.write_text(store.search_folder("s") / "search.json", planted_search(keys[-3:]).model_dump_json())
    return store


def planted_search(chosen_keys):
    """Accuracy depends on `lr` alone, and fairness on `weight` alone."""
    candidates = [
        Candidate(
            number=number,
            settings={
                "lr": 10.0 ** -(number % 4),
                "weight": number // 4 / 4,
                "decoder": "ab"[number % 3 > 0],
            },
            keys=[],
            state="complete",
            values=[0.1 * (number % 4), 0.5 - 0.1 * (number // 4)],
        )
        for number in range(16)
    ]
    return SearchRecord(
        id="s",
        dataset="test",
        protocol="paper",
        model="gcn",
        objectives=["sampled/ndcg_20", "sampled/rnd"],
        directions=["maximize", "minimize"],
        space={},
        optuna_version="5",
        candidates=[*candidates, Candidate(number=16, settings={}, keys=[], state="failed")],
        front=[15],
        selections=[Selection(budget=17, number=15, keys=chosen_keys)],
    )


@pytest.fixture(scope="session")
def program():
    """The path of a program. Without it a test is skipped, except in CI."""

    def program(name):
        path = shutil.which(name)
        if path is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name} on PATH")
        return path

    return program


@pytest.fixture(scope="session")
def odd_names():
    return [
        "GCN w/ L_fair & 5% <b>",
        "=1+1",
        "[bold]a|b*c*[/bold] `x` :smile:",
        r"$\frac{ \input{x} #~^ --",
        "</td><script>document.title='run'</script>",
        '_é模型 "γ", (x)',
        "(a)",
    ]


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)


@pytest.fixture
def visit(browser):
    """Open an address. Requests to anywhere outside `home` are aborted, and listed in `visit.outside`."""
    page = browser.new_page(viewport={"width": 2000, "height": 900})
    page.set_default_timeout(PATIENCE)

    def visit(address, home):
        def allow_home(route):
            if route.request.url.startswith(home):
                route.continue_()
            else:
                visit.outside.append(route.request.url)
                route.abort()

        page.route("**/*", allow_home)
        page.goto(address)
        return page

    visit.outside, visit.errors = [], []
    page.on("console", lambda message: message.type == "error" and visit.errors.append(message.text))
    page.on("pageerror", lambda error: visit.errors.append(str(error)))
    yield visit
    page.close()
