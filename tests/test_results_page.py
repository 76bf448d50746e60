import runpy

from support import ROOT


def test_the_docs_hold_what_the_kept_leaderboards_give():
    pages = runpy.run_path(str(ROOT / "benchmarks" / "write_results.py"))["pages"]()
    assert len(pages) == 2 and [page.name for page, text in pages.items() if page.read_text() != text] == []
