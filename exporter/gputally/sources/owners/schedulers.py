"""The table of schedulers, and the reservations of this host's cards that they report."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from gputally.common.findings import Finding, Level
from gputally.common.values import quoted
from gputally.config import Config
from gputally.config.owners import device_minors
from gputally.sources.owners.assignments import Cards, SchedulerState, reserve
from gputally.sources.owners.kubelet import Kubelet
from gputally.sources.owners.model import Holder, Reservation
from gputally.sources.owners.slurm import Slurm
from gputally.sources.polled import Polled, PollResult

POLL_SECONDS = 1.9  # every second round of readings, with room for their jitter
ABSENT_POLL_SECONDS = 14.9  # for a scheduler that this host does not have
FIRST_ANSWER_SECONDS = 5.0
STUCK_SECONDS = 15.0
OUTAGE_SECONDS = 300.0  # pods go on running while the kubelet restarts


class SchedulerReader(Protocol):
    name: str

    def fetch(self) -> SchedulerState | None:
        """The current assignments, or None if this host has no such scheduler. May block. Raises Failure."""

    def close(self) -> None: ...


SCHEDULERS: tuple[Callable[[Config], SchedulerReader], ...] = (Kubelet, Slurm)


class _PolledScheduler:
    """One scheduler, polled in the background. Its last state is kept through a short outage."""

    def __init__(self, scheduler: SchedulerReader, clock: Callable[[], float]) -> None:
        self.scheduler, self._clock = scheduler, clock
        self._absent = False
        self.polled = Polled(self._fetch, pause=self._pause, deadline=STUCK_SECONDS, clock=clock)
        self._answer: PollResult[SchedulerState | None] = self.polled.latest()

    def refresh(self) -> SchedulerState | None:
        self._answer = self.polled.latest()
        return self._schedule()

    def findings(self) -> Sequence[Finding]:
        schedule, failure, name = self._schedule(), self._answer.failure, self.scheduler.name
        if failure:
            effect = (
                "its last reservations are kept for now" if schedule else "reserved GPUs may count as free"
            )
            return [Finding(Level.WARNING, name, f"{failure.cause}, so {effect}", failure.fix)]
        if self._answer.taken == -math.inf:
            return [Finding(Level.WARNING, name, "has not answered yet, so reserved GPUs may count as free")]
        return schedule.findings if schedule else ()

    def _schedule(self) -> SchedulerState | None:
        expired = self._answer.failure and self._clock() - self._answer.failing_since > OUTAGE_SECONDS
        return None if expired else self._answer.value

    def _fetch(self) -> SchedulerState | None:
        schedule = self.scheduler.fetch()
        self._absent = schedule is None
        return schedule

    def _pause(self) -> float:
        return ABSENT_POLL_SECONDS if self._absent else POLL_SECONDS


class Schedulers:
    def __init__(self, config: Config, clock: Callable[[], float]) -> None:
        """Wait for each scheduler's first answer, or each start would count some reserved time as free."""
        self._order = config.owners.slurm_gpu_order
        self._minors = [minor for each in config.owners.slurm_gpu_devices for minor in device_minors(each)]
        self._watches = [_PolledScheduler(scheduler(config), clock) for scheduler in SCHEDULERS]
        self._matched: object = None  # the inputs that the three below were made from
        self._reservations: list[Reservation] = []
        self._mismatches: list[Finding] = []
        self.jobs: dict[str, Holder] = {}
        until = time.monotonic() + FIRST_ANSWER_SECONDS
        for watch in self._watches:
            watch.polled.latest(wait=until - time.monotonic())
        self.reservations(())

    def reservations(self, cards: Cards) -> Sequence[Reservation]:
        """The current reservations of these cards."""
        schedules = [watch.refresh() for watch in self._watches]
        layout = any(schedules) and [(card, [part.uuid for part in parts]) for card, parts in cards]
        if self._matched != (schedules, layout):
            self._matched = schedules, layout
            self._reservations, self._mismatches, self.jobs = [], [], {}
            for watch, schedule in zip(self._watches, schedules, strict=True):
                if schedule:
                    self._match(watch.scheduler.name, schedule, cards)
        return self._reservations

    def findings(self) -> Iterator[Finding]:
        for watch in self._watches:
            yield from watch.findings()
        yield from self._mismatches

    def close(self) -> None:
        for watch in self._watches:
            watch.scheduler.close()

    def _match(self, name: str, schedule: SchedulerState, cards: Cards) -> None:
        reservations, unmatched = reserve(
            schedule.assignments, cards, by_minor=self._order == "minor", minors=self._minors
        )
        self._reservations += reservations
        self.jobs.update(schedule.jobs)
        if unmatched and cards:
            text = f"has reserved {quoted(min(unmatched))}, which is none of the GPUs read here"
            self._mismatches.append(
                Finding(Level.WARNING, name, text, "its holder counts only while it runs a process")
            )
        reordered = any(card.vendor == "nvidia" and card.minor not in (None, card.index) for card, _ in cards)
        if name == Slurm.name and reordered and self._order is None and not self._minors:
            text = "GPU indexes differ from /dev/nvidiaN numbers here, so the wrong GPU may count as reserved"
            fix = (
                "set owners.slurm_gpu_order to index if gres.conf has AutoDetect=nvml, else to minor,"
                " then restart gputally"
            )
            self._mismatches.append(Finding(Level.WARNING, name, text, fix))
