"""The GPU lines of `gputally check`: each card, its reader, the readings that it lacks, and who holds it."""

import time
from collections.abc import Iterator, Sequence

from gputally.collectors.gpu.holders import HolderCache
from gputally.collectors.gpu.sampler import CardState, Sampler
from gputally.common.findings import Finding, Level
from gputally.ledger.gpu.gauges import HolderTotal, holdings
from gputally.ledger.gpu.split import GpuPart, split
from gputally.sources.gpu.readings import GpuHealth, GpuReader, GpuReading
from gputally.sources.owners.directory import OwnerDirectory

# Several rounds, since some readings are differences and some names come from background lookups.
ROUNDS = 4
ROUND_SECONDS = 0.4

_BASES = {
    "reservation": "reserved, with no process",
    "both": "reserved",
    "activity": "no process is visible",
}


def describe(
    readers: Sequence[GpuReader], owners: OwnerDirectory, ignore: Sequence[str]
) -> Iterator[Finding]:
    """Sample the GPUs for a few rounds, and say what was found. It closes `readers` and `owners`."""
    sampler = Sampler(readers, ROUND_SECONDS, ignore)
    holder_cache = HolderCache(sampler, owners)
    try:
        rounds = 0
        while True:
            complete = len(sampler.sample()) == len(sampler.cards)
            holders, reservations = holder_cache.take()
            rounds += sampler.settled
            if sampler.settled and complete and (rounds >= ROUNDS or not sampler.cards):
                break
            time.sleep(ROUND_SECONDS)
        yield from sampler.summary()
        for uuid, card in sampler.cards.items():
            if card.reading and not card.failure:
                own = [reservation for reservation in reservations if reservation.gpu_uuid == uuid]
                yield _describe_card(card, card.reading, split(card.reading, holders, own))
        yield from sampler.failures(strict=True)
        for reader in readers:
            yield from (Finding(Level.WARNING, f"gpu ({reader.name})", hint) for hint in reader.hints())
        if sampler.cards:
            yield from owners.findings()
            yield from holder_cache.findings()
    finally:
        sampler.close()
        owners.close()


def _describe_card(card: CardState, reading: GpuReading, parts: Sequence[GpuPart]) -> Finding:
    identity = card.device.identity
    facts = [f"{identity.model} ({identity.uuid}) through {card.found_by.reader.name}"]
    if reading.instances:
        kind = "MIG" if identity.vendor == "nvidia" else "partitions"
        facts.append(f"{kind} {', '.join(instance.profile for instance in reading.instances)}")
    held = ", ".join(map(_describe_holding, holdings(parts)))
    facts.append(f"held by {held}" if held else "nobody is seen to hold it")
    lacking = _lacking(reading)
    facts.append(f"lacks {', '.join(lacking)}" if lacking else "has every reading")
    return Finding(Level.OK, f"GPU {identity.index}", "; ".join(facts))


def _describe_holding(holding: HolderTotal) -> str:
    (kind, name), workload = holding.holder
    memory = "" if holding.memory_bytes is None else f"{holding.memory_bytes >> 20} MiB"
    details = ", ".join(filter(None, (workload, memory, _BASES.get(holding.basis))))
    return (name if kind == "unknown" else f"{kind} {name}") + (f" ({details})" if details else "")


def _lacking(reading: GpuReading) -> list[str]:
    """The names of the readings that a card does not give."""
    health, processes = reading.health or GpuHealth(), reading.processes or ()
    activity = reading.instances[0] if reading.instances else reading
    readings = {
        "utilisation": reading.utilization,
        "processes": reading.processes,
        "each process's utilisation": None if any(each.utilization is None for each in processes) else True,
        "each process's memory": None
        if any(p.memory_bytes is None and not p.gone for p in processes)
        else True,
        "memory": reading.memory_used_bytes,
        "memory activity": reading.memory_activity,
        "temperature": reading.temperature_celsius,
        "power": reading.power_watts,
        "power limit": reading.power_limit_watts,
        "energy counter": reading.energy_joules,
        "clock": reading.sm_clock_hertz,
        "reasons for slowed clocks": reading.slowed or None,
        "fan": reading.fan_ratio,
        "encoder and decoder use": reading.encoder_utilization,
        "SM and tensor activity": activity.sm_activity,
        "ECC errors": health.ecc_errors,
        "remapped rows": health.remapped_rows or health.retired_pages,
        "PCIe link": health.pcie_width,
    }
    return [name for name, value in readings.items() if value is None]
