"""Splits one reading of a GPU among its holders, as fractions of the whole card.

docs/reference/numbers.md has the rules.
"""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Literal

import msgspec

from gputally.sources.gpu.readings import GpuInstance, GpuProcess, GpuReading
from gputally.sources.owners.model import UNKNOWN, UNNAMED_POD, Holder, Owner, Reservation

# What a card must show, with no process visible, to count as held.
HELD_MEMORY_BYTES = 256 << 20
HELD_MEMORY_WITH_RESERVE_BYTES = 1 << 30  # where the driver's reserve may be inside the reading
HELD_MEMORY_BESIDE_DESKTOP_BYTES = 1 << 30  # the driver lists a desktop's buffers under no process
HELD_UTILIZATION = 0.015
HELD_UTILIZATION_BESIDE_DESKTOP = (
    0.25  # a process's utilisation is sampled apart from the card's, so they differ
)

UNKNOWN_HOLDER = Holder(UNKNOWN)
OTHERS = Owner("unknown", "others")  # stands for all owners past a limit

Basis = Literal["reservation", "process", "activity"]

# The fields of a reading that `split` depends on.
deciding_fields = attrgetter(
    "utilization", "memory_used_bytes", "memory_reserved_bytes", "processes", "instances", "unseen"
)


class GpuPart(msgspec.Struct, gc=False):
    """The fractions of a card that one process or reservation holds and uses."""

    holder: Holder
    pid: int | None
    allocated: float
    used: float | None  # None if its use is unmeasured
    basis: Basis | None  # None for a process that has exited
    memory_bytes: int | None = None


class _Unit(msgspec.Struct, gc=False):
    """The thing that is split: a whole card, or one MIG instance."""

    weight: float
    utilization: float | None
    memory_bytes: int | None
    held_memory_bytes: int
    processes: Sequence[GpuProcess]
    reservations: Sequence[Reservation]


def split(
    reading: GpuReading, holders: Mapping[int, Holder], reservations: Sequence[Reservation]
) -> list[GpuPart]:
    """Split a card among its processes and its own `reservations`. The allocations add up to 1 at most."""
    if reading.instances:
        return [part for unit in _mig_units(reading, reservations) for part in _split_unit(unit, holders)]
    whole = _Unit(
        1.0,
        _ratio(reading.utilization),
        reading.memory_used_bytes,
        HELD_MEMORY_WITH_RESERVE_BYTES if reading.memory_reserved_bytes is None else HELD_MEMORY_BYTES,
        reading.processes or (),
        reservations,
    )
    return _split_unit(whole, holders)


def has_no_usage_readings(reading: GpuReading) -> bool:
    """Whether a reading lacks processes, utilisation and memory, and so cannot tell held from free."""
    if reading.processes is not None:
        return False
    units: Sequence[GpuReading | GpuInstance] = (reading, *reading.instances)
    return all(unit.utilization is None and unit.memory_used_bytes is None for unit in units)


def _mig_units(reading: GpuReading, reservations: Sequence[Reservation]) -> list[_Unit]:
    processes = reading.processes or ()
    of_whole_card = [reservation for reservation in reservations if reservation.instance is None]
    unplaced = [process for process in processes if process.instance is None]
    carved = sum(instance.weight for instance in reading.instances)
    units = []
    for instance in reading.instances:
        names = (instance.uuid, *instance.aliases)
        unit = _Unit(
            instance.weight / max(carved, 1.0),
            _ratio(instance.utilization),
            instance.memory_used_bytes,
            HELD_MEMORY_BYTES,
            [process for process in processes if process.instance in names],
            [each for each in reservations if each.instance in names] or of_whole_card,
        )
        # An old driver lists processes without their instances.
        if not unit.processes and (len(reading.instances) == 1 or _has_hidden_holder(unit)):
            unit.processes = unplaced
        units.append(unit)
    # Nothing can run on slices that belong to no instance.
    if of_whole_card and carved < 1 - 1e-9 and not reading.unseen:
        units.append(_Unit(1 - carved, 0.0, None, HELD_MEMORY_BYTES, (), of_whole_card))
    return units


