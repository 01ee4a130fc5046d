"""Turns one GPU's reading and its holders into gauges."""

from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter

import msgspec

from gputally.ledger.gpu.split import OTHERS, GpuPart
from gputally.ledger.store import Sample
from gputally.series import LabelValues, clean_label, gpus
from gputally.sources.gpu.readings import GpuHealth, GpuIdentity, GpuReading
from gputally.sources.owners.model import Holder

MAX_HOLDERS_SHOWN = 64  # on one GPU; those with the least memory are shown as one

_OF_READING = {
    "utilization": gpus.GPU_UTILIZATION,
    "memory_activity": gpus.GPU_MEMORY_ACTIVITY,
    "memory_used_bytes": gpus.GPU_MEMORY_USED,
    "memory_reserved_bytes": gpus.GPU_MEMORY_RESERVED,
    "memory_capacity_bytes": gpus.GPU_MEMORY_CAPACITY,
    "temperature_celsius": gpus.GPU_TEMPERATURE,
    "power_watts": gpus.GPU_POWER,
    "power_limit_watts": gpus.GPU_POWER_LIMIT,
    "sm_clock_hertz": gpus.GPU_SM_CLOCK,
    "fan_ratio": gpus.GPU_FAN,
    "sm_activity": gpus.GPU_SM_ACTIVITY,
    "tensor_activity": gpus.GPU_TENSOR_ACTIVITY,
    "encoder_utilization": gpus.GPU_ENCODER,
    "decoder_utilization": gpus.GPU_DECODER,
}
_OF_INSTANCE = {
    "weight": gpus.MIG_WEIGHT,
    "utilization": gpus.MIG_UTILIZATION,
    "sm_activity": gpus.MIG_SM_ACTIVITY,
    "tensor_activity": gpus.MIG_TENSOR_ACTIVITY,
    "memory_used_bytes": gpus.MIG_MEMORY_USED,
    "memory_capacity_bytes": gpus.MIG_MEMORY_CAPACITY,
}
_OF_HEALTH = {
    "repair_pending": gpus.GPU_REPAIR_PENDING,
    "repair_failed": gpus.GPU_REPAIR_FAILED,
    "pcie_generation": gpus.GPU_PCIE_GENERATION,
    "pcie_max_generation": gpus.GPU_PCIE_MAX_GENERATION,
    "pcie_width": gpus.GPU_PCIE_WIDTH,
    "pcie_max_width": gpus.GPU_PCIE_MAX_WIDTH,
}
_OF_ERROR_COUNTS = {
    "ecc_errors": gpus.GPU_ECC_ERRORS,  # the driver's own counter, whose resets Prometheus understands
    "remapped_rows": gpus.GPU_REMAPPED_ROWS,
    "retired_pages": gpus.GPU_RETIRED_PAGES,
}
_values_of_reading = attrgetter(*_OF_READING)


class HolderTotal(msgspec.Struct, gc=False):
    """One holder's total on one GPU, over all its processes and reservations."""

    holder: Holder
    basis: str
    memory_bytes: int | None
    used: float | None


@lru_cache(maxsize=1024)
def gpu_labels(identity: GpuIdentity) -> LabelValues:
    return str(identity.index), clean_label(identity.uuid), clean_label(identity.model)


def card_samples(identity: GpuIdentity, reading: GpuReading | None, held: Sequence[Sample]) -> list[Sample]:
    """All of a card's gauges.

    `reading` is None for a card that is down, and `held` is from `holder_samples`.
    """
    samples = [*_steady_samples(identity, reading and (reading.slowed, reading.health)), *held]
    if reading is None:
        return samples
    labels = gpu_labels(identity)
    samples += [
        (metric, labels, value)
        for metric, value in zip(_OF_READING.values(), _values_of_reading(reading), strict=True)
        if value is not None
    ]
    for instance in reading.instances:
        of_instance = (*labels, clean_label(instance.uuid), clean_label(instance.profile))
        samples += [
            (metric, of_instance, value)
            for name, metric in _OF_INSTANCE.items()
            if (value := getattr(instance, name)) is not None
        ]
    return samples


def holder_samples(labels: LabelValues, parts: Sequence[GpuPart]) -> list[Sample]:
    """The gauges of each holder of one GPU."""
    samples: list[Sample] = []
    for holding in holdings(parts):
        (kind, name), workload = holding.holder
        of_holder = (*labels, kind, clean_label(name), clean_label(workload))
        samples.append((gpus.HOLDER_INFO, (*of_holder, holding.basis), 1))
        if holding.memory_bytes is not None:
            samples.append((gpus.HOLDER_MEMORY, of_holder, holding.memory_bytes))
        if holding.used is not None:
            samples.append((gpus.HOLDER_UTILIZATION, of_holder, holding.used))
    return samples


def holdings(parts: Sequence[GpuPart]) -> list[HolderTotal]:
    """Add up a GPU's parts by holder. Past MAX_HOLDERS_SHOWN, the smallest are merged into one."""
    merged = _merged(parts)
    if len(merged) <= MAX_HOLDERS_SHOWN:
        return merged
    merged.sort(key=lambda holding: -(holding.memory_bytes or 0))
    shown, others = {holding.holder for holding in merged[: MAX_HOLDERS_SHOWN - 1]}, Holder(OTHERS)
    return _merged([p if p.holder in shown else msgspec.structs.replace(p, holder=others) for p in parts])


def _merged(parts: Sequence[GpuPart]) -> list[HolderTotal]:
    found: dict[Holder, HolderTotal] = {}
    for part in parts:
        if part.basis is None:
            continue
        holding = found.get(part.holder)
        if holding is None:
            found[part.holder] = HolderTotal(part.holder, part.basis, part.memory_bytes, part.used)
            continue
        if holding.basis != part.basis:
            holding.basis = "both" if "reservation" in (holding.basis, part.basis) else holding.basis
        if part.memory_bytes is not None:
            holding.memory_bytes = (holding.memory_bytes or 0) + part.memory_bytes
        holding.used = None if holding.used is None or part.used is None else holding.used + part.used
    return list(found.values())


@lru_cache(maxsize=256)
def _steady_samples(
    identity: GpuIdentity, state: tuple[tuple[tuple[str, bool], ...], GpuHealth | None] | None
) -> tuple[Sample, ...]:
    """The gauges that seldom change, cached. `state` is a reading's `slowed` and `health`."""
    labels = gpu_labels(identity)
    about = (identity.vendor, clean_label(identity.driver), clean_label(identity.pci_bus_id))
    slowed, health = state or ((), None)
    return (
        (gpus.GPU_INFO, labels + about, 1),
        (gpus.GPU_UP, labels, float(state is not None)),
        *((gpus.GPU_SLOWED, (*labels, why), float(holds)) for why, holds in slowed),
        *(_health_samples(labels, health) if health else ()),
    )


def _health_samples(labels: LabelValues, health: GpuHealth) -> list[Sample]:
    samples: list[Sample] = [
        (metric, labels, float(value))
        for name, metric in _OF_HEALTH.items()
        if (value := getattr(health, name)) is not None
    ]
    for name, metric in _OF_ERROR_COUNTS.items():
        if counts := getattr(health, name):
            samples.append((metric, (*labels, "corrected"), counts.corrected))
            samples.append((metric, (*labels, "uncorrected"), counts.uncorrected))
    return samples
