"""Find a named data set's file on this machine, or download it."""

import hashlib
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath

import platformdirs

from harness.data.named.sets import NAMED_SETS, NamedSet
from harness.errors import InputError, unknown_name


def cache_folder() -> Path:
    return platformdirs.user_cache_path("harness")


def data_folder() -> Path:
    """Where named data sets live, one folder each. It may be read-only."""
    return Path(os.environ.get("HARNESS_DATA_DIR") or cache_folder()).expanduser()


def is_offline() -> bool:
    return os.environ.get("HARNESS_OFFLINE", "") not in ("", "0")


def fetch(name: str) -> Path:
    """The log file of a named data set, downloaded and unpacked if need be."""
    if name not in NAMED_SETS:
        raise unknown_name("data set to download", name, NAMED_SETS)
    named = NAMED_SETS[name]
    path = find_named(named) or _download(named)
    return _unpack(path, named) if path.suffix == ".zip" else path


def file_stamp(path: Path) -> str:
    """Changes when the file is moved, replaced or edited."""
    status = path.stat()
    identity = (path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]


def find_named(named: NamedSet) -> Path | None:
    for root in (data_folder(), cache_folder()):
        home = root / named.name
        places = [home / named.log_file]
        if named.archive_folder:
            places += [folder / named.archive_folder / named.log_file for folder in (home, root)]
        places += [home / named.download_name, root / named.download_name]
        for path in places:
            if path.is_file():
                return path
    return None


def _download(named: NamedSet) -> Path:
    if is_offline():
        raise unavailable(named, "HARNESS_OFFLINE is set")
    import pooch

    folder = data_folder() / named.name
    if not _is_writable(folder):
        folder = cache_folder() / named.name
    print(f"Fetching {named.name}, about {named.megabytes} MB. Licence: {named.licence}.", file=sys.stderr)
    try:
        # pooch writes to a temporary file, which it renames only once the hash matches.
        pooch.retrieve(named.url, f"sha256:{named.sha256}", named.download_name, folder, progressbar=True)
    except OSError as error:
        raise unavailable(named, f"the download failed ({error})") from None
    except ValueError:
        raise unavailable(
            named, "the download did not have the expected SHA-256 hash and was deleted"
        ) from None
    return folder / named.download_name


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            return True
    except OSError:
        return False


def _unpack(archive: Path, named: NamedSet) -> Path:
    """Unpack into the cache, since the archive's own folder may be read-only."""
    target = cache_folder() / "unpacked" / f"{named.name}-{file_stamp(archive)}"
    log_file = target / named.log_file
    if log_file.is_file():
        return log_file
    shutil.rmtree(target, ignore_errors=True)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch, zipfile.ZipFile(archive) as members:
            members.extractall(scratch)
            logs = [name for name in members.namelist() if PurePosixPath(name).name == named.log_file]
            if len(logs) != 1:
                raise unavailable(named, f"{archive} does not hold one {named.log_file}")
            next(Path(scratch).rglob(named.log_file)).parent.rename(target)
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if not log_file.is_file():  # Otherwise another process unpacked it meanwhile.
            raise unavailable(named, f"{archive} could not be unpacked ({error})") from None
    return log_file


def unavailable(named: NamedSet, reason: str) -> InputError:
    unpacked = f" (or the unpacked {named.log_file})" if named.log_file != named.download_name else ""
    return InputError(
        f"The data set {named.name} is not available: {reason}.\n"
        f"Download {named.url} (about {named.megabytes} MB) and put {named.download_name}{unpacked} "
        f"in {data_folder() / named.name}.\n"
        "To use other data instead, pass --dataset ml-100k (5 MB) or --dataset demo (generated, no download)."
    )
