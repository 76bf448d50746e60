"""Which way is better, for every metric."""

import re
from typing import Literal

Direction = Literal["maximize", "minimize"]

_HIGHER = re.compile(r"(hr|ndcg|prec|coverage)_\d+(_fat|_t2h|_sfh)?|accuracy|auroc")
_LOWER = re.compile(r"rhr|rnd|gini_\d+|eo_gap")


def direction(metric: str) -> Direction | None:
    """None for a metric that only describes, such as the signed `t2h_gap_20`."""
    name = metric.rpartition("/")[2]
    if metric.startswith("swing/") or _LOWER.fullmatch(name):
        return "minimize"
    return "maximize" if _HIGHER.fullmatch(name) else None
