"""The status page's view of each GPU and its holders, built from the current gauges."""

from collections.abc import Mapping
from typing import NamedTuple, cast

from gputally.ledger.gpu.activity import LastActive
from gputally.ledger.gpu.current import current_gpus
from gputally.ledger.store import Families
from gputally.series import LabelValues, Metric, gpus

# A holder that has worked within this time is between two bursts, and not idle.
IDLE_AFTER_SECONDS = 300
_UNITS = {"day": 86400, "hour": 3600, "minute": 60}


class HolderView(NamedTuple):
    kind: str
    owner: str
    workload: str
    reserved_only: bool
    memory: float | None
    utilization: float | None
    quiet_seconds: float | None  # since it last worked, or else took the GPU; None where use is unmeasured
    has_worked: bool

    @property
    def idle(self) -> bool:
        quiet = self.quiet_seconds
        return quiet is not None and (quiet >= IDLE_AFTER_SECONDS or not self.has_worked)

    @property
    def idle_for(self) -> str:
        """Such as `5 days`. Empty while it is too short to matter."""
        if self.quiet_seconds is None or self.quiet_seconds < IDLE_AFTER_SECONDS:
            return ""
        counts = ((int(self.quiet_seconds // seconds), unit) for unit, seconds in _UNITS.items())
        return next(f"{count} {unit}s" for count, unit in counts if count >= 2)


class GpuView(NamedTuple):
    number: str
    model: str
    up: bool
    utilization: float | None
    memory: float | None
    capacity: float | None
    celsius: float | None
    watts: float | None
    troubles: list[str]
    holders: list[HolderView]

    @property
    def idle(self) -> bool:
        """Held, and by nobody who has worked lately. Unlike `state`, it does not change with each burst."""
        return bool(self.holders) and all(holder.idle for holder in self.holders)

    @property
    def state(self) -> str:
        """The word for the GPU's badge."""
        if not self.up:
            return "down"
        if not self.holders:
            return "unknown" if self.utilization is None and self.memory is None else "free"
        if self.utilization is None:
            return "unmeasured"
        return "used" if self.utilization >= 0.005 else "idle"


def gpu_views(gauges: Families, activity: Mapping[LabelValues, LastActive], now: float) -> list[GpuView]:
    def value(metric: Metric, labels: LabelValues) -> float | None:
        return cast(float | None, gauges.get(metric, {}).get(labels))

    holders: dict[LabelValues, list[HolderView]] = {}
    for labels in sorted(gauges.get(gpus.HOLDER_INFO, {})):
        kind, owner, workload, basis = labels[3:]
        figures = value(gpus.HOLDER_MEMORY, labels[:-1]), value(gpus.HOLDER_UTILIZATION, labels[:-1])
        last = None if figures[1] is None else activity.get(labels[:-1])
        quiet, has_worked = (now - last.at, last.worked) if last else (None, False)
        holders.setdefault(labels[:3], []).append(
            HolderView(kind, owner, workload, basis == "reservation", *figures, quiet, has_worked)
        )
    troubles, sliced = _troubles(gauges), _sliced_utilization(gauges)
    return [
        GpuView(
            number=card.labels[0],
            model=card.name,
            up=bool(card.read(gpus.GPU_UP)),
            utilization=sliced.get(card.labels, card.read(gpus.GPU_UTILIZATION)),
            memory=card.read(gpus.GPU_MEMORY_USED),
            capacity=card.read(gpus.GPU_MEMORY_CAPACITY),
            celsius=card.read(gpus.GPU_TEMPERATURE),
            watts=card.read(gpus.GPU_POWER),
            troubles=troubles.get(card.labels, []),
            holders=holders.get(card.labels, []),
        )
        for card in current_gpus(gauges)
    ]


def _troubles(gauges: Families) -> dict[LabelValues, list[str]]:
    """The health warnings to show for each GPU."""
    found: dict[LabelValues, list[str]] = {}
    for metric, wording, only in (
        (gpus.GPU_XID_LAST_SEEN, "XID {}", None),
        (gpus.GPU_ECC_ERRORS, "{} memory errors", ("uncorrected",)),
        (gpus.GPU_SLOWED, "{} slowdown", ("thermal", "hardware")),
    ):
        for labels, amount in gauges.get(metric, {}).items():
            if amount and (only is None or labels[3] in only):
                found.setdefault(labels[:3], []).append(wording.format(labels[3]))
    return found


def _sliced_utilization(gauges: Families) -> dict[LabelValues, float]:
    """Each MIG card's utilisation, summed from its instances, since it has no figure of its own."""
    found: dict[LabelValues, float] = {}
    for labels, used in gauges.get(gpus.MIG_UTILIZATION, {}).items():
        weight = gauges.get(gpus.MIG_WEIGHT, {}).get(labels, 0.0)
        found[labels[:3]] = found.get(labels[:3], 0.0) + cast(float, used) * cast(float, weight)
    return found
