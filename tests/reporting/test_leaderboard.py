import json
import statistics
import subprocess
import sys

import pytest
from rich.cells import cell_len
from scipy import stats

from harness.reporting.leaderboard import compare, leaderboard


def flat(text):
    return " ".join(text.split())


def line_of(text, label):
    return next(line for line in text.splitlines() if line.startswith(label + " ")).split()


def test_json_holds_the_means_of_the_stored_runs(real, results, cli):
    entries = json.loads(cli("leaderboard", "--out", real.folder, "--format", "json"))
    by_name = {(entry["protocol"], entry["model"]): entry for entry in entries}
    assert len(by_name) == len(entries) == len(results)
    values = [result.record.metrics["sampled/hr_20"] for result in results["gcn"]]
    gcn = by_name["paper", "gcn"]
    assert (gcn["dataset"], gcn["runs"], gcn["failed"], gcn["evaluated_users"]) == ("test", 3, 0, 120)
    expected = {"mean": statistics.mean(values), "std": statistics.stdev(values)}
    assert gcn["metrics"]["sampled/hr_20"] == pytest.approx(expected)
    assert by_name["paper", "ease"]["metrics"]["full/hr_20"]["std"] is None


def test_protocols_get_tables_of_their_own(real, results, cli):
    paper, rating, strict = cli("leaderboard", "--out", real.folder).split("test (generated data), ")[1:]
    for table, name, metric in ((paper, "ease", "sampled/hr_20"), (strict, "strict/ease", "full/hr_20")):
        assert line_of(table, "ease")[1].rstrip("*") == f"{results[name][0].record.metrics[metric]:.4f}"
    assert "later events" in paper and "later events" not in strict
    assert (
        "under 500 sampled negatives" in paper
        and "Item groups (slope): tail (FaT)" in paper
        and "With the times shuffled" in paper
    )
    assert "(no test event)" in strict
    assert line_of(rating, "Model")[1:8] == ["Accuracy↑", "AUROC↑", "EO", "gap↓", "EO", "gap", "swing↓"]
    assert "Weighted gap@20↓ Weighted gap@20 rising" in flat(strict) and "rND" not in strict
    assert "Best epoch" in rating and "Repeats: seeds" in rating


def test_sorting_puts_the_best_first_in_either_direction(real):
    assert leaderboard(real.folder, protocol="paper")["sampled/ndcg_20"].is_monotonic_decreasing
    assert leaderboard(real.folder, protocol="paper", sort="rnd")["sampled/rnd"].is_monotonic_increasing
    assert leaderboard(real.folder, protocol="paper", sort="model")["model"].is_monotonic_increasing


def test_filters(studied):
    assert set(leaderboard(studied.folder, model=["GCN", "ease"])["model"]) == {"gcn", "ease"}
    assert len(leaderboard(studied.folder, dataset="test[snapshots=2]", suite="figures")) == 1
    assert list(leaderboard(studied.folder, metric="hr_5"))[-2:] == ["sampled/hr_5", "sampled/hr_5_std"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "gnc"], "Did you mean 'gcn'"),
        (["--sort", "hr_twenty"], "Unknown metric"),
        (["--metric", "speed"], "Unknown metric"),
        (["--against", "nobody"], "Unknown model"),
        (["--against", "ad", "--metric", "swing/eo_gap"], "cannot be tested"),
        (["--against", "ease", "--model", "ease"], "Nothing to compare"),
        (["--model", "gcn", "--protocol", "strict"], "passes all of these filters"),
        (["--published"], "a paper's own data"),
    ],
)
def test_bad_requests_are_explained(real, cli, arguments, message):
    assert message in cli("leaderboard", "--out", real.folder, *arguments, exits=2)


@pytest.mark.parametrize("command", ["leaderboard", "report"])
def test_empty_and_missing_folders(tmp_path, cli, command):
    assert "harness run" in cli(command, "--out", tmp_path, exits=2)
    assert "no folder" in cli(command, "--out", tmp_path / "absent", exits=2)
    assert not list(tmp_path.iterdir())


def test_ties_with_the_best_are_marked_and_clear_losers_are_not(store, add, cli):
    add("ease"), add("ease", model="twin"), add("popularity")
    text = cli("leaderboard", "--out", store.folder)
    assert [line_of(text, name)[2].lstrip("0123456789.") for name in ("ease", "twin", "popularity")] == [
        "≈",
        "≈",
        "",
    ]
    assert "over a column's 2 comparisons" in " ".join(text.split())
    text = cli("leaderboard", "--out", store.folder, "--row", "ease", "--row", "popularity")
    assert line_of(text, "ease")[2].endswith("*") and "* significantly better than every other row." in text


def test_a_trained_model_that_loses_to_popularity_is_named(store, add, results, cli):
    add("popularity"), add("gcn"), add("ease", model="strong", settings={"epochs": 1})
    assert "Does not beat popularity on NDCG@20: gcn." in cli("leaderboard", "--out", store.folder)


def test_a_single_seed_has_no_deviation_and_wins_nothing(store, add, cli):
    add("gcn", seeds=[0]), add("random", seeds=[0])
    text = cli("leaderboard", "--out", store.folder)
    assert "One run is too few" in text and not {"*", "±"} & set(text) and "nan" not in text.lower()
    assert compare(store.folder)["users_only"].all()


