"""The GPU ledger: readings in, counters and gauges out. docs/numbers.md gives its rules."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from gputally.config import Config
from gputally.ledger.book import Book, Entry
from gputally.ledger.gpu_gauges import card_samples, gpu_labels
from gputally.ledger.gpu_split import OTHERS, Part, is_blind, split
from gputally.ledger.shares import ProcessShare
from gputally.series import Labels, clean_label, gpus
from gputally.sources.gpu.readings import GpuIdentity, GpuReading
from gputally.sources.owners.model import UNKNOWN, Holder, Owner, Reservation

GAP_SLACK_SECONDS = 3.0  # readings further apart than two intervals and this have a gap between them
MAX_WATTS = 10_000.0  # an energy counter that grows faster has jumped
ENERGY_LAG_SECONDS = 10.0  # a vendor's tool refreshes its counter less often than we read it
OWNER_RECOUNT_SECONDS = 60.0


class Observation(NamedTuple):
    identity: GpuIdentity
    reading: GpuReading | None  # None for a card that does not answer
    at: float  # on a monotonic clock


class _Previous(NamedTuple):
    reading: GpuReading
    at: float
    holders: Mapping[int, Holder]


class GpuLedger:
    """The time between two readings of a card is booked as the later one shows it."""

    def __init__(self, book: Book, config: Config) -> None:
        self._book, self._report = book, config.report
        self._longest_step = 2 * config.gpus.interval + GAP_SLACK_SECONDS
        self._owners = _OwnerCap(book, config.owners.limit)
        self._previous: dict[str, _Previous] = {}
        self._models: set[str] = set()

    def record(
        self,
        observations: Sequence[Observation],
        holders: Mapping[int, Holder],
        reservations: Sequence[Reservation] = (),
    ) -> list[ProcessShare]:
        """Book one round. A card that is left out is late, and its next reading may still cover the time."""
        booked: dict[str, list[Reservation]] = {}
        for reservation in reservations:
            booked.setdefault(reservation.gpu_uuid, []).append(reservation)
        if observations:
            self._owners.recount(observations[0].at)
        shares: list[ProcessShare] = []
        with self._book.entry() as entry:
            owed: dict[tuple[Owner, str], _Amounts] = {}
            for identity, reading, at in observations:
                previous = self._previous.pop(identity.uuid, None)
                parts: Sequence[Part] = ()
                if reading:
                    self._previous[identity.uuid] = _Previous(reading, at, holders)
                    if previous and not 0 <= at - previous.at <= self._longest_step:
                        previous = None
                    parts = _split(reading, previous, holders, booked.get(identity.uuid, ()))
                    if parts or not is_blind(reading):
                        seconds = at - previous.at if previous else 0.0
                        joules = _joules(previous.reading if previous else reading, reading, seconds)
                        labels = gpu_labels(identity)
                        _add_card(entry, labels, parts, seconds, joules)
                        self._owe(owed, labels[2], parts, seconds, joules)
                        shares += _process_shares(labels, parts, seconds, joules)
                samples = card_samples(identity, reading, parts)
                self._book.show(f"gpu {identity.uuid}", samples, seconds=self._longest_step)
                self._show_price(identity)
            for (owner, model), amounts in owed.items():
                _add_owner(entry, (*owner, model), amounts)
        return shares

    def interrupt(self) -> None:
        """The time since each card's last reading is not observed, as after a suspend."""
        self._previous.clear()

    def _owe(
        self,
        owed: dict[tuple[Owner, str], "_Amounts"],
        model: str,
        parts: Sequence[Part],
        seconds: float,
        joules: float | None,
    ) -> None:
        for part in parts:
            key = self._owners.admit(part.holder.owner), model
            if (amounts := owed.get(key)) is None:
                amounts = owed[key] = _Amounts()
            amounts.add(part, seconds, joules)

    def _show_price(self, identity: GpuIdentity) -> None:
        if identity.model not in self._models:
            self._models.add(identity.model)
            if (price := self._report.price_of(identity.model)) is not None:
                labels = clean_label(identity.model), clean_label(self._report.currency)
                self._book.show(f"price {identity.model}", [(gpus.GPU_PRICE, labels, price)])


class _Amounts(msgspec.Struct, gc=False):
    allocated: float = 0.0
    used: float = 0.0
    unmeasured: float = 0.0
    joules: float | None = None

    def add(self, part: Part, seconds: float, joules: float | None) -> None:
        self.allocated += part.allocated * seconds
        if part.used is None:
            self.unmeasured += part.allocated * seconds
        else:
            self.used += part.used * seconds
        if joules is not None:
            self.joules = (self.joules or 0.0) + part.allocated * joules


