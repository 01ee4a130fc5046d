"""The LLM collector: discovers servers, polls each one, and credits GPU time to their models."""

import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence

from gputally.collectors import Context
from gputally.collectors.llm.findings import findings, hidden_servers, is_member
from gputally.collectors.llm.lasting import LastingServers
from gputally.collectors.llm.poller import CURSOR_PREFIX, POLL_SECONDS, BackendPoller
from gputally.common.blocking import wait_all
from gputally.common.errors import Failure
from gputally.common.findings import Finding, Level
from gputally.config import Config
from gputally.ledger.gpu.shares import ProcessShare
from gputally.ledger.llm.duplicates import Duplicates
from gputally.ledger.llm.gpu_time import ModelGpuTime, PolledServer
from gputally.ledger.llm.samples import LLAMACPP_TOTALS, BackendStatus, gauge_samples
from gputally.ledger.store import MetricStore
from gputally.sources.llm.lifetimes import Lifetime
from gputally.sources.llm.llamacpp_replies import COUNTERS
from gputally.sources.llm.planner import Planner
from gputally.sources.llm.readings import UNKNOWN
from gputally.sources.llm.targets import PollPlan, PollTarget
from gputally.sources.owners.processes import ancestors
from gputally.sources.polled import Polled

SCAN_SECONDS = 1.5 * POLL_SECONDS  # so processes are scanned at every second poll
WAIT_SECONDS = 0.9  # for the scan, and again for the polls. A slower result shows in the next pass
STALE_SECONDS = 30.0
# How long a discovered server, or one in a port range, reads down before it is dropped.
# One that is meant to stay is held for longer, by `LastingServers`.
FORGET_SECONDS = {"discovered": 15 * 60.0, "range": 24 * 3600.0}
MAX_ROUNDS_WAITING = 1000

_KNOWN_PROCESSES = "llm/processes"


