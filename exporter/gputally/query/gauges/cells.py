"""A day cut into equal cells, and a source's expressions evaluated once in each."""

import math
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from operator import add
from typing import NamedTuple

from gputally.query.client import Client, Series, points_for
from gputally.query.period import Period
from gputally.query.promql import Relabel, Scope, compact, relabelled
from gputally.query.replies import Labels
from gputally.query.source import Request
from gputally.query.tables import HOUR

_PROBE_SECONDS = 600
_POINTS_AT_ONCE = 360
# A cell must hold a scrape: its seconds, and the scrapes in ten minutes that make sure of one.
_CELLS = ((60, 9), (120, 5), (300, 0))
# A cell is read just before its end, so that a sample at its start is in it on every server.
_JUST = 0.001


class Run(NamedTuple):
    """A series' values in consecutive cells."""

    labels: Labels
    first: int
    values: Sequence[float]

    @property
    def cells(self) -> slice:
        return slice(self.first, self.first + len(self.values))

    def add_to(self, column: "array[float]") -> None:
        column[self.cells] = array("d", map(add, column[self.cells], self.values))


def cell_seconds(client: Client, period: Period, markers: Sequence[str]) -> int:
    """The shortest length that holds a scrape of each job. The hours before a short period tell of it too."""
    first, scrapes = min(period.start + HOUR, period.end - 5 * HOUR), []
    for marker in markers:
        query = f"max by (cluster, job) (count_over_time({marker}[{_PROBE_SECONDS}s]))"
        found = client.range(query, first, period.end, HOUR)
        # The two hours with the fewest may be the edges of an outage.
        scrapes += [sorted(series.values)[2] for series in found if len(series.values) > 2]
    return next(seconds for seconds, least in _CELLS if min(scrapes, default=math.inf) >= least)


class Cells:
    def __init__(self, request: Request, markers: Sequence[str], indexed: Sequence[Labels]) -> None:
        self._request, self._start = request, request.period.start
        self._points = min(_POINTS_AT_ONCE, points_for(len(indexed) // len(markers)))
        self._found = cache(self._has_series)
        self.seconds = cell_seconds(request.client, request.period, markers)
        self.count = math.ceil(request.period.seconds / self.seconds - 1e-9)
        self.scope = Scope(request.selector, self.seconds, probe=self._probe, indexed=indexed)

    def column(self) -> "array[float]":
        return array("d", bytes(8 * self.count))

    def read(self, query: str, naming: Sequence[Relabel]) -> Iterator[Run]:
        if not query:
            return
        query = compact(query)
        # One point more than is needed, for a server that moves them back to whole steps.
        first, last = (self._start + cell * self.seconds - _JUST for cell in (1, self.count + 1))
        for part in self._request.client.range_parts(query, first, last, self.seconds, points=self._points):
            for series in part:
                labels = relabelled(series.labels, naming)
                yield from (Run(labels, *run) for run in self._runs(series))

    def hours(self, values: Sequence[float], first: int = 0) -> float:
        """The period may end inside the last cell."""
        beyond = max(0.0, (first + len(values)) * self.seconds - self._request.period.seconds)
        return (sum(values) * self.seconds - values[-1] * beyond) / HOUR

    def by_slice(self, column: Sequence[float]) -> list[float]:
        """A column's integral over each slice of the timeline."""
        edges, end = self._request.edges, self._request.period.end
        amounts = [0.0] * (len(edges) - 1)
        for cell, value in enumerate(column):
            since = self._start + cell * self.seconds
            until = min(since + self.seconds, end)
            while value and since < until:
                index = bisect_right(edges, since) - 1
                amounts[index] += value * (min(until, edges[index + 1]) - since)
                since = edges[index + 1]
        return amounts

    def _runs(self, series: Series) -> Iterator[tuple[int, Sequence[float]]]:
        times, values = series.times, series.values
        if not times:
            return
        if not math.isfinite(sum(values)) or min(values) < 0:
            values = [value if 0 <= value < math.inf else 0.0 for value in values]
        breaks = []
        if round((times[-1] - times[0]) / self.seconds) >= len(times):
            breaks = [at for at in range(1, len(times)) if times[at] - times[at - 1] > 1.5 * self.seconds]
        for begin, end in zip([0, *breaks], [*breaks, len(times)], strict=True):
            first = round((times[begin] - self._start) / self.seconds) - 1
            inside = values[begin:end][max(0, -first) : max(0, self.count - first)]
            if inside:
                yield max(0, first), inside

    def _probe(self, query: Callable[[Scope], str]) -> bool:
        return self._found(query(Scope(self._request.selector, _PROBE_SECONDS)))

    def _has_series(self, query: str) -> bool:
        first, last = self._start + _PROBE_SECONDS, self._request.period.end + _PROBE_SECONDS
        return bool(self._request.client.range(f"count({query})", first - _JUST, last, _PROBE_SECONDS))
