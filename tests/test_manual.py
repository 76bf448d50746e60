import re
import runpy

import pytest

import harness
from support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_docs_hold_what_the_kept_leaderboards_give():
    pages = runpy.run_path(str(ROOT / "benchmarks" / "write_results.py"))["pages"]()
    assert len(pages) == 2 and [page.name for page, text in pages.items() if page.read_text() != text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))


@pytest.mark.parametrize(
    ("page", "name"),
    [("own-model", "MyModel"), ("own-model", "Together"), ("extending", "Lift"), ("extending", "RareShare")],
)
def test_the_examples_keep_their_contracts(tmp_path, page, name):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / f"{page}.md").read_text(), re.DOTALL)
    (source,) = (block for block in blocks if f"class {name}(" in block)
    (tmp_path / "example.py").write_text(source)
    outcomes = set(harness.check(f"{tmp_path / 'example.py'}:{name}")["outcome"])
    assert "passed" in outcomes and "failed" not in outcomes
