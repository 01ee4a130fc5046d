"""Discovers this host's GPUs, and reads each once a round, without waiting for a hung one."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence

from gputally.common.blocking import BlockingCall, run_in_turn
from gputally.common.errors import Failure, as_failure
from gputally.common.findings import Finding, Level
from gputally.ledger.gpu.counters import Observation
from gputally.ledger.gpu.split import has_no_usage_readings
from gputally.series import LINGER_SECONDS
from gputally.sources.gpu.readings import (
    GpuDevice,
    GpuIdentity,
    GpuReader,
    GpuReading,
    KernelChecked,
    LibraryMissing,
    NoCardReadable,
    XidSource,
)

HUNG_SECONDS = 2.5  # or half the interval, if that is longer
LONGEST_WAIT_SECONDS = 4.5  # for a round's reads; one that takes longer is counted in the next round
DISCOVERY_HUNG_SECONDS = 20.0  # a driver that is not kept loaded takes seconds to start on many cards
DISCOVERY_SECONDS = (10.0, 2.5)  # between discoveries: when all is well, and while something fails
FIRST_DISCOVERY_SECONDS = 2.2
SUSPEND_SECONDS = 0.5


DRIVER_HUNG = Failure("the driver does not answer", "see `dmesg`; it may need a reset or a reboot")
_UNLISTED = Failure("the driver no longer lists it", "see `dmesg`, or restart gputally if it was taken out")


class ReaderState:
    """A reader, its background calls and its current failure."""

    def __init__(self, reader: GpuReader) -> None:
        self.reader = reader
        self.discovery = BlockingCall(reader.discover)
        self.xids = BlockingCall(reader.xids) if isinstance(reader, XidSource) else None
        self.checked = reader if isinstance(reader, KernelChecked) else None
        self.failure: Failure | None = None
        self.answered = False
        self.has_unreadable_cards = False  # the kernel shows some, and it can read none


class CardState:
    """A discovered card, its background read and its latest result."""

    def __init__(self, state: ReaderState, device: GpuDevice) -> None:
        self.found_by, self.device = state, device
        self.read = BlockingCall(device.read)
        self.reading: GpuReading | None = None  # its latest, however old
        self.failure: Failure | None = None
        self.unlisted_at: float | None = None

    @property
    def works(self) -> bool:
        """Whether it answers, and any of it can be observed."""
        unseen = self.reading and self.reading.unseen
        return not self.failure and not (unseen and unseen.share >= 1)


class Sampler:
    """Reads all cards of all readers. Not thread-safe."""

    def __init__(self, readers: Sequence[GpuReader], interval: float, ignore: Sequence[str]) -> None:
        self.readers = [ReaderState(reader) for reader in readers]
        self.cards: dict[str, CardState] = {}  # by uuid
        self._ignore = ignore
        self._timeout = max(0.3, min(interval / 2, LONGEST_WAIT_SECONDS))
        self._hung_seconds = max(HUNG_SECONDS, interval / 2)
        self._discovered_at = -math.inf
        self._suspended = _seconds_suspended()

    @property
    def settled(self) -> bool:
        """Whether every reader's first discovery has ended, or has timed out."""
        return all(state.answered or state.failure for state in self.readers)

    def sample(self) -> list[Observation]:
        """Read every card once. One whose read is still running, and not yet hung, is left out."""
        self._discover()
        listed = [card for card in self.cards.values() if card.unlisted_at is None]
        xids = [state.xids for state in self.readers if state.xids and listed]
        run_in_turn((*(card.read for card in listed), *xids), self._timeout)
        return [each for card in self.cards.values() if (each := _observe(card, self._hung_seconds))]

    def xids(self) -> list[tuple[GpuIdentity, int]]:
        """The card and code of each XID error that the last `sample` found."""
        outcomes = [outcome for each in self.readers if each.xids and (outcome := each.xids.take())]
        return [
            (self.cards[uuid].device.identity, code)
            for outcome in outcomes
            for uuid, code in outcome.value or ()
            if uuid in self.cards
        ]

    def slept(self) -> bool:
        """Whether the machine was suspended since the previous call, which the monotonic clock hides."""
        before, self._suspended = self._suspended, _seconds_suspended()
        return self._suspended - before > SUSPEND_SECONDS

    def summary(self) -> Iterator[Finding]:
        """One finding that lists the GPU models, or says that there are none."""
        kinds = [(c.device.identity.model, c.found_by.reader.name) for c in self.cards.values() if c.reading]
        if kinds:
            found = [f"{kinds.count(kind)} x {kind[0]} through {kind[1]}" for kind in dict.fromkeys(kinds)]
            yield Finding(Level.OK, "gpu", ", ".join(found))
        elif not self.cards and self.settled and not any(state.failure for state in self.readers):
            yield Finding(Level.ABSENT, "gpu", "no GPU found")

    def failures(self, *, strict: bool = False) -> Iterator[Finding]:
        """A finding for each failing reader, and for each group of cards that fail alike.

        It is a failure where no card of a driver can be read, or with `strict`. Otherwise it is a warning.
        """
        for state in self.readers:
            cards = [card for card in self.cards.values() if card.found_by is state]
            # A library that fails on a host with none of its cards does not spoil another vendor's.
            judged = cards if cards or state.has_unreadable_cards else self.cards.values()
            level = Level.FAILED if strict or not any(card.works for card in judged) else Level.WARNING
            yield from _reader_failures(state, cards, level)
        blind = [
            card
            for card in self.cards.values()
            if not card.failure and card.reading and has_no_usage_readings(card.reading)
        ]
        if blind:
            text = "it shows no processes, utilisation or memory, so only its reserved time is observed"
            yield Finding(
                Level.WARNING, _named(blind), text, "run `gputally check gpu` to see what would add them"
            )

    def close(self) -> None:
        run_in_turn([BlockingCall(state.reader.close) for state in self.readers], HUNG_SECONDS)

    def _discover(self) -> None:
        now = time.monotonic()
        failing = any(each.failure for each in self.readers) or any(c.failure for c in self.cards.values())
        if now - self._discovered_at >= DISCOVERY_SECONDS[failing]:
            timeout = FIRST_DISCOVERY_SECONDS if self._discovered_at == -math.inf else self._timeout
            self._discovered_at = now
            run_in_turn([state.discovery for state in self.readers], timeout)
        for state in self.readers:
            if outcome := state.discovery.take():
                state.answered = True
                state.has_unreadable_cards = isinstance(outcome.error, NoCardReadable)
                missing = isinstance(outcome.error, LibraryMissing)
                state.failure = (
                    as_failure("a GPU's reader", outcome.error) if outcome.error and not missing else None
                )
                if not state.failure:
                    self._list(state, outcome.value or (), now)
            elif state.discovery.seconds_pending() > DISCOVERY_HUNG_SECONDS:
                state.failure = DRIVER_HUNG

    def _list(self, state: ReaderState, devices: Sequence[GpuDevice], now: float) -> None:
        """Bring `cards` up to date with the devices that one reader has just listed."""
        listed = {
            device.identity.uuid: device for device in devices if not device.identity.matches(self._ignore)
        }
        for uuid, card in list(self.cards.items()):
            if card.found_by is state and uuid not in listed:
                card.unlisted_at = now if card.unlisted_at is None else card.unlisted_at
                if card.reading is None or now - card.unlisted_at > LINGER_SECONDS:
                    del self.cards[uuid]
        for uuid, device in listed.items():
            known = self.cards.get(uuid)
            if known and known.device is device:
                known.unlisted_at = None
            elif known is None or known.found_by is state or known.unlisted_at is not None:
                # A card that another reader already has is skipped, so that it does not count twice.
                self.cards[uuid] = CardState(state, device)


