"""Finds this host's GPUs through its readers, and reads them all once a round."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from gputally.common.blocking import BlockingCall, run_in_turn
from gputally.errors import Failure, as_failure
from gputally.findings import Finding, Level
from gputally.ledger.gpu.counters import Observation
from gputally.ledger.gpu.split import has_no_usage_readings
from gputally.series import LINGER_SECONDS
from gputally.sources.gpu.readings import (
    GpuDevice,
    GpuIdentity,
    GpuReader,
    GpuReading,
    LibraryMissing,
    XidSource,
)

HUNG_SECONDS = 2.5
DISCOVERY_HUNG_SECONDS = 20.0  # a driver that is not kept loaded takes seconds to start on many cards
DISCOVERY_SECONDS = (10.0, 2.5)  # between two searches for cards: when all is well, and when not
FIRST_DISCOVERY_SECONDS = 2.2
SUSPEND_SECONDS = 0.5


_HUNG = Failure("the driver does not answer", "see `dmesg`; it may need a reset or a reboot")
_UNLISTED = Failure("the driver no longer lists it", "see `dmesg`, or restart gputally if it was taken out")


class ReaderState:
    """A reader, and how it stands."""

    def __init__(self, reader: GpuReader) -> None:
        self.reader = reader
        self.discovery = BlockingCall(reader.discover)
        self.xids = BlockingCall(reader.xids) if isinstance(reader, XidSource) else None
        self.failure: Failure | None = None
        self.answered = False


class CardState:
    def __init__(self, source: ReaderState, device: GpuDevice) -> None:
        self.source, self.device = source, device
        self.read = BlockingCall(device.read)
        self.reading: GpuReading | None = None  # its last, however old
        self.failure: Failure | None = None
        self.unlisted_at: float | None = None


class Sampler:
    def __init__(self, readers: Sequence[GpuReader], interval: float, ignore: Sequence[str]) -> None:
        self.readers = [ReaderState(reader) for reader in readers]
        self.cards: dict[str, CardState] = {}  # by uuid
        self._ignore = ignore
        self._timeout = max(0.3, min(interval / 2, HUNG_SECONDS))
        self._discovered_at = -math.inf
        self._suspended = _seconds_suspended()

    @property
    def settled(self) -> bool:
        """Has every reader said what it has, or failed to?"""
        return all(source.answered or source.failure for source in self.readers)

    def sample(self) -> list[Observation]:
        """A card whose read is slow, and not yet hung, is left out."""
        self._discover()
        listed = [card for card in self.cards.values() if card.unlisted_at is None]
        xids = [source.xids for source in self.readers if source.xids and listed]
        run_in_turn((*(card.read for card in listed), *xids), self._timeout)
        return [observation for card in self.cards.values() if (observation := _observe(card))]

    def xids(self) -> list[tuple[GpuIdentity, int]]:
        outcomes = [outcome for each in self.readers if each.xids and (outcome := each.xids.take())]
        return [
            (self.cards[uuid].device.identity, code)
            for outcome in outcomes
            for uuid, code in outcome.value or ()
            if uuid in self.cards
        ]

    def slept(self) -> bool:
        """Was the machine suspended since the previous call? The monotonic clock stands still meanwhile."""
        before, self._suspended = self._suspended, _seconds_suspended()
        return self._suspended - before > SUSPEND_SECONDS

    def summary(self) -> Iterator[Finding]:
        kinds = [(c.device.identity.model, c.source.reader.name) for c in self.cards.values() if c.reading]
        if kinds:
            found = [f"{kinds.count(kind)} x {kind[0]} through {kind[1]}" for kind in dict.fromkeys(kinds)]
            yield Finding(Level.OK, "gpu", ", ".join(found))
        elif not self.cards and self.settled and not any(source.failure for source in self.readers):
            yield Finding(Level.ABSENT, "gpu", "no GPU found")

    def failures(self, level: Level) -> Iterator[Finding]:
        for source in self.readers:
            if source.failure:
                yield Finding.from_failure(level, f"gpu ({source.reader.name})", source.failure)
        down: dict[tuple[str, str], list[CardState]] = {}
        blind = []
        for card in self.cards.values():
            if card.failure and str(card.failure) != str(card.source.failure):
                down.setdefault((card.failure.cause, card.failure.fix), []).append(card)
            elif not card.failure and card.reading and has_no_usage_readings(card.reading):
                blind.append(card)
        for (cause, fix), cards in down.items():
            yield Finding(level, _named(cards), cause, fix)
        if blind:
            text = "it shows no processes, utilisation or memory, so only its reserved time is observed"
            yield Finding(
                Level.WARNING, _named(blind), text, "see what `gputally check gpu` says would add them"
            )

    def close(self) -> None:
        run_in_turn([BlockingCall(source.reader.close) for source in self.readers], HUNG_SECONDS)

    def _discover(self) -> None:
        now = time.monotonic()
        failing = any(each.failure for each in self.readers) or any(c.failure for c in self.cards.values())
        if now - self._discovered_at >= DISCOVERY_SECONDS[failing]:
            timeout = FIRST_DISCOVERY_SECONDS if self._discovered_at == -math.inf else self._timeout
            self._discovered_at = now
            run_in_turn([source.discovery for source in self.readers], timeout)
        for source in self.readers:
            if outcome := source.discovery.take():
                source.answered = True
                missing = isinstance(outcome.error, LibraryMissing)
                source.failure = (
                    as_failure("a GPU's reader", outcome.error) if outcome.error and not missing else None
                )
                if not source.failure:
                    self._list(source, outcome.value or (), now)
            elif source.discovery.seconds_pending() > DISCOVERY_HUNG_SECONDS:
                source.failure = _HUNG

    def _list(self, source: ReaderState, devices: Sequence[GpuDevice], now: float) -> None:
        listed = {
            device.identity.uuid: device for device in devices if not _matches(device.identity, self._ignore)
        }
        for uuid, card in list(self.cards.items()):
            if card.source is source and uuid not in listed:
                card.unlisted_at = now if card.unlisted_at is None else card.unlisted_at
                if card.reading is None or now - card.unlisted_at > LINGER_SECONDS:
                    del self.cards[uuid]
        for uuid, device in listed.items():
            known = self.cards.get(uuid)
            if known and known.device is device:
                known.unlisted_at = None
            elif known is None or known.source is source or known.unlisted_at is not None:
                # Otherwise another reader has it, and it must not count twice.
                self.cards[uuid] = CardState(source, device)


def _matches(identity: GpuIdentity, patterns: Sequence[str]) -> bool:
    names = (identity.vendor, identity.model, identity.uuid)
    # Brackets stay text: models have names like "Navi 22 [Radeon RX 6700]".
    return any(
        fnmatchcase(name.lower(), each.lower().replace("[", "[[]")) for each in patterns for name in names
    )


def _observe(card: CardState) -> Observation | None:
    outcome = card.read.take()
    if card.unlisted_at is not None:
        card.failure = _UNLISTED
    elif outcome and outcome.error:
        card.failure = as_failure("a GPU's reader", outcome.error)
    elif (outcome.seconds if outcome else card.read.seconds_pending()) > HUNG_SECONDS:
        card.failure = _HUNG  # what a hung call returns at last belongs to no one instant
    elif outcome:
        card.failure, card.reading = None, outcome.value
        return Observation(card.device.identity, outcome.value, outcome.began)
    return Observation(card.device.identity, None, time.monotonic()) if card.failure else None


def _named(cards: Iterable[CardState]) -> str:
    """Such as `GPU 0, 2 (nvidia)`."""
    indices: dict[str, list[str]] = {}
    for card in cards:
        indices.setdefault(card.device.identity.vendor, []).append(str(card.device.identity.index))
    return " and ".join(f"GPU {', '.join(numbers)} ({vendor})" for vendor, numbers in indices.items())


def _seconds_suspended() -> float:
    """In all, since boot. A pause of ours between the two clocks must not pass for sleep."""
    while True:
        before, since_boot, after = (
            time.monotonic(),
            time.clock_gettime(time.CLOCK_BOOTTIME),
            time.monotonic(),
        )
        if after - before < SUSPEND_SECONDS / 2:
            return since_boot - before
