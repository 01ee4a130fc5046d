"""The NVML session: opens the cards, collects XID errors, and starts again after the driver is reloaded."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import pynvml

from gputally.common.blocking import BlockingCall, run_together
from gputally.common.errors import Failure, as_failure
from gputally.sources.gpu.nvml.calls import Caller, Handle, unavailable
from gputally.sources.gpu.nvml.card import NvmlCard
from gputally.sources.gpu.readings import GpuIdentity

MAX_GPUS = 256
MAX_XIDS_AT_ONCE = 1000  # the rest wait in the driver for the next call
OPEN_TIMEOUT_SECONDS = 2.0


class Driver:
    def __init__(self, clock: Callable[[], float], procfs: Path | None = None) -> None:
        self._clock, self._procfs = clock, procfs
        self._started = False
        self._cards: dict[str, NvmlCard] = {}  # by uuid
        self._slots: dict[int, NvmlCard | None] = {}  # by index; None for one that we may not open
        self._count = 0
        self._unidentified: dict[int, NvmlCard] = {}
        self._opening: dict[int, BlockingCall[None]] = {}
        self._events: Handle = None
        self._events_lock = threading.RLock()
        self._watched: dict[int | None, str] = {}  # each uuid, by its handle's address
        self._xids: list[tuple[str, int]] = []

    def discover(self) -> Sequence[NvmlCard]:
        """Every card that we may open, including those that are down. Raises Failure."""
        # Restart NVML only when no card works: with one card lost, a restart can fail for the others too.
        if self._started and all(card is None or card.failure for card in list(self._slots.values())):
            self.close()
        try:
            if not self._started:
                self._start()
            count = min(pynvml.nvmlDeviceGetCount(), MAX_GPUS)
        except pynvml.NVMLError as error:
            raise unavailable(error) from None
        if count != self._count:  # the indices have moved
            self._count, self._slots = count, {}
        self._open_cards()
        slots = self._slots
        earlier = {card.identity.index: card for card in list(self._cards.values()) if card.failure}
        found = (
            slots[index] if index in slots else earlier.get(index) or self._placeholder(index)
            for index in range(count)
        )
        return list(dict.fromkeys(card for card in found if card))

    def xids(self) -> Sequence[tuple[str, int]]:
        with self._events_lock:
            self._drain_events()
            xids, self._xids = self._xids, []
        return xids

    def hints(self) -> Sequence[str]:
        slots = list(self._slots.items())
        hints = dict.fromkeys(hint for _, card in slots if card for hint in card.hints)
        if closed := ", ".join(str(index) for index, card in sorted(slots) if card is None):
            hints[f"access to all of /dev/nvidia* would add GPU {closed}"] = None
        return list(hints)

    def close(self) -> None:
        """Shut NVML down, unless a call is stuck in the driver: it would crash if it returned afterwards."""
        if not self._started or any(call.running for call in self._opening.values()):
            return
        with ExitStack() as held:
            for lock in (self._events_lock, *(card.lock for card in self._cards.values())):
                if not lock.acquire(timeout=0.1):
                    return
                held.callback(lock.release)
            for card in self._cards.values():
                card.detach(card.failure or Failure("NVML was shut down"))
            if self._events:
                self._drain_events()  # the error that took the last card down may still be waiting
                with suppress(pynvml.NVMLError):
                    pynvml.nvmlEventSetFree(self._events)
            with suppress(pynvml.NVMLError):
                pynvml.nvmlShutdown()
            self._started, self._slots, self._events, self._watched = False, {}, None, {}

    def _drain_events(self) -> None:
        with suppress(pynvml.NVMLError):  # a time-out, once no event is waiting
            for _ in range(MAX_XIDS_AT_ONCE - len(self._xids) if self._watched else 0):
                event = pynvml.nvmlEventSetWait_v2(self._events, 0)
                if uuid := self._watched.get(_address(event.device)):
                    self._xids.append((uuid, event.eventData))

    def _start(self) -> None:
        pynvml.nvmlInit()
        self._started = True
        with suppress(pynvml.NVMLError):  # WSL has no events
            self._events = pynvml.nvmlEventSetCreate()

    def _open_cards(self) -> None:
        """Open new and failed cards, each on its own thread, since opening a hung card never returns."""
        calls = []
        for index in range(self._count):
            card = self._slots.get(index)
            if (card is None or card.failure) and not (
                index in self._opening and self._opening[index].running
            ):
                self._opening[index] = BlockingCall(partial(self._open, index))
                calls.append(self._opening[index])
        run_together(calls, OPEN_TIMEOUT_SECONDS)

    def _open(self, index: int) -> None:
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            identity = _identify(index, handle)
            card = self._cards.setdefault(identity.uuid, NvmlCard(identity, self._clock, self._procfs))
            card.attach(identity, handle)
            self._slots[index] = card
            if self._events and _address(handle) not in self._watched:
                Caller(handle)(
                    pynvml.nvmlDeviceRegisterEvents, pynvml.nvmlEventTypeXidCriticalError, self._events
                )
                self._watched[_address(handle)] = identity.uuid
        except pynvml.NVMLError as error:
            if error.value == pynvml.NVML_ERROR_NO_PERMISSION:  # given to another job or container
                self._slots.setdefault(index, None)
            self._placeholder(index).detach(unavailable(error))
        except Exception as error:  # noqa: BLE001 - it costs only this card
            self._placeholder(index).detach(as_failure(f"opening GPU {index}", error))

    def _placeholder(self, index: int) -> NvmlCard:
        """A card to show as down, for one that was lost or hung before we could read its identity."""
        if index not in self._unidentified:
            identity = GpuIdentity(
                index=index, uuid=f"unidentified-{index}", model="unknown", vendor="nvidia"
            )
            self._unidentified[index] = card = NvmlCard(identity, self._clock, None)
            card.detach(Failure("the driver has not opened it yet", "see `dmesg` if this lasts"))
        return self._unidentified[index]


def _identify(index: int, handle: Handle) -> GpuIdentity:
    call = Caller(handle)
    pci = call(pynvml.nvmlDeviceGetPciInfo)
    try:
        model = call(pynvml.nvmlDeviceGetName)
    except UnicodeError:  # some drivers under WSL return invalid text
        model = None
    return GpuIdentity(
        index=index,
        uuid=pynvml.nvmlDeviceGetUUID(handle),
        model=model or "NVIDIA GPU",
        vendor="nvidia",
        driver=pynvml.nvmlSystemGetDriverVersion(),
        pci_bus_id=pci.busId if pci else "",
        minor=call(pynvml.nvmlDeviceGetMinorNumber),
    )


def _address(handle: Handle) -> int | None:
    return ctypes.cast(handle, ctypes.c_void_p).value
