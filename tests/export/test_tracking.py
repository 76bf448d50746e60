import json
import shutil
import socket
from importlib.metadata import version

import pytest
from mlflow import MlflowClient

import harness
from harness.errors import InputError
from harness.export.tracking.client import remote_name
from harness.export.tracking.database import local_uri, prepare_database
from harness.export.tracking.sync import sync
from harness.reporting.leaderboard import read_boards
from harness.reporting.stats.comparisons import PairedTests
from harness.results.rows import read_rows
from harness.results.store import Store
from support import run_here, write_model

ODD_NAME = "GCN w/ L_fair & 5% <b>"
SOURCE = f"""
class Odd(Encoder):
    name = {ODD_NAME!r}
    def encode(self):
        return self.ids
    def train_epoch(self):
        return {{"loss@step": super().train_epoch()["loss"]}}
"""


def runs_of(store, experiment="one-off", kind=None):
    client = MlflowClient(local_uri(store))
    found = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    return [run for run in found if kind in (None, run.data.tags["kind"])]


def seconds_of(run):
    return (run.info.end_time - run.info.start_time) / 1000


@pytest.fixture(scope="module")
def synced(tmp_path_factory):
    folder = tmp_path_factory.mktemp("synced")
    options = {
        "dataset": "demo",
        "model": [f"{write_model(folder, SOURCE)}:Odd", "random"],
        "settings": {"epochs": 3},
    }
    work, _ = run_here(folder / "runs", **options, seeds=2, keep_outputs=True)
    assert sync(work.store)
    return work.store, options


@pytest.fixture
def moved(synced, tmp_path):
    shutil.copytree(synced[0].folder, tmp_path / "my 100% é runs?")
    return Store(tmp_path / "my 100% é runs?")


def test_rows_are_parents_and_seeds_are_nested_with_the_same_numbers(synced):
    store, _ = synced
    client = MlflowClient(local_uri(store))
    parents = {run.info.run_name: run for run in runs_of(store, kind="row")}
    assert set(parents) == {ODD_NAME, "random"}
    for row in read_rows(store):
        parent = parents[row.model]
        summary = row.metrics["full/hr_20"]
        assert [parent.data.metrics[name] for name in ("full/hr_20", "std/full/hr_20", "runs")] == list(
            summary
        )
        cost = sum(record.seconds["total"] for record in row.records)
        assert seconds_of(parent) == pytest.approx(cost, abs=0.002)
        children = [
            run for run in runs_of(store) if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id
        ]
        by_seed = {int(run.data.params["seed"]): run for run in children}
        assert len(children) == 2 and {run.info.status for run in children} == {"FINISHED"}
        for record in row.records:
            logged = by_seed[record.seed].data.metrics
            shown = [name for name in record.layout.panels([])[0].metrics if name in record.metrics]
            assert shown and all(logged[name] == record.metrics[name] for name in shown)
            assert "full/hr_10" in record.metrics.keys() - logged.keys() and len(logged) < 30
            assert seconds_of(by_seed[record.seed]) == pytest.approx(record.seconds["total"], abs=0.002)
            curve = client.get_metric_history(by_seed[record.seed].info.run_id, "train/loss_step")
            assert sorted(point.step for point in curve) == list(range(1, record.epochs_run + 1))
    ordered = client.search_runs(
        [parent.info.experiment_id], "tags.kind = 'row'", order_by=["metrics.`full/ndcg_20` DESC"]
    )
    assert [run.info.run_name for run in ordered] == harness.leaderboard(store.folder)["model"].tolist()


def test_a_moved_folder_keeps_its_runs_and_finds_its_artifacts(synced, moved):
    assert sync(moved)
    assert {run.info.run_id for run in runs_of(moved)} == {run.info.run_id for run in runs_of(synced[0])}
    run = runs_of(moved, kind="trial")[0]
    assert run.info.artifact_uri.startswith(moved.folder.as_uri())
    assert "lists.parquet" in [
        each.path for each in MlflowClient(local_uri(moved)).list_artifacts(run.info.run_id)
    ]
    assert [path.name for path in moved.folder.parent.iterdir()] == [moved.folder.name]


