"""The report and MLflow's UI in Chromium, against the numbers of `harness leaderboard`."""

import json
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.reporting.report import write_report
from support import hear_ctrl_c

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE = 120_000
"""Milliseconds."""


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)


@pytest.fixture
def visit(browser):
    """Open an address. Requests to anywhere outside `home` are aborted, and listed in `visit.outside`."""
    page = browser.new_page(viewport={"width": 2000, "height": 900})
    page.set_default_timeout(PATIENCE)

    def visit(address, home):
        def allow_home(route):
            if route.request.url.startswith(home):
                route.continue_()
            else:
                visit.outside.append(route.request.url)
                route.abort()

        page.route("**/*", allow_home)
        page.goto(address)
        return page

    visit.outside, visit.errors = [], []
    page.on("console", lambda message: message.type == "error" and visit.errors.append(message.text))
    page.on("pageerror", lambda error: visit.errors.append(str(error)))
    yield visit
    page.close()


def leaderboard(cli, folder, sort):
    options = ("--dataset", "test", "--protocol", "paper", "--sort", sort, "--format", "json")
    entries = json.loads(cli("leaderboard", "--out", folder, *options))
    return {entry["model"]: entry["metrics"][sort] for entry in entries if entry["dataset"] == "test"}


def test_the_report_sorts_and_shows_the_leaderboards_numbers(studied, visit, cli):
    path = write_report(studied.folder)
    page = visit(path.as_uri(), path.as_uri())
    table = page.locator("#part-1 .standings table")
    orders = []
    for header, place, metric in (("HR@20↑", 1, "sampled/hr_20"), ("rND↓", 5, "sampled/rnd")):
        expected = leaderboard(cli, studied.folder, metric)
        table.get_by_role("button", name=header).click()
        shown = [row.split("\t") for row in table.locator("tbody tr").all_inner_texts()]
        assert [cells[0] for cells in shown] == list(expected)
        for cells, summary in zip(shown, expected.values(), strict=True):
            deviation = "" if summary["std"] is None else f" ±{summary['std']:.4f}"
            assert cells[place].rstrip("*?") == f"{summary['mean']:.4f}{deviation}"
        orders.append(list(expected))
    table.get_by_role("button", name="rND↓").click()
    assert table.locator("tbody th").all_inner_texts() == orders[1][::-1] != orders[1]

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
    assert [part for part in parts if part not in text] == []
    pdfs = [path.parent / link.get_attribute("href") for link in page.get_by_role("link", name="PDF").all()]
    assert sorted(pdfs) == sorted(path.parent.glob("figures/*"))
    assert all(pdf.read_bytes().startswith(b"%PDF") for pdf in pdfs)
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == len(pdfs)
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


@pytest.fixture
def mlflow_ui(browser, store, add, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    add("popularity"), add("ease"), add("gcn", seeds=[0, 1])
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    command = shutil.which("harness", path=Path(sys.executable).parent)
    arguments = [command, "ui", "--out", store.folder, "--port", str(port)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c) as server:
        try:
            assert f"http://127.0.0.1:{port}" in server.stdout.readline()
            yield f"http://127.0.0.1:{port}/", next(line for line in server.stdout if "#" in line).strip()
        finally:
            server.send_signal(signal.SIGINT)


def test_mlflow_sorts_into_the_leaderboard(mlflow_ui, store, visit, cli):
    address, link = mlflow_ui
    page = visit(link, address)

    def cell(place, column):
        return page.locator(f'.ag-row[row-index="{place}"] .ag-cell[col-id*="{column}"]')

    def expect_order(metric):
        for place, (model, summary) in enumerate(leaderboard(cli, store.folder, metric).items()):
            expect(cell(place, "Run Name").get_by_role("link")).to_have_text(model, timeout=PATIENCE)
            assert float(cell(place, f"`{metric}`").inner_text()) == pytest.approx(summary["mean"], abs=5e-4)

    expect_order("sampled/ndcg_20")
    page.get_by_role("button", name="Sort:").click()
    page.get_by_test_id("sort-select-sampled/hr_20").click()
    expect_order("sampled/hr_20")
    assert visit.outside == []
