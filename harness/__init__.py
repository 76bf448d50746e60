"""A benchmark for fair graph learning. The names below load on first use, so that importing is quick."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.api.catalogue import list_datasets as list_datasets
    from harness.api.catalogue import list_metrics as list_metrics
    from harness.api.catalogue import list_models as list_models
    from harness.api.catalogue import list_rerankers as list_rerankers
    from harness.api.catalogue import list_settings as list_settings
    from harness.api.catalogue import list_suites as list_suites
    from harness.api.running import run as run
    from harness.api.running import search as search
    from harness.api.trained import recommend as recommend
    from harness.api.trying import load_split as load_split
    from harness.auditing.audit import audit as audit
    from harness.auditing.export import export_split as export_split
    from harness.bundling.bundle import bundle as bundle
    from harness.checks.check import check as check
    from harness.data.grouping import Grouping as Grouping
    from harness.data.labellers import History as History
    from harness.data.labellers import Labeller as Labeller
    from harness.errors import InputError as InputError
    from harness.model import Model as Model
    from harness.reporting.leaderboard import compare as compare
    from harness.reporting.leaderboard import leaderboard as leaderboard
    from harness.reporting.report import write_report as write_report
    from harness.settings import Settings as Settings
    from harness.tasks.metric import Metric as Metric
    from harness.tasks.ranking.lists import Lists as Lists
    from harness.tasks.ranking.reranker import Candidates as Candidates
    from harness.tasks.ranking.reranker import Reranker as Reranker

_NAMES = {
    "api.running": ("run", "search"),
    "bundling.bundle": ("bundle",),
    "api.trained": ("recommend",),
    "api.trying": ("load_split",),
    "api.catalogue": (
        "list_datasets",
        "list_metrics",
        "list_models",
        "list_rerankers",
        "list_settings",
        "list_suites",
    ),
    "auditing.audit": ("audit",),
    "auditing.export": ("export_split",),
    "checks.check": ("check",),
    "reporting.leaderboard": ("compare", "leaderboard"),
    "reporting.report": ("write_report",),
    "errors": ("InputError",),
    "model": ("Model",),
    "data.grouping": ("Grouping",),
    "data.labellers": ("History", "Labeller"),
    "tasks.metric": ("Metric",),
    "tasks.ranking.lists": ("Lists",),
    "tasks.ranking.reranker": ("Candidates", "Reranker"),
    "settings": ("Settings",),
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return pkgutil.resolve_name(f"harness.{_MODULES[name]}:{name}")


def __dir__() -> list[str]:
    return __all__