def test_it_is_rebuilt_from_the_folder(synced, moved):
    (moved.folder / "mlflow.db").unlink()
    assert sync(moved)
    before, after = (
        {run.info.run_name: run.data.metrics for run in runs_of(each)} for each in (synced[0], moved)
    )
    assert before == after


def test_a_run_deleted_in_mlflow_comes_back_though_the_folder_is_unchanged(moved):
    assert sync(moved)
    MlflowClient(local_uri(moved)).delete_run(runs_of(moved, kind="trial")[0].info.run_id)
    assert sync(moved) and len(runs_of(moved, kind="trial")) == 4


def test_a_new_seed_updates_its_row_and_a_half_written_run_is_completed(synced, moved):
    client = MlflowClient(local_uri(moved))
    interrupted = runs_of(moved, kind="trial")[0].info.run_id
    client.delete_tag(interrupted, "harness.checksum")
    client.update_run(interrupted, status="RUNNING")
    run_here(moved.folder, **synced[1], seeds=3)
    (moved.folder / "report").mkdir()
    (moved.folder / "report" / "index.html").write_text("<p>report</p>")
    assert sync(moved)
    assert len(runs_of(moved, kind="trial")) == 6 and {run.info.status for run in runs_of(moved)} == {
        "FINISHED"
    }
    means = {run.info.run_name: run.data.metrics["full/hr_20"] for run in runs_of(moved, kind="row")}
    assert means == {row.model: row.metrics["full/hr_20"].mean for row in read_rows(moved)}
    (report,) = runs_of(moved, "leaderboard", "report")
    assert [each.path for each in client.list_artifacts(report.info.run_id)] == ["index.html"]


def test_every_metric_is_logged_on_request_and_then_kept_up_to_date(synced, moved, monkeypatch, caplog):
    monkeypatch.setenv("HARNESS_MLFLOW_METRICS", "everything")
    assert not sync(moved) and "must be table or all" in caplog.text
    monkeypatch.setenv("HARNESS_MLFLOW_METRICS", "all")
    assert sync(moved)
    monkeypatch.delenv("HARNESS_MLFLOW_METRICS")
    run_here(moved.folder, dataset="demo", model="random", seeds=3)
    assert sync(moved)
    logged = {run.info.run_name: run.data.metrics for run in runs_of(moved, "leaderboard")}
    for row in read_rows(moved):
        assert {name: each.mean for name, each in row.metrics.items()}.items() <= logged[row.model].items()


def test_the_leaderboard_holds_each_row_once_even_beside_a_suite_of_its_name(moved):
    run_here(moved.folder, dataset="demo", model=["random", "popularity"], seeds=2, name="leaderboard")
    assert sync(moved)
    names = [run.info.run_name for run in runs_of(moved, "leaderboard", "row")]
    assert sorted(names) == sorted([ODD_NAME, "popularity", "random"])


def test_a_search_holds_its_trials_and_its_latest_choice(moved):
    run_here(moved.folder, dataset="demo", model="mf", settings={"epochs": 1}, trials=3, seeds=1)
    (search,) = moved.searches()
    first = search.selections[-1]
    for number in (first.number, (first.number + 1) % 3):
        search.selections.append(first.model_copy(update={"number": number}))
        moved.write_text(moved.search_folder(search.id) / "search.json", search.model_dump_json())
        assert sync(moved)
        (parent,), trials = runs_of(moved, "search", "search"), runs_of(moved, "search", "search-trial")
        assert [run.data.tags["mlflow.parentRunId"] for run in trials] == [parent.info.run_id] * 3
        chosen = search.candidates[number]
        settings = {f"chosen.{key}": str(value) for key, value in chosen.settings.items()}
        assert settings and settings.items() <= parent.data.params.items()
        (trial,) = (run for run in trials if run.data.tags["outcome"] == "chosen")
        assert [trial.data.metrics[f"selected/{name}"] for name in search.objectives] == chosen.values
        files = MlflowClient(local_uri(moved)).list_artifacts(parent.info.run_id)
        assert [each.path for each in files] == ["best.yaml"]


