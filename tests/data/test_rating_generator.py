from dataclasses import replace

import pandas as pd
import pytest

from harness.data.generator import BIAS, generate_log, plant_ratings, planted_table


def test_gender_shifts_the_ratings_and_region_does_not():
    log = plant_ratings(generate_log())
    events = log.events.join(planted_table(log, "user"), on="user")
    assert sorted(events["rating"].unique()) == [1, 2, 3, 4, 5]
    means = events.groupby(["temper", "gender"])["rating"].mean().unstack()
    assert (means["F"] - means["M"]).mean() == pytest.approx(BIAS, abs=0.12)
    rest = events["rating"] - events.groupby(["temper", "gender"])["rating"].transform("mean")
    assert rest.groupby(events["region"]).mean().abs().max() < 0.06


def test_filtering_a_log_changes_no_rating():
    log = generate_log(60, 100, 1200)
    part = plant_ratings(replace(log, events=log.events.iloc[::-3]))
    pd.testing.assert_frame_equal(part.events, plant_ratings(log).events.iloc[::-3])
