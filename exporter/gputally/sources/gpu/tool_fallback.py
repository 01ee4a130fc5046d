"""Fills in the readings that sysfs lacks from a vendor's command-line tool."""

import logging
import random
import time
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from gputally.sources.gpu.readings import GpuReading
from gputally.sources.gpu.tools import Tool, unreadable
from gputally.sources.polled import Polled

log = logging.getLogger(__name__)

PAUSE_SECONDS = (6.0, 12.0)  # a random pause in this range, so as not to keep step with a periodic load
FAILED_PAUSE_SECONDS = 60.0
FIRST_WAIT_SECONDS = 3.0
STALE_SECONDS = 25.0
RETRY_SECONDS = 300.0  # for a tool that had nothing to add

_WANTED = ("utilization", "memory_used_bytes", "memory_capacity_bytes", "temperature_celsius", "power_watts")
_ALSO = ("memory_activity", "power_limit_watts", "sm_clock_hertz", "fan_ratio")


class ToolCard(NamedTuple):
    """One card in a tool's output."""

    address: str  # empty where the tool gives none
    model: str
    reading: GpuReading


class ToolFallback:
    """Runs one tool in the background, but only while a card lacks a reading that the tool can give."""

    def __init__(
        self,
        tool: Tool,
        ask: Callable[[Tool], list[ToolCard]],
        *,
        interval: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`ask` raises ValueError for output that it cannot read."""
        self.tool, self._ask, self._clock = tool, ask, clock
        self._stale = STALE_SECONDS + interval
        self._polled = Polled(self._fetch, pause=self._pause, deadline=STALE_SECONDS, clock=clock)
        self._resting_until: dict[tuple[str, ...], float] = {}  # by a card's address and what it lacked
        self._first_asked: float | None = None
        self.problem = ""

    def cards(self, *, patient: bool = False) -> list[ToolCard] | None:
        """The tool's latest cards, or None if there is no fresh answer.

        `patient` waits briefly for the first.
        """
        self._first_asked = self._first_asked or time.monotonic()
        wait = self._first_asked + FIRST_WAIT_SECONDS - time.monotonic() if patient else 0.0
        answer = self._polled.latest(wait=wait)
        if answer.failure and not self.problem:
            self.problem = f"{self.tool.name} {answer.failure.cause}, so its readings are missing"
            log.warning("%s", "; ".join(filter(None, (self.problem, answer.failure.fix))))
        elif not answer.failure:
            self.problem = ""
        return None if answer.failure or self._clock() - answer.taken > self._stale else answer.value

    def fill(self, reading: GpuReading, address: str, *, alone: bool) -> GpuReading:
        """Add the tool's figures to a reading's gaps. `alone` is as for `find_card`."""
        wanted = lacking(reading)
        if not wanted or self._clock() < self._resting_until.get((address, *wanted), 0.0):
            return reading
        if (cards := self.cards()) is None:
            return reading
        card = find_card(cards, address, alone=alone)
        if card is None or all(getattr(card.reading, name) is None for name in wanted):
            self._resting_until[address, *wanted] = self._clock() + RETRY_SECONDS
            return reading
        gaps = [name for name in (*_WANTED, *_ALSO) if getattr(reading, name) is None]
        return replace(reading, **{name: getattr(card.reading, name) for name in gaps})

    def _pause(self) -> float:
        return FAILED_PAUSE_SECONDS if self.problem else random.uniform(*PAUSE_SECONDS)

    def _fetch(self) -> list[ToolCard]:
        if not self.tool.path():
            return []
        try:
            return self._ask(self.tool)
        except ValueError:
            raise unreadable(self.tool) from None


def lacking(reading: GpuReading) -> list[str]:
    """The names of the main readings that are missing."""
    return [name for name in _WANTED if getattr(reading, name) is None]


def find_card(cards: list[ToolCard], address: str, *, alone: bool) -> ToolCard | None:
    """The card at a PCI address.

    If it is `alone`, the vendor's only card, the tool need not give its address.
    """
    if alone and len(cards) == 1 and not cards[0].address:
        return cards[0]
    return next((card for card in cards if card.address == address), None)
