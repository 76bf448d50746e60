"""Run a backlog here, one job at a time, where `print` and `breakpoint()` work."""

from harness.execution.backlog import Backlog
from harness.execution.gpus import gpu_problem
from harness.execution.progress import Progress
from harness.execution.resources import Allocation
from harness.kernels.allocator import release_freed_memory
from harness.trials.job import run_job


def run_in_process(backlog: Backlog, allocation: Allocation, progress: Progress) -> None:
    device = "cuda" if allocation.request["GPU"] and not gpu_problem() else "cpu"
    while job := backlog.take():
        progress.started(job)
        done = run_job(job, device, int(allocation.request["CPU"]))
        release_freed_memory()
        progress.stopped(job)
        backlog.finish(job, done)
