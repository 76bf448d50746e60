import csv
import io
import json
import re
import subprocess

import pypdfium2
import pytest
from markdown_it import MarkdownIt

from harness.reporting.tables.exports import markdown
from harness.reporting.tables.grids import CAP_MARK, Cell, Grid, Section
from harness.reporting.tables.latex import latex
from harness.reporting.tables.terminal import print_sections

DOCUMENT = (
    r"\documentclass[12pt]{article}\usepackage{booktabs}\pagestyle{empty}"
    r"\textwidth=7in\oddsidemargin=-.25in\begin{document}\input{tables}\end{document}"
)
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


@pytest.fixture
def typeset(program, tmp_path):
    """Returns pdfLaTeX's log."""

    def typeset(tables):
        (tmp_path / "tables.tex").write_text(tables, encoding="utf-8")
        (tmp_path / "paper.tex").write_text(DOCUMENT)
        command = [program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout
        return done.stdout

    return typeset


def test_latex_compiles_with_a_label_for_each_float(export, typeset):
    tables = export("latex") + export("latex", "--against", "best") + export("latex", "--across-datasets")
    assert r"GCN w/ L\_fair \& 5\% \textless{}b\textgreater{}" in tables
    assert len(set(re.findall(r"\\label\{([a-z0-9:-]+)\}", tables))) >= 4
    typeset(tables + export("latex", "--model", "(a)"))


@pytest.mark.parametrize("inches", [3, 6.9])
def test_latex_fits_its_width_and_the_page(inches, odd_names, typeset, tmp_path):
    labels = [*odd_names, "W" * 70, "gcn+fair[learning_rate=0.0163,weight_decay=1e-07,init_scale=0.336]"]
    labels += [f"model {number}" for number in range(50)]
    groups = [name for name in ("a", "M" * 50, DATA_NAME, "模型") for _ in range(3)]
    cells = [Cell("-0.1234", "0.0567", "*", is_best=True)] * len(groups)
    headers = ["NDCG@20↑", "Demand gap@20↓", "an_own_metric_with_a_very_long_name"] * 4
    grid = Grid("Caption", headers, [(label, cells) for label in labels], groups)
    section = Section("m" * 90, [grid], ["Failed: " + "x" * 200], settings=["a\n\\undefined ^^M\\undefined"])
    tables = latex([section], inches)
    found = re.findall(r"\\label\{(.*?)\}", tables)
    assert len(set(found)) == len(found) == tables.count(r"\caption") > 1
    assert tables.count("0.1234") == len(labels) * len(groups)
    log = typeset(tables)
    assert "Overfull" not in log and "too large" not in log
    for page in pypdfium2.PdfDocument(tmp_path / "paper.pdf"):
        left, _, right, _ = zip(*(each.get_bounds() for each in page.get_objects()), strict=True)
        assert max(right) - min(left) <= inches * 72 + 1


def test_width_is_a_length_for_latex(export, cli):
    assert r"\begin{minipage}{240.00pt}" in export("latex", "--width", "240pt")
    assert "--format latex" in cli("leaderboard", "--width", "3.3in", exits=2)
    assert "3.3in" in cli("leaderboard", "--format", "latex", "--width", "wide", exits=2)


def test_only_the_best_is_bold_and_marks_groups_and_settings_are_drawn(capsys):
    lines = [("a", [Cell("0.2", mark="*", is_best=True)]), ("b", [Cell("0.1", mark="*")])]
    grid = Grid("Caption", ["HR"], lines, ["Accuracy"], marks={"b": CAP_MARK})
    sections = [Section("Title", [grid], ["A note."], settings=["Settings of a: k=1."])]
    text, source = markdown(sections), latex(sections)
    assert "| a | **0.2**\\* |\n| b† | 0.1\\* |" in text and "Accuracy" not in text
    assert text.endswith("- A note.\n- Settings of a: k=1.\n")
    assert source.count(r"\textbf") == 1 and r"b$\dagger$" in source and "{c}{Accuracy}" in source
    assert source.endswith("\n% Settings of a: k=1.\n")
    print_sections(sections)
    printed = capsys.readouterr().out
    assert "Accuracy" in printed and "b†" in printed and printed.endswith("A note.\nSettings of a: k=1.\n")
