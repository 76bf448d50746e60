"""What each `run` or `search` has yet to do and must not lose, for as long as it has not finished."""

import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from harness.files import holding, is_held
from harness.results.record import FORMAT_VERSION, Record
from harness.results.store import Store

PLAN, FITTING = "command.json", "fitting.json"


class Unfinished(BaseModel):
    """The trials of one row, or of one search's batch, that have no result."""

    label: str
    record: Record
    """Of one of them, before it has run."""
    seeds: dict[str, int]
    """By key."""
    fits: list[str]
    row_keys: list[str]
    """Those of the finished trials too."""


class CommandRecord(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str
    keys: list[str] = []
    """Of all the trials that it runs or reuses."""
    data: list[str] = []
    searches: list[str] = []
    unfinished: list[Unfinished] = []


class Command(NamedTuple):
    folder: Path
    record: CommandRecord
    is_running: bool
    fitting: list[str]
    """The trials that have a fit under way."""


class Claim:
    """A running command's own entry."""

    def __init__(self, store: Store, folder: Path) -> None:
        self.store, self.folder = store, folder

    def state(self, record: CommandRecord) -> None:
        with self.store.lock("write"):
            self.store.write_text(self.folder / PLAN, record.model_dump_json())

    def fitting(self, keys: Iterable[str]) -> None:
        self.store.write_text(self.folder / FITTING, json.dumps(list(keys)))


@contextmanager
def claiming(store: Store, record: CommandRecord) -> Iterator[Claim]:
    """The entry of a command that is stopped stays, to say what is left."""
    claim = Claim(store, store.folder / "commands" / uuid.uuid4().hex)
    with ExitStack() as stack:
        with store.lock("write"):
            claim.folder.mkdir(parents=True)
            stack.enter_context(holding(claim.folder))
        claim.state(record)
        yield claim
        with store.lock("write"):
            store.discard(claim.folder)
            for command in read_commands(store):
                keys = (key for each in command.record.unfinished for key in each.seeds)
                if not command.is_running and all(store.trial_folder(key).exists() for key in keys):
                    store.discard(command.folder)


def read_commands(store: Store) -> list[Command]:
    commands = []
    for folder in sorted(store.folder.glob("commands/*")):
        if record := store.read(CommandRecord, folder / PLAN):
            is_running, fitting = is_held(folder), list[str]()
            with suppress(OSError, ValueError):
                fitting = json.loads((folder / FITTING).read_bytes()) if is_running else []
            commands.append(Command(folder, record, is_running, fitting))
    return commands
