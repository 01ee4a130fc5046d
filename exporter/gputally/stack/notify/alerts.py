"""`up`'s collector of alerts: it shows those that fire, and tells each destination what has changed."""

import logging
import math
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from gputally.common.errors import Failure
from gputally.common.findings import Finding, Level
from gputally.common.notify_journal import NotifyJournal, read_notify_journal
from gputally.common.text import counted
from gputally.config import Config
from gputally.ledger.store import MetricStore
from gputally.query.connection import Transient
from gputally.stack.notify.alert_source import AlertReading, AlertSource
from gputally.stack.notify.alert_teams import LOOKUP_SECONDS, look_up_teams, team_by_name
from gputally.stack.notify.alert_text import alert_findings, alert_message
from gputally.stack.notify.alert_tracker import AlertTracker, TrackedAlert, two_runs
from gputally.stack.notify.delivery import STOP_SECONDS, Message, Parcel, Receipt, deliver
from gputally.stack.notify.destinations import Destination, destinations_of, register
from gputally.stack.prometheus import LocalPrometheus

log = logging.getLogger(__name__)

QUERY_SECONDS = 20.0
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 10.0, 300.0
LOOK_UP_AGAIN_SECONDS = 120.0

_News = dict[str, str]  # states, by the alerts' keys


class AlertJournal(NotifyJournal):
    alerts: dict[str, TrackedAlert] = msgspec.field(default_factory=dict)


