"""Runs the real NVML reader and ledger one round at a time, alike for making a recording and replaying it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from gputally.collectors.gpu.recording.file import SEPARATOR, Recording, Totals
from gputally.common.errors import Failure
from gputally.config import Config
from gputally.ledger.gpu.counters import GpuLedger, Observation
from gputally.ledger.store import MetricStore
from gputally.series import gpus
from gputally.sources.gpu.nvml.card import NvmlCard
from gputally.sources.gpu.nvml.driver import Driver
from gputally.sources.gpu.nvml.tape import Player
from gputally.sources.owners.model import Holder, Owner

_COUNTERS = (
    *(gpus.GPU_OBSERVED, gpus.GPU_ALLOCATED, gpus.GPU_USED, gpus.GPU_UNMEASURED, gpus.GPU_ENERGY),
    *(gpus.OWNER_ALLOCATED, gpus.OWNER_USED, gpus.OWNER_UNMEASURED, gpus.OWNER_ENERGY),
)


class RecordingSession:
    """The cards are read in turn on one thread, so that the calls come in the same order each time."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self.store = MetricStore(lambda: self._seconds)
        self._driver, self._ledger = Driver(lambda: self._seconds), GpuLedger(self.store, Config())
        self._cards: Sequence[NvmlCard] = ()

    def read(self, seconds: float) -> list[Observation]:
        """Read every card, `seconds` after the first round. Raises Failure if NVML cannot be started."""
        self._seconds = seconds
        self._cards = self._cards or self._driver.discover()
        observations = []
        for card in self._cards:
            reading = None
            with suppress(Failure):  # a card that is down has no reading
                reading = card.read()
            observations.append(Observation(card.identity, reading, seconds))
        return observations

    def count(self, observations: Sequence[Observation], owners: Mapping[int, Owner]) -> None:
        self._ledger.record(observations, {pid: Holder(owner) for pid, owner in owners.items()})

    def totals(self) -> Totals:
        return {
            metric.name: {
                SEPARATOR.join(labels): value
                for labels, value in self.store.values(metric).items()
                if isinstance(value, float | int)
            }
            for metric in _COUNTERS
        }

    def close(self) -> None:
        self._driver.close()


def replay(recording: Recording) -> Totals:
    """What today's reader and ledger count from a recording. It needs no library. Raises Failure."""
    player, session = Player([each.answers for each in recording.rounds]), RecordingSession()
    with player.installed():
        try:
            for player.round, each in enumerate(recording.rounds):
                session.count(session.read(each.seconds), each.owners)
        finally:
            session.close()
    return session.totals()
