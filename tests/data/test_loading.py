import gzip
import itertools
from datetime import date

import numpy as np
import pandas as pd
import pytest

from harness.data.generator import demo_log
from harness.data.loading import load_log
from harness.data.readers import cells
from harness.data.spec import ReadSettings
from harness.errors import InputError

FRAME = pd.DataFrame(
    {
        "user": [7, 7, 8],
        "item": ["007", "7", "NA"],
        "rating": [4.5, 3, 1],
        "time": [1700000001, 1700000002, 1700000003],
    }
)
AMAZON_ROWS = [
    ("AXXXXXXXXXXXX1", "B000000001"),
    ("AXXXXXXXXXXXX2", "B000000001"),
    ("AXXXXXXXXXXX3", "012345678X"),
]


@pytest.fixture
def load(tmp_path):
    def load(text, name="log.csv", **settings):
        (tmp_path / name).write_text(text)
        return load_log(tmp_path / name, ReadSettings.parse(settings, "the reader"))

    return load


def pairs(log):
    return sorted(zip(log.events["user"], log.events["item"], strict=True))


def test_every_format_gives_the_same_log(tmp_path):
    files = {
        "a.csv": FRAME.to_csv().encode(),
        "b.tsv.gz": gzip.compress(FRAME.iloc[::-1, ::-1].to_csv(sep="\t", index=False).encode()),
        "c.jsonl": FRAME.to_json(orient="records", lines=True).encode(),
        "d.parquet": FRAME.astype({"item": "category"}).to_parquet(),
        "e.dat": FRAME.to_csv(header=False, index=False).replace(",", "::").encode(),
        "f.inter": FRAME.to_csv(
            sep="\t",
            index=False,
            header=["user_id:token", "item_id:token", "rating:float", "timestamp:float"],
        ).encode(),
        "g.csv": FRAME.to_csv(
            sep=";", decimal=",", index=False, header=["Customer ID", "movieId", "STARS", "created_at"]
        ).encode(),
    }
    expected = load_log(FRAME)
    assert pairs(expected) == [("7", "007"), ("7", "7"), ("8", "NA")]
    assert expected.events["rating"].tolist() == [4.5, 3, 1]
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        log = load_log(str(tmp_path / name))
        pd.testing.assert_frame_equal(log.events, expected.events)
        assert (log.name, log.folder, log.fingerprint) == (name[0], tmp_path, expected.fingerprint)


def test_temporal_data_is_read():
    import torch
    from torch_geometric.data import TemporalData

    edges = {"src": torch.tensor([0, 1]), "dst": torch.tensor([2, 2])}
    log = load_log(TemporalData(**edges, t=torch.tensor([5, 6]), msg=torch.ones(2, 3)), name="mine")
    assert (log.name, log.events.to_numpy().tolist()) == (
        "mine",
        [["0", "2", 5 * 10**9], ["1", "2", 6 * 10**9]],
    )
    with pytest.raises(InputError, match="src, dst and t"):
        load_log(TemporalData(**edges))


def test_a_frames_ids_survive_gaps_mixed_types_and_an_index():
    frame = pd.DataFrame({"user": [7, None, 10**15], "item": [1, "x", 2**70], "time": [1, 2, 3]})
    log = load_log(frame.set_index("time"))
    assert pairs(log) == [(str(10**15), str(2**70)), ("7", "1")]
    assert log.dropped == {"missing user": 1}


@pytest.mark.parametrize(
    "users",
    [pd.Categorical([7, None]), pd.arrays.SparseArray([7, None]), pd.array([7, None]), [b"7", None]],
    ids=["categorical", "sparse", "nullable", "bytes"],
)
def test_an_id_is_the_same_text_in_any_column_type(users):
    assert pairs(load_log(pd.DataFrame({"user": users, "item": "a", "time": 1}))) == [("7", "a")]


def test_ids_that_lost_digits_are_refused(load):
    with pytest.raises(InputError, match=r"line 3.*a spreadsheet rounded"):
        load("user,item,time\na,1,1\na,9.78031E+12,2\n")
    with pytest.raises(InputError, match=r"row 1.*lost digits"):
        load_log(pd.DataFrame({"user": [2.0**60], "item": ["a"], "time": [1]}))


