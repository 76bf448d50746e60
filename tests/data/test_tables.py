import gzip
import json

import pandas as pd
import pytest

from harness.data.names import normalise_name
from harness.data.readers import tables
from harness.data.spec import ReadSettings
from harness.errors import InputError

CLEAN = "user_id,item_id,time\nann,007,1700000001\n#bob,7,1700000002\n'cy,Café,1700000003\n"
ROWS = [["ann", "007", "1700000001"], ["#bob", "7", "1700000002"], ["'cy", "Café", "1700000003"]]


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tables.open_table(path, ReadSettings(**options)).to_frame()

    return read


RESAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "double colons": CLEAN.replace(",", "::"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "space after separator": CLEAN.replace(",", ", "),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no final newline": CLEAN.strip(),
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,\n"),
    "title": "User item report, 2024\n\n" + CLEAN,
    "padded title": "Report,,\nDate:,2024-01-01,\n,,\n" + CLEAN,
    "comment title": "# exported\n" + CLEAN,
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "separator after each data row": CLEAN.replace("\n", ",\n").replace("time,", "time"),
    "separators after one row": CLEAN.replace("02\n", "02,,\n"),
    "separator after the header": CLEAN.replace("time\n", "time,\n"),
    "quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "title with from and to": "From:,2024-01-01,To:,2024-02-01\n" + CLEAN,
    "header in a comment": "# Made by NumPy\n# " + CLEAN.replace(",", " "),
    "quotes after a space": '"' + CLEAN.strip().replace(",", '", "').replace("\n", '"\n"') + '"',
    "quoted tabs": '"' + CLEAN.strip().replace(",", '"\t"').replace("\n", '"\n"') + '"',
}


@pytest.mark.parametrize("form", RESAVED)
def test_a_resaved_table_reads_as_the_clean_one(read, form):
    table = read(RESAVED[form])
    assert list(table) == ["user_id", "item_id", "time"]
    assert table.to_numpy().tolist() == ROWS


def test_gzip_json_lines_and_parquet_give_the_same_text(read):
    frame = pd.DataFrame(ROWS, columns=["user_id", "item_id", "time"]).astype({"time": int})
    json_lines = frame.to_json(orient="records", lines=True)
    for content, name in [
        (gzip.compress(CLEAN.encode(), mtime=0), "T.CSV.GZ"),
        (json_lines, "t.jsonl"),
        ("\ufeff" + json_lines.replace("\n", "\r\n\r\n"), "t.txt"),
        (frame.to_parquet(), "t [1]*.parquet"),
    ]:
        assert read(content, name).to_numpy().tolist() == ROWS


def test_lists_become_json_and_missing_cells_are_empty(read):
    table = read('{"user": 1, "items": [7, "007"]}\n{"user": 2}\n', "t.json")
    assert json.loads(table["items"].iloc[0]) == ["7", "007"]
    assert table["items"].iloc[1] == ""


def test_the_index_is_the_line_in_the_file(read):
    table = read('Title\n\nuser,item\na,"two\nlines"\n\nb,x\n')
    assert table["item"].to_dict() == {4: "two\nlines", 7: "x"}


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("1|24|M\n2|53|F\n", ["0", "1", "2"], 2),
        ("1::Alien: Resurrection (1997)::Horror|Sci-Fi\n2::Heat (1995)::Crime\n", ["0", "1", "2"], 2),
        ("1,movie,5\n2,book,4\n", ["0", "1", "2"], 2),
        ("user,1,2\n7,10,11\n", ["user", "1", "2"], 1),
        ("who,colour\nann,red\n", ["who", "colour"], 1),
        ("item\nred hat\n", ["item"], 1),
        ("user,item\n", ["user", "item"], 0),
    ],
)
def test_a_header_is_told_from_data(read, content, names, rows):
    table = read(content)
    assert (list(table), len(table)) == (names, rows)


