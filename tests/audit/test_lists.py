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
        ("user,items\na,\"[('007', 0.9), ('é', 0.5)]\"\nb,\"[('007', 0.1), (7, 2e0)]\"\n", None),
        ("user,items\na,\"[np.str_('007'), np.str_('é')]\"\nb,\"[np.int64(7), '007']\"\n", None),
        ("user,items\na,\"[(np.str_('007'), np.float32(1)), ('é', 0)]\"\nb,\"[[7, 1], [007, 0]]\"\n", None),
        ("user,items\na,\"array(['007', 'é'], dtype='<U3')\"\nb,\"tensor([7, 007])\"\n", None),
        ("user\titems\na\t{'é': 0.1, '007': 0.2}\nb\t[7:0.9,007:0.8]\n", None),
        (
            "user\titems\na\t[{007, 0.9}, {é, 0.8}]\nb\t[Row(id=7, rating=1), Row(id='007', rating=0)]\n",
            None,
        ),
        (
            '{"user": "a", "recs": [{"score": 2, "id": "007"}, {"score": 1, "id": "é"}]}\n'
            '{"user": "b", "recs": [{"id": 7, "score": 1}, {"id": "007", "score": 0}]}\n',
            None,
        ),
        ("user,items,scores\na,é 007,0.1 0.2\nb,7 007 é,3 2 -inf\n", None),
        ("user,rec_2,rec_1,rec_3\na,é,007,\nb,007,7,-1\n", None),
        ("user,0,1\na,007,é\nb,7,007\n", None),
        ("user,item1,score1,item2,score2\na,007,0.9,é,0.8\nb,007,0.1,7,0.8\n", None),
        ("user,item,distance\na,é,0.5\na,007,0.1\nb,7,0.3\nb,007,0.3\n", None),
        ("user,item,score\na,007,1\na,é,0\na,7,-inf\nb,7,1\nb,007,-1\nb,é,-3.4e38\n", None),
        ("user,item,rank,score\na,007,1,1\na,é,2,0\na,7,3,-1e9\nb,7,1,0\nb,007,2,1\n", None),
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


def test_structs_as_spark_writes_them(tmp_path):
    lists = [[("007", 0.9), ("é", 0.1)], [("007", 0.2), ("7", 0.3)]]
    structs = [[{"sku": item, "rating": score} for item, score in each] for each in lists]
    frame = pd.DataFrame({"user": ["a", "b"], "recommendations": structs})
    frame.to_parquet(tmp_path / "lists.parquet")
    assert entries(tmp_path / "lists.parquet") == entries(frame) == EXPECTED
    assert entries(frame.assign(recommendations=lists)) == EXPECTED


@pytest.mark.parametrize("in_one_cell", [False, True])
def test_scores_that_always_rise_are_asked_about(in_one_cell):
    pairs = [("007", 0.1), ("7", 0.2), ("é", 0.3)]
    frame = pd.DataFrame(
        [(user, *pair) for user in "abcde" for pair in pairs], columns=["user", "item", "score"]
    )
    if in_one_cell:
        frame = pd.DataFrame({"user": list("abcde"), "items": [pairs] * 5})
    with pytest.raises(InputError, match=r"may be distances.*score=none.*score=score"):
        entries(frame)
    assert entries(frame, columns="score=none")[0] == ["a", "007"]
    assert entries(frame, columns="score=score")[0] == ["a", "é"]
