"""LLM servers: finds them, has each one polled, and joins them to the GPUs that they hold."""

import functools
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence

from gputally.collectors import Context
from gputally.collectors.llm_backend import CURSOR_PREFIX, POLL_SECONDS, Backend
from gputally.collectors.llm_findings import findings, is_member
from gputally.config import Config
from gputally.errors import reason
from gputally.findings import Finding, Level
from gputally.ledger.book import Book
from gputally.ledger.join import Join, Serving
from gputally.ledger.llm_series import LLAMACPP_TOTALS, BackendStatus, gauge_samples
from gputally.ledger.shares import ProcessShare
from gputally.sources.llm.discovery import Discovery
from gputally.sources.llm.llamacpp_replies import COUNTERS
from gputally.sources.llm.processes import ancestors
from gputally.sources.llm.readings import UNKNOWN
from gputally.sources.llm.targets import Plan, Target, configured_targets, make_plan, resolve
from gputally.sources.polled import Polled, SourceFailed

SCAN_SECONDS = 1.5 * POLL_SECONDS  # which is every second pass
PATIENCE_SECONDS = 0.9  # for a scan, and then for the polls. What is slower shows in the next pass
STALE_SECONDS = 30.0
RESOLVE_SECONDS = 60.0
# For how long a server that nobody named reads down, before it is taken to be gone for good.
FORGET_SECONDS = {"discovered": 15 * 60.0, "range": 24 * 3600.0}
MAX_ROUNDS_WAITING = 1000

_KNOWN_PROCESSES = "llm/processes"


class _Planner:
    def __init__(self, config: Config) -> None:
        self.configured = configured_targets(config.llm)
        self._discover, self._procfs = config.llm.discover, config.host.procfs
        self._discovery = Discovery(config.host.procfs)
        self._resolve_at = 0.0
        self._repeats: list[str] = []
        self._plan = Plan(self.configured)

    def plan(self) -> Plan:
        """Processes are read with `discover: false` too, for sleep limits and GPUs. May block."""
        try:
            servers = self._discovery.servers() if self._discover or self.configured else []
        except OSError as error:
            raise SourceFailed(
                f"{self._procfs} cannot be read ({reason(error)})", "correct host.procfs"
            ) from None
        if servers != list(self._plan.servers) or (servers and time.monotonic() > self._resolve_at):
            self._resolve_at = time.monotonic() + RESOLVE_SECONDS
            self._plan = make_plan(
                self.configured, servers, functools.cache(resolve), discover=self._discover
            )
            # A second name for a server stays out, or both would count its next process from 0.
            self.configured = [target for target in self.configured if target.name not in self._plan.repeats]
            self._repeats += self._plan.repeats
            self._plan = self._plan._replace(repeats=tuple(self._repeats))
        return self._plan


