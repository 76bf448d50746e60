import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import harness
from harness.data.generator import generate_log
from harness.errors import InputError
from harness.reporting.boards import make_boards
from harness.reporting.stats.comparisons import PairedTests
from harness.results.rows import read_rows
from harness.results.store import Store
from harness.run.trainer import Weights
from support import run, run_here, write_model

QUICK = {"dataset": "demo", "model": "random", "seeds": 2, "protocol": "paper"}


def labels(folder):
    return [(row.dataset, row.model, len(row.finished), row.stale) for row in read_rows(Store(folder))]


def test_running_again_does_only_what_is_missing(tmp_path):
    assert len(run_here(tmp_path, **QUICK)[1]) == 2
    assert run_here(tmp_path, **QUICK)[1] == []
    assert [trial.seed for trial in run_here(tmp_path, **QUICK | {"seeds": 3})[1]] == [2]
    assert len(run_here(tmp_path, **QUICK, keep_outputs=True)[1]) == 2
    assert run_here(tmp_path, **QUICK, keep_outputs=True)[1] == []
    (row,) = read_rows(Store(tmp_path))
    values = [record.metrics["full/hr_20"] for record in row.records]
    assert row.metrics["full/hr_20"] == pytest.approx((np.mean(values), np.std(values, ddof=1), 3))


@pytest.mark.parametrize("file", ["result.json", "details.parquet", "answers.parquet"])
def test_a_damaged_result_is_named_and_run_again(tmp_path, file, caplog):
    _, (trial, _) = run_here(tmp_path, **QUICK)
    path = Store(tmp_path).trial_folder(trial.key) / file
    path.write_bytes(path.read_bytes()[:100])
    assert [each.key for each in run_here(tmp_path, **QUICK)[1]] == [trial.key]
    assert str(path) in caplog.text and Store(tmp_path).find(trial.key)


def flip_a_byte(path):
    """In the middle of the data, so that the file's footer stays whole."""
    content = bytearray(path.read_bytes())
    footer = int.from_bytes(content[-8:-4], "little") if path.suffix == ".parquet" else 0
    content[(len(content) - footer) * 3 // 4] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("file", ["details.parquet", "answers.parquet"])
def test_damage_inside_a_file_is_found_and_only_its_trial_runs_again(tmp_path, file, caplog):
    work, (trial, _) = run_here(tmp_path, **QUICK)
    path = work.store.trial_folder(trial.key) / file
    whole = path.read_bytes()
    flip_a_byte(path)
    assert [each.key for each in run_here(tmp_path, **QUICK)[1]] == [trial.key]
    assert str(path) in caplog.text and path.read_bytes() == whole


def test_a_damaged_split_is_named_and_repaired_without_training(tmp_path):
    run_here(tmp_path, **QUICK)
    expected = harness.leaderboard(tmp_path, metric="mrr_7")
    (split,) = tmp_path.glob("splits/*")
    flip_a_byte(split)
    with pytest.raises(InputError, match=f"{split} is damaged"):
        harness.leaderboard(tmp_path, metric="mrr_7")
    assert run_here(tmp_path, **QUICK)[1] == []
    pd.testing.assert_frame_equal(harness.leaderboard(tmp_path, metric="mrr_7"), expected)


def test_damaged_weights_are_trained_again(tmp_path):
    options = QUICK | {"seeds": 1, "settings": {"epochs": 2}}
    run_here(tmp_path, **options | {"model": "mf"})
    (weights,) = tmp_path.glob("weights/*")
    flip_a_byte(weights)
    assert Weights.from_bytes(weights.read_bytes()) is None
    run_here(tmp_path, **options | {"model": "mf+quota"})
    assert Weights.from_bytes(weights.read_bytes())


def test_peak_memory_in_this_process_is_the_fits_own(tmp_path):
    source = """
    class Heavy(Model):
        deterministic = True
        def scorer(self):
            return ItemScorer(torch.ones(2**26)[: self.view.n_items].clone())
    """
    ballast = np.ones(2**26)
    work, _ = run_here(
        tmp_path, **QUICK | {"model": [f"{write_model(tmp_path, source)}:Heavy", "popularity"]}
    )
    peaks = {record.model: record.peak_memory / 2**20 for record in work.store.records()}
    assert ballast.nbytes == 512 * 2**20 and peaks["popularity"] < 100 and 200 < peaks["Heavy"] < 356


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    _, (trial, _) = run_here(tmp_path, **QUICK)
    path = Store(tmp_path).trial_folder(trial.key) / "result.json"
    path.write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="newer harness"):
        run_here(tmp_path, **QUICK)
    assert "99" in path.read_text()


def test_a_crash_is_tried_again_and_a_divergence_is_not(tmp_path):
    path = write_model(tmp_path, "class Bad(Encoder):\n    def encode(self):\n        raise MemoryError\n")
    options = {"dataset": "demo", "model": [f"{path}:Bad", "mf"], "seeds": 1, "settings": {"lr": 1e30}}
    assert len(run_here(tmp_path, **options)[1]) == 2
    assert [trial.method.name for trial in run_here(tmp_path, **options)[1]] == ["Bad"]
    assert [len(row.failed) for row in read_rows(Store(tmp_path))] == [1, 1]


