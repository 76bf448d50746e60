import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from harness.reporting.stats.significance import LEVEL, Sample, deviation_ratio, differences, holm

USERS = 40
TABLES = 300
NOISE = 0.025
"""Two standard errors of a rate of 5% over that many tables."""


def simulate(random, seed_deviations, seeds, means=None):
    """Models that share hard and easy users. One with a deviation of 0 does not train, and runs once."""
    difficulty = random.normal(0, 0.3, USERS)
    samples = []
    for deviation, mean in zip(seed_deviations, means or [0] * len(seed_deviations), strict=True):
        values = (mean + difficulty + random.normal(0, 0.05, USERS))[None]
        if deviation:
            values = values + random.normal(0, deviation, (seeds, 1)) + random.normal(0, 0.02, (seeds, USERS))
        samples.append(Sample.from_users(values))
    return samples


def told_from_the_best(samples):
    best, *others = sorted(samples, key=lambda sample: -sample.runs.mean())
    return [each.p_holm < LEVEL for each in differences(best, others, picked=True)]


@pytest.mark.parametrize("seeds", [2, 3, 5])
@pytest.mark.parametrize(
    "seed_deviations",
    [[0, 0.05], [0.05, 0.05], [0.005] * 6, [0] * 5 + [0.1], [0, 0.3] * 3],
    ids=["fixed and noisy", "two noisy", "six steady", "one noisy of six", "half noisy"],
)
def test_equal_models_are_seldom_told_from_the_best(seed_deviations, seeds):
    random = np.random.default_rng(seeds)
    errors = [any(told_from_the_best(simulate(random, seed_deviations, seeds))) for _ in range(TABLES)]
    assert np.mean(errors) <= LEVEL + NOISE


def test_picking_the_best_needs_its_own_correction():
    random = np.random.default_rng(0)
    errors = {False: 0, True: 0}
    for _ in range(TABLES):
        best, *others = sorted(simulate(random, [0] * 10, 1), key=lambda sample: -sample.runs.mean())
        for picked in errors:
            errors[picked] += any(each.p_holm < LEVEL for each in differences(best, others, picked))
    assert errors[True] / TABLES <= LEVEL + NOISE < errors[False] / TABLES


@pytest.mark.parametrize(("seeds", "planted"), [(2, 0.9), (3, 0.16), (5, 0.09)])
def test_a_planted_difference_is_found(seeds, planted):
    random = np.random.default_rng(0)
    tables = [simulate(random, [0.01] * 4, seeds, [planted, 0, 0, 0]) for _ in range(100)]
    assert np.mean([all(told_from_the_best(table)) for table in tables]) >= 0.9


def test_intervals_cover_the_true_difference():
    random = np.random.default_rng(0)
    pairs = [simulate(random, [0, 0.05], 3, [0, 0.1]) for _ in range(TABLES)]
    found = [differences(first, [second])[0] for first, second in pairs]
    assert 0.925 <= np.mean([each.low <= 0.1 <= each.high for each in found]) < 1


def test_without_seed_variance_it_is_the_paired_t_test():
    first, second = np.random.default_rng(0).random((2, 1, 30))
    (found,) = differences(Sample.from_users(first), [Sample.from_users(second)])
    expected = stats.ttest_rel(second[0], first[0])
    assert found.p_value == pytest.approx(expected.pvalue)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()))


def test_without_user_variance_it_is_the_t_test_over_seeds():
    runs = np.array([0.3, 0.5, 0.45, 0.38])
    fixed, noisy = Sample.from_users(np.full((1, 9), 0.25)), Sample.from_users(np.tile(runs[:, None], 9))
    assert differences(fixed, [noisy])[0].p_value == pytest.approx(stats.ttest_1samp(runs, 0.25).pvalue)


def test_identical_models_do_not_differ():
    sample = Sample.from_users(np.random.default_rng(0).random((1, 30)))
    assert differences(sample, [sample], picked=True) == [(0, 0, 0, 1, 1, False)]


def test_a_gap_that_only_lacks_runs_is_told_from_a_tie():
    fixed = Sample.from_users(np.full((1, 9), 0.5))
    far, near = (Sample.from_users(np.tile([[mean - 0.05], [mean + 0.05]], 9)) for mean in (0.1, 0.48))
    found = differences(fixed, [far, near], picked=True)
    assert [(each.p_holm > LEVEL, each.needs_runs) for each in found] == [(True, True), (True, False)]


def test_one_user_proves_nothing():
    hit, miss = Sample.from_users(np.ones((1, 1))), Sample.from_users(np.zeros((1, 1)))
    assert differences(hit, [miss], picked=True)[0].p_holm > LEVEL


def test_holm_agrees_with_statsmodels():
    p_values = np.random.default_rng(0).random(12) ** 3
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


def test_the_interval_of_a_ratio_of_deviations():
    # From tables of the F distribution: F(0.975; 4, 2) = 39.25 and F(0.975; 2, 4) = 10.65.
    five, three = np.array([-2.0, -2, 0, 2, 2]), np.array([-1.0, 0, 1])
    assert deviation_ratio(five, three) == pytest.approx((2, 2 / 39.25**0.5, 2 * 10.65**0.5), rel=1e-3)
    assert deviation_ratio(five, np.ones(3)) is None
