"""Keep the filtered events of a large named data set, so that its file is read only once."""

import hashlib
import json
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from harness.data.named.downloads import cache_folder, file_stamp
from harness.data.spec import ReadSettings

Events = tuple[pd.DataFrame, Counter[str]]


def cached_events(source: Path, settings: ReadSettings, read: Callable[[], Events]) -> Events:
    """What `read` returns. It is called again when the file, the settings or the readers' code change."""
    # The k-core is taken afterwards, so trying another k reads nothing again.
    key = hashlib.sha256((file_stamp(source) + settings.model_dump_json(exclude={"k_core"})).encode())
    for module in sorted(Path(__file__).parents[1].rglob("*.py")):
        key.update(module.read_bytes())
    path = cache_folder() / "filtered" / f"{key.hexdigest()[:24]}.parquet"

    # A missing, damaged or unwritable cache costs only time.
    with suppress(OSError, pa.ArrowException):
        table = pq.read_table(path)
        return table.to_pandas(), Counter(json.loads(table.schema.metadata[b"dropped"]))
    events, dropped = read()
    table = pa.Table.from_pandas(events).replace_schema_metadata({"dropped": json.dumps(dropped)})
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            pq.write_table(table, Path(scratch, path.name))
            Path(scratch, path.name).replace(path)
    return events, dropped
