import csv
import io
import json
import subprocess

import pytest
from markdown_it import MarkdownIt

DOCUMENT = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{tables}\end{document}"
DATA_NAME = "@sum(A1) <i>50%_off</i>"


@pytest.fixture
def export(store, add, odd_names, cli):
    add("popularity", dataset=DATA_NAME), add("rating/ad"), add("rating/ep")
    add("gcn", dataset=DATA_NAME, status="crashed", error="KeyError: '\\x_{1}' & <b>", metrics={})
    for name in odd_names:
        add("random", seeds=[0, 1], model=name, dataset=DATA_NAME)
    return lambda form, *more: cli("leaderboard", "--out", store.folder, "--format", form, *more)


def test_json_keeps_names_exactly(export, odd_names):
    assert set(odd_names) <= {entry["model"] for entry in json.loads(export("json"))}
    assert "NaN" not in export("json", "--against", "popularity")


def test_csv_has_no_formula_and_keeps_its_numbers(export, odd_names):
    lines = [line for line in csv.DictReader(io.StringIO(export("csv"))) if line["protocol"] == "paper"]
    assert {line["dataset"] for line in lines} == {"'" + DATA_NAME}
    assert {line["model"] for line in lines} == {*odd_names, "'=1+1", "popularity", "gcn"} - {"=1+1"}
    first = json.loads(export("json"))[0]
    assert float(lines[0]["sampled/t2h_gap_20"]) == first["metrics"]["sampled/t2h_gap_20"]["mean"] < 0


def test_markdown_renders_names_as_plain_text(export, odd_names):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(export("markdown"))
    inline = [token.children for token in tokens if token.type == "inline"]
    plain = {parts[0].content for parts in inline if [part.type for part in parts] == ["text"]}
    assert {*odd_names, f"{DATA_NAME} (generated data), paper protocol"} <= plain
    assert not any(part.type == "html_inline" for parts in inline for part in parts)


def test_latex_compiles(export, program, tmp_path):
    tables = export("latex") + export("latex", "--against", "best") + export("latex", "--model", "(a)")
    assert r"GCN w/ L\_fair \& 5\% \textless{}b\textgreater{}" in tables
    (tmp_path / "tables.tex").write_text(tables, encoding="utf-8")
    (tmp_path / "paper.tex").write_text(DOCUMENT)
    command = [program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert (tmp_path / "paper.pdf").stat().st_size