def test_an_unreachable_server_loses_nothing_and_is_caught_up(moved, tmp_path, monkeypatch, caplog):
    from harness.export.tracking.ui import serve

    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        work, _ = run_here(tmp_path / "client", dataset="demo", model="random", seeds=2, name="remote")
        assert not sync(work.store) and "results are safe" in caplog.text
    with serve(moved, port):
        assert sync(work.store) and sync(work.store)
    assert len(runs_of(moved, "remote", "trial")) == 2 and not (tmp_path / "client" / "mlflow.db").exists()


MINE = "class Mine(Model):\n    def scorer(self): return ItemScorer(torch.rand(self.view.n_items) * {})\n"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """In another folder's database, MLflow puts artifacts under the working folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def shared(moved):
    """The address of an MLflow store that other folders write to, and a way to list its active runs."""
    assert sync(moved)
    client = MlflowClient(local_uri(moved))

    def active(experiment="team"):
        found = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
        return {run.info.run_id: run for run in found}

    return local_uri(moved), client, active


def add_runs(folder, model, seeds=1):
    return run_here(folder, dataset="demo", protocol="paper", model=model, seeds=seeds, name="team")[0].store


def test_two_copies_of_a_folder_neither_delete_nor_change_each_others_runs(shared, moved, tmp_path):
    uri, _, active = shared
    first = add_runs(tmp_path / "first", "random")
    assert sync(first, uri)
    second = Store(shutil.copytree(first.folder, tmp_path / "second"))
    assert sync(second, uri) and len(active()) == 2, "what they have in common stands once"
    add_runs(first.folder, "popularity")
    add_runs(second.folder, ["ease", "random"], seeds=2)
    assert sync(first, uri)
    of_first = {key: run.data.metrics for key, run in active().items()}
    assert sync(second, uri)
    both = set(active())
    assert sync(first, uri) and sync(second, uri) and sync(moved)
    assert set(active()) == both and all(active()[key].data.metrics == each for key, each in of_first.items())
    assert {"ease", "popularity"} <= {run.info.run_name for run in active().values()}


def test_a_deleted_experiment_stays_deleted_with_other_peoples_runs(shared, tmp_path):
    uri, client, active = shared
    experiment = client.create_experiment("team")
    theirs = client.create_run(experiment).info.run_id
    client.delete_experiment(experiment)
    store = add_runs(tmp_path / "runs", "popularity")
    assert sync(store, uri) and sync(store, uri)
    assert client.get_experiment(experiment).lifecycle_stage == "deleted"
    assert client.get_run(theirs).info.lifecycle_stage == "deleted" and len(active("team (2)")) == 2


def test_a_crash_of_newer_code_deletes_no_run_and_its_finished_row_does(shared, tmp_path):
    uri, _, active = shared
    model = f"{write_model(tmp_path, MINE.format(1))}:Mine"
    store = add_runs(tmp_path / "runs", model, seeds=2)
    assert sync(store, uri)
    earlier = set(active())
    write_model(tmp_path, MINE.format("''"))
    add_runs(store.folder, model)
    assert sync(store, uri) and earlier < set(active())
    write_model(tmp_path, MINE.format(2))
    add_runs(store.folder, model, seeds=2)
    assert sync(store, uri) and len(active()) == 3 and not earlier & set(active())


def test_a_failed_upload_holds_up_nothing_else_and_is_tried_again(
    shared, synced, tmp_path, monkeypatch, caplog
):
    uri, client, active = shared
    store = Store(shutil.copytree(synced[0].folder, tmp_path / "runs"))
    monkeypatch.setenv("HARNESS_EXPERIMENT_PREFIX", "team/")
    (blocked := tmp_path / "artifacts").write_text("a file where the folder should be")
    client.create_experiment("team/one-off", blocked.as_uri())
    assert not sync(store, uri) and "has every number, but lacks" in caplog.text
    runs = active("team/one-off")
    assert len(runs) == 6 and all(run.info.status == "FINISHED" and run.data.metrics for run in runs.values())
    blocked.unlink()
    assert sync(store, uri) and active("team/one-off").keys() == runs.keys()
    assert sum(bool(client.list_artifacts(run_id)) for run_id in runs) == 4


def test_databricks_gets_paths_as_names(monkeypatch):
    assert remote_name("http://databricks", "table3") == "table3"
    with pytest.raises(InputError, match="HARNESS_EXPERIMENT_PREFIX"):
        remote_name("databricks", "table3")
    assert remote_name("databricks", "/Users/me/mine") == "/Users/me/mine"
    monkeypatch.setenv("HARNESS_EXPERIMENT_PREFIX", "/Users/me/")
    assert remote_name("databricks://profile", "a/b") == "/Users/me/a-b"


def test_runs_that_go_in_together_equal_those_that_mlflows_client_writes(tmp_path):
    options = {"dataset": "demo", "model": "mf", "settings": {"epochs": 150, "folds": 1}, "seeds": 2}
    store = run_here(tmp_path / "runs", **options, tune=2)[0].store
    (other := Store(tmp_path / "other")).create()
    prepare_database(other)
    assert sync(store) and sync(store, local_uri(other))

    def described(folder):
        client, found = MlflowClient(local_uri(folder)), {}
        for run in runs_of(folder):
            info, tags = run.info, run.data.tags
            parent = tags.pop("mlflow.parentRunId", None)
            tags.pop("harness.writer", None)
            curves = {
                name: sorted(
                    (point.step, point.value) for point in client.get_metric_history(info.run_id, name)
                )
                for name in run.data.metrics
            }
            times = info.status, info.start_time, info.end_time, info.lifecycle_stage
            parent_name = parent and client.get_run(parent).info.run_name
            found[info.run_name] = times, tags, run.data.params, run.data.metrics, curves, parent_name
        return found

    assert len(described(store)) == 6 and described(store) == described(other)


def test_a_row_has_its_mark_fingerprint_version_colour_and_links_and_keeps_the_users_note(moved):
    assert sync(moved)
    client, rows = MlflowClient(local_uri(moved)), runs_of(moved, "leaderboard", "row")
    (board,) = read_boards(moved)
    marks = PairedTests(moved, board, ["full/ndcg_20"]).marks("full/ndcg_20")
    assert len({run.data.tags["mlflow.runColor"] for run in rows}) == len(rows) == 2
    for row in board.rows:
        (tags,) = (run.data.tags for run in rows if run.info.run_name == row.model)
        assert tags["significance"].startswith(marks[row] or "behind")
        assert (tags["fingerprint"], tags["harness.version"]) == (
            row.first.fingerprint,
            version("fair-graph-harness"),
        )
        seeds = [
            run.info.run_id for run in runs_of(moved, kind="trial") if run.data.tags["model"] == row.model
        ]
        assert len(seeds) == 2 and all(seed in tags["mlflow.note.content"] for seed in seeds)
    (view,) = (
        text for tag, text in client.get_experiment_by_name("leaderboard").tags.items() if "View" in tag
    )
    assert json.loads(view)["name"] == "Leaderboard: demo, strict protocol, repeats dropped"

    (run,) = (run for run in rows if run.info.run_name == "random")
    client.set_tag(run.info.run_id, "mlflow.note.content", run.data.tags["mlflow.note.content"] + "\n\nMine.")
    run_here(moved.folder, dataset="demo", model="random", seeds=3)
    assert sync(moved)
    note = client.get_run(run.info.run_id).data.tags["mlflow.note.content"]
    assert note.endswith("\n\nMine.") and note.count("[run ") == 3


def test_selected_metrics_are_the_selected_epochs_and_its_point_survives_thinning(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.export.tracking.content.CURVE_POINTS", 1)
    settings = {"epochs": 12, "eval_every": 1, "accuracy_floor": 0}
    work, _ = run_here(tmp_path, dataset="demo", model="ep", seeds=1, settings=settings)
    assert sync(work.store)
    (record,), (run,) = work.store.records(), runs_of(work.store, kind="trial")
    gaps = work.store.curves(record.key).set_index("epoch")["valid/eo_gap"]
    assert record.selected_epoch < 12
    assert run.data.metrics["selected/eo_gap"] == pytest.approx(gaps[record.selected_epoch])
    assert run.data.metrics["final/eo_gap"] == pytest.approx(gaps[12])
    history = MlflowClient(local_uri(work.store)).get_metric_history(run.info.run_id, "valid/eo_gap")
    assert sorted(point.step for point in history) == [record.selected_epoch, 12]
