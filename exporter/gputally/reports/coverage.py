"""Works out coverage, which is observed time over expected time, and names the hosts that lack hours."""

import bisect
import datetime
from collections import Counter, defaultdict
from collections.abc import Iterator

from gputally.common.text import listed
from gputally.reports.tally import ratio
from gputally.usage.tables import DayUsage

# A host is named once it lacks more than this of each of its GPUs in one day. A missed scrape or two is less.
TOLERATED_HOURS = 5 / 60
_USUAL_GPUS = 8  # of a host whose cards the day does not list


def expected_hours(day: DayUsage) -> float | None:
    """A day's expected GPU-hours. If it was archived without them, its GPUs are expected all day."""
    if day.expected_gpu_hours is not None:
        return day.expected_gpu_hours
    return _gpus_seen(day) * (day.end - day.start) / 3600 or None


def covered(observed: float | None, expected: float | None) -> float | None:
    share = ratio(observed or 0.0, expected)
    return None if share is None else min(share, 1.0)


def day_coverage(day: DayUsage) -> float | None:
    """One day's coverage. None if nothing was expected, or the source does not count GPUs."""
    return covered(sum(row.observed_gpu_hours or 0.0 for row in day.totals), expected_hours(day))


class Coverage:
    """Adds up expected time by site, so that one site's silence is not hidden by another's data."""

    def __init__(self) -> None:
        self._sites: defaultdict[str, _Expected] = defaultdict(_Expected)
        self._gpus: defaultdict[datetime.date, float] = defaultdict(float)
        self._missing: defaultdict[tuple[str, str], float] = defaultdict(float)  # by site and host
        self._lacking: set[tuple[str, str]] = set()

    def add(self, day: DayUsage) -> None:
        self._gpus[day.day] += _gpus_seen(day)
        if (expected := expected_hours(day)) is not None:
            self._sites[day.site].add(day.day, expected, (day.end - day.start) / 3600)
        cards = Counter(row.host for row in day.gpus)
        for host, hours in day.missing_gpu_hours.items():
            self._missing[day.site, host] += hours
            if hours > TOLERATED_HOURS * (cards[host] or _USUAL_GPUS):
                self._lacking.add((day.site, host))

    def gpus_seen(self, day: datetime.date) -> float | None:
        return self._gpus.get(day) or None

    def expected(self, day: datetime.date, hours: float) -> float:
        return sum(site.on(day, hours) for site in self._sites.values())

    def had_no_gpus(self, day: datetime.date) -> bool:
        """Whether the fleet is known to have been empty, as when it has scaled to zero."""
        return bool(self._sites) and all(site.gpu_hours.get(day) == 0 for site in self._sites.values())

    def warnings(self) -> Iterator[str]:
        if not self._lacking:
            return
        lacking = sorted(self._lacking, key=lambda key: (-self._missing[key], key))
        hosts = [f"{_host_name(*key)} ({self._missing[key]:,.2f})" for key in lacking]
        yield (
            f"{sum(self._missing[key] for key in lacking):,.2f} GPU-hours were expected and not observed, so "
            f"the totals leave them out: look at the exporter and the GPUs of {listed(hosts)}."
        )


class _Expected:
    """One site's expected time."""

    def __init__(self) -> None:
        self.gpu_hours: dict[datetime.date, float] = {}
        self._gpus: list[tuple[datetime.date, float]] = []  # each day's mean, in order

    def add(self, day: datetime.date, gpu_hours: float, hours: float) -> None:
        self.gpu_hours[day] = gpu_hours
        bisect.insort(self._gpus, (day, gpu_hours / hours if hours else 0.0))

    def on(self, day: datetime.date, hours: float) -> float:
        """A day's expected GPU-hours.

        If unknown, they are at the rate of the nearest day, the earlier in a tie.
        """
        if day in self.gpu_hours:
            return self.gpu_hours[day]
        after = bisect.bisect(self._gpus, (day, 0.0))
        _, gpus = min(self._gpus[max(after - 1, 0) : after + 1], key=lambda other: abs(other[0] - day))
        return gpus * hours


def _gpus_seen(day: DayUsage) -> float:
    return sum(row.gpus_seen for row in day.totals if row.observed_gpu_hours is not None)


def _host_name(site: str, host: str) -> str:
    return (host or "unnamed hosts") + (f" at {site}" if site else "")
