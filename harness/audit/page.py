"""An audit as one self-contained HTML page, for a reader who has not seen harness."""

from pathlib import Path

import numpy as np
import pandas as pd

from harness.audit.findings import WHOLE_LOG, Audit
from harness.audit.tables import audit_tables, shown_groups
from harness.files import writing
from harness.reporting.pages import render_page

MOST_DRAWN = 12
MEANINGS = {
    "rising": "Items that are chosen far more often lately than before, and were not among the most chosen.",
    "head": "The items that were chosen most, before the latest events.",
    "tail": "Items that are neither rising nor in the head.",
    "new": "Items that were first chosen lately.",
    "old": "Items that are not new.",
}


def write_page(result: Audit, path: Path) -> None:
    """Its figures are laid out in shares of their width, so that their text keeps its size on any screen."""
    groups = shown_groups(result, MOST_DRAWN) if len(result.groups) else result.groups
    page = render_page(
        "audit.html",
        audit=result,
        is_forecast=result.protocol == WHOLE_LOG,
        tables=audit_tables(result),
        groups=groups.replace({np.nan: None}).to_dict("records"),
        meanings=MEANINGS if result.labeller in ("trend", "new") else {},
        trend=_trend(result),
    )
    with writing(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _trend(result: Audit) -> dict[str, object] | None:
    """The points from the left and from the top, in per cent."""
    if len(result.trend) < 2:
        return None
    times, shares = pd.to_datetime(result.trend["time"], format="ISO8601"), result.trend["share"]
    exposure = result.protected_line["exposure"]
    highest = max(0.1, np.ceil(max(shares.max(), exposure) * 10) / 10)
    across = (times - times.min()) / (times.max() - times.min())
    return {
        "points": list(zip(100 * across, 100 - 100 * shares / highest, strict=True)),
        "exposure": 100 - 100 * exposure / highest,
        "highest": highest,
        "dates": [f"{each:%Y-%m-%d}" for each in (times.min(), times.max())],
    }
