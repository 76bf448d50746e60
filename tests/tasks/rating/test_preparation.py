import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from harness.data.generator import generate_log
from harness.data.loading import load_log
from harness.data.log import Log
from harness.data.spec import ReadSettings
from harness.errors import ImpossiblePairing, InputError
from harness.models.sp_ad import SPADConfig
from harness.tasks.rating.task import RatingSettings
from support import rating_data


@pytest.fixture
def log(tmp_path):
    """40 users who each rate 25 items in half stars."""
    events = pd.MultiIndex.from_product([range(40), range(25)], names=["user", "item"]).to_frame(index=False)
    ratings = np.random.default_rng(0).integers(1, 11, len(events)) / 2
    users = {"user": range(40), "Gender": ["F", "M"] * 20, "tier": list("abcd") * 10, "serial": range(40)}
    pd.DataFrame(users).assign(planet="Earth").to_csv(tmp_path / "users.csv", index=False)
    return Log("own", events.astype(str).assign(rating=ratings), folder=tmp_path)


def data_of(log, **settings):
    return rating_data(log, **settings)


def events_of(data, part):
    return list(
        zip(data.user_ids[part.users], data.item_ids[part.items], data.classes[part.labels], strict=True)
    )


def test_the_parts_divide_the_ratings(log):
    data = data_of(log)
    parts = [events_of(data, part) for part in (data.training.ratings, data.valid, data.test)]
    assert list(map(len, parts)) == list(data.facts.events.values()) == [720, 80, 200]
    assert sorted(event for part in parts for event in part) == sorted(log.events.itertuples(index=False))
    assert data.facts.classes == ["0.5", "1", "1.5", "2", "2.5", "3", "3.5", "4", "4.5", "5"]
    assert json.loads(data.facts.model_dump_json())["group_sizes"] == {"F": 20, "M": 20}


def test_the_split_follows_its_seed_and_not_the_row_order(log):
    data, shuffled = data_of(log), data_of(replace(log, events=log.events.sample(frac=1, random_state=0)))
    other = data_of(log, split_seed=1)
    assert events_of(data, data.test) == events_of(shuffled, shuffled.test) != events_of(other, other.test)
    assert data.fingerprint == shuffled.fingerprint


def test_a_ready_made_split_is_kept_and_gets_a_validation_part(log):
    is_test = log.events["item"].isin(["3", "4"])
    data = data_of(replace(log, events=log.events.assign(part=np.where(is_test, "test", "train"))))
    assert set(data.item_ids[data.test.items]) == {"3", "4"}
    assert data.facts.events == {"train": 828, "valid": 92, "test": 80}


def test_the_fingerprint_covers_both_tables(log):
    seen = [data_of(log).fingerprint]
    for text in ("item,price\n1,3\n", "item,price\n1,4\n"):
        (log.folder / "items.csv").write_text(text)
        seen.append(data_of(log).fingerprint)
    users = log.folder / "users.csv"
    users.write_text(users.read_text().replace("0,F", "0,M", 1))
    assert len({*seen, data_of(log).fingerprint}) == 4


def test_what_is_left_out_is_counted(log):
    (log.folder / "people.csv").write_text(
        "user,gender\n0,\n" + "".join(f"{n},{n % 2}\n" for n in range(2, 40))
    )
    (log.folder / "items.csv").write_text("item,price\n1,3\n2,5\n99,1\n")
    log.events.loc[999, "rating"] = np.nan
    facts = data_of(log, user_table=str(log.folder / "people.csv")).facts
    assert facts.left_out == {"no rating": 1, "user without the attribute": 50}
    assert (facts.users, sum(facts.events.values()), facts.items_without_row) == (38, 949, 23)


def test_the_default_floor_is_above_the_commonest_rating(log):
    log.events["rating"] = np.where(np.arange(1000) % 5, 5.0, 1.0)
    assert data_of(log).settings["accuracy_floor"] == pytest.approx(0.86, abs=0.02)
    assert data_of(replace(log, published_as="ml-100k")).settings["accuracy_floor"] == 0.4
    assert data_of(log, accuracy_floor=0).facts.accuracy_floor == 0


def test_published_figures_apply_to_gender_only(log):
    log = replace(log, published_as="ml-100k")
    assert data_of(log).facts.published_as == "ml-100k"
    assert data_of(log, attribute="tier").facts.published_as is None


@pytest.mark.parametrize(
    ("change", "attribute", "message"),
    [
        (lambda events: events.drop(columns="rating"), "gender", "no ratings"),
        (lambda events: events.assign(rating=np.arange(1000) / 7), "gender", "1,000 distinct ratings"),
        (lambda events: events.assign(rating=1.0), "gender", "1 distinct ratings"),
        (lambda events: events[events["item"] == "0"].head(4), "gender", "needs more ratings"),
        (lambda events: events, "race", "no column 'race'.*Gender.*attribute="),
        (lambda events: events, "serial", "40 distinct values of 'serial'"),
        (lambda events: events, "planet", "1 distinct values of 'planet'"),
    ],
)
def test_data_that_cannot_support_the_task_says_why(log, change, attribute, message):
    with pytest.raises(ImpossiblePairing, match=message):
        data_of(replace(log, events=change(log.events)), attribute=attribute)


def test_missing_and_mismatched_tables_say_why(log):
    with pytest.raises(ImpossiblePairing, match=r"no user table.*user_table="):
        data_of(replace(log, folder=None))
    with pytest.raises(InputError, match="does not exist"):
        data_of(log, item_table=str(log.folder / "absent.csv"))
    with pytest.raises(InputError, match="none of the log's users"):
        data_of(replace(log, events=log.events.assign(user="u" + log.events["user"])))


def test_no_setting_shares_a_name_with_a_model_or_a_reader():
    assert (
        not RatingSettings.model_fields.keys() & (SPADConfig.model_fields | ReadSettings.model_fields).keys()
    )


def test_a_generated_log_needs_no_files():
    facts = data_of(generate_log(60, 100, 1200)).facts
    assert facts.generated and list(facts.group_sizes) == ["F", "M"]


def test_movielens_100k_has_the_papers_features(data_dir):
    facts = data_of(load_log(data_dir / "ml-100k"), titles=False).facts
    assert (facts.users, facts.items, facts.user_features, facts.item_features) == (
        943,
        1682,
        815,
        19,
    )
    assert facts.events == {"train": 72_000, "valid": 8_000, "test": 20_000}
    assert (facts.group_sizes, facts.accuracy_floor) == ({"F": 273, "M": 670}, 0.4)


def test_the_movielens_1m_layout(data_dir):
    facts = data_of(load_log(data_dir / "ml-1m-recent"), titles=False, attribute="age").facts
    assert (facts.users, facts.item_features, len(facts.group_sizes)) == (1783, 18, 7)
