"""The GPU collector.

Each round it reads every card, finds out who holds it, and records both in the ledger.
"""

import time
from collections.abc import Iterable, Sequence

from gputally.collectors import Context
from gputally.collectors.gpu.holders import HolderCache
from gputally.collectors.gpu.sampler import Sampler
from gputally.common.findings import Finding
from gputally.config import Config
from gputally.ledger.gpu.counters import GpuLedger
from gputally.ledger.gpu.gauges import gpu_labels
from gputally.ledger.gpu.xids import XidLedger
from gputally.series.gpus import GPU_OBSERVED
from gputally.sources.gpu.readers import open_readers
from gputally.sources.gpu.readings import GpuIdentity, GpuReader
from gputally.sources.owners.directory import OwnerDirectory


class GpuCollector:
    deadline = 15.0  # the sampler's timeouts keep a round far shorter, whatever the drivers do

    def __init__(self, context: Context, readers: Sequence[GpuReader], owners: OwnerDirectory) -> None:
        self.interval = context.config.gpus.interval
        self._sampler, self._owners = Sampler(readers, self.interval, context.config.gpus.ignore), owners
        self._ledger, self._xids = GpuLedger(context.store, context.config), XidLedger(context.store)
        self._holder_cache = HolderCache(self._sampler, owners)
        self._store = context.store
        self._present: list[GpuIdentity] | None = None
        self._listeners, self._warmed_up = context.share_listeners, context.warmed_up

    def collect(self) -> Sequence[Finding]:
        sampler = self._sampler
        observations = sampler.sample()
        if sampler.slept():
            self._ledger.interrupt()
        shares = self._ledger.record(observations, *self._holder_cache.take())
        self._xids.record(sampler.xids(), time.time())
        for listener in self._listeners:
            listener(shares)
        if sampler.settled and len(observations) == len(sampler.cards):
            self._warmed_up.add("gpu")
        self._retire_absent_cards()
        return [
            *sampler.summary(),
            *sampler.failures(),
            *(self._owners.findings() if sampler.cards else ()),
            *self._holder_cache.findings(),
        ]

    def _retire_absent_cards(self) -> None:
        """Retire the counters of cards that were taken out or renumbered, or are another machine's."""
        sampler = self._sampler
        present = [card.device.identity for card in sampler.cards.values()]
        if present != self._present and sampler.settled and not any(each.failure for each in sampler.readers):
            self._present, labels = present, set(map(gpu_labels, present))
            self._store.retire(
                lambda metric, values: metric.labels[:3] == GPU_OBSERVED.labels and values[:3] not in labels
            )

    def close(self) -> None:
        try:
            if self._sampler.cards:
                self.collect()  # count the time since the last round
        finally:
            self._sampler.close()
            self._owners.close()


def create(context: Context) -> GpuCollector:
    return GpuCollector(context, open_readers(context.config), OwnerDirectory(context.config))


def check(config: Config) -> Iterable[Finding]:
    from gputally.collectors.gpu.describe import describe

    return describe(open_readers(config), OwnerDirectory(config), config.gpus.ignore)
