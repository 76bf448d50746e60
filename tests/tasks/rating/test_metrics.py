from itertools import combinations, permutations

import numpy as np
import pytest
from fairlearn.metrics import MetricFrame, true_negative_rate, true_positive_rate
from sklearn.metrics import roc_auc_score

from harness.tasks.rating import tallies as metrics


def tallies(owners, labels, predictions, classes=3):
    return metrics.tally(np.array(owners), max(owners) + 1, np.array(labels), np.array(predictions), classes)


def test_a_hand_worked_gap():
    # Class 0: TPR 1 against 1/2 and TNR 1/2 against 1.
    # Class 1: TPR 0 against 1 and TNR 1 against 2/3. Class 2 is the same in both.
    by_group = tallies([0, 0, 0, 0, 1, 1, 1, 1], [0, 0, 1, 2] * 2, [0, 0, 0, 2, 0, 1, 1, 2])
    assert metrics.eo_gap(by_group) == pytest.approx(1 + 1 / 3)
    assert metrics.accuracy(by_group) == 6 / 8


@pytest.mark.parametrize("predictions", [[1] * 6, [0, 1, 2, 2, 1, 0]], ids=["constant", "perfect"])
def test_fair_predictors_have_no_gap(predictions):
    assert metrics.eo_gap(tallies([0, 0, 0, 1, 1, 1], [0, 1, 2, 2, 1, 0], predictions)) == 0


def test_a_class_missing_from_a_group_keeps_its_true_negative_term():
    # Group 1 never gives class 2, yet it is predicted for all of them: a TNR of 0 against group 0's 1.
    # Classes 0 and 1 have equal TPRs of 0, and TNRs of 3/4 against 1.
    by_group = tallies([0, 0, 0, 0, 0, 1, 1], [0, 1, 2, 2, 2, 0, 1], [1, 0, 2, 2, 2, 2, 2])
    assert np.isnan(metrics.rates(by_group)[0][1, 2])
    assert metrics.eo_gap(by_group) == 1


@pytest.mark.parametrize("n_groups", [2, 4])
def test_rates_and_gap_match_fairlearn(n_groups):
    random = np.random.default_rng(n_groups)
    groups, labels = random.integers(n_groups, size=600), random.integers(3, size=600)
    predictions = np.where(random.random(600) < 0.3 + 0.1 * groups, labels, random.integers(3, size=600))
    by_group, gaps = tallies(groups, labels, predictions), []
    for label in range(3):
        expected = MetricFrame(
            metrics={"tpr": true_positive_rate, "tnr": true_negative_rate},
            y_true=labels == label,
            y_pred=predictions == label,
            sensitive_features=groups,
        ).by_group.to_numpy()
        np.testing.assert_allclose(np.stack(metrics.rates(by_group))[..., label].T, expected)
        gaps += [np.abs(one - other).sum() for one, other in combinations(expected, 2)]
    assert metrics.eo_gap(by_group) == pytest.approx(max(gaps))


def test_auroc_matches_scikit_learn_with_ties_and_weights():
    random = np.random.default_rng(0)
    counts = random.integers(1, 4, (300, 4))
    probabilities = counts / counts.sum(axis=1, keepdims=True)
    labels, users = random.integers(4, size=300), random.integers(20, size=300)
    weights = random.integers(3, size=(3, 20)).astype(float)
    expected = [
        roc_auc_score(labels, probabilities, multi_class="ovr", sample_weight=row[users]) for row in weights
    ]
    np.testing.assert_allclose(metrics.auroc(probabilities, labels, users, weights), expected)


def test_auroc_averages_over_the_classes_that_occur():
    probabilities = np.array([[0.7, 0.2, 0.1], [0.4, 0.1, 0.5], [0.5, 0.4, 0.1]])
    area = metrics.auroc(probabilities, np.array([0, 0, 1]), np.zeros(3, int), np.ones((1, 1)))
    assert area == (0.5 + 1) / 2


def test_the_floor_approaches_the_mean_over_every_assignment_of_users():
    random = np.random.default_rng(0)
    users, labels, groups = np.arange(120) % 6, random.integers(3, size=120), np.array([1, 0, 0, 1, 0, 0])
    predictions = np.where(groups[users] == 1, labels, random.integers(3, size=120))
    gaps = [
        metrics.eo_gap(tallies(np.array(dealt)[users], labels, predictions))
        for dealt in set(permutations(groups))
    ]
    by_user = tallies(users, labels, predictions)
    floor = metrics.shuffled_gaps(by_user, groups, 0, 200).mean()
    assert floor == pytest.approx(np.mean(gaps), abs=3 * np.std(gaps) / 200**0.5)
    assert (
        floor
        == metrics.shuffled_gaps(by_user, groups, 0, 200).mean()
        != metrics.shuffled_gaps(by_user, groups, 1, 200).mean()
    )
    assert floor < metrics.eo_gap(tallies(groups[users], labels, predictions)) / 2
