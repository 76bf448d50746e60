import re

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import accuracy_score, recall_score, roc_auc_score

from harness.baselines.majority import ConstantScorer
from harness.data.generator import generate_log, plant_ratings, planted_table
from harness.data.log import Log
from harness.errors import Diverged
from harness.methods.lookup import find_method
from harness.plan.trial import Trial
from harness.run.assembly import run_trial
from harness.tasks.base import Dataset
from harness.tasks.rating.evaluation import RatingEvaluator
from harness.tasks.rating.preparation import prepare
from harness.tasks.rating.task import RatingSettings
from support import rating_data, run

LOG = generate_log(60, 100, 1200)
QUICK = {"epochs": 30, "lr": 0.02}


def data_with(**settings):
    return rating_data(LOG, **settings)


def test_majority_predicts_the_commonest_training_rating():
    data = data_with()
    metrics = run("majority", data).record.metrics
    assert metrics["accuracy"] == np.mean(
        data.test.labels == np.bincount(data.training.ratings.labels).argmax()
    )
    assert (metrics["auroc"], metrics["eo_gap"], metrics["eo_gap_floor"]) == (0.5, 0, 0)


def test_kept_predictions_give_the_metrics_in_scikit_learn():
    result = run_trial(Trial(Dataset("test", data_with()), find_method("ep", QUICK), keep_outputs=True))
    table, metrics = result.outputs["predictions"], result.record.metrics
    assert len(table.merge(plant_ratings(LOG).events, on=["user", "item", "rating"])) == len(table) == 240
    assert metrics["accuracy"] == pytest.approx(accuracy_score(table["rating"], table["predicted"]))
    probabilities = table.filter(like="probability_")
    assert metrics["auroc"] == pytest.approx(roc_auc_score(table["rating"], probabilities, multi_class="ovr"))
    women = table[table["group"] == "F"]
    assert metrics["tpr/F/4"] == pytest.approx(recall_score(women["rating"] == 4, women["predicted"] == 4))
    assert metrics["tnr/F/4"] == pytest.approx(recall_score(women["rating"] != 4, women["predicted"] != 4))
    assert result.outputs["user_embeddings"].shape == (60, 33)


def test_the_fairest_validation_epoch_above_the_floor_is_selected():
    result = run("ep", data_with(accuracy_floor=0.45), **QUICK)
    curve, record = result.curves.set_index("epoch"), result.record
    gaps = curve.loc[curve["valid/accuracy"] > 0.45, "valid/eo_gap"]
    assert curve["valid/eo_gap"].idxmin() != gaps.idxmin() == record.selected_epoch < 30
    assert record.validation["best/eo_gap"] == gaps.min()
    assert record.validation["eo_gap"] == curve.loc[30, "valid/eo_gap"]
    stopped = run("ep", data_with(), epochs=record.selected_epoch, lr=0.02).record
    assert record.metrics["best/auroc"] == stopped.metrics["auroc"] != record.metrics["auroc"]


def test_a_run_in_which_no_epoch_qualifies_has_only_final_metrics():
    record = run("ep", data_with(accuracy_floor=1), epochs=3).record
    assert record.selected_epoch is None and "swing/eo_gap" in record.metrics
    assert not any(name.startswith("best/") for name in record.metrics)


def test_test_events_change_neither_training_nor_selection(tmp_path):
    log = plant_ratings(LOG)
    for side in ("user", "item"):
        planted_table(LOG, side).to_csv(tmp_path / f"{side}s.csv")
    events = log.events.assign(part=np.where(np.arange(1200) % 5, "train", "test"))
    changed, is_test = events.copy(), events["part"] == "test"
    changed.loc[is_test, "rating"] = 6 - events.loc[is_test, "rating"]
    changed.loc[is_test, "item"] = np.roll(events.loc[is_test, "item"].to_numpy(), 1)
    first, second = (
        run("ad", prepare(Log("own", each, folder=tmp_path), RatingSettings()), epochs=15, lr=0.02)
        for each in (events, changed)
    )
    pd.testing.assert_frame_equal(first.curves, second.curves, check_exact=True)
    assert first.record.selected_epoch == second.record.selected_epoch is not None
    assert first.record.metrics["accuracy"] > second.record.metrics["accuracy"]


def test_a_missing_class_is_stated_and_group_names_become_safe_metric_names(tmp_path):
    names = ["../a b", "<a&b>", "=a+b%", "Größe"]
    pd.DataFrame({"user": range(20), "gender": names * 5}).to_csv(tmp_path / "users.csv", index=False)
    rows = [(str(u), str(i), 1.0 + i % (3 if u % 4 else 2) / 2) for u in range(20) for i in range(60)]
    log = Log("own", pd.DataFrame(rows, columns=["user", "item", "rating"]), folder=tmp_path)
    record = run("ad", prepare(log, RatingSettings()), epochs=2).record
    assert record.facts.missing_classes["test"] == {"../a b": ["2"]}
    labels = record.facts.group_labels
    assert sorted(labels) == sorted(names) and len(set(labels.values())) == 4
    rates = [name for name in record.metrics if name.startswith(("tpr/", "tnr/"))]
    assert len(rates) == 2 * 4 * 3 - 1 and f"tpr/{labels['../a b']}/2" not in rates
    assert all(re.fullmatch(r"t[pn]r/[\w-]+/(1|1\.5|2)", name) for name in rates)
    assert np.isfinite(list(record.metrics.values())).all()


def test_bad_logits_fail_the_run():
    period = data_with().periods[0]
    evaluator = RatingEvaluator(period, torch.device("cpu"))
    with pytest.raises(Diverged):
        evaluator.answer(ConstantScorer(torch.tensor([0, 0, 0, 0, torch.nan])), period.valid, [""])
    with pytest.raises(ValueError, match="pairs by classes"):
        evaluator.answer(ConstantScorer(torch.zeros(4)), period.valid, [""])
