"""Tells whether a discovered server is meant to stay, so that its end is an outage."""

import time
from enum import Enum, auto
from pathlib import Path

from gputally.sources.llm.processes import TICKS, Program
from gputally.sources.owners.processes import ancestors, read_placement

LASTING_AFTER_SECONDS = 24 * 3600.0


class Lifetime(Enum):
    ON_DEMAND = auto()  # llama-swap stops it when it is idle
    JOB = auto()  # it is expected to end, however long it runs
    BY_HAND = auto()
    LASTING = auto()  # a service, a container, or one started by hand a day ago


def lifetime_at_start(procfs: Path, pid: int, swappers: set[int]) -> Lifetime:
    """What the way in which a server was started says. `swappers` are the pids of llama-swap."""
    if not swappers.isdisjoint(ancestors(procfs, pid)):
        return Lifetime.ON_DEMAND
    place = read_placement(procfs, pid)
    contained = place.container_id or place.container_name or place.pod_uid
    if place.slurm_job or (contained and swappers):  # llama-swap's containers are not its children
        return Lifetime.JOB
    # One that shares our own container or service was started inside it, as from a notebook's terminal.
    if (contained or place.service) and place != read_placement(Path("/proc"), "self"):
        return Lifetime.LASTING
    return Lifetime.BY_HAND


def lifetime_now(program: Program, at_start: Lifetime) -> Lifetime:
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - program.started / TICKS
    return Lifetime.LASTING if at_start is Lifetime.BY_HAND and age >= LASTING_AFTER_SECONDS else at_start
