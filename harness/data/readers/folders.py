"""Find the log in a folder: one table, the parts of one, or a ready-made split."""

import re
from pathlib import Path

from harness.data.readers.cells import quote
from harness.errors import InputError
from harness.messages import note

JSON, PARQUET = (".json", ".jsonl", ".ndjson"), (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLES = (".csv", ".tsv", ".txt", ".dat", ".data", ".inter", *JSON, *PARQUET, *WORKBOOKS)
MOVIELENS_LOGS = ("u.data", "ratings.dat")
_SIDE_FILES = ("readme", "license", "licence", "users", "items", "movies", "tags", "links")
_PART_NAMES = {
    "train": {"train", "training"},
    "valid": {"valid", "validate", "validation", "val", "dev"},
    "test": {"test", "testing"},
}


def format_suffix(path: Path) -> str:
    """`.csv` for `LOG.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def find_parts(folder: Path) -> list[Path]:
    """The files of a table that Spark, Dask or Arrow wrote as a folder, or nothing if it is not one."""
    files = []
    for path in sorted(folder.glob("[!._]*")):
        if not (format_suffix(folder) in PARQUET or re.match(r"part[-._]\d|[^=]+=", path.name)):
            return []
        files += find_parts(path) or sorted(path.glob("[!._]*")) if path.is_dir() else [path]
    return [file for file in files if file.stat().st_size]


def log_tables(folder: Path) -> list[Path]:
    """Those that could be a log, or a part of its split."""
    tables = [path for path in sorted(folder.glob("[!.~]*")) if format_suffix(path) in TABLES]
    tables = [path for path in tables if path.is_file() or find_parts(path)]
    return [path for path in tables if path.name.lower().split(".")[0] not in _SIDE_FILES]


def find_log(folder: Path) -> dict[str, Path]:
    """A ready-made split's files by part, with its `groups`. A whole log has the key `""`."""
    if find_parts(folder):
        return {"": folder}
    tables = log_tables(folder)
    # `train.csv` wins over `train_negatives.csv`, and `shop_train.csv` will do.
    found = {}
    for part, names in _PART_NAMES.items():
        found[part] = _named(tables, names, r"\.")
        if not found[part] and len(tables) > 1:
            found[part] = _named(tables, names, r"[\W_]")
    if found["train"] and not found["test"]:
        fix = f"Add one, or pass {found['train'][0]} to have it split as a whole log."
        raise InputError(f"{folder} has a training file but no test file. {fix}")
    movielens = (*MOVIELENS_LOGS, "ratings.csv") if (folder / "movies.csv").exists() else MOVIELENS_LOGS
    found["groups"] = _named(tables, {"groups"}, r"\.")
    if not found["train"]:
        found = {"": [path for path in tables if path.name in movielens] or tables}
    files = {part: without_workbooks(paths) for part, paths in found.items() if paths}
    if not files:
        raise InputError(f"{folder} holds no log file ({', '.join(TABLES)}). Pass a file's path.")
    for part, paths in files.items():
        if len(paths) > 1:
            raise InputError(
                f"{folder} holds several {f'{part} files' if part else 'tables'}: "
                f"{quote([path.name for path in paths])}. Pass the log's own path, or keep one train and "
                "one test file for a ready-made split."
            )
    note_unread(folder, [path.name for path in tables if [path] not in files.values()])
    return {part: paths[0] for part, paths in files.items()}


def without_workbooks(paths: list[Path]) -> list[Path]:
    """Unless there is nothing else. A workbook often lies beside the CSV file that was saved from it."""
    return [path for path in paths if format_suffix(path) not in WORKBOOKS] or paths


def note_unread(source: Path, names: list[str]) -> None:
    if names:
        note(f"Not read in {source}: {quote(names)}.")


def _named(paths: list[Path], names: set[str], between: str) -> list[Path]:
    return [path for path in paths if names.intersection(re.split(between, path.name.lower()))]
