import numpy as np
import pytest
from scipy import stats

from harness.reporting.boards import make_boards
from harness.reporting.filters import select_rows
from harness.reporting.leaderboard import read_boards
from harness.reporting.stats.samples import read_samples
from harness.reporting.tables.standings import period_section
from harness.reporting.views import standings_sections
from harness.results.scores import StoredRuns
from harness.results.store import Store
from harness.tasks.metric import Run
from support import small_data


def board_of(store, protocol):
    return make_boards(select_rows(store, protocol=protocol))[0]


@pytest.mark.parametrize("protocol", ["paper", "strict", "rating"])
def test_every_testable_metric_has_the_stored_mean(real, protocol):
    board = board_of(real, protocol)
    samples = read_samples(real, board, sorted(board.measured))
    assert set(samples) == {metric for metric in board.measured if board.metric(metric).is_testable}
    assert len(samples) >= 6
    for metric, by_row in samples.items():
        assert list(by_row) == board.having(metric)
        for row, sample in by_row.items():
            assert sample.runs.mean() == pytest.approx(row.metrics[metric].mean)
            assert np.isfinite(sample.user_errors).all()


def gini_of_lists(details, items):
    shown = np.bincount(np.concatenate(details["sampled/top_20"].to_list()), minlength=items)
    return np.abs(shown[:, None] - shown).sum() / (2 * items * shown.sum())


@pytest.mark.parametrize(
    ("name", "metric", "statistic"),
    [
        ("ease", "sampled/gini_20", gini_of_lists),
        ("ease", "sampled/coverage_20", lambda d, items: d["sampled/top_20"].explode().nunique() / items),
        (
            "ease",
            "sampled/hr_20_t2h",
            lambda d, _: d["hits"].sum() / d["held"].sum(),
        ),
        ("rating/majority", "accuracy", lambda d, _: (d["rating"] == d["predicted"]).mean()),
    ],
)
def test_resampling_agrees_with_scipys_bootstrap_of_users(real, results, name, metric, statistic):
    record, details = results[name][0].record, results[name][0].details
    if record.task == "ranking":
        data, top = small_data(), results[name][0].answers["0:test:sampled/"][:, :20]
        is_rising = data.training.item_groups.members("T2H")[target := data.test.targets.indices]
        hit = (top == target[:, None]).any(axis=1)
        details = details.assign(**{"sampled/top_20": list(top), "hits": hit & is_rising, "held": is_rising})
    board = board_of(real, record.protocol)
    row = next(row for row in board.rows if row.model == record.model)
    places = list(details.groupby("user").indices.values())

    def of_users(users):
        return statistic(details.take(np.concatenate([places[user] for user in users])), record.facts.items)

    users = np.arange(len(places))
    assert of_users(users) == pytest.approx(record.metrics[metric])
    expected = stats.bootstrap((users,), of_users, n_resamples=200, method="basic", random_state=1)
    errors = read_samples(real, board, [metric])[metric][row].user_errors
    assert np.linalg.norm(errors) == pytest.approx(expected.standard_error, rel=0.2)


def test_a_periods_test_agrees_with_a_paired_t_interval_of_its_users(real):
    board = board_of(real, "strict").in_period(1)
    samples, runs = read_samples(real, board, ["full/ndcg_20"])["full/ndcg_20"], StoredRuns(real)
    first, second = (
        board.metric("ndcg_20").by_user(Run([runs.run(row.first, "full/").periods[1]])) for row in samples
    )
    ours = np.subtract(*(sample.user_errors for sample in samples.values()))
    assert np.linalg.norm(ours) == pytest.approx(stats.sem(first - second), rel=0.2)
    assert [sample.runs[0] for sample in samples.values()] == pytest.approx([first.mean(), second.mean()])
    grids = period_section(real, board_of(real, "strict"), board.panels()[0]).grids
    assert len(grids) == 3 and all(any(cells[1].mark for _, cells in grid.lines) for grid in grids)


def test_the_cache_gives_the_same_tables_and_follows_the_files(store, add, cli, monkeypatch):
    (popularity,) = add("strict/popularity")
    add("strict/ease"), add("rating/ep"), add("rating/ad")
    command = ("leaderboard", "--out", store.folder, "--by-period")
    fresh = cli(*command)
    assert not (store.folder / "cache").exists()
    standings_sections(Store(store.folder, keeps_cache=True), read_boards(store))
    with monkeypatch.context() as patch:
        patch.delattr(Store, "answers"), patch.delattr(Store, "details")
        assert cli(*command) == fresh
    next(store.folder.glob("cache/*")).write_bytes(b"PK damaged")
    assert cli(*command) == fresh
    (store.trial_folder(popularity.record.key) / "details.parquet").write_bytes(b"")
    assert "Not tested" in cli(*command)
