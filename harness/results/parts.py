"""The finished periods of trials that have yet to end, so that none is ever repeated."""

import shutil
from contextlib import suppress

from harness.results.record import PeriodResult, RunInfo
from harness.results.store import LOG_FILE, Store, write_tables


def save_part(store: Store, key: str, period: int, part: PeriodResult) -> None:
    folder = store.parts_folder(key) / str(period)
    with store.scratch() as draft:
        write_tables(draft, part)
        (draft / "info.json").write_text(part.info.model_dump_json(), encoding="utf-8")
        with store.lock("write"):
            shutil.rmtree(folder, ignore_errors=True)
            folder.parent.mkdir(parents=True, exist_ok=True)
            draft.rename(folder)


def read_part(store: Store, key: str, period: int) -> PeriodResult | None:
    folder = store.parts_folder(key) / str(period)
    if not folder.exists():
        return None
    with store.lock("write"):
        if (info := store.read(RunInfo, folder / "info.json")) is None:
            return None
        part = PeriodResult(
            info,
            curves=store.read_table(folder / "curves.parquet"),
            answers=store.read_arrays(folder / "answers.parquet"),
            outputs={name: store.read_table(folder / "outputs" / f"{name}.parquet") for name in info.outputs},
        )
        with suppress(FileNotFoundError):
            part.log = (folder / LOG_FILE).read_text(encoding="utf-8")
    return None if any(path.is_relative_to(folder) for path in store.damaged) else part


def drop_parts(store: Store, key: str) -> None:
    with store.lock("write"):
        shutil.rmtree(store.parts_folder(key), ignore_errors=True)
