"""Feeds the made-up readings to the real ledgers, for the history and then live."""

from collections.abc import Sequence
from dataclasses import replace

from gputally.collectors.jobs import run_samples
from gputally.config import Config
from gputally.config.gpus import GpusConfig
from gputally.ledger.clients import ClientLedger
from gputally.ledger.gpu.counters import GpuLedger
from gputally.ledger.gpu.xids import XidLedger
from gputally.ledger.llm.gpu_time import ModelGpuTime, PolledServer
from gputally.ledger.llm.samples import BackendStatus, counter_samples, gauge_samples
from gputally.ledger.requests import RequestLedger
from gputally.ledger.store import MetricStore, Sample
from gputally.sources.jobs.progress import assess
from gputally.sources.llm.discovery import LocalServer
from gputally.sources.llm.engine import Command
from gputally.sources.nginx.clients import ClientNames
from gputally.stack.demo import fleet
from gputally.stack.demo.runs import read_runs
from gputally.stack.demo.serving import BACKENDS, CLIENTS, serve
from gputally.stack.demo.story import HOUR, Moment

LONGEST_STEP = 300  # seconds; Prometheus remembers a gauge for no longer


class Simulation:
    def __init__(self, store: MetricStore, config: Config, *, epoch: float, since: float) -> None:
        """`epoch` is hour 0 of the story. The store already has the counts up to `since`."""
        self._store, self._epoch, self._stale_after = store, epoch, config.jobs.stale_after
        self._gpus = GpuLedger(
            store, replace(config, gpus=GpusConfig(interval=LONGEST_STEP)), lambda: self.time
        )
        self._xids = XidLedger(store)
        self._join = ModelGpuTime(lambda pid: [pid])
        self._logs = {
            pool: RequestLedger(pool, (), ClientLedger(ClientNames("remote_user"), len(clients)))
            for pool, clients in CLIENTS.items()
        }
        self.backends: Sequence[BackendStatus] = ()
        self.time = since
        self._step(since)

    def advance(self, until: float) -> None:
        """Simulate up to that time. It catches up after a sleep, and waits while the clock is set back."""
        while self.time < until:
            self._step(min(until, self.time + LONGEST_STEP))

    def _step(self, until: float) -> None:
        before, now = (Moment(unix, (unix - self._epoch) / HOUR) for unix in (self.time, until))
        self.time = until
        observations, reservations = fleet.read_fleet(now)
        self._join.add(self._gpus.record(observations, fleet.HOLDERS, reservations), until)
        self._xids.record(list(fleet.xid_errors(before, now)), until)
        self._serve(now, until - before.unix)
        runs = [assess(reading, until, self._stale_after) for reading in read_runs(now)]
        self._store.set_gauges("jobs", (sample for run in runs for sample in run_samples(run)))

    def _serve(self, now: Moment, seconds: float) -> None:
        serving, growth = {}, list[Sample]()
        for backend in BACKENDS:
            served, pid = serve(backend, now, seconds), fleet.PIDS[backend.holder]
            serving[pid] = PolledServer(
                LocalServer(backend.address, backend.engine, Command(None), pid, ()), served.status
            )
            growth += counter_samples(served.status, {backend.model: served.growth})
            self._logs[backend.pool].add(served.logged)
        with self._store.transaction() as transaction:
            for sample in (*growth, *self._join.settle(serving, now.unix)):
                transaction.add(*sample)
            for log in self._logs.values():
                log.flush(transaction, self._store)
        self.backends = [each.status for each in serving.values()]
        self._store.set_gauges("llm", [*gauge_samples(self.backends, ()), *self._join.held_gpus()])
