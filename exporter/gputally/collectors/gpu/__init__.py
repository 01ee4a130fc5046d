"""The GPU collector.

Each round it reads every card, finds out who holds it, and records both in the ledger.
"""

import time
from collections.abc import Iterable, Sequence

from gputally.collectors import Context
from gputally.collectors.gpu.holders import HolderCache
from gputally.collectors.gpu.sampler import Sampler
from gputally.common.findings import Finding, Level
from gputally.config import Config
from gputally.ledger.gpu.counters import GpuLedger
from gputally.ledger.gpu.xids import XidLedger
from gputally.sources.gpu.readers import open_readers
from gputally.sources.gpu.readings import GpuReader
from gputally.sources.owners.directory import OwnerDirectory


class GpuCollector:
    deadline = 10.0  # the sampler's timeouts keep a round far shorter, whatever the drivers do

    def __init__(self, context: Context, readers: Sequence[GpuReader], owners: OwnerDirectory) -> None:
        self.interval = context.config.gpus.interval
        self._sampler, self._owners = Sampler(readers, self.interval, context.config.gpus.ignore), owners
        self._ledger, self._xids = GpuLedger(context.store, context.config), XidLedger(context.store)
        self._holder_cache = HolderCache(self._sampler, owners)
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
        # The collector is up while any card answers. `gpu_up` shows which do not.
        working = any(not card.failure for card in sampler.cards.values())
        return [
            *sampler.summary(),
            *sampler.failures(Level.WARNING if working else Level.FAILED),
            *(self._owners.findings() if sampler.cards else ()),
        ]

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
