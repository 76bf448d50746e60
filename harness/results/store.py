"""The output folder: one atomically written result a trial, in JSON and Parquet."""

import logging
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import numpy as np
import pandas as pd
from filelock import FileLock
from pydantic import BaseModel
from pydantic_core import from_json

from harness.errors import InputError
from harness.files import holding, require_writable_folder, size_of
from harness.plugins.hashing import digest
from harness.processes import paused_collector
from harness.results.manifests import SearchRecord, SuiteRecord
from harness.results.migrations import migrated
from harness.results.parquet import DAMAGE, checksum, read_arrays, read_frame, write_arrays, write_frame
from harness.results.record import FORMAT_VERSION, Record, Result, Tables, fit_name
from harness.tasks.flat import array_hash

Stored = TypeVar("Stored", bound=BaseModel)
LOG_FILE = "output.log"
logger = logging.getLogger(__name__)


class Store:
    """Reading changes nothing. Several commands may write to one folder at once."""

    def __init__(self, folder: Path | str, keeps_cache: bool = False) -> None:
        self.folder = Path(folder).expanduser().resolve()
        self.keeps_cache = keeps_cache
        """For a command that writes to the folder in any case."""
        self._parsed: dict[str, tuple[tuple[int, int, int], Record]] = {}
        self.damaged: set[Path] = set()
        self.lacking: set[str] = set()
        """The metrics that a warning has said a bundle lacks."""

    def create(self) -> None:
        try:
            (self.folder / "results").mkdir(parents=True, exist_ok=True)
            with self.lock("write"):
                if not (self.folder / "id").exists():
                    self.write_text(self.folder / "id", uuid.uuid4().hex)
        except OSError as error:
            raise InputError(f"Cannot write results to {self.folder}: {error.strerror}.") from None

    def require_writable(self) -> None:
        require_writable_folder(self.folder, f"results to {self.folder}")

    def require_results(self) -> None:
        if not any(self.folder.glob("results/*")):
            raise InputError(f"{self.folder} holds no results. Run `harness run` first, or pass --out.")

    @property
    def id(self) -> str:
        """Tells this folder's runs from others' on a shared MLflow server, wherever the folder moves."""
        return (self.folder / "id").read_text()

    @property
    def copy_id(self) -> str:
        """Tells this folder from its copies. It survives a move within one file system."""
        status = (self.folder / "id").stat()
        return digest([self.id, status.st_ino, status.st_ctime_ns])

    def lock(self, name: str) -> FileLock:
        return FileLock(self.folder / ".locks" / name)

    def trial_folder(self, key: str) -> Path:
        return self.folder / "results" / key

    def parts_folder(self, key: str) -> Path:
        return self.folder / "parts" / key

    def search_folder(self, search_id: str) -> Path:
        return self.folder / "searches" / search_id

    def search_file(self, search_id: str) -> Path:
        return self.search_folder(search_id) / "search.json"

    def suite_file(self, name: str) -> Path:
        return self.folder / "suites" / f"{file_name(name)}-{digest(name)[:6]}.json"

    def cache_file(self, row_id: str) -> Path:
        return self.folder / "cache" / f"{row_id}.npz"

    def best_file(self, search_id: str) -> Path:
        return self.search_folder(search_id) / "best.yaml"

    @property
    def report_file(self) -> Path:
        return self.folder / "report" / "index.html"

    def records(self) -> list[Record]:
        """Every readable result. A damaged one is named in a warning and in `damaged`."""
        with paused_collector():
            return list(filter(None, map(self.record, self.keys())))

    def keys(self) -> list[str]:
        folder = self.folder / "results"
        return sorted(os.listdir(folder)) if folder.is_dir() else []

    def suites(self) -> list[SuiteRecord]:
        return self._read_all(SuiteRecord, self.folder.glob("suites/*.json"))

    def searches(self) -> list[SearchRecord]:
        return self._read_all(SearchRecord, self.folder.glob("searches/*/search.json"))

    def search(self, search_id: str) -> SearchRecord | None:
        return self.read(SearchRecord, self.search_file(search_id))

    def record(self, key: str) -> Record | None:
        """A command asks for each several times, so it is parsed again only if its file has changed."""
        path = f"{self.folder}/results/{key}/result.json"
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        stamp = (status.st_ino, status.st_size, status.st_ctime_ns)
        if key not in self._parsed or self._parsed[key][0] != stamp:
            if (record := self.read(Record, Path(path))) is None:
                return None
            self._parsed[key] = stamp, record
        return self._parsed[key][1].model_copy()

    def find(self, key: str) -> Record | None:
        """A trial's record, if all its files are whole."""
        folder, record = self.trial_folder(key), self.record(key)
        if record is not None:
            for name, expected in record.checksums.items():
                if checksum(folder / name) != expected:
                    self.note_damage(folder / name)
                    return None
        return record

    def curves(self, key: str) -> pd.DataFrame:
        return self.read_table(self.trial_folder(key) / "curves.parquet")

    def details(self, key: str, columns: list[str] | None = None) -> pd.DataFrame:
        """A trial's per-user values. The frame is empty if the file is damaged."""
        return self.read_table(self.trial_folder(key) / "details.parquet", columns)

    def answers(self, key: str) -> dict[str, np.ndarray]:
        return self.read_arrays(self.trial_folder(key) / "answers.parquet")

    def draws_file(self, key: str) -> Path:
        return self.trial_folder(key) / "draws.parquet"

    def is_bundled(self, key: str) -> bool:
        """Such a trial has neither its lists nor its data."""
        return self.draws_file(key).exists()

    def draws(self, key: str) -> dict[str, np.ndarray] | None:
        """The resampled and shuffled metrics that a bundled trial holds instead. None for any other."""
        return self.read_arrays(self.draws_file(key)) if self.is_bundled(key) else None

    def save(self, result: Result) -> None:
        """Store a result. A whole one that another command stored first stays, unless this one adds to it."""
        record = result.record
        with self.scratch() as draft, self.scratch() as replaced:
            write_tables(draft, result, details=result.details)
            files = sorted(draft.rglob("*.parquet"))
            record.checksums = {str(file.relative_to(draft)): checksum(file) or 0 for file in files}
            if record.outputs and record.weights and self.weights_file(record.weights).exists():
                shutil.copy(self.weights_file(record.weights), draft / "outputs" / "model.safetensors")
            (draft / "result.json").write_text(record.model_dump_json(indent=1), encoding="utf-8")
            folder = self.trial_folder(record.key)
            with self.lock("write"):
                stored = self.find(record.key)
                if stored is None or stored.status == "crashed" or (record.outputs and not stored.outputs):
                    if folder.exists():
                        folder.rename(replaced)
                    draft.rename(folder)
                    self.damaged = {path for path in self.damaged if not path.is_relative_to(folder)}

    def rewrite(self, record: Record) -> None:
        self.write_text(self.trial_folder(record.key) / "result.json", record.model_dump_json(indent=1))

    def supersede(self, key: str) -> None:
        """Move a result to a key of its own, so that it stays while its trial runs again."""
        with self.lock("write"):
            if record := self.find(key):
                version = digest(record.side_files)
                kept = record.model_copy(update={"key": digest([key, version]), "superseded": version})
                shutil.rmtree(self.trial_folder(kept.key), ignore_errors=True)
                self.trial_folder(key).rename(self.trial_folder(kept.key))
                self.rewrite(kept)

    def weights_file(self, name: str) -> Path:
        return self.folder / "weights" / f"{name}.safetensors"

    def weights_files(self, record: Record) -> list[Path]:
        """Those that its fits may have left. Up to format 2 a record names only the last."""
        own = (fit_name(record.key, number) for number in range(1 + len(record.periods)))
        names = record.fits or [record.weights or "", *own]
        return [self.weights_file(name) for name in dict.fromkeys(names) if name]

    def disk_usage(self, record: Record) -> int:
        """Bytes, with the trained model of each of its fits."""
        return sum(map(size_of, [self.trial_folder(record.key), *self.weights_files(record)]))

    def data_file(self, name: str) -> Path:
        return self.folder / "splits" / f"{name}.parquet"

    def save_data(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        """Prepared data under its hash, from which metrics are computed later and models are loaded."""
        path = self.data_file(name)
        if not (path.exists() and array_hash(self.read_arrays(path)) == name):
            with self.replacing(path) as draft:
                write_arrays(draft, arrays)
            self.damaged.discard(path)

    def add_to_suite(self, suite: SuiteRecord) -> None:
        path = self.suite_file(suite.name)
        with self.lock("write"):
            stored = self.read(SuiteRecord, path) or SuiteRecord(name=suite.name)
            self.write_text(path, stored.merged(suite).model_dump_json(indent=1))

    def write_text(self, path: Path, text: str) -> None:
        with self.replacing(path) as draft:
            draft.write_text(text, encoding="utf-8")

    @contextmanager
    def replacing(self, path: Path) -> Iterator[Path]:
        """A path to write to, which then takes this one's place at once."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with self.scratch() as draft:
            yield draft
            draft.replace(path)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An unused path on the same file system, so that what is built there can be renamed into place."""
        folder = self.folder / ".drafts" / uuid.uuid4().hex
        folder.mkdir(parents=True)
        try:
            with holding(folder):
                yield folder / "draft"
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def discard(self, path: Path) -> None:
        """Remove a file or a folder at once, so that no reader finds half of it."""
        with self.scratch() as draft, suppress(FileNotFoundError):
            path.rename(draft)

    def _read_all(self, kind: type[Stored], paths: Iterable[Path]) -> list[Stored]:
        return [stored for path in sorted(paths) if (stored := self.read(kind, path)) is not None]

    def read(self, kind: type[Stored], path: Path) -> Stored | None:
        try:
            content = from_json(path.read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer harness. Upgrade to read this folder.")
            return kind.model_validate(migrated(content) if kind is Record else content)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, KeyError, TypeError):
            self.note_damage(path)
            return None

    def read_table(self, path: Path, columns: list[str] | None = None) -> pd.DataFrame:
        try:
            return read_frame(path, columns)
        except DAMAGE:
            self.note_damage(path)
            return pd.DataFrame()

    def read_arrays(self, path: Path) -> dict[str, np.ndarray]:
        try:
            return read_arrays(path)
        except DAMAGE:
            self.note_damage(path)
            return {}

    def note_damage(self, path: Path) -> None:
        if path not in self.damaged:
            self.damaged.add(path)
            logger.warning("%s is damaged and is left out. Running its command again replaces it.", path)


def write_tables(folder: Path, tables: Tables, **more: pd.DataFrame) -> None:
    frames = {"curves": tables.curves, **more} | {
        f"outputs/{name}": each for name, each in tables.outputs.items()
    }
    for name, frame in frames.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_frame(folder / f"{name}.parquet", frame)
    write_arrays(folder / "answers.parquet", tables.answers)
    if tables.log:
        (folder / LOG_FILE).write_text(tables.log, encoding="utf-8")


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(str(path))}"


def file_name(text: str) -> str:
    """A readable part of a file name, from any text."""
    return re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-")[:40] or "x"
