"""Compares our readings with nvidia-smi's over the same seconds."""

from collections.abc import Iterator, Sequence
from statistics import median_low
from typing import NamedTuple

from gputally.common.findings import Finding, Level
from gputally.ledger.gpu.counters import Observation
from gputally.ledger.gpu.current import MIB
from gputally.sources.gpu.nvidia_smi_output import SmiCard
from gputally.sources.gpu.readings import GpuReading

_SMALLEST_JOB_BYTES = 64 * MIB  # below it is the MPS server, which we leave out beside its clients
REPORT_FIX = "if it happens again under a steady load, please report it with the recording"


class _Reading(NamedTuple):
    name: str
    field: str
    unit: str
    size: float  # of the unit, in the field's own
    slack: float  # in that unit, as the two are not read at the same instant
    relative_slack: float = 0.0


_READINGS = (
    _Reading("utilisation", "utilization", "%", 0.01, 10),
    _Reading("memory used", "memory_used_bytes", " MiB", MIB, 64),
    _Reading("memory capacity", "memory_capacity_bytes", " MiB", MIB, 1),
    _Reading("temperature", "temperature_celsius", " C", 1, 5),
    _Reading("power", "power_watts", " W", 1, 5, 0.2),
    _Reading("power limit", "power_limit_watts", " W", 1, 1),
    _Reading("clock", "sm_clock_hertz", " MHz", 1e6, 30, 0.15),
    _Reading("fan", "fan_ratio", "%", 0.01, 10),
)


class Verdict(Finding):
    """A check's pass or fail. It quotes no path and no tool's words, so it may go in a recording."""

    __slots__ = ()


def verdict(subject: str, passed: bool, text: str, fix: str = REPORT_FIX) -> Verdict:
    if passed:
        return Verdict(Level.OK, subject, f"pass ({text})")
    return Verdict(Level.FAILED, subject, f"fail ({text})", fix)


def compare(ours: Sequence[Observation], theirs: Sequence[SmiCard]) -> Iterator[Finding]:
    """A pass or a fail for each reading of each card. Both have every card several times."""
    cards = {each.identity.uuid: each.identity for each in ours if each.reading}
    listed = {each.identity.uuid: each.identity for each in theirs}
    yield verdict("cards", cards.keys() == listed.keys(), f"we read {len(cards)}, nvidia-smi {len(listed)}")
    for uuid, card in cards.items():
        if other := listed.get(uuid):
            subject = f"GPU {card.index}"
            mine = [each.reading for each in ours if each.reading and each.identity.uuid == uuid]
            smi = [each.reading for each in theirs if each.identity.uuid == uuid]
            a, b = (f"{each.model} on {each.driver}" for each in (card, other))
            yield verdict(f"{subject} model and driver", a == b, a if a == b else f"ours {a}, nvidia-smi {b}")
            yield from (_compare(f"{subject} {reading.name}", reading, mine, smi) for reading in _READINGS)
            yield _compare_processes(f"{subject} processes", mine, smi)


def _compare(subject: str, reading: _Reading, ours: list[GpuReading], theirs: list[GpuReading]) -> Finding:
    mine, smi = (
        [value / reading.size for each in side if (value := getattr(each, reading.field)) is not None]
        for side in (ours, theirs)
    )
    if not smi:
        return Finding(Level.ABSENT, subject, "not compared, as nvidia-smi has none")
    low, high = min(smi), max(smi)
    shown = f"nvidia-smi {' to '.join(dict.fromkeys((f'{low:.0f}', f'{high:.0f}')))}{reading.unit}"
    if not mine:
        return verdict(subject, False, f"we have none, {shown}")
    value, slack = median_low(mine), reading.slack + reading.relative_slack * high
    return verdict(subject, low - slack <= value <= high + slack, f"ours {value:.0f}{reading.unit}, {shown}")


def _compare_processes(subject: str, ours: list[GpuReading], theirs: list[GpuReading]) -> Finding:
    """We must have seen each process that nvidia-smi showed throughout. It omits those that only draw."""
    lists = [each.processes for each in theirs if each.processes is not None]
    if not lists:
        return Finding(Level.ABSENT, subject, "not compared, as nvidia-smi lists none")
    lasting = set.intersection(
        *(
            {each.pid for each in listed if not 0 < (each.memory_bytes or 0) < _SMALLEST_JOB_BYTES}
            for listed in lists
        )
    )
    seen = lasting & {process.pid for each in ours for process in each.processes or ()}
    return verdict(subject, seen == lasting, f"we see {len(seen)} of nvidia-smi's {len(lasting)}")
