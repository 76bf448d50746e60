import re
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.sparse.linalg import svds

import harness
from harness.data.generator import demo_log
from harness.data.loading import load_log
from support import ROOT

EVENTS = demo_log().events


def another_systems_scores(events, count=100):
    """A truncated SVD's best items for each user."""
    (rows, users), (columns, items) = (pd.factorize(events[role]) for role in ("user", "item"))
    left, values, right = svds(csr_array((np.ones(len(rows)), (rows, columns))), 8, random_state=0)
    scores = (left * values) @ right
    best = scores.argsort()[:, : -count - 1 : -1]
    found = np.take_along_axis(scores, best, axis=1)
    return pd.DataFrame({"user": users.repeat(count), "item": items[best.ravel()], "score": found.ravel()})


@pytest.fixture(scope="module")
def scores():
    return another_systems_scores(EVENTS)


@pytest.mark.parametrize("log", ["demo", "online-retail"])
def test_the_manual_goes_from_a_failed_gate_to_one_that_passes(request, tmp_path, monkeypatch, cli, log):
    if log != "demo":
        request.getfixturevalue("data_dir")
    events = load_log(log).with_repeats().events
    monkeypatch.chdir(tmp_path)
    events.to_csv("log.csv", index=False)
    another_systems_scores(events.drop_duplicates(["user", "item"]), 300).to_csv("scores.csv", index=False)
    section = (
        (ROOT / "docs" / "audit.md").read_text().partition("## Fixing a recommender")[2].partition("\n## ")[0]
    )
    blocks = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    lines = [line for block in blocks for line in block.splitlines()]
    for line in lines:
        cli(*shlex.split(line, comments=True)[1:], exits=int("exits with 1" in line))
    assert [line.split()[1] for line in lines[:3]] == [
        "audit",
        "rerank",
        "audit",
    ] and "exits with 1" in lines[0]


def test_the_reported_exposure_is_the_audits(scores):
    lists = harness.rerank("demo", scores, k=10)
    reported = pd.DataFrame(lists.attrs["exposure"])
    for key, audited in (("before", scores), ("after", lists)):
        groups = harness.audit("demo", audited, as_of="end", k=10).groups
        assert reported[key].tolist() == pytest.approx(groups["weighted_exposure"].tolist())
    assert reported["demand"].tolist() == pytest.approx(groups["demand"].tolist())


@pytest.mark.parametrize("reranker", ["calibrate", "quota", "mmr", f"{ROOT}/examples/boost.py:Boost"])
def test_lists_of_any_length_keep_to_their_own_candidates(scores, reranker):
    uneven = scores[scores.groupby("user").cumcount() <= scores["user"].str[1:].astype(int) % 60]
    strangers = pd.DataFrame({"user": ["stranger", "u0"], "item": ["unsold"] * 2, "score": 9.0})
    given = pd.concat([uneven, strangers]).sample(frac=1, random_state=0)
    lists = harness.rerank("demo", given, reranker)
    assert len(lists.merge(given)) == len(lists) and not lists.duplicated(["user", "item"]).any()
    assert lists.groupby("user").size().equals(given.groupby("user").size().clip(upper=20))


def test_without_strength_even_tied_items_keep_their_order(scores):
    tied = scores.assign(score=scores["score"].round(1))
    lists = harness.rerank("demo", tied, settings={"strength": 0})
    assert lists["item"].tolist() == tied.groupby("user").head(20)["item"].tolist()


def test_it_says_when_the_candidates_lack_rising_items(scores, tmp_path, cli):
    is_rising = scores["item"].str.startswith("rising")
    few = pd.concat([scores[~is_rising], scores[is_rising].groupby("user").head(1)])
    few.to_csv(tmp_path / "few.csv", index=False)
    printed = cli(
        "rerank", "--dataset", "demo", "--lists", tmp_path / "few.csv", "--to", tmp_path / "lists.csv"
    )
    assert "too few rising items to close the gap" in cli.errors and "The weighted gap goes from" in printed
