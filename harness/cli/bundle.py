"""`harness bundle`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from harness.cli.options import DEFAULT_OUT, Out


def bundle(
    out: Out = DEFAULT_OUT,
    to: Annotated[Path, Option(help="The zip file to write. It must not exist.")] = Path("bundle.zip"),
) -> None:
    """Pack what a reviewer needs to rebuild the tables and rerun the trials, without the data."""
    from harness.bundling.bundle import bundle as write_bundle

    print(write_bundle(out, to))
