"""What a search optimises, and which point of its front it keeps."""

from collections.abc import Sequence

from harness.errors import InputError, unknown_name
from harness.methods.method import find_method
from harness.results.manifests import Candidate
from harness.tasks.directions import Direction, direction
from harness.trials.trial import Dataset, Trial, run_trial

ACCURACY_TOLERANCE = 0.05
REFERENCE_MODELS = {"ranking": "popularity", "rating": "majority"}


def resolve_objectives(requested: Sequence[str], dataset: Dataset, task: str) -> dict[str, Direction]:
    """Validation metrics and their directions, accuracy first. `rnd` means the protocol's own `…/rnd`."""
    prepared = dataset.prepared
    names = [name for name in (prepared.accuracy_metric, prepared.fairness_metric) if name]
    if requested:
        # Which metrics exist depends on the protocol and on the groups' sizes, so ask the evaluator.
        reference = run_trial(Trial(dataset, find_method(REFERENCE_MODELS[task]), stage="search"))
        valid = [name for name in reference.record.validation if direction(name)]
        prefix = "".join(prepared.accuracy_metric.rpartition("/")[:2])
        names = []
        for request in requested:
            name = request.lower().replace("@", "_")
            names.append(name if name in valid else prefix + name)
            if names[-1] not in valid:
                raise unknown_name("objective", request, [each.removeprefix(prefix) for each in valid])
    directed = {name: way for name in names if (way := direction(name))}
    return dict(sorted(directed.items(), key=lambda item: item[1] != "maximize"))


def require_prunable(objectives: dict[str, Direction], dataset: Dataset) -> None:
    metric = dataset.prepared.accuracy_metric
    with_curves = dict.fromkeys([metric, metric.replace("ndcg_20", "hr_20")])
    if len(objectives) > 1 or not objectives.keys() <= with_curves.keys():
        raise InputError(
            f"--prune compares learning curves, so it needs a single objective: {' or '.join(with_curves)}."
        )


def choose(front: list[Candidate], directions: list[Direction]) -> Candidate:
    """The best on the other objectives among those within 5% of the best on the first."""

    def costs(candidate: Candidate) -> list[float]:
        values = zip(candidate.values or [], directions, strict=True)
        return [-value if way == "maximize" else value for value, way in values]

    best = min(costs(candidate)[0] for candidate in front)
    close = [each for each in front if costs(each)[0] <= best + ACCURACY_TOLERANCE * abs(best)]
    return min(close, key=lambda each: (*costs(each)[1:], costs(each)[0], each.number))
