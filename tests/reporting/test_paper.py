"""From one folder to a two-column paper, and the sweeps and grids in it."""

import json
import re
import subprocess

import numpy as np
import pypdfium2
import pytest

import harness
from harness.reporting.figures.curves import Curves
from harness.reporting.figures.drawing import styled
from harness.reporting.figures.suites import suite_figures
from harness.results.rows import read_rows
from support import plan_of, run_here, small_log

RIDGES = [1, 10, 10_000]
SUITE = {
    "name": "study",
    "seeds": 2,
    "set": {"labeller": "slope", "snapshots": 4, "folds": 1},
    "models": [
        "popularity",
        {"model": "mf", "name": "Ours & co", "set": {"epochs": 2}},
        {"model": "ease", "name": "Linear", "vary": {"ease.ridge": RIDGES}, "plot": "sweep"},
        {"model": "itemknn+calibrate", "vary": {"strength": [0, 0.25, 0.5]}, "plot": "sweep"},
        {"model": "itemknn", "grid": {"neighbours": [5, 20, 50], "shrinkage": [1, 30]}},
    ],
}
PAPER = r"""\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\columnsep=10pt\textwidth=490pt
\begin{document}Tables \ref{tab:main} and \ref{tab:costs}.\input{main}\input{costs}%s\end{document}"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return run_here(tmp_path_factory.mktemp("study"), suite=SUITE, dataset=small_log().events)[0].store


@pytest.fixture(scope="module")
def figures(study):
    with styled():
        drawings = suite_figures(Curves(study), study.suites()[0], read_rows(study))
        return {each.title.partition(":")[0]: each.figure for each in drawings}


def test_a_paper_is_built_without_a_hand_edit(study, cli, program, tmp_path):
    rows = ["--row", "popularity", "--row", "Ours & co", "--row", "ease"]
    table = ["leaderboard", "--out", study.folder, "--format", "latex", "--width", "240pt", *rows]
    main = cli(*table, "--digits", 3, "--caption", "Accuracy & fairness at 5%.", "--label", "tab:main")
    (tmp_path / "main.tex").write_text(main)
    (tmp_path / "costs.tex").write_text(
        cli(*table, "--metric", "seconds", "--caption", "Costs", "--label", "tab:costs")
    )
    folder = harness.write_report(study.folder, width="240pt").parent / "figures"
    pdfs = [
        next(folder.glob(f"*{name}*")) for name in ("effect-of-ridge", "trade-off-curves", "by-neighbours")
    ]
    floats = "".join(
        rf"\begin{{figure}}\includegraphics{{{pdf}}}\caption{{Ours.}}\end{{figure}}" for pdf in pdfs
    )
    (tmp_path / "paper.tex").write_text(PAPER % floats)
    for _ in range(2):
        command = [program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
        log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert not re.search("Overfull|too large|undefined", log)
    text = " ".join(
        page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(tmp_path / "paper.pdf")
    )
    assert "Table 1: Accuracy & fairness at 5%.\r" in text and "Tables 1 and 2" in text and "Memory" in text
    assert text.index("popularity") < text.index("Ours & co") < text.index("ease ")
    mean = harness.leaderboard(study.folder, row="ease")["full/ndcg_20"][0]
    assert f"{mean:.3f}" in main and f"{mean:.4f}" not in main and "2 comparisons" in main
    assert "Effect of" not in text and "Trade-off curves" not in text


def test_a_sweep_has_its_base_value_on_a_numeric_axis_with_ndcg_beside_fairness(study, figures):
    rows = sorted(
        (row for row in read_rows(study) if row.first.model == "ease"),
        key=lambda row: row.first.settings["ridge"],
    )
    ridges = [row.first.settings["ridge"] for row in rows]
    (base,) = set(ridges) - set(RIDGES)
    accuracy, _, fairness, _ = figures["Effect of ridge"].axes
    for axes, metric in ((accuracy, "full/ndcg_20"), (fairness, "full/weighted_gap_20")):
        assert axes.get_xscale() == "log" and axes.lines[-1].get_xdata()[0] == base
        assert axes.lines[0].get_xydata().tolist() == [
            [x, row.metrics[metric].mean] for x, row in zip(ridges, rows, strict=True)
        ]
    assert [text.get_text() for text in figures["Effect of ridge"].legends[0].texts] == [
        "Linear",
        "Base value",
    ]
    assert list(figures["Effect of strength"].axes[0].lines[0].get_xdata()) == [0, 0.25, 0.5, 1]


def test_a_grid_has_every_pair_in_its_heat_map(study, figures):
    means = {
        (row.first.settings["shrinkage"], row.first.settings["neighbours"]): row.metrics["full/ndcg_20"].mean
        for row in read_rows(study)
        if row.first.model == "itemknn"
    }
    axes = figures["itemknn by neighbours and shrinkage"].axes[0]
    assert np.array_equal(
        axes.collections[0].get_array(), [[means[y, x] for x in (5, 20, 50)] for y in (1, 30)]
    )
    assert len(means) == len(axes.texts) == 6


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"grid": {"neighbours": [5]}}, "two settings"),
        ({"grid": {"neighbours": [5], "shrinkag": [1]}}, "Did you mean"),
        ({"grid": {"neighbours": [5], "shrinkage": [1]}, "vary": {"neighbours": [3]}}, "remove `vary`"),
        ({"grid": {"neighbours": list(range(1, 99)), "shrinkage": list(range(99))}}, "past the limit"),
    ],
)
def test_a_bad_grid_is_refused(entry, message):
    with pytest.raises(harness.InputError, match=message):
        plan_of({"datasets": ["demo"], "models": [{"model": "itemknn", **entry}]})


def test_costs_are_the_stored_times_and_memory(study, cli):
    (entry,) = json.loads(
        cli(
            "leaderboard",
            "--out",
            study.folder,
            "--row",
            "Ours & co",
            "--metric",
            "seconds",
            "--format",
            "json",
        )
    )
    records = [record for record in study.records() if record.model == "mf"]
    assert {name: each["mean"] for name, each in entry["metrics"].items()} == pytest.approx(
        {
            "seconds": np.mean([each.seconds["total"] for each in records]),
            "memory": np.mean([each.peak_memory for each in records]) / 1e6,
        }
    )
    frame = harness.leaderboard(study.folder, sort="cpu_seconds", metric=["cpu_seconds", "epoch_seconds"])
    assert frame["cpu_seconds"].is_monotonic_increasing and frame["epoch_seconds"].notna().sum() == 1


def test_options_that_would_be_ignored_or_ambiguous_are_refused(real, cli):
    def refusal(*options):
        return cli("leaderboard", "--out", real.folder, *options, exits=2)

    assert "there are 3" in refusal("--caption", "One")
    assert "letters, digits" in refusal("--format", "latex", "--label", r"}\input{x")
    assert "--format latex" in refusal("--label", "a") and "full precision" in refusal(
        "--format", "csv", "--digits", 2
    )
    assert "Did you mean" in refusal("--row", "eas")


def test_rows_keep_their_order_across_data_sets(store, add):
    for dataset in ("a", "b"):
        add("ease", dataset=dataset), add("popularity", dataset=dataset), add("random", dataset=dataset)
    order = ["popularity", "random", "ease"]
    assert harness.leaderboard(store.folder, row=order, across_datasets=True)["model"].tolist() == order
    assert harness.compare(store.folder, "random")["comparisons"].eq(2).all()
