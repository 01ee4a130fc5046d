"""The base of the AMD and Intel readers: sysfs and fdinfo, then vendors' tools. It lets idle cards sleep."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from gputally.common.errors import Failure
from gputally.config import Config
from gputally.series import clean_label
from gputally.sources.gpu import model_names
from gputally.sources.gpu.drm_clients import DrmClients
from gputally.sources.gpu.drm_descriptors import Descriptors
from gputally.sources.gpu.pci import PciCard, is_asleep, list_cards
from gputally.sources.gpu.readings import GpuIdentity, GpuReading
from gputally.sources.gpu.tool_fallback import ToolCard, ToolFallback, find_card, lacking
from gputally.sources.gpu.tools import Tool
from gputally.sources.gpu.uuids import DEFAULT_PREFIX, card_uuid
from gputally.sources.small_files import integer_of, names_in, text_of

IDLE_BEFORE_REST_SECONDS = 10.0
REST_AGAIN_SECONDS = 300.0
MAX_REST_SECONDS = 15.0


@dataclass
class DrmHost:
    """The state that all of one vendor's cards share."""

    config: Config
    clock: Callable[[], float] = time.monotonic
    cards: dict[str, "DrmCard"] = field(default_factory=dict)  # by address

    def __post_init__(self) -> None:
        self.descriptors = Descriptors(self.config.host.procfs, self.clock)

    def fallback(self, tool: Tool, ask: Callable[[Tool], list[ToolCard]]) -> ToolFallback:
        return ToolFallback(tool, ask, interval=self.config.gpus.interval, clock=self.clock)

    def may_run_tools(self) -> bool:
        """Whether no card is asleep. A tool opens every card of its vendor, and would wake it."""
        return not any(card.must_not_be_woken() for card in list(self.cards.values()))


class DrmCard(ABC):
    """One card of a DRM driver. A vendor's subclass gives its readings."""

    vendor: str
    brand: str
    uuid_prefix = DEFAULT_PREFIX

    def __init__(self, pci: PciCard, host: DrmHost, fallbacks: Sequence[ToolFallback]) -> None:
        self.pci, self.host, self.fallbacks = pci, host, fallbacks
        self.device = pci.folder / "device"
        self.nodes = names_in(self.device / "drm")
        self.clients = DrmClients(pci.address, host.descriptors)
        self._idle_since: float | None = None
        self._resting_until = self._next_rest = float("-inf")
        sysfs, procfs = host.config.host.sysfs, host.config.host.procfs
        serial = text_of(self.device / "unique_id")
        self.lacks_readings = False
        self.identity = GpuIdentity(
            index=0,
            uuid=clean_label(card_uuid(serial, pci.address, host.config.host, prefix=self.uuid_prefix)),
            model="",
            vendor=self.vendor,
            driver=text_of(sysfs / "module" / pci.driver / "version")
            or text_of(procfs / "sys/kernel/osrelease"),
            pci_bus_id=pci.address,
            minor=pci.minor,
        )

    @abstractmethod
    def read_awake(self, now: float) -> GpuReading:
        """The card's readings. It is called only while the card is awake."""

    def read_without_waking(self) -> GpuReading:
        """The readings that the kernel has without asking the card."""
        return GpuReading()

    def own_name(self) -> str:
        """The model name that the vendor's driver gives, if any."""
        return ""

    def find_sensors(self) -> None:
        """Locate the card's files. It is called at each discovery, since a reloaded driver renumbers them."""
        self.nodes = names_in(self.device / "drm")

    def read(self) -> GpuReading:
        if not (self.device / "uevent").exists():
            raise Failure("it is gone from sysfs", "look in the kernel's log")
        now = self.host.clock()
        asleep = is_asleep(self.device)
        if asleep:
            self._idle_since, self._resting_until, self._next_rest = None, now, now
        if asleep or now < self._resting_until:
            utilization = 0.0 if asleep else None
            processes = self.clients.remembered(self.nodes, utilization)
            return replace(self.read_without_waking(), utilization=utilization, processes=processes)
        reading = self.read_awake(now)
        if self.host.may_run_tools():
            for fallback in self.fallbacks:
                reading = fallback.fill(reading, self.pci.address, alone=len(self.host.cards) == 1)
        self.lacks_readings = bool(lacking(reading))
        self._consider_rest(reading, now)
        return reading

    def warm_up(self) -> None:
        """Read once and wait for the tools, so that the first counted reading is complete."""
        with suppress(Failure):
            self.read()
        if self.lacks_readings and self.host.may_run_tools():
            for fallback in self.fallbacks:
                fallback.cards(patient=True)

    def must_not_be_woken(self) -> bool:
        return self.host.clock() < self._resting_until or is_asleep(self.device)

    def name(self) -> str:
        """The model name. It labels counters, so a tool, which may fail at the next start, is asked last."""
        name = self.own_name() or model_names.name_in_pci_ids(
            model_names.lines_of(model_names.PCI_IDS), self.pci.pci_id
        )
        for fallback in self.fallbacks:
            if not name and self.host.may_run_tools():
                cards = fallback.cards(patient=True) or []
                card = find_card(cards, self.pci.address, alone=len(self.host.cards) == 1)
                name = card.model if card else ""
        name = name or f"GPU {self.pci.pci_id}".strip()
        return clean_label(name if self.brand.lower() in name.lower() else f"{self.brand} {name}")

    def _consider_rest(self, reading: GpuReading, now: float) -> None:
        """Pause reading an idle card now and then, since each reading restarts its sleep timer."""
        if reading.utilization:
            self._idle_since = None
        elif self._idle_since is None:
            self._idle_since = now
        elif now - self._idle_since >= IDLE_BEFORE_REST_SECONDS and now >= self._next_rest:
            self._next_rest = now + REST_AGAIN_SECONDS
            self._resting_until = now + _rest_seconds(self.device / "power")


