"""From the answers of a trial's periods to its metrics and its result."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
import torch

from harness.plan.trial import Trial
from harness.results.record import DEVICE_SEPARATOR, PeriodResult, Result, RunInfo
from harness.results.scores import add_test, score
from harness.run.fit import Fit, run_fit
from harness.tasks.base import SWING, VALID

SWING_SHARE = 0.1
"""The swing is measured over this last share of the epochs."""


def next_periods(trial: Trial, parts: Mapping[int, PeriodResult]) -> dict[int, int | None]:
    """Those that can be fitted now, with their epochs. None are left once the trial can be assembled."""
    if any(part.info.failed for part in parts.values()):
        return {}
    if not trial.method.trains:
        return {period: None for period in trial.periods if period not in parts}
    if 0 not in parts:
        return {0: None}
    return {period: parts[0].info.selected_epoch for period in trial.periods if period not in parts}


def assemble(trial: Trial, parts: Mapping[int, PeriodResult], out: Path) -> Result:
    ordered, prepared = dict(sorted(parts.items())), trial.dataset.prepared
    record = trial.new_record(out).model_copy(update=dict(_merged(ordered, len(trial.periods))))
    result = Result(record, curves=parts[0].curves if 0 in parts else pd.DataFrame(), log=_log(ordered))
    if record.failed:
        return result
    answers = {name: answer for part in ordered.values() for name, answer in part.answers.items()}
    record.validation = score(prepared, answers, VALID)[0]
    if trial.stage == "search":
        result.answers = answers
        return result
    add_test(result, prepared, answers)
    record.metrics |= _swings(result.curves, [prepared.accuracy_metric, prepared.fairness_metric])
    record.weights, result.outputs = trial.weights_key(trial.periods[-1]), parts[trial.periods[-1]].outputs
    record.outputs = list(result.outputs)
    if "lists" in result.outputs:
        # Parquet keeps this, so that an audit of the file uses the split that the lists were made for.
        split = {key: value for key, value in prepared.settings.items() if key != "select"}
        result.outputs["lists"].attrs["split"] = split | {"protocol": prepared.protocol}
    return result


def _merged(parts: Mapping[int, PeriodResult], periods: int) -> RunInfo:
    infos = [part.info for part in parts.values()]
    merged = infos[0].model_copy(deep=True)
    for number, info in zip(parts, infos, strict=True):
        if info.failed and not merged.failed:
            where = f"in test period {number}: " if periods > 1 and number else ""
            vars(merged).update(status=info.status, error=f"{where}{info.error}", traceback=info.traceback)
        merged.add_side_files(info.side_files)
        if problem := info.environment.get("gpu_problem"):
            merged.environment["gpu_problem"] = problem
    if devices := dict.fromkeys(device for info in infos for device in info.devices):
        merged.environment["device"] = DEVICE_SEPARATOR.join(devices)
    merged.outputs, merged.refitted = [], any(info.refitted for info in infos)
    merged.started_at = min(info.started_at for info in infos)
    merged.finished_at = max(info.finished_at for info in infos)
    merged.peak_memory = max(info.peak_memory for info in infos)
    merged.seconds = {
        name: sum(each.seconds.get(name, 0) for each in infos) for name in ("total", "cpu", "train")
    }
    if epochs := sum(info.epochs_run for info in infos):
        merged.seconds["epoch"] = merged.seconds["train"] / epochs
    return merged


def _log(parts: Mapping[int, PeriodResult]) -> str:
    if len(parts) == 1:
        return next(iter(parts.values())).log
    titles = {number: f"test period {number}" if number else "validation" for number in parts}
    return "".join(f"--- {titles[number]} ---\n{part.log}" for number, part in parts.items() if part.log)


def _swings(curves: pd.DataFrame, metrics: list[str | None]) -> dict[str, float]:
    """The range of each validation metric over the last epochs, or at least the last two validations."""
    swings = {}
    for metric in metrics:
        if (
            f"valid/{metric}" in curves
            and len(values := curves.set_index("epoch")[f"valid/{metric}"].dropna()) > 1
        ):
            late = values[values.index >= min(values.index[-2], (1 - SWING_SHARE) * values.index[-1])]
            swings[f"{SWING}{metric}"] = float(late.max() - late.min())
    return swings


def run_trial(trial: Trial, device: torch.device | str = "cpu", out: Path = Path()) -> Result:
    parts: dict[int, PeriodResult] = {}
    while waiting := next_periods(trial, parts):
        period, epochs = next(iter(waiting.items()))
        (parts[period],) = run_fit(Fit((trial,), period, epochs), device).parts
    return assemble(trial, parts, out.resolve())
