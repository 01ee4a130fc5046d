"""Looks up the holders of the processes on the cards, and the cards' reservations."""

import math
import time
from collections.abc import Iterator, Sequence

from gputally.collectors.gpu.sampler import Sampler
from gputally.common.findings import Finding, Level
from gputally.sources.owners.directory import OwnerDirectory
from gputally.sources.owners.model import Holder, Reservation

# After the processes and holders have not changed for this long, they are looked up only this often.
SETTLED_SECONDS = 5.0

# By the kind of owner: the scheduler, what it runs, and the usual reason for running on another card.
_UNBOOKED = {
    "slurm": (
        "Slurm",
        "job",
        "set owners.slurm_gpu_devices to the `File=` list of gres.conf, then restart gputally",
    ),
    "kubernetes": ("kubelet", "pod", "under HAMi, turn on its `enablegetpreferredallocation`"),
}


class HolderCache:
    """Saves looking up every process in every round, once the set of processes is steady."""

    def __init__(self, sampler: Sampler, owners: OwnerDirectory) -> None:
        self._sampler, self._owners = sampler, owners
        self._holders: dict[int, Holder] = {}
        self._changed_at = self._asked_at = -math.inf
        self._reservations: Sequence[Reservation] = ()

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
        self._reservations = self._owners.reservations(layout)
        return self._holders, self._reservations

    def findings(self) -> Iterator[Finding]:
        """A warning for each card that a job or pod runs on while its reservations name only others."""
        booked: dict[Holder, set[str]] = {}
        for each in self._reservations:
            booked.setdefault(each.holder, set()).add(each.gpu_uuid)
        for uuid, card in self._sampler.cards.items() if booked else ():
            processes = card.reading.processes or () if card.reading and not card.failure else ()
            holders = {self._holders.get(process.pid) for process in processes if not process.display}
            for kind in sorted(
                {each.owner.kind for each in booked.keys() & holders if uuid not in booked[each]}
            ):
                subject, what, fix = _UNBOOKED[kind]
                text = (
                    f"a {what} runs on GPU {card.device.identity.index} and booked another, so it holds both"
                )
                yield Finding(Level.WARNING, subject, text, fix)
