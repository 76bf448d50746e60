"""The finished periods of trials that have yet to end, so that none is ever repeated."""

import shutil
from contextlib import suppress
from pathlib import Path

from harness.results.record import Course, Part
from harness.results.store import LOG_FILE, Store, write_tables


def save_part(store: Store, key: str, period: int, part: Part) -> None:
    folder = _folder(store, key) / str(period)
    with store.scratch() as draft:
        write_tables(draft, part)
        (draft / "course.json").write_text(part.course.model_dump_json(), encoding="utf-8")
        with store.lock("write"):
            shutil.rmtree(folder, ignore_errors=True)
            folder.parent.mkdir(parents=True, exist_ok=True)
            draft.rename(folder)


def read_part(store: Store, key: str, period: int) -> Part | None:
    folder = _folder(store, key) / str(period)
    if not folder.exists():
        return None
    with store.lock("write"):
        if (course := store.read(Course, folder / "course.json")) is None:
            return None
        part = Part(
            course,
            curves=store.read_table(folder / "curves.parquet"),
            answers=store.read_arrays(folder / "answers.parquet"),
            outputs={
                name: store.read_table(folder / "outputs" / f"{name}.parquet") for name in course.outputs
            },
        )
        with suppress(FileNotFoundError):
            part.log = (folder / LOG_FILE).read_text(encoding="utf-8")
    return None if any(path.is_relative_to(folder) for path in store.damaged) else part


def drop_parts(store: Store, key: str) -> None:
    with store.lock("write"):
        shutil.rmtree(_folder(store, key), ignore_errors=True)


def _folder(store: Store, key: str) -> Path:
    return store.folder / "parts" / key
