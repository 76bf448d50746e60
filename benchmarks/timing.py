"""CPU time of rival implementations, taken in turns so that a busy machine slows them alike."""

import statistics
import time


def cpu_seconds(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def side_by_side(*works, rounds, warm_ups=2):
    """Each one's median seconds, after calls that build caches and kernels."""
    for work in works * warm_ups:
        work()
    times = [[cpu_seconds(work) for work in works] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def row(work, against, ours, theirs, ratio, target):
    return {
        "work": work,
        "against": against,
        "ours_seconds": ours,
        "theirs_seconds": theirs,
        "ratio": ratio,
        "target": target,
    }


def speed_up(work, against, ours, theirs, at_least):
    return row(work, against, ours, theirs, theirs / ours, f"at least {at_least} times faster")


def overhead(work, against, ours, theirs, at_most=None):
    return row(work, against, ours, theirs, ours / theirs, f"at most {at_most} times" if at_most else "none")
