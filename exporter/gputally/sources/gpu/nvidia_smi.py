"""Reads NVIDIA cards through nvidia-smi, on a host whose NVML library we cannot use.

A call is too slow to make every second, so each answer is reused until the next.
"""

import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from gputally.common.errors import Failure
from gputally.sources.gpu import nvidia_smi_output as output
from gputally.sources.gpu.nvidia_smi_output import SmiCard
from gputally.sources.gpu.pci import is_asleep
from gputally.sources.gpu.readings import GpuIdentity, GpuReading
from gputally.sources.gpu.tools import Tool, ToolExited, unreadable
from gputally.sources.polled import Polled

PAUSE_SECONDS = (3.0, 6.0)  # a random pause in this range, so as not to keep step with a periodic load
STUCK_SECONDS = 10.0
REPORT_SECONDS = 60.0
MAX_CARDS = 256


@dataclass(eq=False)
class _Device:
    identity: GpuIdentity
    cards: Callable[[], dict[str, SmiCard]]

    def read(self) -> GpuReading:
        if card := self.cards().get(self.identity.uuid):
            return card.reading
        raise Failure("nvidia-smi no longer lists it", "look in the kernel's log for an XID error")


class NvidiaSmiReader:
    name = "nvidia-smi"

    def __init__(self, tool: Tool, sysfs: Path, clock: Callable[[], float] = time.monotonic) -> None:
        self._tool, self._sysfs, self._clock = tool, sysfs, clock
        self._polled = Polled(
            self._fetch, pause=lambda: random.uniform(*PAUSE_SECONDS), deadline=STUCK_SECONDS, clock=clock
        )
        self._devices: dict[str, _Device] = {}
        self._minors: dict[str, int | None] = {}
        self._report_due = clock()

    def discover(self) -> Sequence[_Device]:
        cards = self._cards(wait=0.0 if self._devices else STUCK_SECONDS)
        for uuid, card in cards.items():
            self._devices.setdefault(uuid, _Device(card.identity, self._cards)).identity = card.identity
        return [self._devices[uuid] for uuid in cards]

    def hints(self) -> Sequence[str]:
        gain = "a reading each second, health, the energy counter and use by process"
        return [f"a libnvidia-ml.so.1 that matches the driver (restart gputally to load it) would add {gain}"]

    def close(self) -> None:
        """Nothing to close: a running nvidia-smi ends by itself, or when we exit."""

    def _cards(self, wait: float = 0.0) -> dict[str, SmiCard]:
        answer = self._polled.latest(wait=wait)
        if answer.failure:
            raise Failure(f"nvidia-smi {answer.failure.cause}", answer.failure.fix)
        if answer.value is None:
            raise Failure("nvidia-smi does not answer in time")
        return answer.value

    def _fetch(self) -> dict[str, SmiCard]:
        """Ask nvidia-smi for every card, unless all are asleep."""
        known = [device.identity for device in list(self._devices.values())]
        if known and all(
            is_asleep(self._sysfs / "bus/pci/devices" / card.pci_bus_id[-12:].lower()) for card in known
        ):
            return {card.uuid: SmiCard(card, GpuReading(utilization=0.0, processes=())) for card in known}
        if self._clock() >= self._report_due:
            self._report_due = self._clock() + REPORT_SECONDS
            with suppress(Failure, ValueError):  # the plain queries may still work
                return self._report()
        try:
            return self._queries()
        except ValueError:
            raise unreadable(self._tool) from None

    def _report(self) -> dict[str, SmiCard]:
        """Read the XML report. It is slow, but only it has minor numbers, MIG and a desktop's processes."""
        text = self._tool.run("-q", "-x")
        listing = output.parse_listing(self._tool.run("-L")) if "<mig_device>" in text else {}
        cards = _by_uuid(output.parse_report(text, listing))
        self._minors = {uuid: card.identity.minor for uuid, card in cards.items()}
        if listing or any(
            process.display for card in cards.values() for process in card.reading.processes or ()
        ):
            self._report_due = self._clock()
        return cards

    def _queries(self) -> dict[str, SmiCard]:
        return {
            uuid: card._replace(identity=replace(card.identity, minor=self._minors.get(uuid)))
            for uuid, card in query_cards(self._tool).items()
        }


def query_cards(tool: Tool) -> dict[str, SmiCard]:
    """Read the two quick CSV queries. Raises Failure, or ValueError for invalid output."""
    try:
        text = tool.run(f"--query-gpu={output.GPU_FIELDS}", "--format=csv")
    except ToolExited as exited:  # it also fails for one lost card, after listing the others
        if exited.output.startswith("No devices were found"):
            return {}
        if ", GPU-" not in (text := exited.output):
            raise
    cards = _by_uuid(output.parse_gpus(text))
    try:
        processes = output.parse_processes(
            tool.run(f"--query-compute-apps={output.PROCESS_FIELDS}", "--format=csv")
        )
    except (Failure, ValueError):
        return cards
    return {
        uuid: card._replace(reading=replace(card.reading, processes=processes.get(uuid, ())))
        for uuid, card in cards.items()
    }


def _by_uuid(cards: list[SmiCard]) -> dict[str, SmiCard]:
    found = {
        card.identity.uuid: card
        for card in cards
        if card.identity.uuid.startswith("GPU-") and card.identity.model
    }
    if not 0 < len(found) <= MAX_CARDS:
        raise ValueError("no card, or more than any host has")
    return found
