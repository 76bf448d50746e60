import json

import pandas as pd
import pytest

from harness.data.loading import load_log
from harness.data.spec import ReadSettings
from harness.errors import ImpossiblePairing
from harness.tasks.rating.preparation import prepare
from harness.tasks.rating.task import RatingSettings

EDGES = [("a", "b", 1), ("b", "c", 2), ("c", "a", 3), ("c", "d", 4), ("a", "a", 5), ("a", "a", 6)]


def load(names=("source", "target"), edges=EDGES, **settings):
    return load_log(pd.DataFrame(edges, columns=[*names, "time"]), ReadSettings(**settings))


@pytest.mark.parametrize("names", [("source", "target"), ("src", "dst"), ("Sender", "Recipient")])
def test_an_edge_list_whose_ids_overlap_has_one_vertex_set(names, capsys):
    log = load(names)
    assert (log.shared_vertices, log.self_loops, log.dropped, log.rows) == (True, 2, {"self-loop": 2}, 6)
    assert "vertices=separate" in capsys.readouterr().err


def test_other_logs_have_users_and_items_unless_the_setting_says_otherwise():
    assert not load(("user", "item")).shared_vertices
    assert not load(edges=[("a", "x", 1), ("b", "y", 2)]).shared_vertices
    assert load(vertices="separate").fingerprint == load(("user", "item")).fingerprint
    assert load(("user", "item"), vertices="shared").fingerprint == load().fingerprint


def test_the_same_edges_have_another_fingerprint_with_one_vertex_set():
    assert load(edges=EDGES[:4]).fingerprint != load(edges=EDGES[:4], vertices="separate").fingerprint


def test_a_column_named_source_is_no_user_beside_one():
    frame = pd.DataFrame({"customer": ["u"], "sku": "i", "source": "web", "target": 1, "time": 1})
    assert load_log(frame).events[["user", "item"]].to_numpy().tolist() == [["u", "i"]]


def test_the_core_counts_a_vertexs_edges_in_both_directions():
    assert load(k_core=2).events["item"].tolist() == ["b", "c", "a"]


def test_a_ready_made_split_can_have_one_vertex_set(tmp_path):
    (tmp_path / "train.csv").write_text("src,dst\na,b\nb,b\n")
    (tmp_path / "test.csv").write_text("src,dst\nb,a\na,a\n")
    log = load_log(tmp_path)
    assert (log.self_loops, log.events.to_numpy().tolist()) == (2, [["a", "b", "train"], ["b", "a", "test"]])


def test_show_counts_each_vertex_once(tmp_path, cli):
    pd.DataFrame(EDGES, columns=["source", "target", "time"]).to_csv(tmp_path / "edges.csv", index=False)
    facts = json.loads(cli("data", "show", tmp_path / "edges.csv", "--json"))
    assert [facts[key] for key in ("vertices", "self_loops", "density")] == [4, 2, pytest.approx(4 / 12)]
    assert "Self-loops: 2" in cli("data", "show", tmp_path / "edges.csv")


def test_the_rating_task_refuses_one_vertex_set():
    with pytest.raises(ImpossiblePairing, match="vertices=separate"):
        prepare(load(), RatingSettings())


def test_the_real_graphs_need_no_flags(data_dir):
    if not all((data_dir / name).exists() for name in ("uci-messages", "mathoverflow")):
        pytest.skip("needs uci-messages and mathoverflow in HARNESS_DATA_DIR")
    messages = load_log("uci-messages")
    assert (len(messages.events), len({*messages.events["user"], *messages.events["item"]})) == (
        20_296,
        1_899,
    )
    assert load_log("mathoverflow").self_loops == 116_109