def test_a_repeated_pair_keeps_its_earliest_event_in_any_row_order(load):
    for rows in itertools.permutations(["u,A,1,5", "u,A,1,4", "u,B,2,3", "u,A,3,1"]):
        log = load("user,item,time,rating\n" + "\n".join(rows))
        assert log.events.to_numpy().tolist() == [["u", "A", 10**9, 4], ["u", "B", 2 * 10**9, 3]]
        assert (log.rows, log.dropped) == (4, {"repeated pair": 2})


def test_each_dropped_row_is_counted_once_under_its_reason(load, capsys):
    log = load(
        "user,item,rating,time\n,,stars,UTC\na,,5,\na,b,5,NULL\na,c,5,2023-12-31 23:59:59\na,d,4,2024-01-01\n"
        "a,e,4,2024-01-31 23:59:59.999999999\na,f,1,2024-02-01\na,g,3.5,2024-01-10\na,h,,2024-01-10\n",
        start=date(2024, 1, 1),
        end="2024-01-31",
        min_rating="4",
    )
    assert pairs(log) == [("a", "d"), ("a", "e")]
    reasons = ["missing user", "missing item", "missing time", "missing rating", "below the minimum rating"]
    assert log.dropped == dict.fromkeys([*reasons, "before the date window", "after the date window"], 1)
    assert "dropped 1 of 9 rows for a missing time" in capsys.readouterr().err


def test_where_keeps_the_rows_with_given_values_before_repeats_are_dropped(load):
    rows = "a,x,1,view,UK\na,x,2,Purchase,UK\na,y,3,cart,UK\nb,y,4,cart,FR\n"
    log = load("user,item,time,event,country\n" + rows, where="event:cart|purchase, country:UK")
    assert log.events.to_numpy().tolist() == [["a", "x", 2 * 10**9], ["a", "y", 3 * 10**9]]
    assert log.dropped == {"event is not cart or purchase": 1, "country is not UK": 1}


def test_a_spelling_of_nothing_with_most_rows_is_questioned(load, capsys):
    text = "user,item,time,rating\n1,a,1,?\n" + "".join(f"NA,{n},1,5\n" for n in range(10))
    with pytest.raises(InputError, match=r"10 of the 11 rows.*--missing NA"):
        load(text, columns="rating=none")
    log = load(text, missing=["NA", "?"])
    assert (pairs(log), log.dropped) == ([("1", "a")], {"missing user": 10})
    assert log.events["rating"].isna().all()
    assert len(load(text, columns="rating=none", missing="").events) == 11
    assert pairs(load("user,item\n7.0,null\n")) == [("7.0", "null")]
    notes = capsys.readouterr().err
    assert "7.0 and 7 differ" in notes and "--missing null" in notes


def test_an_unrated_event_stays_and_an_unreadable_rating_is_reported(load):
    assert load("user,item,rating,time\na,b,,1\na,c,2,2\n").events["rating"].isna().tolist() == [True, False]
    with pytest.raises(InputError, match=r"line 3: 'good'.*rating=none"):
        load("user,item,rating,time\na,b,1,1\na,c,good,2\n")
    assert "rating" not in load("user,item,rating,time\na,c,good,2\n", columns="rating=none").events


@pytest.mark.parametrize("k", [2, 3])
def test_the_k_core_agrees_with_removing_one_vertex_at_a_time(k):
    random = np.random.default_rng(k)
    edges = {(f"u{user}", f"i{item}") for user, item in random.integers(40, size=(160, 2))}
    log = load_log(pd.DataFrame(sorted(edges), columns=["user", "item"]), ReadSettings(k_core=k))
    core = edges
    while weak := [v for edge in core for v in edge if sum(v in other for other in core) < k]:
        core = {edge for edge in core if weak[0] not in edge}
    assert pairs(log) == sorted(core)
    assert log.dropped == {f"outside the {k}-core": len(edges) - len(core)}


