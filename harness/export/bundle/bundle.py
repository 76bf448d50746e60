"""`harness bundle`: a zip file that rebuilds the tables and reruns the trials elsewhere, without the data."""

import logging
import os
import tempfile
import zipfile
from pathlib import Path

from harness.errors import InputError
from harness.export.bundle.models import ModelFiles
from harness.export.bundle.readme import readme, versions
from harness.export.bundle.results import copy_results
from harness.export.bundle.suites import Reruns
from harness.reporting.leaderboard import read_boards
from harness.reporting.tables.exports import markdown
from harness.reporting.views import standings_sections
from harness.results.store import Store

logger = logging.getLogger(__name__)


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
    try:
        archive = zipfile.ZipFile(target, "x", zipfile.ZIP_DEFLATED)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}.") from None
    try:
        with archive:
            for file in sorted(root.rglob("*")):
                name = file.relative_to(root)
                if file.is_file() and not name.is_relative_to("runs/.locks"):
                    archive.write(file, name)
    except BaseException:
        target.unlink()
        raise
