"""Observed time over the time that could have been observed."""

import bisect
import datetime
from collections import defaultdict
from typing import NamedTuple

from gputally.usage.tables import DayUsage


class Sighting(NamedTuple):
    gpus: float
    possible_gpu_hours: float


def sighting(day: DayUsage) -> Sighting:
    gpus = sum(row.gpus_seen for row in day.totals if row.observed_gpu_hours is not None)
    return Sighting(gpus, gpus * (day.end - day.start) / 3600)


class Coverage:
    """Kept for each site, so that one site's silence is not hidden by another's data."""

    def __init__(self) -> None:
        self._sites: defaultdict[str, dict[datetime.date, Sighting]] = defaultdict(dict)
        self._days_seen: dict[str, list[datetime.date]] = {}

    def add(self, day: DayUsage) -> None:
        if (seen := sighting(day)).gpus:
            self._sites[day.site][day.day] = seen
            self._days_seen.pop(day.site, None)

    def gpus_seen(self, day: datetime.date) -> float | None:
        return sum(days[day].gpus for days in self._sites.values() if day in days) or None

    def possible_gpu_hours(self, day: datetime.date, hours: float) -> float:
        """A day without data takes the GPU count of the nearest day, or of the earlier of two."""
        possible = 0.0
        for site, days in self._sites.items():
            possible += days[day].possible_gpu_hours if day in days else self._nearest(site, day).gpus * hours
        return possible

    def _nearest(self, site: str, day: datetime.date) -> Sighting:
        if site not in self._days_seen:
            self._days_seen[site] = sorted(self._sites[site])
        seen = self._days_seen[site]
        after = bisect.bisect(seen, day)
        neighbours = seen[max(after - 1, 0) : after + 1]
        return self._sites[site][min(neighbours, key=lambda other: abs(other - day))]