def test_columns_are_chosen_by_name_or_position(load):
    text = 'Export\nwho,"what, exactly",when,user\na,b,1,x\n'
    assert pairs(load(text, columns="user=WHO, item=what, exactly,time=when")) == [("a", "b")]
    assert pairs(load(text, columns={"user": 0, "item": 1, "time": 2})) == [("a", "b")]
    assert pairs(load("b,a,1\nd,c,2\n", columns="user=1,item=0,time=2")) == [("a", "b"), ("c", "d")]
    assert not load("user,item,note\na,b,c\n", columns="time=none").has_times


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("1,2,5,1700000000\n", {}, "no header.*--columns user=0"),
        ("user,item,when\na,b,1\n", {}, "--columns time=NAME"),
        ("user,item,date,time\na,b,2024-01-01,10:00\n", {}, "could be the time.*--columns time="),
        ("user,item,date,click_time_ms\na,b,20240101,1\n", {}, "'date', 'click_time_ms'.*could be the time"),
        ("user,item,time\na,b,1\n", {"where": "event:buy"}, "no column 'event'"),
        ("user,item,time\na,b,1\n", {"where": "item:c"}, r"item is not c \(1\)"),
        ("", {"where": "event=buy"}, "event:purchase"),
        ("user,item,item,time\na,b,c,1\n", {}, "could be the item"),
        ("user~item~time\na~b~1\n", {}, "--sep"),
        ("ann,hat\nbob,cap\n", {"columns": "user=0,item=1"}, "a header or an event"),
        ("0,1,2\na,b,1700000000\nc,d,1700000001\n", {"columns": "user=0,item=1,time=2"}, "line 1: '2'"),
        ("user,item,time\na,b,1\n", {"columns": "user=nobody"}, "no column 'nobody'.*'item'"),
        ("user,item,time\na,b,1\n", {"columns": "user=0,item=0"}, "two roles"),
        ("user,item,time\n", {}, "no rows"),
        ("user,item,time\na,b,1\n", {"start": "2024-01-01"}, r"before the date window \(1\)"),
        ("user,item,time\na,b,1\n", {"k_core": 2}, r"outside the 2-core \(1\)"),
        ("user,item,time\na,b,1\n", {"min_rating": 2}, "no ratings"),
        ("user,item\na,b\n", {"end": "2024-01-01"}, "no times"),
        ("", {"columns": "usr=a"}, "user=A,item=B"),
        ("", {"start": "01/02/2024"}, "2024-01-31"),
        ("", {"start": "2024-02-01", "end": "2024-01-01"}, "is after"),
        ("", {"encoding": "rot13"}, "text encoding"),
        ("", {"time_format": "weeks"}, "pattern"),
    ],
)
def test_nothing_is_guessed(load, text, settings, message):
    with pytest.raises(InputError, match=message):
        load(text, **settings)


@pytest.mark.parametrize(("line", "swapped"), [("{0},{1}", "user=1,item=0"), ("{1},{0}", "user=0,item=1")])
def test_amazons_two_layouts_cannot_be_swapped(load, line, swapped):
    text = "".join(line.format(*row) + ",5.0,1365811200\n" for row in AMAZON_ROWS)
    assert pairs(load(text)) == sorted(AMAZON_ROWS)
    with pytest.raises(InputError, match="swapped"):
        load(text, columns=swapped + ",time=3")


def test_a_log_past_the_limit_is_refused_unless_a_window_shrinks_it(load, monkeypatch):
    monkeypatch.setattr(cells, "MOST_ROWS", 1)
    text = "user,item,time\na,b,2023-01-01\na,c,2024-01-01\n"
    with pytest.raises(InputError, match=r"limit of 1\. Choose a date window"):
        load(text)
    assert pairs(load(text, start="2024-01-01")) == [("a", "c")]


def test_a_log_that_memory_cannot_hold_is_refused(monkeypatch):
    monkeypatch.setattr(cells, "PEAK_MEMORY_FACTOR", 2**50)
    with pytest.raises(InputError, match="free memory"):
        load_log(FRAME)


def test_the_demo_is_marked_as_generated_and_can_be_filtered():
    whole, late = load_log("demo"), load_log("demo", ReadSettings(start="2020-07-01"))
    assert whole.fingerprint == demo_log().fingerprint
    assert late.generated and late.rows == whole.rows
    assert late.events["time"].min() >= pd.Timestamp("2020-07-01").value > whole.events["time"].min()


def test_a_folder_is_found_by_bare_name_or_from_home(tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    FRAME.to_csv(tmp_path / "shop" / "orders.csv")
    (tmp_path / "shop" / "users.csv").write_text("user,gender\n7,F\n")
    monkeypatch.setenv("HARNESS_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    for source in ("shop", "~/shop"):
        log = load_log(source)
        assert (log.name, log.folder, log.rows) == ("shop", tmp_path / "shop", 3)
    with pytest.raises(InputError, match=r"Did you mean 'ml-100k'.*goodreads.*shop"):
        load_log("ml100k")
    with pytest.raises(InputError, match="does not exist"):
        load_log("missing.csv")
    FRAME.to_csv(tmp_path / "shop" / "returns.csv")
    with pytest.raises(InputError, match="several tables"):
        load_log("shop")
