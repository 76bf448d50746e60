"""The report in Chromium, against the numbers of `harness leaderboard`."""

import base64
import json
import re
import shutil
from datetime import date
from pathlib import Path

import pytest

import harness
from harness.reporting.report import write_report


@pytest.fixture(scope="module")
def report(studied):
    return write_report(studied.folder)


def leaderboard(cli, folder, sort):
    options = ("--dataset", "test", "--protocol", "paper", "--sort", sort, "--format", "json")
    entries = json.loads(cli("leaderboard", "--out", folder, *options))
    return {entry["model"]: entry["metrics"][sort] for entry in entries if entry["dataset"] == "test"}


def test_the_report_sorts_and_shows_the_leaderboards_numbers(studied, report, visit, cli):
    page = visit(report.as_uri(), report.as_uri())
    table = page.locator("#part-1 .standings table")
    assert table.locator("[aria-sort] button").inner_text() == "NDCG@20↑"
    assert table.locator(".groups th").all_inner_texts() == ["Accuracy", "Fairness", ""]
    assert all(table.locator(".headers small").all_inner_texts())
    assert abs(date.fromisoformat(page.inner_text("time")) - date.today()).days <= 1
    orders = []
    for header, place, metric in (("HR@20↑", 1, "sampled/hr_20"), ("rND↓", 5, "sampled/rnd")):
        expected = leaderboard(cli, studied.folder, metric)
        table.get_by_role("button", name=header).click()
        shown = [row.split("\t") for row in table.locator("tbody tr").all_inner_texts()]
        assert [cells[0].rstrip("†") for cells in shown] == list(expected)
        for cells, summary in zip(shown, expected.values(), strict=True):
            deviation = "" if summary["std"] is None else f" ±{summary['std']:.4f}"
            assert cells[place].rstrip("*≈?") == f"{summary['mean']:.4f}{deviation}"
        orders.append(list(expected))
    table.get_by_role("button", name="rND↓").click()
    assert (
        [name.rstrip("†") for name in table.locator("tbody th").all_inner_texts()]
        == orders[1][::-1]
        != orders[1]
    )

    text = page.inner_text("body")
    parts = ["Accuracy against fairness", "by item group", "Spread across runs", "sampled and full ranking"]
    parts += [
        "Validation curves",
        "Effect of snapshots",
        "Training time",
        "Convergence",
        "Hit rate by item group",
    ]
    parts += ["three cut-offs", "Search of gcn", "diverged: loss is <nan>", "too few T2H items", "torch 2."]
    parts += [harness.list_models().set_index("model").loc["ease", "description"], "busiest snapshot"]
    assert [part for part in parts if part not in text] == []
    pdfs = [
        report.parent / "figures" / link.get_attribute("download")
        for link in page.locator("a[download]").all()
    ]
    assert sorted(pdfs) == sorted(report.parent.glob("figures/*"))
    assert all(pdf.read_bytes().startswith(b"%PDF") for pdf in pdfs)
    assert page.evaluate(
        "[...document.images].filter(each => each.naturalWidth && each.offsetWidth).length"
    ) == len(pdfs)
    assert visit.outside == visit.errors == []


def test_odd_names_stay_text_in_the_report(store, add, odd_names, visit):
    for name in odd_names:
        add("ease", model=name, dataset="../<img src=x> $a_b^$")
    path = write_report(store.folder)
    page = visit(path.as_uri(), path.as_uri())
    assert sorted(page.locator(".standings tbody th").all_inner_texts()) == sorted(odd_names)
    assert page.locator("h2").first.inner_text().startswith("../<img src=x> $a_b^$")
    assert page.title() == "harness report" and page.locator("b, img:not([src^='data:'])").count() == 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    assert visit.outside == visit.errors == []


@pytest.mark.parametrize("width", [390, 1280])
def test_the_report_is_readable(report, visit, width):
    page = visit("about:blank", report.as_uri())
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(report.as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    table = page.locator("#part-1 .standings .scroll").first
    hidden = table.evaluate("box => { box.scrollLeft = 9999; return box.scrollLeft; }")
    assert bool(hidden) == (width == 390)
    for name in table.locator("tbody th").all():
        box = name.bounding_box()
        assert box["x"] == pytest.approx(table.bounding_box()["x"], abs=1) and box["width"] < width / 2
    images = "[...document.images].filter(each => each.offsetWidth).map(each => [each.src, each.width])"
    for source, shown in page.evaluate(images):
        svg = base64.b64decode(source.partition(",")[2]).decode()
        smallest = min(map(float, re.findall(r"font(?:-size)?: ([\d.]+)px", svg)))
        assert smallest * shown / float(re.search(r'viewBox="0 0 ([\d.]+)', svg)[1]) >= 10


def test_a_copy_of_the_page_alone_has_its_pdfs_and_works_in_a_sandbox(report, visit, tmp_path):
    alone = Path(shutil.copy(report, tmp_path))
    page = visit(alone.as_uri(), alone.as_uri())
    with page.expect_download() as download:
        page.get_by_role("link", name="PDF").first.click()
    original = report.parent / "figures" / download.value.suggested_filename
    assert download.value.path().read_bytes() == original.read_bytes()

    page.set_content('<iframe sandbox="allow-scripts" width="900" height="600"></iframe>')
    page.locator("iframe").evaluate("(frame, html) => { frame.srcdoc = html; }", report.read_text())
    frame = page.frame_locator("iframe")
    frame.locator("nav a").last.click()
    assert 0 <= frame.locator("#failures").evaluate("part => part.getBoundingClientRect().top") < 600
    assert f"figures/{original.name}" in frame.locator("figcaption").first.inner_text()


@pytest.mark.parametrize("width", [390, 1280])
def test_the_audits_page_leads_with_its_verdict_and_can_be_read(tmp_path, visit, width):
    lists = harness.recommend("popularity", dataset="demo", k=20, out=tmp_path)
    harness.audit("demo", lists, as_of="end", max_gap=0.05, system="Home page", report=tmp_path / "a.html")
    page = visit((tmp_path / "a.html").as_uri(), tmp_path.as_uri())
    page.set_viewport_size({"width": width, "height": 800})
    assert page.inner_text("h1") == "Audit of Home page" and "fail the gate" in page.inner_text(".verdict")
    verdict = page.locator(".verdict").bounding_box()
    assert (
        verdict["y"] + verdict["height"] < 800
        and page.evaluate("document.documentElement.scrollWidth") <= width
    )
    texts = page.locator("figure text, figure span:not(:empty), figure strong").all()
    assert len(texts) > 10 and min(each.bounding_box()["height"] for each in texts) >= 12
    page.evaluate("document.querySelectorAll('.scroll').forEach(each => each.scrollLeft = 999)")
    assert min(each.bounding_box()["x"] for each in page.locator("tbody th").all()) >= 0
    assert not visit.errors and not visit.outside