class LlmCollector:
    interval = POLL_SECONDS
    deadline = STALE_SECONDS

    def __init__(self, context: Context) -> None:
        config = context.config
        self._config, self._book = config.llm, context.book
        planner = _Planner(config)
        self._plan = Plan(planner.configured)  # until a scan has ended
        self._scanned = False
        self._plans = Polled(planner.plan, pause=lambda: SCAN_SECONDS, deadline=STALE_SECONDS)
        self._backends = {target.name: Backend(target, self._book) for target in planner.configured}
        self._latest: Sequence[BackendStatus] = ()
        self._join = Join(lambda pid: (pid, *ancestors(config.host.procfs, pid)))
        self._rounds: deque[Sequence[ProcessShare]] = deque(maxlen=MAX_ROUNDS_WAITING)
        self._round_seconds = config.gpus.interval
        context.share_listeners.append(self._rounds.append)

    def latest(self) -> Sequence[BackendStatus]:
        """Every backend, in order of pool and name. For any thread."""
        return self._latest

    def llamacpp_totals(self) -> Mapping[str, float]:
        """The growth of each llama.cpp counter over all backends, by its own name. No restart lowers it."""
        names: dict[str, str] = {key: name for name, key in COUNTERS.items()}
        totals = self._book.values(LLAMACPP_TOTALS).items()
        return {names.get(key, key): total for (key,), total in totals if not isinstance(total, tuple)}

    def collect(self) -> Sequence[Finding]:
        scan = self._plans.latest(wait=PATIENCE_SECONDS)
        if scan.value and (scan.value is not self._plan or not self._scanned):
            self._follow(scan.value)
        self._forget_the_gone()
        _poll(self._backends.values(), PATIENCE_SECONDS)
        polled = _polled(self._backends.values())
        self._latest = tuple(status for target, status in polled if is_member(target, status))
        pools = [backend.pool for backend in self._config.backends]
        self._book.show("llm", gauge_samples(self._latest, pools), seconds=STALE_SECONDS)
        self._settle_gpus(polled)
        found = list(findings(self._config, polled, self._plan))
        return [*found, _scan_finding(scan.failure)] if scan.failure else found

    def close(self) -> None:
        for backend in self._backends.values():
            backend.close()
        self._rounds.append(())
        self._settle_gpus(_polled(self._backends.values()))

    def _follow(self, plan: Plan) -> None:
        self._plan, self._scanned = plan, True
        known = self._book.cursor(_KNOWN_PROCESSES, set[str])
        targets = {target.name: target for target in plan.targets}
        served_ports = {target.endpoint.address.port for target in plan.targets if target.server}
        for name, backend in list(self._backends.items()):
            target = targets.get(name)
            gone = target is None and backend.target.endpoint.address.port not in served_ports
            if gone and backend.target.origin == "discovered":
                backend.target = backend.target._replace(server=None)
            elif target is None or target.endpoint != backend.target.endpoint:
                self._backends.pop(name).close()
        for name, target in targets.items():
            if name in self._backends:
                self._backends[name].target = target
            else:
                new = known is not None and target.server is not None and target.server.identity not in known
                self._backends[name] = Backend(target, self._book, born=new and target.origin == "discovered")
        with self._book.entry() as entry:
            identities = sorted(server.identity for server in plan.servers)
            entry.set_cursor(_KNOWN_PROCESSES, identities if self._config.discover else None)
            for key in self._book.cursor_keys(CURSOR_PREFIX):
                if key.removeprefix(CURSOR_PREFIX) not in self._backends:
                    entry.set_cursor(key, None)

    def _forget_the_gone(self) -> None:
        now = time.monotonic()
        for name, backend in list(self._backends.items()):
            target = backend.target
            if target.server or now < backend.up_at + FORGET_SECONDS.get(target.origin, float("inf")):
                continue
            if target.origin == "range":
                backend.forget_engine()
            else:
                self._backends.pop(name).close()
                with self._book.entry() as entry:
                    entry.set_cursor(CURSOR_PREFIX + name, None)

    def _settle_gpus(self, polled: Sequence[tuple[Target, BackendStatus]]) -> None:
        if not self._rounds:
            return
        now = time.monotonic()
        while self._rounds:
            self._join.add(self._rounds.popleft(), now)
        serving = {
            target.server.root: Serving(target.server, status)
            for target, status in polled
            if target.server and status.engine != UNKNOWN
        }
        with self._book.entry() as entry:
            for sample in self._join.settle(serving, now):
                entry.add(*sample)
        self._book.show("llm_gpus", self._join.held_gpus(), seconds=STALE_SECONDS + self._round_seconds)


def _poll(backends: Iterable[Backend], patience: float) -> None:
    started = [backend for backend in backends if backend.start_poll()]
    until = time.monotonic() + patience
    for backend in started:
        backend.polled.wait(max(0.0, until - time.monotonic()))


def _polled(backends: Iterable[Backend]) -> list[tuple[Target, BackendStatus]]:
    polled = ((backend.target, status) for backend in backends if (status := backend.status))
    return sorted(polled, key=lambda pair: (pair[1].pool, pair[0].endpoint.address, pair[1].name))


def _scan_finding(failure: SourceFailed) -> Finding:
    mend = failure.mend or "look for a process that is stuck in the kernel"
    return Finding(Level.FAILED, "LLM discovery", str(failure), mend)


def create(context: Context) -> LlmCollector:
    return LlmCollector(context)


def check(config: Config) -> Iterable[Finding]:
    planner = _Planner(config)
    try:
        plan = planner.plan()
    except SourceFailed as failure:
        plan = Plan(planner.configured)
        yield _scan_finding(failure)
    book = Book(time.monotonic)
    backends = [Backend(target, book) for target in plan.targets]
    _poll(backends, STALE_SECONDS)
    for backend in backends:
        backend.close()
        if backend.status is None:
            text = f"no answer in {STALE_SECONDS:g} s"
            yield Finding(Level.FAILED, f"backend {backend.target.name}", text, "check its host name")
    yield from findings(config.llm, _polled(backends), plan, checking=True)
