"""Runs each collector on a thread of its own, so that one that breaks or hangs costs only its series."""

import logging
import threading
import time
from collections.abc import Iterable, Iterator, Sequence

from gputally.collectors import Collector
from gputally.common.errors import as_failure, reason
from gputally.common.findings import Finding, Level
from gputally.common.monotonic_event import MonotonicEvent
from gputally.ledger.store import Sample
from gputally.series.exporter import COLLECTOR_LAST_SUCCESS, COLLECTOR_UP

log = logging.getLogger(__name__)

_LOG_LEVELS = {Level.WARNING: logging.WARNING, Level.FAILED: logging.ERROR}


class Health:
    """The current findings of one collector, or of the saver. Each is logged when it first appears."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._findings: Sequence[Finding] = ()
        self._last_success: float | None = None
        self._due: float | None = None
        self._lock = threading.Lock()

    def begin(self, deadline: float) -> None:
        """Note the start of a pass.

        It counts as failed if `report` does not follow within `deadline` seconds.
        """
        self._due = time.monotonic() + deadline

    def report(self, findings: Sequence[Finding]) -> None:
        with self._lock:
            self._due = None
            self._update(findings)
            if _has_worked(findings):
                self._last_success = time.time()

    def findings(self) -> Sequence[Finding]:
        with self._lock:
            if self._due is not None and time.monotonic() > self._due:
                fix = "look for a hung driver, disk or server"
                self._update([Finding(Level.FAILED, self.name, "its source does not answer in time", fix)])
            return self._findings

    def samples(self) -> Iterator[Sample]:
        """The `collector_up` and last-success gauges. There are none for a source that this host lacks."""
        findings = self.findings()
        if any(finding.level is not Level.ABSENT for finding in findings):
            yield COLLECTOR_UP, (self.name,), float(_has_worked(findings))
            if self._last_success is not None:
                yield COLLECTOR_LAST_SUCCESS, (self.name,), self._last_success

    def _update(self, findings: Sequence[Finding]) -> None:
        if findings != self._findings:
            known = set(self._findings)
            log_findings(finding for finding in findings if finding not in known)
            self._findings = list(findings)


def _has_worked(findings: Sequence[Finding]) -> bool:
    return all(finding.level is not Level.FAILED or finding.relayed for finding in findings)


def log_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        log.log(_LOG_LEVELS.get(finding.level, logging.INFO), "%s", finding)


class Runner:
    """Calls one collector's `collect` at its interval, on its own thread."""

    def __init__(self, name: str, collector: Collector) -> None:
        self.health = Health(name)
        self.first_pass_done = threading.Event()
        self._collector = collector
        self._stopping = MonotonicEvent()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    @property
    def died(self) -> bool:
        """Whether its thread has ended without being asked to."""
        return not self._thread.is_alive() and not self._stopping.is_set()

    def stop(self) -> None:
        self._stopping.set()

    def join(self, until: float) -> None:
        """Wait for the thread to end, up to the monotonic time `until`."""
        self._thread.join(max(0.0, until - time.monotonic()))

    def _run(self) -> None:
        due = time.monotonic()
        while True:
            self._pass()
            self.first_pass_done.set()
            now = time.monotonic()
            due = max(due + self._collector.interval, now)
            if self._stopping.wait(due - now):
                break
        try:
            self._collector.close()
        except Exception as error:  # noqa: BLE001 - the others must still be closed and saved
            log.error("%s: could not finish (%s)", self.health.name, reason(error))

    def _pass(self) -> None:
        self.health.begin(self._collector.deadline)
        try:
            findings = self._collector.collect()
        except Exception as error:  # noqa: BLE001 - one broken source costs only its own series
            findings = [
                Finding.from_failure(Level.FAILED, self.health.name, as_failure(self.health.name, error))
            ]
        self.health.report(findings)