def _reader_failures(state: ReaderState, cards: Sequence[CardState], level: Level) -> Iterator[Finding]:
    subject = f"gpu ({state.reader.name})"
    if state.failure:
        yield Finding.from_failure(level, subject, state.failure)
    if state.checked:
        yield from (Finding.from_failure(level, subject, each) for each in state.checked.unread())
    groups: dict[tuple[Level, str, str], list[CardState]] = {}
    for card in cards:
        if card.failure and str(card.failure) != str(state.failure):
            groups.setdefault((level, card.failure.cause, card.failure.fix), []).append(card)
        elif not card.failure and card.reading and (unseen := card.reading.unseen):
            groups.setdefault((Level.WARNING if card.works else level, unseen.cause, unseen.fix), []).append(
                card
            )
    for (severity, cause, fix), alike in groups.items():
        yield Finding(severity, _named(alike), cause, fix)


def _observe(card: CardState, hung_seconds: float) -> Observation | None:
    """Take the outcome of a card's read. None while it is running and not yet hung."""
    outcome = card.read.take()
    if card.unlisted_at is not None:
        card.failure = _UNLISTED
    elif outcome and outcome.error:
        card.failure = as_failure("a GPU's reader", outcome.error)
    elif (outcome.seconds if outcome else card.read.seconds_pending()) > hung_seconds:
        card.failure = DRIVER_HUNG  # a reading that took this long cannot be dated, so it is dropped
    elif outcome:
        card.failure, card.reading = None, outcome.value
        return Observation(card.device.identity, outcome.value, outcome.began)
    return Observation(card.device.identity, None, time.monotonic()) if card.failure else None


def _named(cards: Iterable[CardState]) -> str:
    """A subject for a finding on several cards, such as `GPU 0, 2 (nvidia)`."""
    indices: dict[str, list[str]] = {}
    for card in cards:
        indices.setdefault(card.device.identity.vendor, []).append(str(card.device.identity.index))
    return " and ".join(f"GPU {', '.join(numbers)} ({vendor})" for vendor, numbers in indices.items())


def _seconds_suspended() -> float:
    """The total time that the machine has been suspended since boot.

    The clocks are read again if this thread was paused between them, which would look like a suspend.
    """
    while True:
        before, since_boot, after = (
            time.monotonic(),
            time.clock_gettime(time.CLOCK_BOOTTIME),
            time.monotonic(),
        )
        if after - before < SUSPEND_SECONDS / 2:
            return since_boot - before