class AlertsCollector:
    """Reads the alerts at each pass, and sends what has changed.

    Deliveries run on threads of their own, so that a URL that hangs delays no other and no later alert.
    """

    deadline = 4 * QUERY_SECONDS + LOOKUP_SECONDS

    def __init__(self, config: Config, store: MetricStore, local: LocalPrometheus | None) -> None:
        """`config.prometheus` is the server in use, and `local` is that server if it is ours."""
        self.interval = min(5.0, config.up.scrape_interval) if local else 10.0
        self._config, self._store, self._local = config, store, local
        timeout = min(config.prometheus.timeout, QUERY_SECONDS)
        self._source = AlertSource(replace(config.prometheus, timeout=timeout), ours=bool(local))
        self._path = config.state_dir / "alerts.json"
        self._journal = AlertJournal()
        try:
            self._journal = read_notify_journal(self._path, AlertJournal) if config.notify else self._journal
        except Failure as failure:
            log.warning("alerts: those that still fire are sent again. %s", failure)
        self._saved = msgspec.json.encode(self._journal)
        self._tracker = AlertTracker(self._journal.alerts)
        self._lock = threading.Lock()  # for the journal, and all that follows
        self._sending: dict[str, threading.Thread] = {}  # by the destination's key, as are the next two
        self._send_at: dict[str, float] = {}
        self._pauses: dict[str, float] = {}
        self._lookup_failure: Failure | None = None
        self._look_up_at = -math.inf

    def collect(self) -> Sequence[Finding]:
        if self._local and not self._local.started:
            return []
        findings = self._watch()
        if self._config.notify:
            findings += self._notify()
        return findings

    def close(self) -> None:
        until = time.monotonic() + STOP_SECONDS
        for thread in list(self._sending.values()):
            thread.join(max(0.0, until - time.monotonic()))
        self._source.close()

    def _watch(self) -> list[Finding]:
        try:
            reading = self._source.read()
        except Failure as failure:
            self._tracker.interrupt()
            if self._local and isinstance(failure, Transient):
                # No failure, and no fix: the collector named prometheus has both.
                return [Finding(Level.WARNING, "alerts", f"cannot be read: {failure.cause}")]
            return [Finding(Level.FAILED, "alerts", f"cannot be read: {failure.cause}", failure.fix)]
        with self._lock:
            self._tracker.update(reading, time.monotonic())
            return self._shown(reading)

    def _shown(self, reading: AlertReading) -> list[Finding]:
        known = self._journal.alerts
        firing = (known[key].alert if key in known else alert for key, alert in reading.firing.items())
        if findings := list(alert_findings(firing)):
            return findings
        if reading.lists_rules:
            return [Finding(Level.OK, "alerts", "none is firing")]
        fix = "unless another program runs them, load those that `gputally bundle` writes"
        return [Finding(Level.OK, "alerts", "none is firing, and the server lists no rule of ours", fix)]

    def _notify(self) -> Iterator[Finding]:
        destinations = destinations_of(self._config.notify, ["alerts"])
        if any(one.team for one in destinations.usable):
            self._place_in_teams()
        if self._lookup_failure:
            yield Finding.from_failure(Level.FAILED, "alerts", self._lookup_failure)
        with self._lock:
            keyed = register(destinations, self._journal)
            self._assign_recipients(keyed)
            due = {key: news for key in keyed if (news := self._news_due(key))}
            if failure := self._save():
                yield Finding(
                    Level.FAILED, "alerts", f"a restart may repeat them: {failure.cause}", failure.fix
                )
            if due:
                parcels = [Parcel(keyed[key].url, self._message(news)) for key, news in due.items()]
                thread = threading.Thread(target=self._send, args=(due, parcels), name="notify", daemon=True)
                thread.start()
                self._sending.update(dict.fromkeys(due, thread))
            self._store.set_gauges("alerts", self._journal.samples("alerts"), seconds=2 * self.deadline)
            yield from self._journal.failures("alerts")

    def _place_in_teams(self) -> None:
        """Give new alerts their teams. It needs no lock, since only this thread adds alerts or sets teams."""
        unplaced = [tracked for tracked in self._journal.alerts.values() if not tracked.placed]
        for tracked in unplaced:
            tracked.team, tracked.placed = team_by_name(self._config, tracked.alert.labels)
        if not (rest := [tracked for tracked in unplaced if not tracked.placed]):
            self._lookup_failure = None
        elif time.monotonic() >= self._look_up_at:
            try:
                teams = look_up_teams(self._config, [tracked.alert.labels for tracked in rest])
            except Failure as failure:
                self._lookup_failure = Failure(failure.cause, failure.fix)
                self._look_up_at = time.monotonic() + LOOK_UP_AGAIN_SECONDS
            else:
                self._lookup_failure = None
                for tracked, team in zip(rest, teams, strict=True):
                    tracked.team, tracked.placed = team, True

    def _assign_recipients(self, keyed: dict[str, Destination]) -> None:
        """Note who is to hear of each alert. Whoever is added after its end hears nothing of it."""
        for tracked in self._journal.alerts.values():
            tracked.heard = {key: was for key, was in tracked.heard.items() if key in self._journal.statuses}
            for key, destination in () if tracked.ended else keyed.items():
                if destination.team in (None, tracked.team):
                    tracked.heard.setdefault(key, "")

    def _news_due(self, destination: str) -> _News:
        if (thread := self._sending.get(destination)) and thread.is_alive():
            return {}
        self._sending.pop(destination, None)
        alerts, status = self._journal.alerts, self._journal.statuses[destination]
        news = {
            key: one.state
            for key, one in alerts.items()
            if one.heard.get(destination, one.state) != one.state
        }
        status.backlog = len(news) if status.cause else 0
        if not news:
            self._send_at.pop(destination, None)
            return {}
        # Wait for other alerts with the same cause, which begin within two runs of their rules. An end
        # waits less, since the tracker has held it back already.
        gathering = max(two_runs(alerts[key].alert) / (4 if alerts[key].ended else 1) for key in news)
        now = time.monotonic()
        return news if now >= self._send_at.setdefault(destination, now + gathering) else {}

    def _message(self, news: _News) -> Message:
        firing, ended = (
            [self._journal.alerts[key].alert for key in news if news[key] == state]
            for state in ("firing", "ended")
        )
        return alert_message(firing, ended, self._config.report.timezone)

    def _send(self, due: dict[str, _News], parcels: list[Parcel]) -> None:
        keys = list(due)
        for receipt in deliver(parcels):
            with self._lock:
                self._record(keys[receipt.number], due[keys[receipt.number]], receipt)
                self._save()  # the next pass reports a failure

    def _record(self, destination: str, news: _News, receipt: Receipt) -> None:
        self._sending.pop(destination, None)
        self._send_at.pop(destination, None)
        pause = self._pauses.pop(destination, FIRST_RETRY_SECONDS)
        if not (status := self._journal.statuses.get(destination)):
            return
        status.note(receipt.failure, time.time())
        if not receipt.settled:
            self._send_at[destination] = time.monotonic() + pause
            self._pauses[destination] = min(2 * pause, LONGEST_RETRY_SECONDS)
            return
        log.info("notify %s (%s): sent news of %s", status.place, status.scheme, counted(len(news), "alert"))
        for key in news.keys() & self._journal.alerts.keys():
            self._journal.alerts[key].heard[destination] = news[key]

    def _save(self) -> Failure | None:
        if (encoded := msgspec.json.encode(self._journal)) != self._saved:
            try:
                self._journal.save(self._path)
            except Failure as failure:
                return failure
            self._saved = encoded
        return None
