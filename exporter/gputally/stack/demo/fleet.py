"""The demo's sixteen GPUs, their holders, and one card that is failing."""

from collections.abc import Callable, Iterator, Mapping
from random import uniform
from typing import NamedTuple

from gputally.ledger.gpu.counters import Observation
from gputally.sources.gpu.readings import (
    ErrorCounts,
    GpuHealth,
    GpuIdentity,
    GpuInstance,
    GpuProcess,
    GpuReading,
)
from gputally.sources.owners.model import Holder, Owner, Reservation
from gputally.stack.demo.serving import BACKENDS
from gputally.stack.demo.story import Moment

GIB = 1 << 30
PRICES = {"H100": 2.5, "A100": 1.4, "L40S": 0.9}
TEAMS = {
    "research": ["ml-*", "notebooks"],
    "inference": ["chat", "llama-server.service"],
    "data": ["batch", "analytics"],
    "platform": ["ci", "render-*"],
}


class SimulatedCard(NamedTuple):
    identity: GpuIdentity
    memory_bytes: int
    watts: float
    hertz: float


def _card(index: int, model: str, gib: int, watts: float, hertz: float) -> SimulatedCard:
    identity = GpuIdentity(
        index=index,
        uuid=f"GPU-simulated-{index:02}",
        model=f"Simulated {model}",
        vendor="nvidia",
        driver="simulated",
        pci_bus_id=f"00000000:{0x10 + 8 * index:02X}:00.0",
    )
    return SimulatedCard(identity, gib * GIB, watts, hertz)


CARDS = (
    *(_card(index, "H100", 80, 700, 1.98e9) for index in range(8)),
    *(_card(index, "A100", 40, 400, 1.41e9) for index in range(8, 12)),
    *(_card(index, "L40S", 48, 350, 2.52e9) for index in range(12, 16)),
)
FAILING, SLICED = CARDS[10], CARDS[11]
# An A100 gives no utilisation under MIG, so this card's time is unmeasured.
SLICES = (
    GpuInstance(uuid="MIG-simulated-1", instance_id=1, profile="4g.20gb", weight=4 / 7),
    GpuInstance(uuid="MIG-simulated-2", instance_id=2, profile="3g.20gb", weight=3 / 7),
)
OFF_THE_BUS = (-32.0, -28.0)  # hours
FIRST_BAD_MEMORY = -73.0
BAD_MEMORY_EVERY = 12.0
HEALTHY = GpuHealth(ecc_errors=ErrorCounts(0, 0), repair_pending=False, repair_failed=False)

Use = Callable[[Moment], float | None]  # the utilisation that a workload causes; None while it is away


class SimulatedWorkload(NamedTuple):
    holder: Holder
    gpus: tuple[int, ...]
    memory: float  # of each card
    use: Use
    instance: str | None = None
    unused_gpus: tuple[int, ...] = ()  # held, and never worked on


def _held(kind: str, owner: str, workload: str) -> Holder:
    return Holder(Owner(kind, owner), workload)


def _shifts(name: str, hours: float, *, present: float, low: float, high: float) -> Use:
    """A workload that runs in the share `present` of its shifts, and in the one in which the demo starts."""

    def use(now: Moment) -> float | None:
        if now.shift(hours) and now.luck(name, hours) > present:
            return None
        return low + (high - low) * now.luck(f"{name} use", hours)

    return use


def _forgotten(now: Moment) -> float | None:
    """A notebook that worked for three hours five days ago, and has held its GPU since."""
    return None if now.hours <= -123 else 0.6 if now.hours <= -120 else 0.0


def _office_hours(now: Moment) -> float | None:
    return now.luck("office", 0.5) ** 1.5 if now.daytime() > 0.45 else None


