"""Turn a name or a path into a `Log`."""

import os
from pathlib import Path

import pandas as pd

from harness.data.generator import generate_log
from harness.data.log import Log
from harness.data.spec import ReadSettings
from harness.errors import InputError, unknown_name

_NAMES = {"user_id": "user", "item_id": "item", "timestamp": "time"}


def load_log(source: str | Path, settings: ReadSettings | None = None, *, name: str | None = None) -> Log:
    """Read a named data set, a file or a folder."""
    if source == "demo":
        return generate_log()
    path = Path(source).expanduser()
    if not path.exists():
        path = Path(os.environ.get("HARNESS_DATA_DIR", ".")) / source
    if not path.exists():
        raise unknown_name("data set", str(source), ["demo", "ml-100k"])
    name = name or (path.name if path.is_dir() else path.stem)
    if (path / "train.csv").exists():
        parts = [part for part in ("train", "valid", "test") if (path / f"{part}.csv").exists()]
        events = pd.concat([_read(path / f"{part}.csv").assign(part=part) for part in parts])
        groups = None
        if (path / "groups.csv").exists():
            groups = dict(pd.read_csv(path / "groups.csv", dtype=str).to_numpy())
        return Log(name, events.reset_index(drop=True), groups=groups, folder=path)
    if path.is_dir():
        files = [*path.glob("u.data"), *path.glob("ratings.dat"), *path.glob("*.[ct]sv")]
        if not files:
            raise InputError(f"{path} holds no log.")
        path = files[0]
    rows = _read(path)
    events = rows.sort_values("time").drop_duplicates(["user", "item"]).reset_index(drop=True)
    dropped = {"repeated pair": len(rows) - len(events)} if len(rows) > len(events) else {}
    published_as = "ml-100k" if source == "ml-100k" else None
    return Log(name, events, dropped, folder=path.parent, published_as=published_as)


def _read(path: Path) -> pd.DataFrame:
    if path.suffix in (".data", ".dat"):
        sep = "\t" if path.suffix == ".data" else "::"
        names = ["user", "item", "rating", "time"]
        table = pd.read_csv(path, sep=sep, names=names, dtype=str, engine="python")
    else:
        table = pd.read_csv(path, sep="\t" if path.suffix == ".tsv" else ",", dtype=str)
    table = table.rename(columns=_NAMES).filter(["user", "item", "time", "rating"])
    if "time" in table:
        table["time"] = table["time"].astype("int64") * 10**9
    if "rating" in table:
        table["rating"] = table["rating"].astype(float)
    return table