def test_failures_budgets_and_other_code_are_stated(studied, store, add, cli):
    text = flat(cli("leaderboard", "--out", studied.folder, "--model", "gcn", "--model", "ease"))
    assert "Failed: gcn, seed 7: loss is <nan>" in text
    assert "unequal: 17 trials for gcn; 0 trials for ease" in text
    add("ease", harness_hash="old"), add("popularity"), add("gcn", status="crashed", error="boom", metrics={})
    text = cli("leaderboard", "--out", store.folder)
    assert line_of(text, "gcn") == ["gcn", *"––––––", "0", "3"]
    assert "other code than the installed one: ease." in text and "seeds 0, 1, 2: boom" in text


def test_a_metric_of_a_small_group_is_a_dash(store, add, results, cli):
    record = results["ease"][0].record
    kept = {name: value for name, value in record.metrics.items() if not name.endswith(("rhr", "rnd"))}
    facts = record.facts.model_copy(update={"group_sizes": {"FaT": 100, "T2H": 2, "SfH": 9}})
    add("ease", metrics=kept, facts=facts, fairness_metric=None)
    text = cli("leaderboard", "--out", store.folder)
    assert line_of(text, "ease")[4:6] == ["–", "–"] and "(under 5): rising" in flat(text)


def test_runs_without_a_qualifying_epoch_are_counted(store, add, results, cli):
    final = {
        name: value for name, value in results["rating/ad"][2].record.metrics.items() if "best/" not in name
    }
    (
        add("rating/ad", seeds=[0, 1], repeat="identical"),
        add("rating/ad", [2], metrics=final, repeat="identical"),
    )
    text = cli("leaderboard", "--out", store.folder)
    assert [line_of(part, "ad")[-1] for part in text.split("Best epoch")] == ["3", "2"]
    assert "ad (1 of 3 runs)" in flat(text) and "Repeats: identical" in text


def test_damaged_files_are_named_and_the_rest_is_shown(store, add, cli):
    (ease,), (first, *_) = add("ease"), add("random")
    add("popularity"), add("popularity", model="twin")
    (store.trial_folder(first.record.key) / "result.json").write_text('{"format_version": 1, "ke')
    (store.trial_folder(ease.record.key) / "details.parquet").write_bytes(b"PAR1")
    text = cli("leaderboard", "--out", store.folder)
    assert line_of(text, "random")[-1] == "2" and "Not tested" in text and "Failed" not in text
    assert first.record.key in cli.errors and ease.record.key in cli.errors


@pytest.mark.parametrize(
    "view",
    [
        [],
        ["--against", "best"],
        [word for k in (1, 5, 10, 15, 20, 40, 60, 80) for word in ("--metric", f"full/ndcg_{k}")],
    ],
)
def test_tables_fit_80_columns_with_whole_labels(store, add, odd_names, cli, monkeypatch, view):
    monkeypatch.setenv("COLUMNS", "200")
    labels = [*odd_names, "fairdge[gamma2=0.0123,lr=0.00456]", "x" * 130]
    for label in [*labels, "red\x1b[31m\nline"]:
        add("gcn", seeds=[0, 1], model=label)
    add("ease"), add("rating/ad"), add("rating/ep")
    text = cli("leaderboard", "--out", store.folder, *view)
    assert max(map(cell_len, text.splitlines())) <= 80
    assert all(label in text.replace("\n", "") for label in labels)
    assert "…" not in text and "\x1b" not in text


def test_comparing_two_fixed_models_is_the_paired_t_test(real, results):
    frame = compare(real.folder, "popularity", protocol="paper").set_index(["metric", "model"])
    assert set(frame.index.get_level_values("metric")) == {"sampled/ndcg_20", "sampled/rnd"}
    expected = stats.ttest_rel(
        *(results[name][0].details["sampled/ndcg_20"] for name in ("ease", "popularity"))
    )
    found = frame.loc["sampled/ndcg_20", "ease"]
    assert (found["low"], found["high"]) == pytest.approx(tuple(expected.confidence_interval()))
    assert (found["p_holm"], found["verdict"]) == (pytest.approx(3 * expected.pvalue, abs=1e-11), "better")


def test_rating_comparisons_repeat_and_include_stability(real, cli):
    arguments = ("leaderboard", "--out", real.folder, "--against", "ep", "--model", "ad")
    text = cli(*arguments)
    assert "EO gap↓: each model minus ep" in text and "Stability of EO gap" in text
    entries = json.loads(cli(*arguments, "--format", "json"))
    assert [entry["p_holm"] for entry in entries] == list(compare(real.folder, "ep", model="ad")["p_holm"])


def test_two_thousand_trials_are_all_counted(store, add, cli):
    (source,) = add("gcn", seeds=[0])
    details = store.trial_folder(source.record.key) / "details.parquet"
    for number in range(1, 2000):
        changes = {
            "key": f"{number:016x}",
            "model": f"m{number // 5}" if number > 4 else "gcn",
            "seed": number,
        }
        folder = store.trial_folder(changes["key"])
        folder.mkdir()
        (folder / "result.json").write_text(source.record.model_copy(update=changes).model_dump_json())
        (folder / "details.parquet").hardlink_to(details)
    lines = cli("leaderboard", "--out", store.folder).splitlines()
    assert len({line.split()[0] for line in lines if line.split()[-1:] == ["5"]}) == 400


def test_reporting_needs_no_torch_ray_or_mlflow(real):
    script = f"""
import sys
from harness.reporting import leaderboard, report, views
leaderboard.compare({str(real.folder)!r})
print([name for name in ("torch", "ray", "mlflow") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
