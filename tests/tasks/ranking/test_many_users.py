"""What changes for large logs, with the limits lowered to fit a small one."""

from harness.tasks.ranking import evaluation, heldout, lists, ranker
from support import ranking_data, run, small_log


def test_candidates_that_are_drawn_in_blocks_give_the_same_results(monkeypatch):
    kept = run("ease", ranking_data(small_log(), negatives=20)).record
    monkeypatch.setattr(heldout, "MOST_KEPT_CANDIDATES", 0)
    monkeypatch.setattr(ranker, "SCORES_PER_BLOCK", 2000)
    monkeypatch.setattr(lists, "ROWS_PER_BLOCK", 7)
    drawn = run("ease", data := ranking_data(small_log(), negatives=20)).record
    assert (drawn.metrics, drawn.validation) == (kept.metrics, kept.validation)
    assert "candidates" not in vars(data.test)


def test_a_sample_of_users_judges_the_epochs_and_all_of_them_are_tested(monkeypatch):
    whole = run("sasrec", epochs=1)
    monkeypatch.setattr(evaluation, "MOST_TRACKED_LISTS", 7)
    sampled = run("sasrec", epochs=1)
    (hit_rate,) = sampled.curves["valid/sampled/hr_20"]
    assert round(7 * hit_rate, 9).is_integer() and hit_rate != whole.curves["valid/sampled/hr_20"][0]
    assert (sampled.record.metrics, sampled.record.validation) == (
        whole.record.metrics,
        whole.record.validation,
    )
