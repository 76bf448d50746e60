"""From a request such as `gcn+fair+mmr` to its method."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.errors import ImpossiblePairing, InputError, unknown_name
from harness.methods.method import Method
from harness.methods.registry import MODELS, RERANKERS
from harness.plugins.finding import FILE_REQUEST

FAIR = "fair"


def find_method(
    request: str | type,
    settings: Mapping[str, Any] | None = None,
    *,
    fair: bool = False,
    reranker: str | type | None = None,
) -> Method:
    """The keywords do for a class what the suffixes do for a name."""
    model, *suffixes = split_request(request) if isinstance(request, str) else [request]
    source = MODELS.find(model)
    rerankers: list[Any] = [suffix for suffix in suffixes if str(suffix).lower() != FAIR]
    for name in rerankers:
        if not FILE_REQUEST.fullmatch(name) and not RERANKERS.has(name):
            raise unknown_name("model suffix", name, [FAIR, *RERANKERS.names(), "file.py:Class"])
    fair = fair or len(rerankers) < len(suffixes)
    rerankers += [reranker] if reranker else []
    if len(rerankers) > 1:
        raise InputError(f"{source.name} can take one re-ranker, because each gives the finished lists.")
    method = Method(source, fair, RERANKERS.find(rerankers[0]) if rerankers else None)
    if method.suffixes and not method.task.gives_lists:
        raise ImpossiblePairing(f"{method.name}: +fair and re-rankers apply to ranking models only.")
    if method.fair and not method.trains:
        raise ImpossiblePairing(
            f"{method.name}: +fair adds a loss, and {source.name} does not train. Try {source.name}+quota."
        )
    if method.fair and method.model_class.has_fair_loss:
        raise ImpossiblePairing(f"{method.name}: the fairness loss is already part of {source.name}.")
    return method.with_settings(settings or {})


def split_request(request: str, folder: Path = Path()) -> list[str]:
    """At each plus sign that is not part of the path of a file, as seen from `folder`."""

    def is_file(text: str) -> bool:
        match = FILE_REQUEST.fullmatch(text.strip())
        return bool(match and (folder / Path(match["file"]).expanduser()).is_file())

    pieces, parts = request.split("+"), []
    while pieces:
        count = next((count for count in range(1, len(pieces) + 1) if is_file("+".join(pieces[:count]))), 1)
        parts.append("+".join(pieces[:count]).strip())
        del pieces[:count]
    return parts
