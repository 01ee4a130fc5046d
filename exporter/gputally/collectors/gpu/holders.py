"""Looks up the holders of the processes on the cards, and the cards' reservations."""

import math
import time
from collections.abc import Sequence

from gputally.collectors.gpu.sampler import Sampler
from gputally.sources.owners.directory import OwnerDirectory
from gputally.sources.owners.model import Holder, Reservation

# After the processes and holders have not changed for this long, they are looked up only this often.
SETTLED_SECONDS = 5.0


class HolderCache:
    """Saves looking up every process in every round, once the set of processes is steady."""

    def __init__(self, sampler: Sampler, owners: OwnerDirectory) -> None:
        self._sampler, self._owners = sampler, owners
        self._holders: dict[int, Holder] = {}
        self._changed_at = self._asked_at = -math.inf

    def take(self) -> tuple[dict[int, Holder], Sequence[Reservation]]:
        """The holder of each pid in the cards' latest readings, and the current reservations."""
        cards, now = self._sampler.cards.values(), time.monotonic()
        if not cards:
            return {}, ()
        pids = {
            process.pid
            for card in cards
            if card.reading and not card.failure
            for process in card.reading.processes or ()
            if not process.display
        }
        if pids != self._holders.keys():
            self._changed_at = now
        if now - self._changed_at < SETTLED_SECONDS or now - self._asked_at >= SETTLED_SECONDS:
            holders, self._asked_at = self._owners.holders(pids), now
            if holders != self._holders:
                self._holders, self._changed_at = holders, now
        layout = [(card.device.identity, card.reading.instances if card.reading else ()) for card in cards]
        return self._holders, self._owners.reservations(layout)
