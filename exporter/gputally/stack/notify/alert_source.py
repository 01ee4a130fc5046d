"""Asks a Prometheus, or a server with its query API, which alerts it has and which boxes are down."""

import datetime
import hashlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from gputally.common.errors import Failure
from gputally.common.text import printable, shortened
from gputally.config.prometheus import PrometheusConfig
from gputally.query.client import Client
from gputally.query.replies import Labels, Rule, RuleGroup
from gputally.series import clean_label
from gputally.series.exporter import BUILD_INFO

OUR_PREFIX = "Gputally"
EXPORTER_DOWN = "GputallyExporterDown"
MAX_ALERT_LABELS = 20
MAX_ANNOTATION_LENGTH = 300
USUAL_INTERVAL = 60.0  # Prometheus' default, for a server that does not tell its own
ASK_FOR_RULES_AGAIN = 600.0

_GPU_TARGETS = "target:gputally_gpus:info"
_OUR_ALERTS = f'ALERTS{{alertname=~"{OUR_PREFIX}.*"}}'
_OUR_TARGETS_DOWN = "group by (instance) (up == 0)"
# The targets that EXPORTER_DOWN watches, without its wait.
_EXPORTERS_DOWN = (
    "group by (instance) (up == 0 unless on (cluster, job, instance) up == 1 and on (cluster, job, instance) "
    f"(last_over_time({_GPU_TARGETS}[1h]) or last_over_time({BUILD_INFO.name}[1h]) "
    f'or ALERTS{{alertname="{EXPORTER_DOWN}"}}))'
)
_RULES_HAVE_STOPPED = f"group(last_over_time({_GPU_TARGETS}[1h])) unless group({_GPU_TARGETS})"


class Alert(msgspec.Struct, frozen=True, kw_only=True):
    labels: Labels
    summary: str = ""
    description: str = ""
    runbook: str = ""
    since: float | None = None
    interval: float = USUAL_INTERVAL  # between two runs of its rule

    @property
    def name(self) -> str:
        return self.labels.get("alertname", "")

    @property
    def instance(self) -> str:
        return self.labels.get("instance", "")


@dataclass
class AlertReading:
    """What the server shows at one moment. Alerts are keyed by a hash of their labels."""

    firing: dict[str, Alert] = field(default_factory=dict)
    pending: set[str] = field(default_factory=set)
    down: set[str] = field(default_factory=set)  # instances
    unsure: set[str] = field(default_factory=set)  # the names of rules that have failed, or have not run yet
    lists_rules: bool = True  # whether the server lists any rule whose alerts we send
    interrupted: bool = False  # the server was away a moment ago, or runs no rules just now


class AlertSource:
    """Reads alerts from the server's list of rules, which has their texts and shows a restart.

    Those of rules that it does not list, which another program runs, come from the series `ALERTS`.
    """

    def __init__(self, config: PrometheusConfig, *, ours: bool) -> None:
        self._client = Client(config, pause=self._note_retry)
        self._ours = self._has_rules = ours
        self._ask_for_rules_at = 0.0
        self._retried = False

    def read(self) -> AlertReading:
        """The alerts and the boxes that are down, as of now. Raises Failure."""
        now, reading = time.time(), AlertReading()
        # First, so that a server that is away is not taken for one that lists no rules.
        stored = [] if self._ours else [series.labels for series in self._client.instant(_OUR_ALERTS, now)]
        listed = set()
        for group, rule in self._rules():
            listed.add(rule.name)
            _add_rule(reading, rule, group.interval or USUAL_INTERVAL)
        for labels in stored:
            if labels.get("alertname") not in listed:
                own = {
                    name: value for name, value in labels.items() if name not in ("__name__", "alertstate")
                }
                _add(reading, own, labels.get("alertstate", ""), Alert(labels=_bounded(own)))
        # Asked after the alerts, so that if one has vanished with its box, that box is seen to be down.
        down = self._client.instant(_OUR_TARGETS_DOWN if self._ours else _EXPORTERS_DOWN, time.time())
        reading.down = {clean_label(series.labels.get("instance", "")) for series in down} - {""}
        reading.lists_rules = bool(listed)
        stopped = not (self._ours or listed) and bool(self._client.instant(_RULES_HAVE_STOPPED, now))
        reading.interrupted, self._retried = self._retried or stopped, False
        return reading

    def close(self) -> None:
        self._client.close()

    def _rules(self) -> Iterator[tuple[RuleGroup, Rule]]:
        if time.monotonic() < self._ask_for_rules_at:
            return
        try:
            groups = self._client.alerting_rules()
        except Failure:
            if self._has_rules:
                raise
            self._ask_for_rules_at = time.monotonic() + ASK_FOR_RULES_AGAIN
            return
        for group in groups:
            for rule in group.rules or ():
                if rule.type == "alerting" and (self._ours or rule.name.startswith(OUR_PREFIX)):
                    self._has_rules = True
                    yield group, rule

    def _note_retry(self, seconds: float) -> None:
        """The client's pause between tries. It does not wait, since the next pass asks again."""
        self._retried = True


def _add_rule(reading: AlertReading, rule: Rule, interval: float) -> None:
    if rule.health != "ok":
        reading.unsure.add(clean_label(rule.name))
    for one in rule.alerts or ():
        labels, notes = {"alertname": rule.name, **one.labels}, one.annotations or {}
        alert = Alert(
            labels=_bounded(labels),
            summary=_one_line(notes.get("summary", "")),
            description=_one_line(notes.get("description", "")),
            runbook=_one_line(notes.get("runbook_url") or notes.get("runbook", "")),
            since=_moment(one.active_at),
            interval=interval,
        )
        _add(reading, labels, one.state, alert)


def _add(reading: AlertReading, labels: Labels, state: str, alert: Alert) -> None:
    key = hashlib.sha256(msgspec.json.encode(labels, order="sorted")).hexdigest()[:16]
    if state == "firing":
        reading.firing[key] = alert
    elif state == "pending":
        reading.pending.add(key)


def _bounded(labels: Labels) -> Labels:
    needed = ("alertname", "severity", "cluster", "instance", "owner_kind", "owner", "workload")
    names = sorted(labels, key=lambda name: (name not in needed, name))[:MAX_ALERT_LABELS]
    return {clean_label(name): clean_label(labels[name]) for name in sorted(names)}


def _one_line(text: str) -> str:
    line = " ".join(text[: 10 * MAX_ANNOTATION_LENGTH].split())
    return printable(shortened(line, MAX_ANNOTATION_LENGTH))


def _moment(text: str | None) -> float | None:
    try:
        moment = datetime.datetime.fromisoformat(text or "")
        return moment.timestamp() if 1970 < moment.year < 9999 else None
    except ValueError:
        return None
