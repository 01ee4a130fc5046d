"""The accounting's feed from series in memory, so that a test needs no server."""

import datetime
import re
from collections import defaultdict
from itertools import pairwise

import numpy as np

from gputally.query.period import Period
from gputally.query.replies import Series
from gputally.usage.day import fill_day
from gputally.usage.feed import Peaks
from gputally.usage.grid import Grid
from gputally.usage.tables import DayUsage, Slice
from gputally.usage.tracks import tracks_of

OVER_TIME = {
    "count": (len, sum),
    "sum": (np.sum, sum),
    "min": (np.min, min),
    "max": (np.max, max),
    "last": (lambda values: values[-1], max),
    "changes": (lambda values: np.count_nonzero(np.diff(values)), sum),
}


def usage_of(series, start, end, *, source="auto", step=900, **options):
    """`series` are `Stored`, without staleness markers."""
    day = datetime.datetime.fromtimestamp(start, datetime.UTC).date()
    usage = DayUsage(day=day, timezone="UTC", start=start, end=end, source=source)
    edges = Period(start, end).edges(start, step)
    usage.timeline = [Slice(start=at, seconds=to - at, covered_seconds=0.0) for at, to in pairwise(edges)]
    by_name = defaultdict(list)
    for name, labels, times, values in series:
        if len(times):
            labels = {label: str(value) for label, value in labels.items() if value != ""}
            by_name[name].append(Series(labels | {"__name__": name}, times, values))
    fill_day(MemoryFeed(dict(by_name), Grid(start, end, step)), source, usage, **options)
    return usage


class MemoryFeed:
    selector = ""

    def __init__(self, by_name, grid):
        self._by_name, self.grid = by_name, grid
        self.jobs = {one.labels.get("job", "") for own in by_name.values() for one in own}

    def with_selector(self, selector):
        return self

    def during(self, start, end):
        return MemoryFeed(self._by_name, Grid(start, end))

    def prefixes(self, name):
        return [other.removesuffix(name) for other in self._by_name if other.endswith(f"_{name}")]

    def present(self, names):
        return [name for name in names if name in self._by_name]

    def gauge(self, field, where=None):
        minutes = range(self.grid.minutes)
        return [
            track
            for name, unit in field.items()
            for track in tracks_of(self._matching(name, where), self.grid, minutes, unit)
        ]

    @np.errstate(invalid="ignore")  # to a server too, +Inf and -Inf add up to NaN
    def summary(self, function, names, by, where=None, span=None):
        start, end = span or (self.grid.start, self.grid.end)
        over_time, over_series = OVER_TIME[function]
        found = []
        for name in names:
            groups = defaultdict(list)
            for labels, times, values in self._matching(name, where):
                if len(inside := values[(times >= start) & (times < end)]):
                    key = tuple((label, labels[label]) for label in by if label in labels)
                    groups[key].append(float(over_time(inside)))
            found += [(dict(key), over_series(values)) for key, values in groups.items()]
        return found

    def peaks(self, name, where, span, step, by=()):
        for labels, times, values in self._matching(name, where):
            if (inside := (times >= span[0]) & (times < span[1])).any():
                steps, firsts = np.unique((times[inside] - span[0]) // step, return_index=True)
                kept = {label: value for label, value in labels.items() if label in (by or labels)}
                yield Peaks(kept, span[0] + steps * step, np.maximum.reduceat(values[inside], firsts))

    def counter(self, name, max_rate):
        return (
            Series(labels, times.tolist(), values.tolist())
            for labels, times, values in self._matching(name, {})
        )

    def _matching(self, name, where):
        def fits(value, wanted):
            return re.fullmatch(wanted, value) if isinstance(wanted, str) else value in wanted

        return [
            one
            for one in self._by_name.get(name, [])
            if all(fits(one.labels.get(label, ""), wanted) for label, wanted in (where or {}).items())
        ]
