import pandas as pd
import pytest

from harness.audit.lists import read_lists
from harness.errors import InputError

CATALOGUE = pd.Series(["007", "7", "é"])
EXPECTED = [["a", "007"], ["a", "é"], ["b", "7"], ["b", "007"]]


def entries(source, **options):
    return read_lists(source, CATALOGUE, **options)[0][["user", "item"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("user;item;score\na;é;0,953\na;007;1,200\nb;7;0,5\nb;007;-1e3\n", None),
        ("customer_id,prediction\na,007 é\nb,7 007\n", "user=customer_id,item=prediction"),
        ("user,items\na,\"['007', 'é']\"\nb,\"['7', '007']\"\n", None),
        ("user,items\na,\"['007'\n 'é']\"\nb,['7' '007']\n", None),
        ('user\titems\na\t["007", "\\u00e9"]\nb\t[7, "007"]\n', None),
        ("user,recs\na,007|é\nb,7|007\nc,\nd,[]\n", None),
        ("a,007,1\na,é,2\nb,7,3\nb,007,4\n", "user=0,item=1,rank=2"),
    ],
)
def test_every_layout_gives_the_same_lists(tmp_path, text, columns):
    (tmp_path / "lists.txt").write_text(text, encoding="utf-8")
    assert sorted(entries(tmp_path / "lists.txt", columns=columns), key=lambda row: row[0]) == EXPECTED


def test_a_null_list_is_left_out_with_a_note(tmp_path):
    frame = pd.DataFrame({"user": ["a", "c", "b"], "items": [["007", "é"], None, ["7", "007"]]})
    frame.to_parquet(tmp_path / "lists.parquet")
    assert entries(frame) == entries(tmp_path / "lists.parquet") == EXPECTED
    assert read_lists(frame, CATALOGUE)[1] == ["1 of the 3 lists are empty, and are left out."]


def test_an_id_of_the_log_is_not_split_at_its_spaces():
    frame = pd.DataFrame({"user": ["a"], "item": ["Red hat, large"]})
    assert read_lists(frame, frame["item"])[0]["item"].tolist() == ["Red hat, large"]


def test_the_advice_on_encodings_works(tmp_path, cli):
    (tmp_path / "log.csv").write_text("user,item\na,é\n", encoding="utf-8")
    (tmp_path / "lists.csv").write_text("user,item\na,é\n", encoding="cp1252")
    with pytest.raises(InputError, match="--list-encoding cp1252"):
        entries(tmp_path / "lists.csv")
    files = ["--dataset", tmp_path / "log.csv", "--lists", tmp_path / "lists.csv", "--protocol", "none"]
    assert "1 lists" in cli("audit", *files, "--list-encoding", "cp1252")
