"""Find the method of each line of a suite's `models`, and choose the lines that a command runs."""

from dataclasses import dataclass

from harness.errors import ImpossiblePairing, InputError, unknown_name
from harness.methods.method import Method
from harness.methods.requests import find_method
from harness.results.manifests import Skip
from harness.suites.assignments import require_used
from harness.suites.schema import ModelEntry, Suite


@dataclass(frozen=True)
class Line:
    entry: ModelEntry
    method: Method
    parent: "Line | None" = None


def choose_lines(suite: Suite, requested: list[ModelEntry]) -> tuple[list[Line], list[Skip]]:
    """`--model` picks the suite's lines of that name or model, or adds a plain one."""
    in_suite, skipped = list[Line](), []
    for entry in suite.models:
        try:
            in_suite.append(_line(entry, in_suite))
        except ImpossiblePairing as reason:
            model = entry.name or getattr(entry.model, "__name__", str(entry.model))
            skipped.append(
                Skip(dataset="any data set", protocol=suite.protocol, model=model, reason=str(reason))
            )
    if not requested:
        return in_suite, skipped
    lines = list[Line]()
    for entry in requested:
        is_plain = entry == ModelEntry.model_construct(
            model=entry.model, fair=entry.fair, reranker=entry.reranker
        )
        same = [each for each in in_suite if is_plain and each.entry.name == entry.model]
        if not same:
            line = _line(entry, lines or in_suite)
            same = [each for each in in_suite if is_plain and _identity(each) == _identity(line)] or [line]
        lines += same
    return lines, []


def _line(entry: ModelEntry, earlier: list[Line]) -> Line:
    parent = _parent(entry.inherit, earlier) if entry.inherit else None
    if parent and not entry.model:
        same = parent.entry
        parts = {
            "model": same.model,
            "fair": entry.fair or same.fair,
            "reranker": entry.reranker or same.reranker,
        }
        entry = entry.model_copy(update=parts)
    assert entry.model is not None
    method = find_method(entry.model, fair=entry.fair, reranker=entry.reranker)
    require_used([*entry.set, *entry.vary], [method])
    return Line(entry, method, parent)


def _parent(name: str, earlier: list[Line]) -> Line:
    found = [each for each in earlier if each.entry.name == name] or [
        each for each in earlier if name in (each.method.name, each.entry.model) and not each.parent
    ]
    if not found:
        known = [each.entry.name or each.method.name for each in earlier]
        raise unknown_name("earlier row to inherit from", name, known or ["(there is none)"])
    if len(found) > 1 or found[0].entry.vary:
        raise InputError(
            f"`inherit: {name}` could mean several rows. Give the parent a `name`, and no `vary`."
        )
    return found[0]


def _identity(line: Line) -> list[str | None]:
    return [line.method.name, *(source.code_hash for source in line.method.sources.values())]
