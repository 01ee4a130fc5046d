"""What the benchmarks share."""

import argparse
import operator
import time

import psutil

MIB = 1 << 20


def is_large(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--large", action="store_true", help="ten times the size")
    return parser.parse_args().large


def cpu_seconds(pid):
    """To the nanosecond, threads that have ended included, plus what its children took."""
    own = time.clock_gettime(~pid << 3 | 2)  # the kernel's id for a process's CPU clock
    process = psutil.Process(pid)
    times = process.cpu_times()
    return (
        own
        + times.children_user
        + times.children_system
        + sum(cpu_seconds(c.pid) for c in process.children())
    )


def resident_mib(pid):
    process = psutil.Process(pid)
    return sum(each.memory_info().rss for each in (process, *process.children(recursive=True))) / MIB


def verdict(value, *, limit, target):
    """Less is better, unless the target is above the limit."""
    meets = operator.ge if target > limit else operator.le
    outcome = (
        "target met" if meets(value, target) else "within the limit" if meets(value, limit) else "MISSED"
    )
    return f"{outcome} (limit {limit:g}, target {target:g})"
