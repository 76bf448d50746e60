"""An audit as one self-contained HTML page."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import PercentFormatter

from harness.audit.findings import WHOLE_LOG, Audit, audit_tables, shown_groups
from harness.errors import InputError
from harness.reporting.figures.drawing import BLUE, GREY, ORANGE, Drawing, as_svg, panels, row_panels, styled
from harness.reporting.figures.fitting import legend
from harness.reporting.pages import render_page

MOST_DRAWN = 12


def write_page(result: Audit, path: Path) -> None:
    with styled():
        drawings = filter(None, (_shares(result), _trend(result)))
        pictures = [(each.title, each.caption, as_svg(each.figure)) for each in drawings]
    page = render_page("audit.html", audit=result, tables=audit_tables(result), pictures=pictures)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write the page {path}: {error.strerror}.") from None


def _shares(result: Audit) -> Drawing | None:
    if result.groups.empty:
        return None
    groups = shown_groups(result, MOST_DRAWN)
    figure, (axes,) = row_panels(list(groups["title"]), 1, 0.55)
    demand = "Expected demand" if result.protocol == WHOLE_LOG else "Demand"
    series = [
        ("catalogue", "Catalogue", "#bbbbbb"),
        ("demand", demand, ORANGE),
        ("exposure", f"Top {result.k}", BLUE),
    ]
    for offset, (key, label, colour) in zip((-0.27, 0, 0.27), series, strict=True):
        bounds = groups.get([f"{key}_low", f"{key}_high"])
        errors = None if bounds is None else np.abs(bounds.to_numpy().T - groups[key].to_numpy())
        axes.barh(np.arange(len(groups)) + offset, groups[key], 0.27, xerr=errors, color=colour, label=label)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    legend(figure)
    caption = "A group is starved where its blue bar is shorter than its orange one. Lines are 95% intervals."
    return Drawing("Places against demand", caption, figure)


def _trend(result: Audit) -> Drawing | None:
    if len(result.trend) < 2:
        return None
    figure, (axes,) = panels(1, 2.6)
    line, times = result.protected_line, pd.to_datetime(result.trend["time"], format="ISO8601")
    axes.plot(times, result.trend["share"], "o-", color=ORANGE, ms=4, label="Their share of the events")
    axes.axhline(
        line["exposure"], color=BLUE, linestyle="--", lw=1, label=f"Their share of the top {result.k}"
    )
    axes.axhline(line["catalogue"], color=GREY, linestyle=":", lw=1, label="Their share of the catalogue")
    axes.xaxis.set_major_locator(locator := AutoDateLocator())
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_ylim(bottom=0)
    axes.grid(axis="y")
    legend(figure)
    caption = (
        "One point a snapshot. Where a labeller chose these items by their latest events, the last points "
        "overstate the demand that will follow."
    )
    return Drawing(f"The {line['title']} items over time", caption, figure)
