"""The daily export, as its last run left things. Absent where no export has run."""

from gputally.series import gauge

UP = gauge("export_up", "1 if the last export ended well, its push included.")
LAST_SUCCESS = gauge("export_last_success_timestamp_seconds", "Unix time of the last export that ended well.")
NEWEST_DAY = gauge(
    "export_newest_day_timestamp_seconds", "Unix time of the midnight that ends the newest archived day."
)
PUSH_BACKLOG = gauge(
    "export_push_backlog", "Days that are on disk and not known to be on the Hub. Absent with no repo."
)
