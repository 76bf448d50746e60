"""`harness bundle`: a zip file that rebuilds the tables and reruns the trials elsewhere, without the data."""

import logging
import os
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from harness.errors import InputError
from harness.export.bundle.models import ModelFiles
from harness.export.bundle.results import copy_results
from harness.export.bundle.suites import Reruns
from harness.files import writing
from harness.messages import slow_step
from harness.reporting.leaderboard import read_boards
from harness.reporting.tables.exports import markdown
from harness.reporting.views import standings_sections
from harness.results.record import Record
from harness.results.store import Store

logger = logging.getLogger(__name__)
README = """\
# Results made with harness

This bundle holds results, model files and suites. It holds no data. Install harness with the versions in
`versions.txt`, and run these commands in this folder.

## Rebuild the tables

This needs no data, and trains nothing. With `--format markdown` it prints `tables.md`.

```sh
harness leaderboard --out runs
```

## Rerun the trials

A named data set is downloaded. Put any other at its path below, with the user and item tables that lay beside
it. Data with another fingerprint is refused.

| Table | Data | Fingerprint | Suites |
|---|---|---|---|
{tables}

```sh
{commands}
```

The suites hold each row's exact settings, tuned ones too, so no search is repeated. Model files are Python
code that a rerun executes: read them first.
"""


@slow_step("Writing the bundle")
def bundle(out: Path | str = "runs", to: Path | str = "bundle.zip") -> Path:
    """Write the zip file and return its path. What a rerun will lack is named in warnings and its README."""
    store, target = Store(out), Path(to).expanduser().absolute()
    if os.path.lexists(target):
        raise InputError(f"{target} exists. Remove it, or name another file with --to.")
    if not target.parent.is_dir():
        raise InputError(f"There is no folder {target.parent} to write {target.name} to.")
    boards, records = read_boards(store), store.records()
    recipes = {content: recipe for suite in store.suites() for content, recipe in suite.data.items()}
    models = ModelFiles(store.folder, records, recipes)
    with tempfile.TemporaryDirectory(prefix="harness-bundle-") as scratch:
        copy = Store(Path(scratch, "runs"))
        root = copy.folder.parent
        copy_results(store, copy, boards, [models.relocated(record) for record in records])
        reruns = Reruns(store.folder, boards, recipes, models)
        models.copy_to(root)
        gaps = [*reruns.gaps, *models.gaps]
        tables = markdown(standings_sections(copy, read_boards(copy)))
        texts = {"README.md": readme(reruns, gaps), "tables.md": tables, **reruns.suites}
        for name, text in (texts | {"versions.txt": versions(records)}).items():
            (root / name).write_text(text, encoding="utf-8")
        _pack(root, target)
    for gap in gaps:
        logger.warning("%s", gap)
    return target


def _pack(root: Path, target: Path) -> None:
    with writing(target) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(root.rglob("*")):
            name = file.relative_to(root)
            if file.is_file() and not name.is_relative_to("runs/.locks"):
                archive.write(file, name)


def readme(reruns: Reruns, gaps: Sequence[str]) -> str:
    cells = (
        (each.title, ", ".join(each.data), each.fingerprint, ", ".join(each.suites) or "none")
        for each in reruns.tables
    )
    text = README.format(
        tables="\n".join(
            "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in cells
        ),
        commands="\n".join(f"harness run --suite {name} --out rerun" for name in reruns.suites),
    )
    if gaps:
        text += "\n## Limits of a rerun\n\n" + "".join(f"- {gap}\n" for gap in gaps)
    return text


def versions(records: Sequence[Record]) -> str:
    """Those that ran the trials, which need not be the installed ones. The latest to be used comes first."""
    used = defaultdict[str, dict[str, None]](dict)
    for record in sorted(records, key=lambda record: -record.finished_at):
        about = record.environment
        machine = {f"# {key}: ": about[key] for key in ("python", "system", "device") if key in about}
        packages = {f"{name}==": version for name, version in about.get("packages", {}).items()}
        for start, version in (machine | packages).items():
            used[start][version] = None
    lines = []
    for start, (latest, *earlier) in used.items():
        comment = f"  # earlier trials: {', '.join(earlier)}" if earlier else ""
        lines.append(f"{start}{latest}{comment}\n")
    return "".join(lines)
