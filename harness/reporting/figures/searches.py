"""What a search tried, its front, and which settings mattered. All of it is on validation."""

import math
from typing import Any

import numpy as np
import optuna
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from harness.reporting.figures.drawing import BLUE, COLOURS, GREY, RED, Drawing, directed, name_rows, panels
from harness.reporting.figures.fitting import legend, page_height, text_height, wrapped
from harness.results.manifests import Candidate, SearchRecord

FEWEST_FOR_IMPORTANCE = 5
LEGEND_ROOM = 1.2
"""Inches."""


def search_figure(search: SearchRecord) -> Drawing | None:
    complete = _complete(search)
    if not complete:
        return None
    importances = setting_importances(search)
    labels = [wrapped(name, 1.4) for shares in importances.values() for name in shares]
    row_height = max([0.3, *(text_height(label) + 0.04 for label in labels)])
    settings = max(map(len, importances.values()), default=0)
    figure, axes = panels(2 if importances else 1, max(2.9, 0.8 + row_height * settings), 3.2)
    figure.set_figheight(min(figure.get_figheight(), page_height() - LEGEND_ROOM))
    _draw_candidates(axes[0], search, complete)
    states = [candidate.state for candidate in search.candidates]
    counts = ", ".join(f"{states.count(state)} {state}" for state in dict.fromkeys(states))
    caption = f"Candidates: {counts}. Values are on validation, and only complete candidates are drawn."
    if len(search.objectives) > 2:
        caption += " The front is that of all the objectives, of which two are drawn."
    if importances:
        _draw_importances(axes[1], {_title(search, name): each for name, each in importances.items()})
        caption += " Importance is Optuna's fANOVA, and is rough with few candidates."
    else:
        caption += f" Importance needs {FEWEST_FOR_IMPORTANCE} complete candidates that differ."
    legend(figure)
    title = (
        f"Search of {search.model} on {search.dataset}, {search.protocol} ({search.id.rpartition('-')[2]})"
    )
    return Drawing(title, caption, figure)


def setting_importances(search: SearchRecord) -> dict[str, dict[str, float]]:
    """By objective, each searched setting's share of its variance."""
    complete = _complete(search)
    if len(complete) < FEWEST_FOR_IMPORTANCE:
        return {}
    shared = [name for name in complete[0].settings if all(name in each.settings for each in complete)]
    tried = {name: [each.settings[name] for each in complete] for name in shared}
    tried = {name: _plain(values) for name, values in tried.items() if len(set(map(repr, values))) > 1}
    space = {name: _distribution(values) for name, values in tried.items()}
    importances = {}
    for objective, values in zip(search.objectives, _objective_values(complete).T, strict=True):
        if space and np.ptp(values):
            study = _empty_study()
            for index, value in enumerate(values):
                settings = {name: column[index] for name, column in tried.items()}
                study.add_trial(optuna.trial.create_trial(params=settings, distributions=space, value=value))
            evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=32, seed=0)
            importances[objective] = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return importances


def _title(search: SearchRecord, objective: str) -> str:
    return dict(zip(search.objectives, search.titles, strict=False)).get(objective, objective)


def _axis_label(search: SearchRecord, place: int) -> str:
    return directed(_title(search, search.objectives[place]), search.directions[place])


def _complete(search: SearchRecord) -> list[Candidate]:
    return [each for each in search.candidates if each.state == "complete" and each.values]


def _objective_values(candidates: list[Candidate]) -> np.ndarray:
    return np.array([each.values for each in candidates])


def _plain(values: list[Any]) -> list[Any]:
    """Numbers stay numbers, and anything else becomes a category."""
    return values if all(type(value) in (int, float) for value in values) else list(map(repr, values))


def _distribution(values: list[Any]) -> BaseDistribution:
    """The range that was tried, on a log scale if it spans a factor of ten."""
    if isinstance(values[0], str):
        return CategoricalDistribution(sorted(set(values)))
    low, high = min(values), max(values)
    return FloatDistribution(low, high, log=low > 0 and math.log10(high / low) >= 1)


def _empty_study() -> optuna.Study:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study()
    finally:
        optuna.logging.set_verbosity(verbosity)


def _draw_candidates(axes: Axes, search: SearchRecord, complete: list[Candidate]) -> None:
    numbers, values = np.array([each.number for each in complete]), _objective_values(complete)
    single = len(search.objectives) == 1
    x, y = numbers if single else values[:, 1], values[:, 0]
    axes.plot(x, y, "o", color=BLUE, alpha=0.6, ms=4, label="Candidate")
    if single:
        best = (np.maximum if search.directions[0] == "maximize" else np.minimum).accumulate(y)
        axes.step(x, best, where="post", color=GREY, lw=1, label="Best so far")
    else:
        front = np.flatnonzero(np.isin(numbers, search.front))
        front = front[np.argsort(x[front])]
        axes.plot(x[front], y[front], "D--", color=RED, ms=5, lw=1, label="Front")
    chosen = np.isin(numbers, [selection.number for selection in search.selections[-1:]])
    tested = np.isin(numbers, [selection.number for selection in search.selections]) & ~chosen
    if chosen.any():
        axes.plot(x[chosen], y[chosen], "o", ms=11, mfc="none", mec="black", label="Chosen")
    if tested.any():
        axes.plot(x[tested], y[tested], "s", ms=8, mfc="none", mec=GREY, mew=0.7, label="Also tested")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=single))
    axes.set_xlabel("Candidate" if single else _axis_label(search, 1))
    axes.set_ylabel(_axis_label(search, 0))


def _draw_importances(axes: Axes, importances: dict[str, dict[str, float]]) -> None:
    names = list(next(iter(importances.values())))
    height = 0.8 / len(importances)
    for index, (objective, shares) in enumerate(importances.items()):
        places = np.arange(len(names)) - 0.4 + (index + 0.5) * height
        colour = COLOURS[index % len(COLOURS)]
        axes.barh(
            places,
            [shares[name] for name in names],
            height,
            color=colour,
            label=f"Importance for {objective}",
        )
    name_rows(axes, [wrapped(name, 1.4) for name in names])
    axes.set(xlim=(0, 1), xlabel="Importance (share of the variance)")
