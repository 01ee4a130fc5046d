"""Alerts in words, grouped by name: for a message, and for the status page."""

import datetime
import itertools
import zoneinfo
from collections.abc import Iterable, Iterator, Sequence

from gputally.common.findings import Finding, Level
from gputally.stack.notify.alert_source import Alert
from gputally.stack.notify.alert_tracker import urgency
from gputally.stack.notify.delivery import Message, Tone

MAX_GROUPS = 15
MAX_IN_A_MESSAGE = 10  # of each group
MAX_ON_THE_PAGE = 3
_TONES: tuple[Tone, ...] = ("failure", "warning", "info")  # by urgency


def alert_findings(firing: Iterable[Alert]) -> Iterator[Finding]:
    groups = _groups(firing)
    for group in groups[:MAX_GROUPS]:
        text = "; ".join(_described(alert).rstrip(".") for alert in group[:MAX_ON_THE_PAGE])
        more = f"; and {len(group) - MAX_ON_THE_PAGE:,} more" if group[MAX_ON_THE_PAGE:] else ""
        fix = f"see {group[0].runbook}" if group[0].runbook else ""
        yield Finding(Level.WARNING, f"alert {group[0].name}", text + more, fix)
    if left := sum(map(len, groups[MAX_GROUPS:])):
        yield Finding(Level.WARNING, "alerts", f"{left:,} more are firing", "see them in Prometheus")


def alert_message(firing: Sequence[Alert], ended: Sequence[Alert], timezone: str) -> Message:
    parts = {word: _groups(alerts) for word, alerts in (("Firing", firing), ("Ended", ended)) if alerts}
    title = ". ".join(f"{word}: {_headline(groups)}" for word, groups in parts.items())
    paragraphs = []
    for word, groups in parts.items():
        paragraphs += ["\n".join(_paragraph(word, group, timezone)) for group in groups[:MAX_GROUPS]]
        if left := sum(map(len, groups[MAX_GROUPS:])):
            paragraphs.append(f"{word}: {left:,} more.")
    worst = min(map(urgency, firing), default=None)
    return Message(title, "\n\n".join(paragraphs), "success" if worst is None else _TONES[worst])


def _groups(alerts: Iterable[Alert]) -> list[list[Alert]]:
    ordered = sorted(alerts, key=lambda alert: (urgency(alert), alert.name, _described(alert)))
    return [
        list(group) for _, group in itertools.groupby(ordered, lambda alert: (urgency(alert), alert.name))
    ]


def _headline(groups: Sequence[Sequence[Alert]]) -> str:
    """A message's title. It names no owner, since some services take a title for markup."""
    first, boxes = groups[0], {alert.instance for alert in groups[0]}
    text = first[0].name + (f" ({len(first):,})" if first[1:] else "")
    text += f" on {first[0].instance}" if len(boxes) == 1 and first[0].instance else ""
    return f"{text} and {sum(map(len, groups[1:])):,} more" if groups[1:] else text


def _paragraph(word: str, group: Sequence[Alert], timezone: str) -> Iterator[str]:
    first = group[0]
    severity = f" ({first.labels['severity']})" if "severity" in first.labels else ""
    yield f"{word}: {first.name}{severity}" + (". This no longer holds:" if word == "Ended" else "")
    for alert in group[:MAX_IN_A_MESSAGE]:
        line = f"\N{BULLET} {_described(alert)}"
        if alert.since is not None:
            began = datetime.datetime.fromtimestamp(alert.since, zoneinfo.ZoneInfo(timezone))
            line = f"{line.rstrip('.')} (began {began:%Y-%m-%d %H:%M %Z})."
        yield line
    if group[MAX_IN_A_MESSAGE:]:
        yield f"\N{BULLET} And {len(group) - MAX_IN_A_MESSAGE:,} more."
    if first.runbook and word == "Firing":
        yield f"See {first.runbook}"


def _described(alert: Alert) -> str:
    """An alert's description, or else its labels: a rule may lack texts, and the series `ALERTS` has none."""
    cluster = alert.labels.get("cluster")
    if alert.description:
        return f"{cluster}: {alert.description}" if cluster else alert.description
    own = (f"{name}={value}" for name, value in alert.labels.items() if name not in ("alertname", "severity"))
    return " ".join(filter(None, (alert.summary, ", ".join(own)))) or alert.name
