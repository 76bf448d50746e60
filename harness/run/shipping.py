"""Send a fit to a worker as bytes, and run it in the process that was started for it."""

import io
import pickle
from collections.abc import Sequence

from harness.kernels.allocator import keep_freed_memory
from harness.plugins.hashing import harness_hash
from harness.results.environment import environment
from harness.results.record import CPU, PeriodResult
from harness.results.scores import run_of
from harness.run.fit import Fit, FitResult, Report, crashed, run_fit
from harness.run.machine import gpu_problem
from harness.run.training import Reporter
from harness.tasks.base import VALID, Prepared
from harness.tasks.metric import measure

LEFT_OUT = -1


def pack(fit: Fit) -> tuple[bytes, list[object]]:
    """The pickled fit, and the large parts that it shares with others, which can travel once.

    The other periods are left out, so the fit's process holds none of their events.
    """
    dataset = fit.trials[0].dataset
    sources = (source for trial in fit.trials for source in trial.sources.values())
    shared: list[object] = [dataset.prepared.periods[fit.period], *dict.fromkeys(sources)]
    shared += {id(each.dataset.features): each.dataset.features for each in fit.trials}.values()
    places = {id(period): LEFT_OUT for period in dataset.prepared.periods}
    places |= {id(each): place for place, each in enumerate(shared) if each is not None}

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: object) -> int | None:
            return places.get(id(value))

    Pickler(pickled := io.BytesIO()).dump(fit)
    return pickled.getvalue(), shared


def unpack(pieces: list[bytes]) -> Fit:
    """From the pickled fit followed by its pickled shared parts. It empties the list, to free them."""
    shared = [pickle.loads(pieces.pop(1)) for _ in range(len(pieces) - 1)]

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: int) -> object:
            return None if place == LEFT_OUT else shared[place]

    return Unpickler(io.BytesIO(pieces.pop())).load()


def warm_up(code_files: Sequence[str]) -> None:
    """Fill the caches that every fit would otherwise fill for itself."""
    environment()
    harness_hash(code_files)


def run_shipped(
    pieces: list[bytes], gpus: Sequence[str], threads: int, report: Reporter
) -> tuple[FitResult, Report]:
    """The result, and the fit's last report."""
    fit = unpack(pieces)
    if any(harness_hash(trial.code_files) != trial.harness_hash for trial in fit.trials):
        cause = (
            "this worker's source differs from the command's. Install the same version on every node, "
            "and start the command again after an edit"
        )
        return crashed(fit, cause), {}
    keep_freed_memory()
    problem = gpu_problem(0) if gpus else None
    if problem and (full := crashed(fit, problem)).out_of_gpu_memory:
        return full, {}
    result = run_fit(fit, "cuda" if gpus and not problem else CPU, threads, report)
    for part in result.parts:
        part.info.environment["gpus"] = list(gpus)
        if problem:
            part.info.environment["gpu_problem"] = problem
    return result, _last_report(fit.trials[0].dataset.prepared, result.parts[0])


def _last_report(prepared: Prepared, part: PeriodResult) -> Report:
    """The last epoch. A model without epochs has only its one validation."""
    if len(part.curves):
        return part.curves.iloc[-1].dropna().to_dict() | {"epoch": len(part.curves)}
    task, scope = prepared.task, prepared.scopes[0]
    run = run_of(task, prepared.periods, part.answers, VALID, scope)
    values = measure(task.tracked_metrics(prepared.facts), run, scope).values if run else {}
    return {"epoch": 0} | {f"valid/{name}": value for name, value in values.items()}
