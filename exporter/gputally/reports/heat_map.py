"""Allocated GPUs by weekday and hour of the local clock."""

import calendar
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from gputally.query.period import Period
from gputally.reports.tally import tidy
from gputally.usage.tables import Slice

TITLE = "Allocated GPUs by weekday and hour"
HOURS = range(24)


class HeatMap(NamedTuple):
    weekdays: dict[str, list[float | None]]  # the mean of each hour, None where there is no data
    floor: float  # where the shades start
    highest: float

    def level(self, gpus: float, levels: int) -> int:
        """Which of so many shades a cell takes. They span the cells' range, so that the pattern shows."""
        return min(int((gpus - self.floor) / (self.highest - self.floor) * levels), levels - 1)


class HeatMapSums:
    def __init__(self, period: Period) -> None:
        self._period = period
        self._seconds: defaultdict[tuple[int, int, str], float] = defaultdict(float)  # weekday, hour, site
        self._gpu_seconds: defaultdict[tuple[int, int, str], float] = defaultdict(float)

    def add(self, site: str, slices: Iterable[Slice]) -> None:
        """Add a day's slices. One of over an hour is left out, since it fits no cell."""
        for piece in slices:
            if piece.seconds <= 3600 and piece.covered_seconds and piece.allocated_gpu_seconds is not None:
                middle = self._period.local(piece.start + piece.seconds / 2)
                self._seconds[middle.weekday(), middle.hour, site] += piece.covered_seconds
                self._gpu_seconds[middle.weekday(), middle.hour, site] += piece.allocated_gpu_seconds

    def heat_map(self) -> HeatMap | None:
        """The heat map, or None where it would only repeat the timeline or be all zeros."""
        means: defaultdict[tuple[int, int], float] = defaultdict(float)
        for (weekday, hour, site), seconds in self._seconds.items():
            means[weekday, hour] += self._gpu_seconds[weekday, hour, site] / seconds
        if len(means) <= len(HOURS) + 1 or max(means.values()) < 1e-6:
            return None
        weekdays = {
            calendar.day_abbr[day]: [tidy(means.get((day, hour))) for hour in HOURS] for day in range(7)
        }
        known = [mean for row in weekdays.values() for mean in row if mean is not None]
        # A steady fleet is not made to look uneven.
        return HeatMap(weekdays, min(*known, 0.75 * max(known)), max(known))
