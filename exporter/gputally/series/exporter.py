"""The exporter itself."""

from gputally.series import gauge

BUILD_INFO = gauge("build_info", "Always 1, with the version of gputally.", ("version",))
COLLECTOR_UP = gauge(
    "collector_up",
    "1 if the collector's last pass worked and was on time. Absent where this host lacks its source.",
    ("collector",),
)
COLLECTOR_LAST_SUCCESS = gauge(
    "collector_last_success_timestamp_seconds", "Unix time of the collector's last good pass.", ("collector",)
)