class LlmCollector:
    interval = POLL_SECONDS
    deadline = STALE_SECONDS

    def __init__(self, context: Context) -> None:
        config = context.config
        self._config, self._store = config.llm, context.store
        planner = Planner(config)
        self._plan = PollPlan(planner.configured)  # until the first scan ends
        self._scanned = False
        self._plans = Polled(planner.plan, pause=lambda: SCAN_SECONDS, deadline=STALE_SECONDS)
        self._duplicates = Duplicates(self._store)
        self._passes, self._warmed_up = 0, context.warmed_up
        self._lasting = LastingServers(config)
        self._backends = {
            target.name: BackendPoller(target, self._store, self._duplicates) for target in planner.configured
        }
        if not config.llm.discover:  # free a removed backend's duplicates now, not after the first scan
            self._duplicates.keep(self._backends)
        self._latest: Sequence[BackendStatus] = ()
        self._gpu_time = ModelGpuTime(lambda pid: (pid, *ancestors(config.host.procfs, pid)))
        self._rounds: deque[Sequence[ProcessShare]] = deque(maxlen=MAX_ROUNDS_WAITING)
        self._round_seconds = config.gpus.interval
        context.share_listeners.append(self._rounds.append)

    def latest(self) -> Sequence[BackendStatus]:
        """Every backend's latest status, in order of pool and name. Thread-safe."""
        return self._latest

    def llamacpp_totals(self) -> Mapping[str, float]:
        """Each llama.cpp counter by its own name, summed over backends. No restart lowers it."""
        names: dict[str, str] = {key: name for name, key in COUNTERS.items()}
        totals = self._store.values(LLAMACPP_TOTALS).items()
        return {names.get(key, key): total for (key,), total in totals if not isinstance(total, tuple)}

    def collect(self) -> Sequence[Finding]:
        scan = self._plans.latest(wait=WAIT_SECONDS)
        if scan.value and (scan.value is not self._plan or not self._scanned):
            self._apply_plan(scan.value)
        if self._scanned:
            self._lasting.update(self._plan, time.time())
        self._forget_stopped_servers()
        _poll(self._backends.values(), WAIT_SECONDS)
        polled = _polled(self._backends.values())
        self._latest = tuple(status for target, status in polled if is_member(target, status))
        pools = [backend.pool for backend in self._config.backends]
        self._store.set_gauges("llm", gauge_samples(self._latest, pools), seconds=STALE_SECONDS)
        self._record_gpu_time(polled)
        self._passes += 1
        if self._passes == 2:  # a rate takes two polls
            self._warmed_up.add("llm")
        # With nothing to poll, the pass between two scans has no work.
        self.interval = POLL_SECONDS if self._backends or self._passes < 2 else 2 * POLL_SECONDS
        found = list(findings(self._config, polled, self._plan))
        return [*found, _scan_finding(scan.failure)] if scan.failure else found

    def close(self) -> None:
        for backend in self._backends.values():
            backend.close()
        self._rounds.append(())
        self._record_gpu_time(_polled(self._backends.values()))

    def _apply_plan(self, plan: PollPlan) -> None:
        """Start, update and stop pollers to match a new plan, and drop the cursors of those that left."""
        self._plan, self._scanned = plan, True
        known = self._store.cursor(_KNOWN_PROCESSES, set[str])
        missing = self._lasting.missing(plan.targets, time.time())
        targets = {target.name: target for target in (*plan.targets, *missing)}
        served_ports = {target.endpoint.address.port for target in plan.targets if target.server}
        for name, backend in list(self._backends.items()):
            target = targets.get(name)
            gone = target is None and backend.target.endpoint.address.port not in served_ports
            on_demand = backend.target.server and backend.target.server.lifetime is Lifetime.ON_DEMAND
            if gone and backend.target.origin == "discovered" and not on_demand:
                backend.target = backend.target._replace(server=None)
            elif target is None or target.endpoint != backend.target.endpoint:
                self._backends.pop(name).close()
        for name, target in targets.items():
            if name in self._backends:
                self._backends[name].target = target
            else:
                new = known is not None and target.server is not None and target.server.identity not in known
                started_after_us = new and target.origin == "discovered"
                self._backends[name] = BackendPoller(
                    target, self._store, self._duplicates, started_after_us=started_after_us
                )
        self._duplicates.keep(self._backends)
        with self._store.transaction() as transaction:
            # Hidden servers stay known, or they would count from 0 when they are seen again.
            identities = {server.identity for server in plan.hidden}.intersection(known or ())
            identities.update(server.identity for server in plan.servers)
            transaction.set_cursor(_KNOWN_PROCESSES, sorted(identities) if self._config.discover else None)
            for key in self._store.cursor_keys(CURSOR_PREFIX):
                if key.removeprefix(CURSOR_PREFIX) not in self._backends:
                    transaction.set_cursor(key, None)

    def _forget_stopped_servers(self) -> None:
        """Drop the servers that no entry names singly, once they have been down for long."""
        now = time.monotonic()
        for name, backend in list(self._backends.items()):
            target = backend.target
            if target.server or name in self._lasting:
                continue
            overdue = target.missed and backend.status and not backend.status.reading.state.is_up
            if not overdue and now < backend.up_at + FORGET_SECONDS.get(target.origin, float("inf")):
                continue
            if target.origin == "range":
                backend.forget_engine()
            else:
                self._backends.pop(name).close()
                self._duplicates.keep(self._backends)
                with self._store.transaction() as transaction:
                    transaction.set_cursor(CURSOR_PREFIX + name, None)

    def _record_gpu_time(self, polled: Sequence[tuple[PollTarget, BackendStatus]]) -> None:
        """Credit the GPU time that has arrived since the last pass to the servers' models."""
        if not self._rounds:
            return
        now = time.monotonic()
        while self._rounds:
            self._gpu_time.add(self._rounds.popleft(), now)
        serving = {
            target.server.root: PolledServer(target.server, status)
            for target, status in polled
            if target.server and status.engine != UNKNOWN
        }
        with self._store.transaction() as transaction:
            for sample in self._gpu_time.settle(serving, now):
                transaction.add(*sample)
        self._store.set_gauges(
            "llm_gpus", self._gpu_time.held_gpus(), seconds=STALE_SECONDS + self._round_seconds
        )


def _poll(backends: Iterable[BackendPoller], timeout: float) -> None:
    wait_all([backend.poll for backend in backends if backend.start_poll()], timeout)


def _polled(backends: Iterable[BackendPoller]) -> list[tuple[PollTarget, BackendStatus]]:
    """The backends that have been polled at least once, in order of pool and address."""
    polled = ((backend.target, status) for backend in backends if (status := backend.status))
    return sorted(polled, key=lambda pair: (pair[1].pool, pair[0].endpoint.address, pair[1].name))


def _scan_finding(failure: Failure) -> Finding:
    fix = failure.fix or "look for a process that is stuck in the kernel"
    return Finding(Level.FAILED, "LLM discovery", failure.cause, fix)


def create(context: Context) -> LlmCollector:
    return LlmCollector(context)


def check(config: Config) -> Iterable[Finding]:
    planner = Planner(config)
    try:
        plan = planner.plan()
    except Failure as failure:
        plan = PollPlan(planner.configured)
        yield _scan_finding(failure)
    store = MetricStore(time.monotonic)
    duplicates = Duplicates(store)
    missing = LastingServers(config).missing(plan.targets, time.time())
    backends = [BackendPoller(target, store, duplicates) for target in (*plan.targets, *missing)]
    _poll(backends, STALE_SECONDS)
    for backend in backends:
        backend.close()
        if backend.status is None:
            text = f"no answer in {STALE_SECONDS:g} s"
            yield Finding(Level.FAILED, f"backend {backend.target.name}", text, "check its host name")
    polled = _polled(backends)
    hidden = list(hidden_servers(polled, plan)) if config.llm.discover else []
    found = findings(config.llm, polled, plan, checking=True)
    yield from (finding for finding in found if not hidden or finding.level is not Level.ABSENT)
    yield from hidden
