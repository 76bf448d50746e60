"""Find a named data set's file on this machine, or download it."""

import hashlib
import json
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from pathlib import Path, PurePosixPath

import platformdirs
import pyarrow as pa
import pyarrow.parquet as pq

from harness.data.log import Log
from harness.data.named.sets import DEMO, NAMED_SETS, Download, NamedSet
from harness.data.readers.folders import find_parts, log_tables
from harness.data.spec import ReadSettings
from harness.errors import InputError, unknown_name
from harness.messages import note


def cache_folder() -> Path:
    return platformdirs.user_cache_path("harness")


def data_folder() -> Path:
    """Where named data sets live, one folder each. It may be read-only."""
    return Path(os.environ.get("HARNESS_DATA_DIR") or cache_folder()).expanduser()


def is_offline() -> bool:
    return os.environ.get("HARNESS_OFFLINE", "") not in ("", "0")


def fetch(name: str) -> dict[str, Path]:
    """The files of a named data set by part, downloaded and unpacked if need be."""
    if name not in NAMED_SETS:
        raise unknown_name("data set to download", name, NAMED_SETS)
    named, files = NAMED_SETS[name], {}
    for part, download in named.downloads.items():
        if (path := _find(named, download)) is None:
            for table in named.side_tables:  # First, so that a failure leaves no log without them.
                _download(named, table)
            path = _download(named, download)
        # A published split is of use only as it was published, so one placed by hand is checked too.
        if part and not _is_intact(path, download):
            raise unavailable(named, f"{path} is not the published file, whose hash is {download.checksum}")
        files[part] = _unpack(path, named, download.log_file or "") if path.suffix == ".zip" else path
    return files


def is_here(named: NamedSet) -> bool:
    return bool(find_copy(named)) or all(_find(named, download) for download in named.downloads.values())


def find_copy(named: NamedSet) -> Path | None:
    """Its folder, if that holds a log in another layout and the publisher's file is not here."""
    folder = data_folder() / named.name
    if not named.copy_rows or _find(named, named.downloads[""]):
        return None
    return folder if log_tables(folder) or find_parts(folder) else None


def file_stamp(path: Path) -> str:
    """Changes when the file is moved, replaced or edited."""
    status = path.stat()
    identity = (path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]


def _find(named: NamedSet, download: Download) -> Path | None:
    log_file = download.log_file or download.name
    for root in (data_folder(), cache_folder()):
        home = root / named.name
        places = [home / log_file]
        if named.archive_folder:
            places += [folder / named.archive_folder / log_file for folder in (home, root)]
        places += [home / download.name, root / download.name]
        for path in places:
            if path.is_file():
                return path
    return None


def _download(named: NamedSet, download: Download) -> Path:
    if is_offline():
        raise unavailable(named, "HARNESS_OFFLINE is set")
    import pooch

    folder = data_folder() / named.name
    if not _is_writable(folder):
        folder = cache_folder() / named.name
    note(f"Fetching {download.name} ({named.name} has about {named.megabytes} MB). Licence: {named.licence}.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            path = Path(scratch, download.name)
            pooch.HTTPDownloader(progressbar=True)(download.url, str(path), None)
            if not _is_intact(path, download):
                raise unavailable(
                    named, f"the download did not have the hash {download.checksum} and was deleted"
                )
            return path.replace(folder / download.name)
    except OSError as error:
        raise unavailable(named, f"the download failed ({_root_cause(error)})") from None


def _is_intact(path: Path, download: Download) -> bool:
    is_blob = len(download.checksum) == 40
    digest = hashlib.sha1(b"blob %d\0" % path.stat().st_size) if is_blob else hashlib.sha256()
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: digest).hexdigest() == download.checksum


def _root_cause(error: BaseException) -> BaseException:
    """The client wraps a lapsed certificate or an unknown host in three errors of its own."""
    cause = error.__cause__ or error.__context__
    return _root_cause(cause) if cause else error


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            return True
    except OSError:
        return False


def _unpack(archive: Path, named: NamedSet, log_name: str) -> Path:
    """Unpack into the cache, since the archive's own folder may be read-only."""
    target = cache_folder() / "unpacked" / f"{named.name}-{file_stamp(archive)}"
    log_file = target / log_name
    if log_file.is_file():
        return log_file
    shutil.rmtree(target, ignore_errors=True)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch, zipfile.ZipFile(archive) as members:
            members.extractall(scratch)
            logs = [name for name in members.namelist() if PurePosixPath(name).name == log_name]
            if len(logs) != 1:
                raise unavailable(named, f"{archive} does not hold one {log_name}")
            next(Path(scratch).rglob(log_name)).parent.rename(target)
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if not log_file.is_file():  # Otherwise another process unpacked it meanwhile.
            raise unavailable(named, f"{archive} could not be unpacked ({error})") from None
    return log_file


def unavailable(named: NamedSet, reason: str) -> InputError:
    steps = ""
    for download in named.downloads.values():
        steps += f"\n  {download.url}"
        if download.log_file:
            steps += f" (or the unpacked {download.log_file})"
    return InputError(
        f"The data set {named.name} is not available: {reason}.\n"
        f"Fetch about {named.megabytes} MB by hand, and put it in {data_folder() / named.name}:{steps}\n"
        f"The generated data set {DEMO} needs no download."
    )


def cached_log(source: Path, settings: ReadSettings, read: Callable[[], Log]) -> Log:
    """What `read` returns. It is called again when the file, the settings or the readers' code change."""
    key = hashlib.sha256((file_stamp(source) + settings.model_dump_json()).encode())
    for module in sorted(Path(__file__).parents[1].rglob("*.py")):
        key.update(module.read_bytes())
    path = cache_folder() / "filtered" / f"{key.hexdigest()[:24]}.parquet"

    # A missing, damaged or unwritable cache costs only time.
    with suppress(OSError, pa.ArrowException):
        table = pq.read_table(path)
        return Log(events=table.to_pandas(), **json.loads(table.schema.metadata[b"log"]))
    log = read()
    about = {field.name: getattr(log, field.name) for field in fields(log) if field.name != "events"}
    table = pa.Table.from_pandas(log.events).replace_schema_metadata({"log": json.dumps(about)})
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            pq.write_table(table, Path(scratch, path.name))
            Path(scratch, path.name).replace(path)
    return log
