"""Adds each round of GPU readings to the counters of time and energy, as in docs/reference/numbers.md."""

import datetime
import math
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

import msgspec

from gputally.config import Config
from gputally.ledger.gpu.activity import ActivityLedger
from gputally.ledger.gpu.gauges import card_samples, gpu_labels, holder_samples
from gputally.ledger.gpu.shares import ProcessShare
from gputally.ledger.gpu.split import OTHERS, GpuPart, deciding_fields, has_no_usage_readings, split
from gputally.ledger.gpu.workloads import WorkloadCounters, workload_parts
from gputally.ledger.store import MetricStore, Sample, Transaction
from gputally.series import LabelValues, clean_label, gpus
from gputally.sources.gpu.readings import GpuIdentity, GpuReading
from gputally.sources.owners.model import UNKNOWN, Holder, Owner, Reservation

_REPRICE_SECONDS = 60  # a rate may start at midnight
GAP_SLACK_SECONDS = 3.0  # readings further apart than two intervals and this have a gap between them
MAX_WATTS = 10_000.0  # an energy counter that grows faster has jumped
ENERGY_LAG_SECONDS = 10.0  # a vendor's tool refreshes its counter less often than we read it
OWNER_RECOUNT_SECONDS = 60.0


class Observation(NamedTuple):
    """One read of one card."""

    identity: GpuIdentity
    reading: GpuReading | None  # None for a card that does not answer
    at: float  # on a monotonic clock


class _Fractions(msgspec.Struct, gc=False):
    """A sum of parts, as fractions of the card."""

    allocated: float = 0.0
    used: float = 0.0
    unmeasured: float = 0.0

    def add(self, part: GpuPart) -> None:
        self.allocated += part.allocated
        if part.used is None:
            self.unmeasured += part.allocated
        else:
            self.used += part.used


class _CardSplit:
    """A card's parts, added up by owner and by pid. It is reused until the inputs in `facts` change."""

    def __init__(self, facts: object, labels: LabelValues, parts: Sequence[GpuPart]) -> None:
        self.facts, self.labels = facts, labels
        self.samples = holder_samples(labels, parts)
        self.workloads = workload_parts(labels, parts)
        self.owners: dict[Owner, _Fractions] = defaultdict(_Fractions)
        self.pids: dict[int, _Fractions] = defaultdict(_Fractions)
        total = _Fractions()
        for part in parts:
            total.add(part)
            self.owners[part.holder.owner].add(part)
            if part.pid is not None:
                self.pids[part.pid].add(part)
        allocated = min(total.allocated, 1.0)  # rounding must not make free or idle time negative
        self.total = _Fractions(allocated, min(total.used, allocated), min(total.unmeasured, allocated))


class _Previous(msgspec.Struct, gc=False):
    reading: GpuReading
    at: float
    holders: Mapping[int, Holder]
    division: _CardSplit


class GpuLedger:
    """Counts GPU time by card, by owner and by workload.

    The time between two readings counts as the later one shows it.
    """

    def __init__(
        self, store: MetricStore, config: Config, unix_time: Callable[[], float] = time.time
    ) -> None:
        self._store, self._report, self._unix_time = store, config.report, unix_time
        self._workloads = WorkloadCounters(store, config.owners.workload_limit)
        self._activity = ActivityLedger(store)
        self._longest_step = 2 * config.gpus.interval + GAP_SLACK_SECONDS
        self._owners = _OwnerLimit(store, config.owners.limit)
        self._previous: dict[str, _Previous] = {}
        self._priced_at: dict[str, float] = {}  # by GPU model

    def record(
        self,
        observations: Sequence[Observation],
        holders: Mapping[int, Holder],
        reservations: Sequence[Reservation] = (),
    ) -> list[ProcessShare]:
        """Count one round, and return each process's share of it.

        A card that is left out is only late: its next reading may still cover the time.
        """
        reserved: dict[str, list[Reservation]] = {}
        for reservation in reservations:
            reserved.setdefault(reservation.gpu_uuid, []).append(reservation)
        shares: list[ProcessShare] = []
        with self._store.transaction() as transaction:
            if observations:
                self._owners.recount(observations[0].at)
                self._workloads.recount(observations[0].at)
                self._activity.end_grace(transaction, observations[0].at)
            for identity, reading, at in observations:
                previous = self._previous.pop(identity.uuid, None)
                if previous and not 0 <= at - previous.at <= self._longest_step:
                    previous = None
                held: Sequence[Sample] = ()
                if reading:
                    division = _split_card(
                        identity, reading, previous, holders, reserved.get(identity.uuid, ())
                    )
                    self._previous[identity.uuid] = _Previous(reading, at, holders, division)
                    held = division.samples
                    seen = 1 - reading.unseen.share if reading.unseen else 1.0
                    if seen and (division.owners or not has_no_usage_readings(reading)):
                        seconds = at - previous.at if previous else 0.0
                        joules = _joules(previous.reading if previous else reading, reading, seconds)
                        shares += self._add(transaction, division, seconds, joules, seen)
                        held = division.samples + self._activity.record(
                            transaction,
                            division.labels[1],
                            held,
                            division.workloads,
                            seconds=seconds,
                            now=self._unix_time(),
                        )
                samples = partial(card_samples, identity, reading, held)
                self._store.set_lazy_gauges(f"gpu {identity.uuid}", samples, seconds=self._longest_step)
                if not 0 <= at - self._priced_at.get(identity.model, -math.inf) < _REPRICE_SECONDS:
                    self._show_price(identity.model, at)
        return shares

    def interrupt(self) -> None:
        """Leave the time since each card's last reading unobserved, as after a suspend."""
        self._previous.clear()

    def _add(
        self,
        transaction: Transaction,
        division: _CardSplit,
        seconds: float,
        joules: float | None,
        seen: float,
    ) -> list[ProcessShare]:
        """Add `seconds` of one card, of which the share `seen` could be read.

        Zeros are added too, so that related counters start and expire together.
        """
        labels, total = division.labels, division.total
        gpu, uuid, model = labels
        transaction.add(gpus.GPU_OBSERVED, labels, max(seen, total.allocated) * seconds)
        transaction.add(gpus.GPU_ALLOCATED, labels, total.allocated * seconds)
        transaction.add(gpus.GPU_USED, labels, total.used * seconds)
        transaction.add(gpus.GPU_UNMEASURED, labels, total.unmeasured * seconds)
        if joules is not None:
            transaction.add(gpus.GPU_ENERGY, labels, joules)
        for owner, part in division.owners.items():
            labels = (*self._owners.admit(owner), model)
            transaction.add(gpus.OWNER_ALLOCATED, labels, part.allocated * seconds)
            transaction.add(gpus.OWNER_USED, labels, part.used * seconds)
            transaction.add(gpus.OWNER_UNMEASURED, labels, part.unmeasured * seconds)
            if joules is not None:
                transaction.add(gpus.OWNER_ENERGY, labels, part.allocated * joules)
        for workload in division.workloads:
            if self._owners.admit(workload.owner) != OTHERS:
                self._workloads.add(transaction, workload, seconds)
        return [
            ProcessShare(
                pid,
                gpu,
                uuid,
                model,
                part.allocated * seconds,
                part.used * seconds,
                part.unmeasured * seconds,
                None if joules is None else part.allocated * joules,
            )
            for pid, part in division.pids.items()
        ]

    def _show_price(self, model: str, at: float) -> None:
        self._priced_at[model] = at
        today = datetime.datetime.fromtimestamp(self._unix_time(), ZoneInfo(self._report.timezone)).date()
        price = self._report.price_on_host(model, socket.gethostname(), today)
        labels = clean_label(model), clean_label(self._report.currency)
        self._store.set_gauges(f"price {model}", [] if price is None else [(gpus.GPU_PRICE, labels, price)])


