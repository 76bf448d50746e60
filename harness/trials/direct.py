"""A whole trial in one call, without a store."""

from pathlib import Path

import torch

from harness.results.record import Part, Result
from harness.trials.assembly import assemble, next_periods
from harness.trials.job import Job, run_job
from harness.trials.trial import Trial


def run_trial(trial: Trial, device: torch.device | str = "cpu", out: Path = Path()) -> Result:
    parts: dict[int, Part] = {}
    while waiting := next_periods(trial, parts):
        period, epochs = next(iter(waiting.items()))
        (parts[period],) = run_job(Job((trial,), period, epochs), device).parts
    return assemble(trial, parts, out.resolve())