WORKLOADS = (
    SimulatedWorkload(
        _held("kubernetes", "ml-train", "pretrain-0"),
        (0, 1, 2, 3),
        0.9,
        _shifts("pretrain", 5, present=0.88, low=0.88, high=0.97),
    ),
    SimulatedWorkload(
        _held("kubernetes", "ml-finetune", "sweep-0"),
        (4,),
        0.6,
        _shifts("sweep", 3, present=0.75, low=0.35, high=0.8),
    ),
    SimulatedWorkload(
        _held("kubernetes", "ml-finetune", "score-small"),
        (5,),
        0.08,
        _shifts("score", 3, present=0.3, low=0.08, high=0.16),
    ),
    SimulatedWorkload(_held("kubernetes", "notebooks", "jupyter-scratch"), (8,), 0.7, _forgotten),
    SimulatedWorkload(_held("kubernetes", "notebooks", "jupyter-plots"), (9,), 0.2, _office_hours),
    SimulatedWorkload(
        _held("slurm", "batch", "embed"), (10,), 0.5, _shifts("embed", 4, present=0.7, low=0.6, high=0.9)
    ),
    SimulatedWorkload(_held("slurm", "analytics", "forecast"), (11,), 0.3, lambda _: 0.5, SLICES[0].uuid),
    SimulatedWorkload(_held("slurm", "analytics", "classify"), (11,), 0.2, _office_hours, SLICES[1].uuid),
    SimulatedWorkload(
        _held("container", "render-farm", "blender"),
        (13, 15),
        0.4,
        _shifts("render", 2, present=0.45, low=0.7, high=0.95),
        unused_gpus=(15,),
    ),
    SimulatedWorkload(
        _held("kubernetes", "ci", "gpu-tests"), (14,), 0.1, _shifts("ci", 1, present=0.4, low=0.05, high=0.3)
    ),
    *(SimulatedWorkload(each.holder, (each.gpu,), 0.88, each.load) for each in BACKENDS),
)


HOLDERS: Mapping[int, Holder] = {pid: workload.holder for pid, workload in enumerate(WORKLOADS, 1000)}
PIDS = {holder: pid for pid, holder in HOLDERS.items()}


def read_fleet(now: Moment) -> tuple[list[Observation], list[Reservation]]:
    processes: list[list[GpuProcess]] = [[] for _ in CARDS]
    reservations = []
    for pid, workload in zip(HOLDERS, WORKLOADS, strict=True):
        if (use := workload.use(now)) is None:
            continue
        for gpu in workload.gpus:
            work = 0.0 if gpu in workload.unused_gpus else min(1.0, use * uniform(0.96, 1.04))
            process = GpuProcess(
                pid=pid,
                memory_bytes=round(workload.memory * CARDS[gpu].memory_bytes),
                utilization=None if workload.instance else work,
                instance=workload.instance,
            )
            processes[gpu].append(process)
            if workload.holder.owner.kind in ("kubernetes", "slurm"):
                reservations.append(Reservation(workload.holder, CARDS[gpu].identity.uuid, workload.instance))
    readings = (_reading(card, held, now) for card, held in zip(CARDS, processes, strict=True))
    observations = [
        Observation(card.identity, each, now.unix) for card, each in zip(CARDS, readings, strict=True)
    ]
    return observations, reservations


def xid_errors(before: Moment, now: Moment) -> Iterator[tuple[GpuIdentity, int]]:
    if _bad_memory(now) > _bad_memory(before):
        yield FAILING.identity, 48
    if before.hours <= OFF_THE_BUS[0] < now.hours:
        yield FAILING.identity, 79


def _bad_memory(now: Moment) -> int:
    """How many errors the failing card could not correct."""
    return max(0, int((now.hours - FIRST_BAD_MEMORY) // BAD_MEMORY_EVERY) + 1)


def _reading(card: SimulatedCard, processes: list[GpuProcess], now: Moment) -> GpuReading | None:
    if card is FAILING and OFF_THE_BUS[0] < now.hours <= OFF_THE_BUS[1]:
        return None
    errors = _bad_memory(now) if card is FAILING else 0
    work = sum(0.3 if process.utilization is None else process.utilization for process in processes)
    celsius = 31 + (42 + 3 * min(errors, 8)) * work + uniform(0, 2)
    hot = celsius > 83
    return GpuReading(
        utilization=None if card is SLICED else work,
        memory_used_bytes=sum(process.memory_bytes or 0 for process in processes),
        memory_capacity_bytes=card.memory_bytes,
        temperature_celsius=round(celsius),
        power_watts=round(card.watts * (0.11 + 0.84 * work), 1),
        power_limit_watts=card.watts,
        sm_clock_hertz=card.hertz * (0.6 if hot else 1 if processes else 0.15),
        processes=tuple(processes),
        instances=SLICES if card is SLICED else (),
        slowed=(("thermal", hot),),
        health=_failing(now) if card is FAILING else HEALTHY,
    )


def _failing(now: Moment) -> GpuHealth:
    """The failing card's health. Corrected errors begin two days before the others, and accelerate."""
    corrected, uncorrected = int(max(0, now.hours - FIRST_BAD_MEMORY + 48) ** 3 / 20), _bad_memory(now)
    return GpuHealth(
        ecc_errors=ErrorCounts(corrected, uncorrected), repair_pending=uncorrected > 0, repair_failed=False
    )