def _split_unit(unit: _Unit, holders: Mapping[int, Holder]) -> list[GpuPart]:
    """Divide the used time by each process's work, and the idle time by reservation or else by memory."""
    present = [process for process in unit.processes if not process.display and not process.gone]
    used = None if unit.utilization is None else unit.weight * unit.utilization
    if len(present) == len(unit.processes):
        runners = present
    else:
        runners = [process for process in unit.processes if not process.display]
        desktop = _desktop_work(unit) or 0.0
        # The card and its processes are sampled apart, so the desktop's figure may not cover all its work.
        if desktop and runners and all(process.utilization == 0 for process in runners):
            desktop = 1.0
        used = used and max(0.0, used - unit.weight * desktop)
    rest = unit.weight - (used or 0.0)

    parts = []
    for process, share in zip(runners, _work_shares(runners), strict=True):
        work = None if used is None else used * share
        holder = holders.get(process.pid, UNKNOWN_HOLDER)
        if not process.gone:
            parts.append(GpuPart(holder, process.pid, work or 0.0, work, "process", process.memory_bytes))
        elif work:
            parts.append(GpuPart(holder, process.pid, work, work, None))

    if unit.reservations:
        return _split_reserved(unit, parts, used, rest)
    if present:
        staying = [part for part in parts if part.basis]
        for part, share in zip(staying, _shares([part.memory_bytes for part in staying]), strict=True):
            part.allocated += rest * share
    elif _has_hidden_holder(unit):
        allocated, work = (rest, 0.0) if parts else (unit.weight, used)
        parts.append(GpuPart(UNKNOWN_HOLDER, None, allocated, work, "activity", _hidden_memory(unit)))
    return parts


def _split_reserved(unit: _Unit, work: list[GpuPart], used: float | None, rest: float) -> list[GpuPart]:
    """Split a reserved unit. Work stays with whoever did it, and the rest goes to the reservations.

    Work whose owner is unknown also goes to the reservations.
    """
    shares = list(zip(unit.reservations, _shares([each.size for each in unit.reservations]), strict=True))
    alone = len(shares) == 1
    if not work and used:
        work = [GpuPart(UNKNOWN_HOLDER, None, used, used, "reservation")]
    parts = []
    for part in work:
        if part.holder.owner not in (UNKNOWN, UNNAMED_POD):
            parts.append(part)
            continue
        for reservation, share in shares:
            done = None if part.used is None else part.used * share
            memory = part.memory_bytes if alone else None
            parts.append(GpuPart(reservation.holder, part.pid, done or 0.0, done, part.basis, memory))

    running = [part for part in parts if part.basis == "process"]
    nothing = None if used is None else 0.0
    for reservation, share in shares:
        # Give idle time to the holder's pids if it has any, so that an LLM server's cost includes it.
        own = [part for part in running if part.holder == reservation.holder] or [
            part for part in running if alone and part.holder.owner == reservation.holder.owner
        ]
        pids = [part.pid for part in own] or [None]
        for pid, portion in zip(pids, _shares([part.memory_bytes for part in own] or [1]), strict=True):
            parts.append(GpuPart(reservation.holder, pid, rest * share * portion, nothing, "reservation"))
    return parts


def _work_shares(runners: Sequence[GpuProcess]) -> list[float]:
    """Each process's share of the work: by its utilisation, or by its memory where none is measured."""
    measured = [_ratio(process.utilization) or 0.0 for process in runners]
    if any(measured):
        return _shares(measured)
    return _shares([process.memory_bytes for process in runners])


def _desktop_work(unit: _Unit) -> float | None:
    """The utilisation of the desktop's processes, or None if it is unknown."""
    work = [_ratio(process.utilization) for process in unit.processes if process.display]
    return None if None in work else sum(each or 0.0 for each in work)


def _has_hidden_holder(unit: _Unit) -> bool:
    """Whether a unit holds memory or does work that no listed process explains."""
    has_desktop = any(process.display for process in unit.processes)
    enough = HELD_MEMORY_BESIDE_DESKTOP_BYTES if has_desktop else unit.held_memory_bytes
    if (_hidden_memory(unit) or 0) >= enough:
        return True
    desktop = _desktop_work(unit)
    if unit.utilization is None or desktop is None or any(process.gone for process in unit.processes):
        return False
    return unit.utilization - desktop > (
        HELD_UTILIZATION_BESIDE_DESKTOP if unit.processes else HELD_UTILIZATION
    )


def _hidden_memory(unit: _Unit) -> int | None:
    """The memory in use beyond the desktop's, or None if it is unknown."""
    desktop = [process.memory_bytes for process in unit.processes if process.display and not process.gone]
    if unit.memory_bytes is None or None in desktop:
        return None
    return max(0, unit.memory_bytes - sum(size or 0 for size in desktop))


def _shares(sizes: Sequence[float | None]) -> list[float]:
    """Fractions in proportion to `sizes`. They are equal if a size is unknown or all are 0."""
    known = [size for size in sizes if size is not None and size >= 0]
    total = sum(known)
    if total > 0 and len(known) == len(sizes):
        return [size / total for size in known]
    return [1 / len(sizes) for _ in sizes]


def _ratio(value: float | None) -> float | None:
    return min(value, 1.0) if value is not None and value >= 0 else None
