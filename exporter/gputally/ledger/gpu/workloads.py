"""Counts each workload's time on each GPU, up to a limit on how many have counters."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gputally.ledger.gpu.split import GpuPart
from gputally.ledger.store import MetricStore, Transaction
from gputally.series import LabelValues, clean_label, gpus
from gputally.sources.owners.model import Holder, Owner

RECOUNT_SECONDS = 30.0


class WorkloadPart(NamedTuple):
    """One workload's fractions of one card."""

    owner: Owner
    labels: LabelValues
    allocated: float
    used: float
    unmeasured: float


def workload_parts(card: LabelValues, parts: Sequence[GpuPart]) -> list[WorkloadPart]:
    """Add up a card's parts by holder."""
    sums: dict[Holder, list[float]] = {}
    for part in parts:
        own = sums.setdefault(part.holder, [0.0, 0.0, 0.0])
        own[0] += part.allocated
        own[1] += part.used or 0.0
        own[2] += part.allocated if part.used is None else 0.0
    return [
        WorkloadPart(owner, (*card, owner.kind, clean_label(owner.name), clean_label(workload)), *fractions)
        for (owner, workload), fractions in sums.items()
    ]


class WorkloadCounters:
    """A workload past the limit has none, and its time is in its owner's counters all the same."""

    def __init__(self, store: MetricStore, limit: int) -> None:
        self._store, self._limit = store, limit
        self._admitted = set(list(store.values(gpus.WORKLOAD_ALLOCATED))[:limit])
        self._counted_at = -math.inf

    def recount(self, now: float) -> None:
        """Make room by forgetting the workloads whose counters have expired."""
        if len(self._admitted) >= self._limit and abs(now - self._counted_at) >= RECOUNT_SECONDS:
            self._admitted.intersection_update(self._store.values(gpus.WORKLOAD_ALLOCATED))
            self._counted_at = now

    def add(self, transaction: Transaction, part: WorkloadPart, seconds: float) -> None:
        if len(self._admitted) < self._limit:
            self._admitted.add(part.labels)
        if part.labels in self._admitted:
            transaction.add(gpus.WORKLOAD_ALLOCATED, part.labels, part.allocated * seconds)
            transaction.add(gpus.WORKLOAD_USED, part.labels, part.used * seconds)
            transaction.add(gpus.WORKLOAD_UNMEASURED, part.labels, part.unmeasured * seconds)
