"""Spreads an instance's scraped values over bins of time.

A range query gives the latest scrape at each point of a grid. With that scrape's own time, the growth between
two scrapes can be spread over the bins exactly, whatever the scrape interval or the server.
"""

import itertools
import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gputally.common.errors import UsageFailure
from gputally.common.values import format_duration
from gputally.query.period import Period
from gputally.query.replies import Series

MAX_BINS = 10_000
MIN_INTERVAL = 40  # ClearML's, as is the rule for the last bin
_LAST_BIN_SHARE = 0.9
_INTERVALS = (60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400)
_USUAL_BINS = 124
_FINEST_GRID = 30
_GRID_POINTS = 3000


class Bins(NamedTuple):
    """The bins of a chart. They are aligned to the epoch, and hold only what is inside the period."""

    period: Period
    interval: int
    starts: range

    @classmethod
    def over(cls, period: Period, step: int | None, *, unfinished: bool = False) -> "Bins":
        """A period's bins. With `unfinished`, the last stays however little of it is inside."""
        fitting = (size for size in _INTERVALS if period.seconds <= size * _USUAL_BINS)
        interval = max(step or next(fitting, _INTERVALS[-1]), MIN_INTERVAL)
        starts = range(int(period.start // interval) * interval, math.ceil(period.end), interval)
        bins = cls(period, interval, starts)
        if len(starts := bins.finished().starts) > MAX_BINS:
            raise UsageFailure(
                f"A step of {format_duration(interval)} makes {len(starts):,} points, and the limit is "
                f"{MAX_BINS:,}",
                "give a larger --step or a shorter period",
            )
        return bins if unfinished else bins.finished()

    def finished(self) -> "Bins":
        """Without a last bin that is far from whole, unless it is the only one."""
        short = len(self.starts) > 1 and self.period.end - self.starts[-1] < _LAST_BIN_SHARE * self.interval
        return self._replace(starts=self.starts[:-1]) if short else self

    @property
    def end(self) -> float:
        return min(self.starts[-1] + self.interval, self.period.end)

    def grid(self) -> tuple[float, float, int]:
        """A range query's start, end and step. It ends late enough to find the scrape after the last bin."""
        wanted = max(_FINEST_GRID, (self.end - self.period.start) / _GRID_POINTS)
        cuts = range(max(int(self.interval // wanted), 1), 0, -1)
        step = next(self.interval // cut for cut in cuts if self.interval % cut == 0)
        step = min(step, math.ceil(self.period.seconds))
        return self.period.start // step * step, self.end + max(step, 120) + step, step


class Scrape(NamedTuple):
    point: float  # of the grid
    time: float
    follows: bool  # no gap lies between it and the one before


class Binned(NamedTuple):
    """One instance's sums in each bin."""

    numerator: list[float]
    denominator: list[float]
    seconds: list[float]  # that have data


def spans_of(bins: Bins, scrapes: Sequence[Scrape]) -> list[tuple[float, float]]:
    """The stretches of the period that have data."""
    spans: list[tuple[float, float]] = []
    for before, after in itertools.pairwise(scrapes):
        start, end = max(before.time, bins.period.start), min(after.time, bins.end)
        if after.follows and start < end:
            spans.append((spans.pop()[0] if spans and spans[-1][1] == start else start, end))
    return spans


def scrapes_of(stamps: Series, grid_step: float) -> list[Scrape]:
    """The distinct scrapes.

    `stamps` has, at each point with data, the time of the scrape that it came from.
    """
    scrapes: list[Scrape] = []
    before = -math.inf
    for point, time in zip(stamps.times, stamps.values, strict=True):
        if not scrapes or time > scrapes[-1].time:
            scrapes.append(Scrape(point, time, point - before < 1.5 * grid_step))
        before = point
    return scrapes


def counted(all_series: Iterable[Series], scrapes: Sequence[Scrape]) -> list[float]:
    """The sum of some counters at each scrape. It never falls, though they may be reset or vanish."""
    growth = [0.0] * len(scrapes)
    for series in all_series:
        values, last = dict(zip(series.times, series.values, strict=True)), 0.0
        for index, scrape in enumerate(scrapes):
            if math.isfinite(value := values.get(scrape.point, math.nan)):
                growth[index] += value - last if value >= last else value
                last = value
    return list(itertools.accumulate(growth))


def counter_amounts(all_series: Iterable[Series], scrapes: Sequence[Scrape]) -> list[float]:
    """What was added between each scrape and the next."""
    return [after - before for before, after in itertools.pairwise(counted(all_series, scrapes))]


def gauge_amounts(all_series: Iterable[Series], scrapes: Sequence[Scrape]) -> list[float]:
    """The gauges' sum, times the seconds from each scrape to the next."""
    readings = [dict(zip(series.times, series.values, strict=True)) for series in all_series]
    return [
        sum(values.get(before.point, 0.0) for values in readings) * (after.time - before.time)
        for before, after in itertools.pairwise(scrapes)
    ]


def binned(
    bins: Bins, scrapes: Sequence[Scrape], numerator: Sequence[float], denominator: Sequence[float]
) -> Binned:
    """Spread the amounts between each pair of scrapes evenly over the time between them."""
    result = Binned(*([0.0] * len(bins.starts) for _ in Binned._fields))
    for (before, after), above, below in zip(
        itertools.pairwise(scrapes), numerator, denominator, strict=True
    ):
        if not after.follows or not math.isfinite(above + below):
            continue
        start, end = max(before.time, bins.period.start), min(after.time, bins.end)
        while start < end:
            index = int((start - bins.starts[0]) // bins.interval)
            seconds = min(end, bins.starts[index] + bins.interval) - start
            share = seconds / (after.time - before.time)
            result.numerator[index] += above * share
            result.denominator[index] += below * share
            result.seconds[index] += seconds
            start = bins.starts[index] + bins.interval
    return result


def counts_at_ends(bins: Bins, scrapes: Sequence[Scrape], counts: Sequence[float]) -> list[float]:
    """The count at the last scrape up to each bin's end, or 0 before the first."""
    times = [scrape.time for scrape in scrapes]
    ends = (min(start + bins.interval, bins.end) for start in bins.starts)
    return [counts[seen - 1] if (seen := bisect_right(times, end)) else 0.0 for end in ends]