def test_data_above_a_header_is_not_skipped_as_a_title(read):
    assert read("a,b,1\nc,d,2\nuser,item,time\ne,f,3\n").iloc[0].tolist() == ["a", "b", "1"]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (CLEAN + "d,e,1,2\n" * 9, "t.csv", "line 5: expected 3 fields"),
        (CLEAN + "\nd,e\n", "t.csv", "line 6: expected 3 fields"),
        (CLEAN + 'd,"e,4\nf,g,5\n', "t.csv", "line 5: .* has a quoted field"),
        (CLEAN + 'd,"e,4\nf,g,5\nh,12",6\n', "t.csv", "line 5: .* has a quoted field"),
        ((CLEAN + 'd,"e,4\nh,12",6\n').replace(",", ", "), "t.csv", "line 5: .* has a quoted field"),
        (CLEAN + 'd,e,"4', "t.csv", "line 5: .* has a quoted field"),
        (CLEAN + 'd,"two\nlines",4\ne,5\n', "t.csv", "line 7: expected 3 fields"),
        ('"user" "item"\n"1" "a" "b"\n', "t.txt", "line 2: expected 2 fields"),
        ("user,item\na,b,\nc,d,e\n", "t.csv", "line 3: expected 2 fields"),
        (CLEAN.encode("cp1252"), "t.csv", "--encoding"),
        (CLEAN.encode("utf-16"), "t.csv", "--encoding"),
        ("user,item\n".encode("utf-16-le"), "t.csv", "--encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "t.csv.gz", "Cannot read"),
        (CLEAN, "t.parquet", "as Parquet"),
        (CLEAN, "t.xlsx", "as a workbook"),
        (CLEAN, "t.pkl", "save it as CSV"),
        (CLEAN, "t.zip", "Unpack"),
        ("\n \n", "t.csv", "is empty"),
        (",,\n", "t.csv", "is empty"),
        ('{"user": 1}\n\n{"user": \n', "t.jsonl", "line 3"),
        ('[{"user": 1}]', "t.json", "one whole object a line"),
        ('{"user": "\\ud83d"}', "t.json", "lines 1 to 1"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_refused_with_the_cause(read, content, name, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


@pytest.mark.parametrize("sep", ["\t", "|", "::"])
@pytest.mark.parametrize("start", [0, 3])
def test_outside_csv_a_stray_quote_is_text(read, sep, start):
    titles = ["A b"] * start + ['"Cut sho', "C d", 'Mix 12"', '"Blue" (Live)']
    rows = [[f"u{n}", str(n), title] for n, title in enumerate(titles)]
    assert read("".join(sep.join(row) + "\n" for row in rows)).to_numpy().tolist() == rows


@pytest.mark.parametrize("place", range(3))
def test_prose_may_run_over_lines_and_hold_commas(read, place):
    names, row = ["user", "item"], ["a", "b"]
    names.insert(place, "review")
    row.insert(place, "Good, cheap, light\nand yet, oddly, ugly")
    assert read(pd.DataFrame([row], columns=names).to_csv(index=False)).to_numpy().tolist() == [row]


@pytest.mark.parametrize("sep", ",\t")
def test_quotes_around_whole_rows_can_be_trusted(read, sep):
    text = 'user,item\na,"b\nc,d"\n'.replace(",", sep)
    assert read(text, quoted=True)["item"].tolist() == [f"b\nc{sep}d"]


def test_a_quoted_tab_does_not_pass_for_a_separator_before_an_empty_cell(read):
    assert read('user\titem\tnote\na\t"b\tc"\t\n').to_numpy().tolist() == [["a", "b\tc", ""]]


def test_comments_stand_above_a_file_without_a_header(read):
    table = read("% bip unweighted\n% 2 2\n1 7\n2 8\n", "out.konect")
    assert (table.index.tolist(), table.to_numpy().tolist()) == ([3, 4], [["1", "7"], ["2", "8"]])


def test_the_last_name_may_stand_for_a_list_of_features(read):
    table = read("user_id,item_id,comma_separated_list_of_features\n0,1,0.1,0.2,0.3\n1,2,0.4,0.5,0.6\n")
    assert table[["user_id", "item_id"]].to_numpy().tolist() == [["0", "1"], ["1", "2"]]


def test_an_endless_line_is_refused(read, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK_CHARACTERS", 10)
    monkeypatch.setattr(tables, "LONGEST_ROW", 100)
    with pytest.raises(InputError, match="line of over 100"):
        read("user,item\n" + "a" * 200)


def test_the_encoding_and_separator_can_be_named(read):
    assert read(CLEAN.encode("utf-16"), encoding="utf-16").to_numpy().tolist() == ROWS
    assert read(CLEAN.replace(",", "~").encode("cp1252"), sep="~", encoding="cp1252").shape == (3, 3)
    assert read(CLEAN.replace(",", "\t"), sep="\\t").shape == (3, 3)


def test_names_match_whatever_their_case_spaces_and_type():
    assert {normalise_name(name) for name in (" User ID", "userId", "USER_ID", "user_id:token")} == {"userid"}
