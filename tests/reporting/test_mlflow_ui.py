"""The links of `harness ui` in Chromium, against the numbers of `harness leaderboard`."""

import json
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness.export.tracking.ui import FORGETTING
from harness.results.store import Store
from support import hear_ctrl_c, run_here

PATIENCE = 120_000
"""Milliseconds."""
WIDTH = 1280


@pytest.fixture
def folder(tmp_path):
    """Two suites that share a row, a search, and a table that must stay out of the first one's link."""
    out, common = tmp_path / "runs", {"dataset": "demo", "protocol": "paper", "seeds": 1}
    run_here(out, **common, model=["popularity", "random"], name="first")
    run_here(out, **common, model=["popularity", "ease"], name="second")
    run_here(out, **common, model="mf+fair", settings={"epochs": 2, "eval_every": 1}, trials=2)
    run_here(out, dataset="demo", protocol="strict", model="recent-popularity", name="first")
    return out


@pytest.fixture
def mlflow_ui(browser, folder, monkeypatch):
    """The server's address, and the printed links by title and kind."""
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    # Drawing the real report would take longer than all the rest.
    Store(folder).write_text(Store(folder).report_file, "<h1>The report</h1>")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    command = shutil.which("harness", path=Path(sys.executable).parent)
    arguments = [command, "ui", "--out", folder, "--port", str(port)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c) as server:
        try:
            links = {}
            while (title := next(server.stdout).strip()) != FORGETTING[: len(title)]:
                links[title] = dict(line.split() for line in iter(server.stdout.readline, "\n"))
            yield f"http://127.0.0.1:{port}/", links
        finally:
            server.send_signal(signal.SIGINT)


def cell(page, place, column):
    return page.locator(f'.ag-row[row-index="{place}"] .ag-cell[col-id*="{column}"]')


def expect_rows(page, rows):
    """In this order and no others, each with its metrics inside the window."""
    for place, (name, metrics) in enumerate(rows.items()):
        expect(cell(page, place, "Run Name").get_by_role("link")).to_have_text(name, timeout=PATIENCE)
        for metric, value in metrics.items():
            shown = cell(page, place, f"`{metric}`")
            assert float(shown.inner_text()) == pytest.approx(value, abs=5e-4)
            expect(shown).to_be_in_viewport(ratio=0.99)
    expect(page.locator('.ag-cell[col-id*="Run Name"]').get_by_role("link")).to_have_count(len(rows))


def test_the_printed_links_land_on_the_leaderboard_the_search_and_the_report(mlflow_ui, folder, visit, cli):
    address, links = mlflow_ui
    (search,) = Store(folder).searches()
    paper, strict, of_search, report = links.values()
    assert list(links)[:2] == [
        "Leaderboard: demo, paper protocol",
        "Leaderboard: demo, strict protocol, repeats dropped",
    ]

    def leaderboard(protocol, *metrics):
        options = ("--protocol", protocol, "--sort", metrics[0], "--format", "json")
        entries = json.loads(cli("leaderboard", "--out", folder, *options))
        return {each["model"]: {name: each["metrics"][name]["mean"] for name in metrics} for each in entries}

    page = visit("about:blank", address)
    page.set_viewport_size({"width": WIDTH, "height": 720})
    page.goto(paper["table"])
    rows = leaderboard("paper", "sampled/ndcg_20", "sampled/rhr", "sampled/rnd")
    assert len(rows) == 4
    expect_rows(page, rows)
    page.get_by_role("button", name="Sort:").click()
    page.get_by_test_id("sort-select-sampled/hr_20").click()
    expect_rows(page, {name: {} for name in leaderboard("paper", "sampled/hr_20")})

    page.goto(strict["table"])
    expect_rows(page, leaderboard("strict", "full/ndcg_20", "full/weighted_gap_20"))

    page.goto(of_search["table"])
    objectives = [f"selected/{name}" for name in search.objectives]
    trials = {
        f"mf+fair trial {each.number}": dict(zip(objectives, each.values, strict=True))
        for each in sorted(search.candidates, key=lambda each: -each.values[0])
    }
    expect_rows(page, trials)

    page.goto(paper["chart"])
    expect(page.locator(".scatterlayer .point")).to_have_count(len(rows), timeout=PATIENCE)

    page.goto(paper["table"])
    page.get_by_role("link", name="mf+fair", exact=True).click()
    page.goto(address + page.get_by_role("link", name="their curves together").get_attribute("href"))
    expect(page.get_by_role("link", name="mf+fair seed 0").first).to_be_visible(timeout=PATIENCE)
    expect(page.locator(".scatterlayer .js-line").first).to_be_attached(timeout=PATIENCE)

    page.goto(of_search["choice"])
    expect(page.get_by_text(f"chosen.{next(iter(search.space))}", exact=True)).to_be_visible(timeout=PATIENCE)

    assert report["file"] == Store(folder).report_file.as_uri()
    page.goto(report["MLflow"])
    expect(page.frame_locator("iframe").get_by_role("heading")).to_have_text("The report", timeout=PATIENCE)
    assert visit.outside == []