class _OwnerCap:
    """Who has counters of their own. The book is the truth, so the cap holds across restarts."""

    def __init__(self, book: Book, limit: int) -> None:
        self._book, self._limit = book, limit
        self._admitted = self._in_book()
        self._counted_at = -math.inf

    def recount(self, now: float) -> None:
        """Owners whose counters have expired make room."""
        if len(self._admitted) >= self._limit and abs(now - self._counted_at) >= OWNER_RECOUNT_SECONDS:
            self._admitted, self._counted_at = self._in_book(), now

    def admit(self, owner: Owner) -> Owner:
        if owner in self._admitted or owner == UNKNOWN:
            return owner
        owner = Owner(owner.kind, clean_label(owner.name))
        if len(self._admitted) < self._limit:
            self._admitted.add(owner)
        return owner if owner in self._admitted else OTHERS

    def _in_book(self) -> set[Owner]:
        return {Owner(*labels[:2]) for labels in self._book.values(gpus.OWNER_ALLOCATED)} - {UNKNOWN, OTHERS}


def _split(
    reading: GpuReading,
    previous: _Previous | None,
    holders: Mapping[int, Holder],
    reservations: Sequence[Reservation],
) -> list[Part]:
    """A job's last work shows in the reading after it has left, when its pid can no longer be looked up."""
    if previous:
        processes = reading.processes
        if processes is not None and all(process.display for process in processes):
            left = tuple(
                msgspec.structs.replace(process, gone=True, utilization=None)
                for process in previous.reading.processes or ()
                if not process.display and not process.gone
            )
            if left:
                processes += left
                reading = msgspec.structs.replace(reading, processes=processes)
        known = previous.holders
        if gone := {each.pid: known[each.pid] for each in processes or () if each.gone and each.pid in known}:
            holders = {**holders, **gone}
    return split(reading, holders, reservations)


def _joules(before: GpuReading, after: GpuReading, seconds: float) -> float | None:
    """From the driver's counter, or from power where that is missing, has reset or has jumped."""
    most = MAX_WATTS * (seconds + ENERGY_LAG_SECONDS)
    if before.energy_joules is not None and after.energy_joules:
        grown = after.energy_joules - before.energy_joules
        if 0 <= grown <= most:
            return grown
    watts = [w for w in (before.power_watts, after.power_watts) if w is not None and 0 <= w <= MAX_WATTS]
    return seconds * sum(watts) / len(watts) if watts else None


def _add_card(
    entry: Entry, labels: Labels, parts: Sequence[Part], seconds: float, joules: float | None
) -> None:
    total = _Amounts()
    for part in parts:
        total.add(part, seconds, None)
    allocated = min(total.allocated, seconds)  # rounding must not make free time negative
    entry.add(gpus.GPU_OBSERVED, labels, seconds)
    entry.add(gpus.GPU_ALLOCATED, labels, allocated)
    entry.add(gpus.GPU_USED, labels, min(total.used, allocated))
    entry.add(gpus.GPU_UNMEASURED, labels, min(total.unmeasured, allocated))
    if joules is not None:
        entry.add(gpus.GPU_ENERGY, labels, joules)


def _add_owner(entry: Entry, labels: Labels, amounts: _Amounts) -> None:
    """Zeros too, so that an owner's counters start together and expire together."""
    entry.add(gpus.OWNER_ALLOCATED, labels, amounts.allocated)
    entry.add(gpus.OWNER_USED, labels, amounts.used)
    entry.add(gpus.OWNER_UNMEASURED, labels, amounts.unmeasured)
    if amounts.joules is not None:
        entry.add(gpus.OWNER_ENERGY, labels, amounts.joules)


def _process_shares(
    labels: Labels, parts: Sequence[Part], seconds: float, joules: float | None
) -> list[ProcessShare]:
    by_pid: dict[int, _Amounts] = {}
    for part in parts:
        if part.pid is not None:
            by_pid.setdefault(part.pid, _Amounts()).add(part, seconds, joules)
    gpu, uuid, model = labels
    return [
        ProcessShare(pid, gpu, uuid, model, each.allocated, each.used, each.unmeasured, each.joules)
        for pid, each in by_pid.items()
    ]
