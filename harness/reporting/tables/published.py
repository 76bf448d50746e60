"""The papers' own figures, set beside ours where the data set is theirs. They are never ranked with ours."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from harness.data.summary import size_note
from harness.errors import InputError
from harness.reporting.boards import Board
from harness.reporting.pages import ASSETS
from harness.reporting.tables.grids import Grid, Section, summary_cell
from harness.reporting.tables.notes import run_notes
from harness.results.rows import Row, Summary
from harness.tasks.base import split_scope
from harness.tasks.facts import RankingFacts

REFERENCE_MODELS = ("popularity", "random", "majority")
PUBLISHED_NAMES = {"fairdge-paper": "fairdge"}


@dataclass(frozen=True)
class Paper:
    name: str
    citation: str
    file: str
    panels: dict[str, dict[str, str]]
    """By caption: our metric, and the published column that stands beside it."""
    differences: tuple[str, ...]


PAPERS = {
    "paper": Paper(
        "FairDGE",
        "Li, Yang, Cao and co-authors, Toward Structure Fairness in Dynamic Graph Embedding: A Trend-aware "
        "Dual Debiasing Approach, KDD 2024, Table 3",
        "fairdge-table3.csv",
        {
            "Accuracy": {f"sampled/{name}": name for name in ("hr_20", "ndcg_20", "prec_20")},
            "Fairness; the published rND stands beside rising (T2H) first": {
                "sampled/rhr": "rhr",
                "sampled/t2h_top1": "rnd",
            },
        },
        (
            "The authors' code chooses the epoch on the held-out items; ours is chosen on validation.",
            "Their code ranks among 500 sampled negatives, which the paper does not mention.",
            "Their rND gives rank 1 a weight of a million, so it amounts to rising first: the share of users "
            "whose first item is T2H.",
            "Their NDCG gives ranks 1 and 2 the same discount, and comes out about 13% above ours.",
            "Their fairness metrics never count the held-out item as T2H.",
            "The paper labels all vertices; like its code, we label items only.",
        ),
    ),
    "rating": Paper(
        "SP-AD",
        "Wang, Khalili and Zhang, Towards Fair Representation Learning in Knowledge Graph with Stable "
        "Adversarial Debiasing, Table 1 (ten runs; percentages shown as fractions)",
        "sp-ad-table1.csv",
        {
            caption: {prefix + name: prefix + name for name in ("accuracy", "auroc", "eo_gap")}
            for caption, prefix in (("Final epoch", ""), ("Best epoch", "best/"))
        },
        (
            "The paper has no validation set. We take one from the training ratings, and choose the best "
            "epoch on it.",
            "Our AUROC comes from probabilities; the paper does not say how it computed its own.",
            "The published deviations are over runs with one split and initialisation, like our identical "
            "repeats.",
            "The random split is not the authors', and no code of theirs was found.",
        ),
    ),
}


def published_boards(boards: list[Board]) -> list[Board]:
    found = [board for board in boards if has_published(board)]
    if not found:
        raise InputError(
            "None of these results is on a paper's own data. Published figures exist for amazon-books, "
            "fairdge-release, movielens and goodreads under --protocol paper, and for the rating task on "
            "ml-100k."
        )
    return found


def has_published(board: Board) -> bool:
    settings = board.newest.data_settings
    whole = settings.get("train_share", 1) == 1 and not settings.keys() & {"item_groups", "protected"}
    return whole and board.protocol in PAPERS and bool(_figures(board))


def published_frame(boards: list[Board]) -> pd.DataFrame:
    lines = []
    for board in published_boards(boards):
        paper = PAPERS[board.protocol]
        columns = {ours: theirs for panel in paper.panels.values() for ours, theirs in panel.items()}
        for label, row, figures in _pairs(board):
            for ours, theirs in columns.items():
                measured = row.metrics.get(ours) if row else None
                if measured or theirs in figures:
                    lines.append(
                        {
                            "dataset": board.dataset,
                            "protocol": board.protocol,
                            "model": label,
                            "metric": ours,
                            "measured": measured and measured.mean,
                            "measured_std": measured and measured.std,
                            "published_metric": theirs,
                            "published": figures.get(theirs),
                            "published_std": figures.get(f"{theirs}_std"),
                            "source": paper.citation,
                            "differences": " ".join(paper.differences),
                        }
                    )
    return pd.DataFrame(lines)


def published_section(board: Board, standalone: bool = True) -> Section:
    paper, pairs = PAPERS[board.protocol], _pairs(board)
    grids = []
    for caption, columns in paper.panels.items():
        prefix = split_scope(next(iter(columns)))[0]
        headers = [header for ours in columns for header in (board.header(ours, prefix), "Published")]
        lines = []
        for label, row, figures in pairs:
            cells = []
            for ours, theirs in columns.items():
                cited = (
                    Summary(figures[theirs], figures.get(f"{theirs}_std"), 0) if theirs in figures else None
                )
                measured = row.metrics.get(ours) if row else None
                cells += [summary_cell(each, board.decimals(ours)) for each in (measured, cited)]
            lines.append((label, cells))
        grids.append(Grid(caption, headers, lines))
    notes = [f"Published: {paper.citation}. They are quoted, not measured here.", *paper.differences]
    facts = board.newest.facts
    if isinstance(facts, RankingFacts) and (
        mismatch := size_note(
            facts.published_as, facts.log_users or facts.users, facts.log_items or facts.items
        )
    ):
        notes.insert(1, mismatch)
    if changed := [key for key in board.newest.changed_data_settings if key != "protocol"]:
        notes.append(f"Data settings changed here: {', '.join(changed)}.")
    for label, row, figures in pairs:
        if row and figures and row.first.changed_settings and not row.search_trials:
            notes.append(f"Settings changed here for {label}: {', '.join(row.first.changed_settings)}.")
    if standalone:
        notes += [*board.layout.notes(), *run_notes(board)]
    return Section(
        f"{board.title}: measured beside {paper.name}'s published figures",
        grids,
        notes,
        "The paper's own figures stand beside ours. The protocols differ, as the notes say.",
    )


def _figures(board: Board) -> dict[str, dict[str, Any]]:
    """The paper's figures for this data set, by model."""
    table = pd.read_csv(ASSETS / PAPERS[board.protocol].file, index_col="model")
    table = table[table["dataset"] == board.newest.facts.published_as]
    return {str(model): dict(figures.dropna()) for model, figures in table.iterrows()}


def _pairs(board: Board) -> list[tuple[str, Row | None, dict[str, Any]]]:
    """In the paper's order. An ablation is not the published model, so it gets no published figure."""
    pairs: list[tuple[str, Row | None, dict[str, Any]]] = []
    for model, figures in _figures(board).items():
        rows = [row for row in board.rows if PUBLISHED_NAMES.get(row.first.model, row.first.model) == model]
        plain = [row for row in rows if _is_plain(row, rows)]
        pairs += [(row.model, row, figures) for row in plain]
        if not plain:
            pairs.append((model, None, figures))
        pairs += [(row.model, row, {}) for row in rows if row not in plain]
    return pairs + [(row.model, row, {}) for row in board.rows if row.first.model in REFERENCE_MODELS]


def _is_plain(row: Row, rows: list[Row]) -> bool:
    """Whether every row of its model shares the settings that the user changed."""
    changes = [(key, value) for key, value in row.variant.changes.items() if key in row.first.settings]
    same = [other for other in rows if other.first.model == row.first.model]
    return all(other.first.settings.get(key) == value for other in same for key, value in changes)