class _OwnerLimit:
    """Limits how many owners have counters of their own. It reads the store, so it holds across restarts."""

    def __init__(self, store: MetricStore, limit: int) -> None:
        self._store, self._limit = store, limit
        self._admitted = self._in_store()
        self._counted_at = -math.inf

    def recount(self, now: float) -> None:
        """Make room by forgetting the owners whose counters have expired."""
        if len(self._admitted) >= self._limit and abs(now - self._counted_at) >= OWNER_RECOUNT_SECONDS:
            self._admitted, self._counted_at = self._in_store(), now

    def admit(self, owner: Owner) -> Owner:
        """The owner to label counters with: this one, or OTHERS past the limit."""
        if owner in self._admitted or owner == UNKNOWN:
            return owner
        owner = Owner(owner.kind, clean_label(owner.name))
        if len(self._admitted) < self._limit:
            self._admitted.add(owner)
        return owner if owner in self._admitted else OTHERS

    def _in_store(self) -> set[Owner]:
        return {Owner(*labels[:2]) for labels in self._store.values(gpus.OWNER_ALLOCATED)} - {UNKNOWN, OTHERS}


def _split_card(
    identity: GpuIdentity,
    reading: GpuReading,
    previous: _Previous | None,
    holders: Mapping[int, Holder],
    reservations: Sequence[Reservation],
) -> _CardSplit:
    """Split a card, or reuse the previous split if nothing that decides it has changed."""
    if previous and reading.processes != previous.reading.processes:
        reading, holders = _with_exited_processes(reading, previous, holders)
    named = [holders.get(process.pid) for process in reading.processes or ()]
    facts = identity, deciding_fields(reading), named, reservations
    if previous and previous.division.facts == facts:
        return previous.division
    return _CardSplit(facts, gpu_labels(identity), split(reading, holders, reservations))


def _with_exited_processes(
    reading: GpuReading, previous: _Previous, holders: Mapping[int, Holder]
) -> tuple[GpuReading, Mapping[int, Holder]]:
    """Add the processes that exited since the previous reading, with their holders.

    A job's last work shows in the reading after it exits, when its pid can no longer be looked up.
    """
    processes = reading.processes
    if processes is not None and all(process.display for process in processes):
        processes += tuple(
            msgspec.structs.replace(process, gone=True, utilization=None)
            for process in previous.reading.processes or ()
            if not process.display and not process.gone
        )
        reading = msgspec.structs.replace(reading, processes=processes)
    known = previous.holders
    gone = {each.pid: known[each.pid] for each in processes or () if each.gone and each.pid in known}
    return reading, {**holders, **gone} if gone else holders


def _joules(before: GpuReading, after: GpuReading, seconds: float) -> float | None:
    """The energy between two readings: from the driver's counter if it is valid, or else from power."""
    most = MAX_WATTS * (seconds + ENERGY_LAG_SECONDS)
    if before.energy_joules is not None and after.energy_joules:
        grown = after.energy_joules - before.energy_joules
        if 0 <= grown <= most:
            return grown
    watts = [w for w in (before.power_watts, after.power_watts) if w is not None and 0 <= w <= MAX_WATTS]
    return seconds * sum(watts) / len(watts) if watts else None
