"""Decides when an alert has begun and when it has truly ended. It does no I/O, and its clock is passed in.

An alert also leaves a server's list when the server restarts, when its rule fails, and when its box dies and
takes its series along. None of these is an end.
"""

import math
from collections import defaultdict

import msgspec

from gputally.stack.notify.alert_source import EXPORTER_DOWN, OUR_PREFIX, Alert, AlertReading

MAX_ALERTS = 1000  # firing ones, and as many again whose end is still to be told
LONGEST_WINDOW = 600.0  # for this long after a box has died, a rule may still see its last samples
SEVERITIES = ("critical", "warning", "info")


class TrackedAlert(msgspec.Struct):
    alert: Alert  # as it was first seen, so that its text stands still
    ended: bool = False
    team: str | None = None
    placed: bool = False  # whether `team` has been looked up
    hidden_by: set[str] = set()  # the boxes that were down when it vanished
    # By the key of each destination that is to hear of it: the `state` that it last heard, or "".
    heard: dict[str, str] = {}

    @property
    def state(self) -> str:
        return "ended" if self.ended else "firing"


def urgency(alert: Alert) -> int:
    """A sort key from the alert's severity. The lowest is the most urgent."""
    severity = alert.labels.get("severity")
    return SEVERITIES.index(severity) if severity in SEVERITIES else 1


def two_runs(alert: Alert) -> float:
    """The seconds in which its rule runs twice, capped so that a message still leaves within a minute."""
    return min(2 * alert.interval, 20.0)


class AlertTracker:
    def __init__(self, alerts: dict[str, TrackedAlert]) -> None:
        """`alerts` is the saved state, which is changed in place."""
        self._alerts = alerts
        self._interrupted = True
        self._ends_at: defaultdict[str, float] = defaultdict(lambda: -math.inf)  # if it stays away
        self._listed: set[str] = set()  # in the reading before
        self._down_since: dict[str, float] = {}

    def interrupt(self) -> None:
        """Note that a reading failed."""
        self._interrupted = True

    def update(self, reading: AlertReading, now: float) -> None:
        self._down_since = {box: self._down_since.get(box, now) for box in reading.down}
        # After a restart, an alert that fired is pending for a while.
        listed = reading.firing.keys() | reading.pending
        for key, tracked in self._alerts.items():
            if not tracked.ended:
                self._hold_through_outages(key, tracked, reading, now)
                self._judge(key, tracked, key in listed, now)
        self._interrupted, self._listed = False, listed
        self._admit(reading)
        self._forget()

    def _hold_through_outages(
        self, key: str, tracked: TrackedAlert, reading: AlertReading, now: float
    ) -> None:
        alert = tracked.alert
        if self._interrupted or reading.interrupted or alert.name in reading.unsure:
            # A scrape, another for a rate, and a run of each rule between those and the alert.
            self._hold(key, now + 10 + 4 * alert.interval)
        if alert.instance in reading.down or tracked.hidden_by & reading.down:
            # Once the box is back, a rate needs two scrapes. The end of EXPORTER_DOWN waits as long, up to
            # 40 s, so that it goes in one message with whatever else has ended.
            wait = 10 + 2 * alert.interval
            self._hold(key, now + (min(wait, 40) if alert.name == EXPORTER_DOWN else wait))

    def _judge(self, key: str, tracked: TrackedAlert, is_listed: bool, now: float) -> None:
        if is_listed:
            tracked.hidden_by = set()
        elif key in self._listed:
            self._hold(key, now + two_runs(tracked.alert))
            tracked.hidden_by |= self._suspects(tracked.alert, now)
        else:
            tracked.ended = now >= self._ends_at[key]

    def _suspects(self, alert: Alert, now: float) -> set[str]:
        """The boxes whose death may explain the vanishing of an alert that names no box, such as a pool's."""
        if alert.instance:
            return set()
        recent = (box for box, since in self._down_since.items() if now - since < LONGEST_WINDOW)
        return set(sorted(recent, key=self._down_since.__getitem__)[-10:])

    def _hold(self, key: str, until: float) -> None:
        self._ends_at[key] = max(self._ends_at[key], until)

    def _admit(self, reading: AlertReading) -> None:
        room = MAX_ALERTS - sum(not tracked.ended for tracked in self._alerts.values())
        for key, alert in sorted(reading.firing.items(), key=lambda pair: urgency(pair[1])):
            before = self._alerts.get(key)
            # On a dead box, any other rule of ours fires only from stale samples.
            needs_the_box = alert.name.startswith(OUR_PREFIX) and alert.name != EXPORTER_DOWN
            if (before and not before.ended) or (needs_the_box and alert.instance in reading.down):
                continue
            # A flood of idle GPUs must not keep out the news of a lost one.
            if room > (0 if urgency(alert) == SEVERITIES.index("info") else -MAX_ALERTS // 10):
                self._alerts[key] = TrackedAlert(alert, heard=before.heard if before else {})
                room -= 1

    def _forget(self) -> None:
        ended = [key for key, tracked in self._alerts.items() if tracked.ended]
        untold = [key for key in ended if set(self._alerts[key].heard.values()) - {"ended"}]
        for key in set(ended) - set(untold[-MAX_ALERTS:]):
            del self._alerts[key]
            self._ends_at.pop(key, None)