def _rest_seconds(power: Path) -> float:
    """How long a card needs to fall asleep. It is 0 for one that never has, such as one with a screen."""
    delay_ms = integer_of(power / "autosuspend_delay_ms")
    if (
        delay_ms is None
        or text_of(power / "control") != "auto"
        or not integer_of(power / "runtime_suspended_time")
    ):
        return 0.0
    return min(delay_ms / 1000 + 3, MAX_REST_SECONDS)


class DrmReader:
    """The GpuReader for the cards of some DRM drivers."""

    name = "sysfs"

    def __init__(
        self, host: DrmHost, drivers: Sequence[str], open_card: Callable[[PciCard], DrmCard]
    ) -> None:
        self._host, self._drivers, self._open_card = host, drivers, open_card

    def discover(self) -> Sequence[DrmCard]:
        known, cards = self._host.cards, {}
        for pci in list_cards(self._host.config.host.sysfs):
            if pci.driver in self._drivers:
                card = known.get(pci.address)
                cards[pci.address] = card if card and card.pci == pci else self._open_card(pci)
        self._host.cards = cards
        for index, card in enumerate(cards.values()):
            card.identity = replace(card.identity, index=index, model=card.identity.model or card.name())
            card.find_sensors()
        for address, card in cards.items():
            if card is not known.get(address):
                card.warm_up()
        return list(cards.values())

    def hints(self) -> Sequence[str]:
        cards = list(self._host.cards.values())
        hints = [fallback.problem for card in cards for fallback in card.fallbacks if fallback.problem]
        if cards and not self._host.descriptors.complete:
            gain = (
                "processes, and utilisation from them" if cards[0].vendor == "intel" else "graphics processes"
            )
            hints.append(
                "root, or CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, in the host's PID namespace "
                f"would add other users' {gain}"
            )
        hints += [
            f"{card.fallbacks[0].tool.name} may add the readings that {card.brand}'s sysfs lacks"
            for card in cards
            if card.lacks_readings and not any(fallback.tool.path() for fallback in card.fallbacks)
        ]
        return list(dict.fromkeys(hints))

    def close(self) -> None:
        """Nothing to close: a running tool ends by itself, or when we exit."""
