"""What an experiment's search explores, and what it optimises."""

from collections.abc import Collection
from dataclasses import dataclass

from harness.errors import InputError
from harness.methods.method import Method
from harness.plan.options import Options, SearchOptions
from harness.plan.spaces import Described, Space, load_space
from harness.plugins.sources import Source
from harness.tasks.base import BEST, Prepared, split_scope
from harness.tasks.metric import Metric
from harness.tasks.selection import find_goal


@dataclass(frozen=True)
class Objective:
    scope: str
    metric: Metric
    source: Source | None

    @property
    def name(self) -> str:
        return self.scope + self.metric.name

    @property
    def is_minimised(self) -> bool:
        return self.metric.direction == "minimize"


@dataclass(frozen=True)
class SearchPlan:
    space: Space
    objectives: list[Objective]
    """Accuracy first."""
    prune: bool
    on_base: bool = False
    """Whether candidates are judged without the re-ranker."""
    test_front: bool = False


def plan_search(
    method: Method, prepared: Prepared, space: Described | None, fixed: Collection[str], options: Options
) -> SearchPlan | None:
    """None if `--tune` finds nothing to tune. Only `harness search` explores the trade-off settings."""
    if isinstance(options, SearchOptions):
        return _plan_exploring(method, prepared, options.space or space, fixed, options)
    if not (dimensions := load_space(method, space, {*fixed, *method.trade_off})):
        return None
    # A re-ranker with nothing to tune gets the model that the plain row gets.
    on_base = not dimensions.keys() & method.reranker_keys.keys()
    objectives = [_tuned_for(prepared)]
    prune = options.prune and _can_prune(method, objectives, prepared)
    return SearchPlan(dimensions, objectives, prune, on_base)


def _plan_exploring(
    method: Method,
    prepared: Prepared,
    space: Described | None,
    fixed: Collection[str],
    options: SearchOptions,
) -> SearchPlan:
    found = [_objective(request, prepared) for request in options.objective]
    if not found:
        found.append(_tuned_for(prepared))
        if prepared.fairness_metric:
            found.append(_objective(prepared.fairness_metric, prepared))
    objectives = sorted({each.name: each for each in found}.values(), key=lambda each: each.is_minimised)
    if options.test_front and len(objectives) < 2:
        raise InputError("--test-front needs two objectives, since with one the front is a single candidate.")
    held = set() if space or any(each.is_minimised for each in objectives) else method.trade_off
    if not (dimensions := load_space(method, space, {*fixed, *held})):
        raise InputError(f"{method.name} has no setting left to search. Set fewer, or pass --space FILE.")
    prune = options.prune and _can_prune(method, objectives, prepared)
    return SearchPlan(dimensions, objectives, prune, test_front=options.test_front)


def _tuned_for(prepared: Prepared) -> Objective:
    if source := prepared.selection.source:
        return Objective(prepared.scopes[0], source.loaded(), source)
    return _objective(prepared.tuned_for, prepared)


def _objective(request: str | type, prepared: Prepared) -> Objective:
    scope, name = split_scope(request) if isinstance(request, str) else ("", request)
    scopes = list(prepared.scopes)
    if prepared.reports_final_epoch:
        scopes += [BEST + each for each in prepared.scopes]
    if scope not in ("", *scopes):
        raise InputError(
            f"The {prepared.protocol} protocol has no {scope} metrics, so {request} is no objective."
        )
    return Objective(scope or prepared.scopes[0], *find_goal(prepared.task, name, prepared.facts))


def _can_prune(method: Method, objectives: list[Objective], prepared: Prepared) -> bool:
    """Only a model that trains has curves. An objective that no curve shows is refused."""
    tracked = [prepared.scopes[0] + each.name for each in prepared.task.tracked_metrics(prepared.facts)]
    with_curves = list(dict.fromkeys([prepared.selection.metric, *tracked]))
    if any(objective.name not in with_curves for objective in objectives):
        raise InputError(
            f"--prune compares learning curves, so each objective must be one of {', '.join(with_curves)}."
        )
    return method.trains
