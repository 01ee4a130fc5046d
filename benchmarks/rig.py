"""What the benchmarks share."""

import argparse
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


def verdict(value, *, must, goal):
    """For a figure where less is better."""
    outcome = "target met" if value <= goal else "within the limit" if value <= must else "MISSED"
    return f"{outcome} (limit {must:g}, target {goal:g})"
