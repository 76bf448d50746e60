"""Give each table and each row a label of its own, as short as keeps them apart."""

import os
from pathlib import Path
from typing import Any

from harness.plugins.hashing import digest
from harness.results.record import Record
from harness.results.versions import Version


def dataset_labels(newest: list[Record]) -> list[str]:
    """From the newest record of each table of one data set and protocol."""
    labels = _labels(newest[0].dataset, [(each.data_settings, each.changed_data_settings) for each in newest])
    # What is left of a clash is a file that changed; its latest content keeps the plain name.
    pairs = sorted(zip(labels, newest, strict=True), key=lambda pair: pair[1].finished_at)
    latest = dict(pairs)
    return [
        label if record is latest[label] else f"{label}@{record.fingerprint[:6]}"
        for label, record in zip(labels, newest, strict=True)
    ]


def model_labels(versions: list[Version], older: list[bool], out: Path) -> list[str]:
    """For the rows of one model in one table. `older` marks those that stand beside newer code."""
    files = [" ".join(Path(file).name for file in version.files) for version in versions]
    if len(set(files)) < len({version.files for version in versions}):
        files = [" ".join(os.path.relpath(file, out.parent) for file in each.files) for each in versions]
    variants = []
    for version, file, is_older in zip(versions, files, older, strict=True):
        record = version.newest
        extras = {"file": file, "features": (record.features or "")[:6], "code": version.id[:6] * is_older}
        extras = {key: value for key, value in extras.items() if value}
        changed = [*record.changed_settings, *extras, *["repeat"] * (record.repeat != "seeds")]
        variants.append(({**record.settings, "repeat": record.repeat, **extras}, changed))
    return _labels(versions[0].newest.model, variants)


def _labels(name: str, variants: list[tuple[dict[str, Any], list[str]]]) -> list[str]:
    """`name[key=value]` for each (settings, changed keys), as short as keeps different settings apart."""
    keys = dict.fromkeys(key for settings, _ in variants for key in settings)
    differing = [key for key in keys if len({repr(settings.get(key)) for settings, _ in variants}) > 1]
    distinct = len({digest(settings) for settings, _ in variants})
    # Defaults can change between versions, and rounding can hide a difference.
    for only_changed, number_format in ((True, ".3g"), (False, ".3g"), (False, "")):
        labels = []
        for settings, changed in variants:
            shown = [key for key in differing if key in settings and (key in changed or not only_changed)]
            details = ",".join(f"{key}={_text(settings[key], number_format)}" for key in shown)
            labels.append(f"{name}[{details}]" if details else name)
        if len(set(labels)) == distinct:
            break
    return labels


def _text(value: Any, number_format: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return format(value, number_format) if isinstance(value, float) else str(value)
