"""Choose the user's files that go into a bundle, and their places in it."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path, PurePath

from harness.data.named.downloads import data_folder
from harness.data.named.sets import DEMO, NAMED_SETS
from harness.plan.suites import FILE_SETTINGS
from harness.plugins.finding import FILE_REQUEST
from harness.plugins.folders import Snapshot
from harness.plugins.hashing import file_hash
from harness.results.manifests import DataRecipe
from harness.results.record import Record

SIDE_TABLE = re.compile(r"^(users|items|movies)\.|\.(user|item)(\.gz)?$", re.IGNORECASE)
"""The names under which a table is found beside a log."""


class ModelFiles:
    """The files of models, re-rankers, metrics and labellers, with the side files that they read."""

    def __init__(self, out: Path, records: Sequence[Record], recipes: Mapping[str, DataRecipe]) -> None:
        self.out, self._hash = out, cache(file_hash)
        named = (
            value
            for recipe in recipes.values()
            for value in (recipe.source, *map(recipe.settings.get, FILE_SETTINGS))
        )
        self._data = [self._path(each) for each in named if each and each not in (DEMO, *NAMED_SETS)]
        self._knows_data = all(_is_traceable(record, recipes) for record in records)
        self._names = self._needed(records, recipes)
        self._places = self._placed()

    @property
    def gaps(self) -> list[str]:
        found = (
            f"{PurePath(name).name}, which {entry.name} reads, is left out: {reason}."
            for entry, names in self._names.items()
            for name in sorted(names)
            if (reason := self._objection(entry, name))
        )
        return list(dict.fromkeys(found))

    def place(self, file: str) -> str | None:
        """From the bundle's root, for a path from the output folder. None if the file is gone."""
        entry = self._path(file)
        return str(self._places[entry]) if entry.is_file() else None

    def relocated(self, record: Record) -> Record:
        """With sources under which the row is as current, or as stale, in the bundle as it is here."""
        sources, side_files = dict(record.sources), dict(record.side_files)
        for role, source in record.sources.items():
            entry = self._path(source.file) if source.file else None
            if role in side_files:
                folder = source.folder(self.out)
                side_files[role] = self._checked(entry or (folder and folder / source.name), side_files[role])
            if entry:
                moved = {"file": f"../{self._places[entry]}", "hashes": self._checked(entry, source.hashes)}
                sources[role] = source.model_copy(update=moved)
            elif not source.package:
                sources[role] = source.model_copy(update={"hashes": {}})
        return record.model_copy(update={"sources": sources, "side_files": side_files})

    def copy_to(self, root: Path) -> None:
        for entry, names in self._names.items():
            for name in names:
                if (file := _beside(entry, name)).is_file() and not self._objection(entry, name):
                    target = _beside(root / self._places[entry], name)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, target)

    def _path(self, file: str) -> Path:
        return Path(os.path.normpath(self.out / file))

    def _needed(self, records: Sequence[Record], recipes: Mapping[str, DataRecipe]) -> dict[Path, set[str]]:
        """By the file that holds a class: the paths from its folder."""
        names = defaultdict[Path, set[str]](set)
        for record in records:
            for role, source in record.sources.items():
                if source.file:
                    entry = self._path(source.file)
                    names[entry] |= {entry.name, *source.hashes, *record.side_files.get(role, {})}
        # A labeller counts only through the split, so no record lists it as a source.
        for value in (value for recipe in recipes.values() for value in recipe.settings.values()):
            if (match := FILE_REQUEST.fullmatch(str(value))) and self._path(match["file"]).is_file():
                entry = self._path(match["file"])
                names[entry] |= set(Snapshot.take(entry.parent, [entry.name]).files)
        return dict(sorted(names.items()))

    def _placed(self) -> dict[Path, PurePath]:
        folders = list(dict.fromkeys(entry.parent for entry in self._names))
        places = {}
        for entry, names in self._names.items():
            copied = [name for name in names if not self._objection(entry, name)]
            ups = max((PurePath(name).parts.count("..") for name in copied), default=0)
            own = [str(folders.index(entry.parent) + 1)] if len(folders) > 1 else []
            places[entry] = PurePath("models", *own, *["up"] * ups, entry.name)
            # Labels tell files of one name apart by their paths in the project.
            in_project = PurePath(os.path.relpath(entry, self.out.parent))
            is_namesake = sum(other.name == entry.name for other in self._names) > 1
            if is_namesake and in_project.parts[0] not in ("..", "runs") and ups < len(in_project.parts):
                places[entry] = in_project
        return places

    def _checked(self, entry: Path | None, hashes: Mapping[str, str]) -> dict[str, str]:
        """A file that is left out is forgotten, unless it has changed: its absence keeps the row stale."""
        if entry is None:
            return {}
        kept = {}
        for name, known in hashes.items():
            if entry in self._names and not self._objection(entry, name):
                kept[name] = known
            elif self._hash(_beside(entry, name)) != known:
                kept[f"changed/{PurePath(name).name}"] = known
        return kept

    def _objection(self, entry: Path, name: str) -> str | None:
        file, parts = _beside(entry, name), PurePath(name).parts
        if name == entry.name:
            return None
        if any(part.startswith(".") and part != ".." for part in parts):
            return "it is a hidden file"
        if parts.count("..") > 1 and not (entry.is_relative_to(self.out.parent) and self._in_project(file)):
            return "it lies far from the model"
        if file.suffix == ".py":
            return None
        if self._is_data(file):
            return "it is part of the data"
        return None if self._knows_data else "it may be part of the data, whose files were not recorded"

    def _in_project(self, file: Path) -> bool:
        return file.is_relative_to(self.out.parent) and self.out.parent != Path(file.root)

    def _is_data(self, file: Path) -> bool:
        real = file.resolve()
        is_beside = bool(SIDE_TABLE.search(file.name)) and any(
            each.parent.resolve() == file.parent.resolve() for each in self._data
        )
        return is_beside or any(
            real.is_relative_to(each.resolve()) for each in (*self._data, data_folder(), self.out)
        )


def _beside(entry: Path, name: str) -> Path:
    return Path(os.path.normpath(entry.parent / name))


def _is_traceable(record: Record, recipes: Mapping[str, DataRecipe]) -> bool:
    recipe = recipes.get(record.content or "")
    is_known = record.dataset in (DEMO, *NAMED_SETS) or bool(recipe and recipe.source)
    return is_known or not record.sources or record.stage == "search"