def test_racing_writers_leave_one_whole_result(tmp_path):
    Store(tmp_path).create()
    result = run("popularity")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: Store(tmp_path).save(result), range(16)))
    assert Store(tmp_path).records() == [result.record] and not list((tmp_path / ".drafts").iterdir())
    pd.testing.assert_frame_equal(Store(tmp_path).details(result.record.key), result.details)


def test_variants_are_labelled_by_what_differs(tmp_path):
    options = {"dataset": "demo", "model": "mf", "seeds": 1}
    run_here(tmp_path, **options, settings={"epochs": 1, "lr": 0.5})
    assert labels(tmp_path) == [("demo", "mf", 1, False)]
    run_here(tmp_path, **options, settings={"epochs": 1})
    run_here(tmp_path, **options, settings={"epochs": 1}, repeat="identical")
    run_here(tmp_path, **options, settings={"epochs": 1, "snapshots": 3, "k_core": 2})
    assert [label[:2] for label in labels(tmp_path)] == [
        ("demo", "mf"),
        ("demo", "mf[lr=0.5]"),
        ("demo", "mf[repeat=identical]"),
        ("demo[snapshots=3,k_core=2]", "mf"),
    ]
    run_here(tmp_path, **options, settings={"epochs": 1, "lr": 0.50001})
    assert len({label[:2] for label in labels(tmp_path)}) == 5


RANDOM = "class Mine(Model):\n    def scorer(self): return ItemScorer(torch.rand(self.view.n_items) * {})\n"


def test_an_older_row_stays_until_the_newer_code_has_as_many_runs(tmp_path):
    options = QUICK | {"model": f"{write_model(tmp_path, RANDOM.format(1))}:Mine", "seeds": 3}
    run_here(tmp_path, **options)
    write_model(tmp_path, RANDOM.format("1 / 0 / ''"))
    assert labels(tmp_path) == [("demo", "Mine", 3, True)]
    run_here(tmp_path, **options | {"seeds": 1})
    crashed, older = labels(tmp_path)
    assert (
        crashed == ("demo", "Mine", 0, False) and older[1].startswith("Mine[code=") and older[2:] == (3, True)
    )
    write_model(tmp_path, RANDOM.format(2))
    run_here(tmp_path, **options | {"seeds": 2})
    assert labels(tmp_path) == [("demo", "Mine", 2, False), older]
    run_here(tmp_path, **options)
    assert labels(tmp_path) == [("demo", "Mine", 3, False)]
    run_here(tmp_path, **QUICK | {"model": f"{write_model(tmp_path, RANDOM.format(3), 'other.py')}:Mine"})
    assert [label[1] for label in labels(tmp_path)] == ["Mine[file=my_model.py]", "Mine[file=other.py]"]


def test_only_a_model_that_declares_itself_deterministic_runs_once_or_is_marked_from_one_run(tmp_path):
    source = """
    from harness.baselines.popularity import Popularity

    class Noisy(Popularity):
        def __init__(self, config, view):
            super().__init__(config, view)
            self.noise = torch.rand(view.n_items)
        def scorer(self):
            return ItemScorer(super().scorer().scores + self.noise)

    class Liar(Noisy):
        deterministic = True
    """
    path = write_model(tmp_path, source)
    _, ran = run_here(tmp_path / "a", **QUICK | {"model": ["ease+quota", f"{path}:Noisy", f"{path}:Liar"]})
    assert sorted(trial.method.name for trial in ran) == ["Liar", "Noisy", "Noisy", "ease+quota"]
    assert "draws random numbers" in read_rows(Store(tmp_path / "a"))[0].failed[0].error

    work, _ = run_here(tmp_path / "b", **QUICK | {"model": [f"{path}:Noisy", "ease"], "seeds": 1})
    (board,) = make_boards(read_rows(work.store))
    assert "*" not in PairedTests(work.store, board, board.headline).marks("full/ndcg_20").values()
    assert harness.compare(tmp_path / "b", "ease")["users_only"].all()


def test_an_edited_data_row_starts_a_table_of_its_own(tmp_path):
    events = generate_log(60, 80, 900).events
    options = QUICK | {"dataset": tmp_path / "log.csv"}
    events.to_csv(tmp_path / "log.csv", index=False)
    run_here(tmp_path / "runs", **options)
    events[::-1].to_csv(tmp_path / "log.csv", index=False)
    assert run_here(tmp_path / "runs", **options)[1] == []
    events[1:].to_csv(tmp_path / "log.csv", index=False)
    assert len(run_here(tmp_path / "runs", **options | {"seeds": 1})[1]) == 1
    shutil.move(tmp_path / "runs", tmp_path / "moved")
    new, old = labels(tmp_path / "moved")
    assert new == ("log", "random", 1, False) and old[0].startswith("log@") and old[2] == 2
