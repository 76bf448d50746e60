"""A benchmark for fair graph learning. The calls below load on first use, so that importing is quick."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.api import run as run
    from harness.api import search as search
    from harness.auditing.audit import audit as audit
    from harness.catalogue import list_datasets as list_datasets
    from harness.catalogue import list_models as list_models
    from harness.catalogue import list_settings as list_settings
    from harness.catalogue import list_suites as list_suites
    from harness.contract import check as check
    from harness.reporting.leaderboard import compare as compare
    from harness.reporting.leaderboard import leaderboard as leaderboard
    from harness.reporting.report import write_report as write_report

_MODULES = {
    "run": "api",
    "search": "api",
    "audit": "auditing.audit",
    "check": "contract",
    "compare": "reporting.leaderboard",
    "leaderboard": "reporting.leaderboard",
    "write_report": "reporting.report",
    "list_datasets": "catalogue",
    "list_models": "catalogue",
    "list_settings": "catalogue",
    "list_suites": "catalogue",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return pkgutil.resolve_name(f"harness.{_MODULES[name]}:{name}")
