import pytest

from harness.data.side_tables import find_side_table, read_side_table
from harness.errors import InputError


def read(folder, name, text, side="user", written_as="utf-8", **options):
    (folder / name).write_text(text, encoding=written_as)
    return read_side_table(find_side_table(folder, side), side, **options)


def test_movielens_users_get_names_and_age_brackets(tmp_path):
    table = read(tmp_path, "u.user", "1|17|F|baker|00123\n2|18|M|pilot|A1B2C\n3|70|M|baker|99999\n")
    assert table.cells.loc["1"].to_dict() == {
        "age": "1",
        "gender": "F",
        "occupation": "baker",
        "zip": "00123",
    }
    assert table.cells["age"].tolist() == ["1", "18", "56"] and table.unused == ("age",)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("users.csv", "gender,User ID\nF,007\nM,7\nM,7\n"),
        ("Users.tsv", "member\tgender\n007\tF\n7\tM\n"),
        ("users.csv", ",username,id,gender\n0,ann,007,F\n1,bo,7,M\n"),
        ("users.jsonl", '{"user": "007", "gender": "F"}\n{"user": "7", "gender": "M"}\n'),
        ("shop.user", "user_id:token\tgender:token\n007\tF\n7\tM\n"),
    ],
)
def test_own_tables_keep_ids_as_text(tmp_path, name, text):
    table = read(tmp_path, name, text, column="gender")
    assert table.cells[table.find_column("gender")].to_dict() == {"007": "F", "7": "M"}
    assert "" not in table.cells


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,gender\n1,F\n1,M\n", "line 3: user '1' already has a different row"),
        ("1,F\n2,M\n", "needs a header"),
        ("user,gender,gender\n1,F,M\n", "two columns named 'gender'"),
        ("user,gender\n1,männlich\n", "table_encoding=cp1252"),
    ],
)
def test_a_bad_table_is_refused_with_the_fix(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "users.csv", text, written_as="cp1252")


def test_another_encoding_can_be_named(tmp_path):
    table = read(tmp_path, "users.csv", "user,gender\n1,männlich\n", written_as="cp1252", encoding="cp1252")
    assert table.cells.loc["1", "gender"] == "männlich"


def test_two_candidate_tables_are_not_guessed_between(tmp_path):
    assert find_side_table(tmp_path, "item") is None
    (tmp_path / "items.csv").touch()
    (tmp_path / "movies.dat").touch()
    with pytest.raises(InputError, match="item_table="):
        find_side_table(tmp_path, "item")


@pytest.mark.parametrize(
    ("encoding", "users"),
    [("latin-1", "1::F::1::10::48067\n"), ("utf-8", None), ("utf-8", "1::177651718\n")],
    ids=["1M", "10M", "MovieTweetings"],
)
def test_movielens_titles_are_read_in_the_encoding_of_their_release(tmp_path, encoding, users):
    (tmp_path / "movies.dat").write_text("73::Misérables, Les: 2 (1995)::Drama|War\n", encoding=encoding)
    if users:
        (tmp_path / "users.dat").write_text(users)
    assert read_side_table(tmp_path / "movies.dat", "item").cells["title"].tolist() == [
        "Misérables, Les: 2 (1995)"
    ]
