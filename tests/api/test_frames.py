import numpy as np
import pandas as pd
import pytest

import harness
from harness.results.store import Store
from support import run_here, small_log

SETTINGS = {"epochs": 2, "labeller": "slope", "snapshots": 4}


@pytest.fixture(scope="module")
def events():
    events = small_log().events[["user", "item", "time"]]
    return events.assign(user="00" + events["user"], item="é " + events["item"])


@pytest.fixture(scope="module")
def out(events, tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    run_here(folder, dataset=events, model=["gcn", "gcn+quota", "ease"], seeds=2, settings=SETTINGS)
    run_here(folder, dataset="demo", model="ep", seeds=1, settings={"epochs": 2})
    return folder


def test_values_by_user_have_the_users_ids_and_average_to_the_table(out, events):
    board = harness.leaderboard(out, protocol="strict", metric=["ndcg_20", "mrr_7"]).set_index("model")
    for metric, name in ((None, "full/ndcg_20"), ("mrr_7", "full/mrr_7")):
        frame = harness.per_user("gcn", out=out, metric=metric)
        assert set(frame["user"]) <= set(events["user"]) and not frame.duplicated(["user", "seed"]).any()
        assert frame.groupby("seed")[name].mean().mean() == pytest.approx(board.loc["gcn", name])
    rated = harness.per_user("ep", out=out)
    accuracy = harness.leaderboard(out, model="ep")["accuracy"][0]
    assert np.average(rated["accuracy"], weights=rated["ratings"]) == pytest.approx(accuracy)
    with pytest.raises(harness.InputError, match="no value for one"):
        harness.per_user("gcn", out=out, metric="gini_20")


def test_restored_embeddings_are_those_that_the_run_would_have_kept(out, events, tmp_path):
    work, (trial,) = run_here(
        tmp_path, dataset=events, model="gcn", seeds=[1], settings=SETTINGS, keep_outputs=True
    )
    frame = harness.embeddings("gcn", out=out, seed=1)
    for side in ("user", "item"):
        kept = pd.read_parquet(work.store.trial_folder(trial.key) / "outputs" / f"{side}_embeddings.parquet")
        own = frame[frame["kind"] == side]
        assert own["id"].tolist() == kept[side].tolist() and set(own["id"]) <= set(events[side])
        assert np.array_equal(own.filter(like="dim_"), kept.filter(like="dim_"))
    pd.testing.assert_frame_equal(harness.embeddings("gcn", out=tmp_path), frame)
    pd.testing.assert_frame_equal(harness.embeddings("gcn+quota", out=out, seed=1), frame)
    assert not harness.embeddings("gcn", out=out).equals(frame)
    assert set(harness.embeddings("ep", out=out)["kind"]) == {"user", "item"}


def test_what_is_missing_is_named(out, events, tmp_path):
    with pytest.raises(harness.InputError, match="ease has no embeddings"):
        harness.embeddings("ease", out=out)
    with pytest.raises(harness.InputError, match="It has: 0, 1"):
        harness.embeddings("gcn", out=out, seed=5)
    for protocol in ("strict", "paper"):
        run_here(tmp_path, dataset=events, model="mf", seeds=1, settings=SETTINGS, protocol=protocol)
    with pytest.raises(harness.InputError, match="could mean 2 rows"):
        harness.per_user("mf", out=tmp_path)
    for file in Store(tmp_path).folder.glob("weights/*"):
        file.unlink()
    with pytest.raises(harness.InputError, match="does not hold the trained mf"):
        harness.embeddings("mf", out=tmp_path, protocol="paper")
