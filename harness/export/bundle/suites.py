"""Write the suite files that run a folder's rows again, each with the exact settings that it had."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from harness.data.named.sets import DEMO, NAMED_SETS
from harness.data.spec import FILTERS, ReadSettings
from harness.export.bundle.models import ModelFiles
from harness.methods.lookup import FAIR
from harness.methods.method import MODEL, RERANKER
from harness.plan.suites import FILE_SETTINGS
from harness.plan.yaml_files import yaml_text
from harness.plugins.finding import FILE_REQUEST
from harness.plugins.hashing import digest
from harness.plugins.sources import SourceRecord
from harness.reporting.boards import Board
from harness.results.manifests import DataRecipe
from harness.results.record import Record
from harness.results.rows import Row
from harness.results.store import file_name
from harness.results.versions import group_by

LONGEST_NAME = 200
_ABSOLUTE = re.compile(r"""^(?:/[^/\n]+){2,}/?\Z|(?<![\w./:)\]}%])(?:/[^\s/'"]+){2,}""")


class Table(NamedTuple):
    title: str
    fingerprint: str
    data: list[str]
    """The names and paths that its suites read."""
    suites: list[str]


class Reruns:
    """One suite for each table, list of seeds and kind of repeat. Paths count from the bundle's root."""

    def __init__(
        self, out: Path, boards: Sequence[Board], recipes: Mapping[str, DataRecipe], models: ModelFiles
    ) -> None:
        self._out, self._recipes, self._models = out, recipes, models
        self._data_files: dict[str, str] = {}
        self.suites: dict[str, str] = {}
        """Their text, by file name."""
        self.gaps: list[str] = []
        self.tables = [self._table(board) for board in boards]

    def _table(self, board: Board) -> Table:
        dataset, files = self._dataset(board), []
        has_protocol = "protocol" in board.task.settings_type.model_fields
        for rows in _run_together(self._runnable(board)):
            name = f"rerun-{len(self.suites) + 1}-{file_name(f'{board.dataset}-{board.protocol}')}"
            content = {
                "name": name,
                **({"protocol": board.protocol} if has_protocol else {}),
                "seeds": _seeds(rows[0]),
                "repeat": rows[0].first.repeat,
                "datasets": [dataset],
                "models": [self._entry(board, row) for row in sorted(rows, key=lambda row: row.model)],
            }
            if (portable := without_folders(content)) != content:
                self.gaps.append(f"{name}.yaml has a setting that was an absolute path. Correct it to rerun.")
            files.append(f"{name}.yaml")
            self.suites[files[-1]] = yaml_text(portable)
        data = [dataset[key] for key in ("source", *FILE_SETTINGS) if key in dataset]
        return Table(board.title, board.newest.fingerprint, data, files)

    def _runnable(self, board: Board) -> list[Row]:
        rows = []
        # The rows of one lineage differ only in code, of which the bundle has one version.
        for versions in group_by(board.rows, lambda row: row.lineage):
            row = min(versions, key=lambda row: row.stale)
            about = f"{without_folders(row.model)} on {board.dataset}"
            if reason := self._obstacle(row.first):
                self.gaps.append(f"{about} is in no suite: {reason}.")
                continue
            rows.append(row)
            packages = {source.package for source in row.first.sources.values() if source.package}
            self.gaps += [f"{about} needs the package {each} installed." for each in sorted(packages)]
        if stale := [without_folders(row.model) for row in rows if row.stale]:
            self.gaps.append(
                f"On {board.dataset}, other code gave {', '.join(stale)}, so a rerun may give other numbers."
            )
        return rows

    def _obstacle(self, record: Record) -> str | None:
        if record.filed:
            return "its lists were made elsewhere"
        for source in record.sources.values():
            if self._request(source) is None:
                return f"the file of {source.name} is gone" if source.file else f"{source.name} had no file"
        return None

    def _request(self, source: SourceRecord) -> str | None:
        if source.package:
            return source.name
        place = source.file and self._models.place(source.file)
        return f"{place}:{source.target}" if place else None

    def _classes(self, record: Record) -> dict[str, str | None]:
        """By what a setting calls them."""
        sources = record.sources.values()
        return {
            f"{PurePath(each.file).name}:{each.target}": self._request(each) for each in sources if each.file
        }

    def _entry(self, board: Board, row: Row) -> dict[str, Any]:
        record, classes = row.first, self._classes(row.first)
        own = {role: self._request(source) for role, source in record.sources.items()}
        is_fair = f"{record.model}+".startswith(f"{record.base_model}+{FAIR}+")
        request = [
            own.get(MODEL, record.base_model),
            FAIR if is_fair else None,
            own.get(RERANKER, record.reranker),
        ]
        shared = ReadSettings.model_fields | board.task.settings_type.model_fields
        settings = {
            f"{record.base_model}.{key}" if key in shared else key: classes.get(str(value), value)
            for key, value in record.settings.items()
        }
        return {"model": "+".join(filter(None, request)), "name": row.model[:LONGEST_NAME], "set": settings}

    def _dataset(self, board: Board) -> dict[str, Any]:
        record = board.newest
        recipe = self._recipes.get(record.content or "") or DataRecipe(source=None, settings={})
        if recipe.source is None and record.dataset not in (DEMO, *NAMED_SETS):
            self.gaps.append(
                f"No file was recorded for {board.dataset}. Add its source and reading settings to its suite."
            )
        # Tables with one split share a recipe, so the record decides every setting that it holds.
        recorded = {*record.data_settings, *FILTERS, "select"}
        settings = {key: value for key, value in recipe.settings.items() if key not in recorded}
        known = ReadSettings.model_fields | board.task.settings_type.model_fields
        for key in filter(known.__contains__, record.changed_data_settings):
            value, located = record.data_settings[key], recipe.settings.get(key)
            settings[key] = located if PurePath(str(located)).name == value else value
        classes = self._classes(record)
        for key, value in settings.items():
            if key in FILE_SETTINGS:
                settings[key] = self._data_file(value)
            elif match := FILE_REQUEST.fullmatch(str(value)):
                place = classes.get(PurePath(value).name) or self._class_file(match["file"], match["name"])
                settings[key] = place
        fallback = record.dataset if record.dataset in (DEMO, *NAMED_SETS) else f"data/{record.dataset}"
        source = self._data_file(recipe.source) if recipe.source else fallback
        return {"source": source, "name": record.dataset, "fingerprint": record.fingerprint, **settings}

    def _class_file(self, file: str, target: str) -> str:
        if (place := self._models.place(file)) is None:
            self.gaps.append(f"{PurePath(file).name} is gone, and a suite needs its {target}.")
        return f"{place or PurePath(file).name}:{target}"

    def _data_file(self, source: str) -> str:
        """The name of a data set or of a column stays."""
        if os.sep not in source and (source in (DEMO, *NAMED_SETS) or not (self._out / source).exists()):
            return source
        path = Path(os.path.normpath(self._out / source))
        namesakes = sum(PurePath(each).name == path.name for each in self._data_files)
        return self._data_files.setdefault(
            str(path), f"data/{namesakes + 1}/{path.name}" if namesakes else f"data/{path.name}"
        )


def _seeds(row: Row) -> list[int]:
    return [record.seed for record in row.records]


def _run_together(rows: list[Row]) -> list[list[Row]]:
    """A deterministic row runs once under any seeds, so it joins the first suite with its kind of repeat."""
    groups = []
    for same in group_by(rows, lambda row: row.first.repeat):
        seeded = group_by((row for row in same if not row.first.deterministic), lambda row: str(_seeds(row)))
        first, *rest = seeded or [[]]
        groups += [[*first, *(row for row in same if row.first.deterministic)], *rest]
    return groups


def without_folders(value: Any) -> Any:
    """Of JSON. A hash stands for each absolute folder, so that settings which differed still do."""
    if isinstance(value, dict):
        return {key: without_folders(each) for key, each in value.items()}
    if isinstance(value, list):
        return [without_folders(each) for each in value]
    return _ABSOLUTE.sub(_shortened, value) if isinstance(value, str) else value


def _shortened(match: re.Match[str]) -> str:
    path = PurePath(match[0])
    return f"{digest(str(path.parent))[:6]}/{path.name}"
