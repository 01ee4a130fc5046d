"""Deliveries to each URL of `notify`. `destination` is its place: `2.1` is the second entry's first URL.
`messages` is `alerts` or `summaries`.
"""

from gputally.series import gauge

_LABELS = ("destination", "scheme", "messages")

UP = gauge("notify_up", "1 if the last delivery worked. Absent before the first.", _LABELS)
BACKLOG = gauge("notify_backlog", "Summaries, or changes of alerts, that wait for another try.", _LABELS)
LAST_SUCCESS = gauge(
    "notify_last_success_timestamp_seconds", "Unix time of the last delivery that worked.", _LABELS
)
