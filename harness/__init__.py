"""A benchmark for fair graph learning. The calls below load on first use, so that importing is quick."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.api.catalogue import list_datasets as list_datasets
    from harness.api.catalogue import list_models as list_models
    from harness.api.catalogue import list_settings as list_settings
    from harness.api.catalogue import list_suites as list_suites
    from harness.api.running import run as run
    from harness.api.running import search as search
    from harness.auditing.audit import audit as audit
    from harness.checks.models import check as check
    from harness.reporting.leaderboard import compare as compare
    from harness.reporting.leaderboard import leaderboard as leaderboard
    from harness.reporting.report import write_report as write_report

_MODULES = {
    "run": "api.running",
    "search": "api.running",
    "audit": "auditing.audit",
    "check": "checks.models",
    "compare": "reporting.leaderboard",
    "leaderboard": "reporting.leaderboard",
    "write_report": "reporting.report",
    "list_datasets": "api.catalogue",
    "list_models": "api.catalogue",
    "list_settings": "api.catalogue",
    "list_suites": "api.catalogue",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return pkgutil.resolve_name(f"harness.{_MODULES[name]}:{name}")
