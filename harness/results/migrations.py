"""Read a record of an earlier format as today's. The files stay as they were written."""

from pathlib import PurePath
from typing import Any

from harness.data.grouping import MIN_GROUP_SIZE
from harness.data.labellers import TRENDS

DETERMINISTIC_IN_FORMAT_1 = ("popularity", "recent-popularity", "itemknn", "ease", "majority")


def migrated(record: dict[str, Any]) -> dict[str, Any]:
    if record["format_version"] < 2:
        record = _from_format_1(record)
    return _from_format_2(record) if record["format_version"] < 3 else record


def _from_format_2(old: dict[str, Any]) -> dict[str, Any]:
    if old["protocol"] != "strict":
        return old
    return old | {
        "data_settings": old["data_settings"] | {"repeats": "drop"},
        "changed_data_settings": [*old.get("changed_data_settings", []), "repeats"],
    }


def _from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    unranked = old["model"].removesuffix("+quota")
    base, origin = unranked.removesuffix("+fair"), old.get("origin")
    facts, settings, changed = dict(old["facts"]), dict(old["data_settings"]), old["changed_data_settings"]
    if "snapshot_events" in facts:
        sizes = facts["group_sizes"]
        facts["item_groups"] = TRENDS.without_members() if sizes else None
        facts["item_groups_from"] = "given" if facts["ready_made"] else settings["labeller"]
        facts["measured_groups"] = [name for name, size in sizes.items() if size >= MIN_GROUP_SIZE]
    if old["protocol"] == "strict":
        # Its models never saw the validation period, which sets its tables apart from today's.
        settings["refit"], changed = False, [*changed, "refit"]
    return old | {
        "facts": facts,
        "data_settings": {key: value for key, value in settings.items() if value is not None},
        "changed_data_settings": changed,
        "base_model": base,
        "reranker": "quota" if unranked != old["model"] else None,
        "trains": "epochs" in old["settings"],
        "deterministic": base in DETERMINISTIC_IN_FORMAT_1,
        "sources": {"model": {"name": base, "target": PurePath(origin).stem, "file": origin}}
        if origin
        else {},
    }
