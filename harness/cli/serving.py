"""`harness recommend` and `harness rerank`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from harness.cli.audit import ListColumns, ListEncoding
from harness.cli.options import DEFAULT_OUT
from harness.cli.printing import print_frame
from harness.messages import plural, printable
from harness.plan.options import DataOptions

if TYPE_CHECKING:
    import pandas as pd

Log = Annotated[str, Option(metavar="NAME|PATH", help="The log, up to now.")]
To = Annotated[Path, Option(metavar="FILE", help="The CSV or Parquet file to write.")]
Places = Annotated[int | None, Option("--k", help="The places of each list; 20 by default.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="For a method that draws random numbers.")]


def recommend(
    options: DataOptions,
    model: Annotated[str, Option(metavar="LABEL", help="A model with any suffixes, or a row's label.")],
    dataset: Log,
    to: To,
    k: Places = None,
    users: Annotated[
        Path | None,
        Option(metavar="FILE", help="Who gets a list, one id a line; by default the log's users."),
    ] = None,
    out: Annotated[Path, Option(help="The results in which to look for tuned settings.")] = DEFAULT_OUT,
    seed: Seed = 0,
) -> None:
    """Fit a model on the whole log, and write its users' lists."""
    from harness.serving.recommend import recommend as make

    settings = options.settings | options.reading
    _print_written(make(model, users, dataset=dataset, k=k, to=to, settings=settings, out=out, seed=seed), to)


def rerank(
    options: DataOptions,
    dataset: Log,
    lists: Annotated[str, Option(metavar="FILE", help="A table of user, item and score.")],
    to: To,
    reranker: Annotated[
        str, Option(metavar="NAME|FILE.py:Class", help="Such as mmr or quota.")
    ] = "calibrate",
    k: Places = None,
    list_columns: ListColumns = None,
    list_encoding: ListEncoding = None,
    seed: Seed = 0,
) -> None:
    """Make fairer lists from another system's scored candidates."""
    import pandas as pd

    from harness.serving.rerank import rerank as make

    settings = options.settings | options.reading
    reading = {"list_columns": list_columns, "list_encoding": list_encoding}
    result = make(dataset, lists, reranker, k=k, to=to, settings=settings, seed=seed, **reading)
    if len(lines := pd.DataFrame(result.attrs["exposure"])):
        shares = lines[["demand", "before", "after", "most"]].astype(float)
        table = shares.map(lambda share: "unknown" if pd.isna(share) else f"{share:.1%}")
        table.insert(0, "group", lines["title"])
        names = {"demand": "expected demand", "most": "at most, from these candidates"}
        print_frame(table.rename(columns=names), "Each group's exposure, weighted by rank")
        if shares["demand"].notna().any():
            before, after = ((shares[key] - shares["demand"]).abs().sum() / 2 for key in ("before", "after"))
            print(f"The weighted gap goes from {before:.3f} to {after:.3f}.")
    _print_written(result, to)


def _print_written(lists: pd.DataFrame, to: Path) -> None:
    print(printable(f"Wrote {plural(int((lists['rank'] == 1).sum()), 'list')} to {to}."))
