"""Parses a DRM client's counters in /proc/PID/fdinfo/FD, and works out its utilisation from two readings."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

_LINE = re.compile(r"^drm-([a-z0-9_-]+):[ \t]*(.*?)[ \t]*$", re.MULTILINE)
_AMOUNT = re.compile(r"([0-9]{1,20})(?: ?(ns|KiB|MiB|GiB))?")
_UNITS = {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
_CARD_REGION = re.compile(r"(?:vram|local)[0-9]*")
_HOST_REGION = re.compile(r"gtt|system[0-9]*")
_COMPUTE_ENGINES = ("compute", "ccs")


class EngineTime(NamedTuple):
    """A client's cumulative time on one of the card's engines."""

    busy: int  # in nanoseconds, or in cycles where there is a total
    capacity: int = 1
    total: int | None = None


class DrmClient(NamedTuple):
    """One open handle on a card."""

    id: int | None  # shared by every copy of the descriptor; old kernels give none
    address: str
    engines: dict[str, EngineTime]
    card_bytes: int | None
    host_bytes: int | None  # in the host's memory, which is all that integrated graphics use

    @property
    def has_worked(self) -> bool:
        return any(engine.busy for engine in self.engines.values())

    @property
    def has_computed(self) -> bool:
        return any(self.engines[name].busy for name in _COMPUTE_ENGINES if name in self.engines)


def parse_fdinfo(text: str) -> DrmClient:
    fields = dict(_LINE.findall(text))
    amounts = {
        key: int(found[1]) * _UNITS.get(found[2], 1)
        for key, value in fields.items()
        if (found := _AMOUNT.fullmatch(value))
    }
    engines = {}
    for key, busy in amounts.items():
        kind, _, name = key.partition("-")
        capacity = amounts.get(f"engine-capacity-{name}") or 1
        if kind == "engine" and not name.startswith("capacity-"):
            engines[name] = EngineTime(busy, capacity)
        elif kind == "cycles" and f"total-cycles-{name}" in amounts:
            engines[name] = EngineTime(busy, capacity, amounts[f"total-cycles-{name}"])
    return DrmClient(
        amounts.get("client-id"),
        fields.get("pdev", "").lower(),
        engines,
        _memory(amounts, _CARD_REGION),
        _memory(amounts, _HOST_REGION),
    )


def _memory(amounts: dict[str, int], regions: re.Pattern[str]) -> int | None:
    for kind in ("resident-", "memory-", "total-"):  # `memory` is amdgpu's old name for the first
        found = [
            size
            for key, size in amounts.items()
            if key.startswith(kind) and regions.fullmatch(key[len(kind) :])
        ]
        if found:
            return sum(found)
    return None


def busy_shares(before: DrmClient | None, now: DrmClient, seconds: float) -> dict[str, float] | None:
    """The share of `seconds` for which a client kept each engine busy, or None if that is unknown."""
    if now.id is None or seconds <= 0:
        return None
    if before is None:
        return None if now.has_worked else {}
    shares = {}
    for name, engine in now.engines.items():
        old = before.engines.get(name, EngineTime(0))  # amdgpu lists an engine only once it has been used
        if engine.total is None:
            span = seconds * 1e9
        elif old.total is None or (span := engine.total - old.total) <= 0:
            return None
        shares[name] = min(1.0, max(0, engine.busy - old.busy) / span / engine.capacity)
    return shares


def never_backwards(before: DrmClient | None, now: DrmClient) -> DrmClient:
    """Keep each counter at its highest value.

    One may step back, and must not count again as it catches up.
    """
    if before is None:
        return now
    engines = {
        name: engine._replace(busy=max(engine.busy, before.engines.get(name, engine).busy))
        for name, engine in now.engines.items()
    }
    return now._replace(engines=engines)


def busiest_engine(shares: Iterable[dict[str, float] | None]) -> float | None:
    """The utilisation of several clients together, which is that of their busiest engine."""
    totals: dict[str, float] = defaultdict(float)
    for client in shares:
        if client is None:
            return None
        for name, share in client.items():
            totals[name] += share
    return min(1.0, max(totals.values(), default=0.0))
