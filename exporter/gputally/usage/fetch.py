"""A day's series from Prometheus, by short and plain queries and in bounded pieces."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gputally.query.client import Client, Series, TooMuch
from gputally.query.replies import Labels
from gputally.query.selectors import among, in_short_groups, series, string
from gputally.usage.adapters.own import ANCHORS
from gputally.usage.counters.reader import CounterReader
from gputally.usage.feed import Field, Function, Peaks, Span, Where
from gputally.usage.grid import HOUR, MINUTE, Grid
from gputally.usage.tracks import MARGIN, Track, tracks_of

SAMPLES_A_PIECE = 700_000  # about 17 MB of JSON; each piece repeats its labels and its margins
MAX_PREFIXES = 8
_PEAKS_AT_ONCE = 400
_FIRST_PIECE_MINUTES, _SHORTEST_PIECE_MINUTES = 60, 15
# A span is read just before its end, so that a sample at its start is in it on every server.
_JUST = 0.001
_MIXED_CASE = {name.lower(): name for name in ("modelName", "GPU_I_ID", "GPU_I_PROFILE")}
_ALL: Where = {}
_ADDED_BY: dict[Function, str] = {"min": "min", "max": "max", "last": "max"}  # the others are sums


class Index(NamedTuple):
    """What the server's index lists. It only saves work: some list no more than their last hours."""

    names: frozenset[str] = frozenset()
    jobs: frozenset[str] = frozenset()


def listed(client: Client, label: str, selectors: Sequence[str], span: Span) -> frozenset[str]:
    """A label's values in the index. If the server refuses, none: its samples are then asked for."""
    with client.unless_refused():
        return frozenset(client.label_values(label, selectors, *span))
    return frozenset()


def selectors_of(name: str, where: Where, selector: str) -> list[str]:
    """A metric's selector, or several where a set of values would make it long."""
    fixed = [
        f"{label}{'=~' if one else '='}{string(one)}" for label, one in where.items() if isinstance(one, str)
    ]
    sets = [among(label, values) for label, values in where.items() if not isinstance(values, str)]
    return [series(name, *fixed, narrowing, selector) for narrowing in (sets[0] if sets else [""])]


def any_samples(client: Client, selectors: Iterable[str], span: Span) -> Iterator[list[str]]:
    """Groups of these selectors, of which at least one has a sample. It costs little where none has."""
    window = f"[{math.ceil(span[1] - span[0])}s]"
    counts = {f"count(count_over_time({selector}{window}))": selector for selector in selectors}
    for group in in_short_groups(counts):
        try:
            found = bool(client.instant(" or ".join(group), span[1] - _JUST))
        except TooMuch:
            found = True
        if found:
            yield [counts[count] for count in group]


def _respelled(found: list[Series]) -> list[Series]:
    """Restore the case of labels' names, which Azure's service may give in lower case."""
    for one in found:
        for lower in _MIXED_CASE.keys() & one.labels.keys():
            one.labels.setdefault(_MIXED_CASE[lower], one.labels.pop(lower))
    return found


class Fetcher:
    """The `Feed` of a real server."""

    def __init__(self, client: Client, grid: Grid, selector: str, index: Index) -> None:
        self._client, self._index = client, index
        self.grid, self.selector, self.jobs = grid, selector, index.jobs
        self._day = (grid.start, grid.start + grid.minutes * MINUTE)
        self._present = dict.fromkeys(index.names, True)

    def with_selector(self, selector: str) -> "Fetcher":
        return Fetcher(self._client, self.grid, selector, self._index)

    def during(self, start: float, end: float) -> "Fetcher":
        other = Fetcher(self._client, Grid(start, end), self.selector, self._index)
        other._present = dict(self._present)
        return other

    def prefixes(self, name: str) -> Collection[str]:
        pattern = re.compile(rf"(?a:\w+_){re.escape(name)}")
        return sorted(found.removesuffix(name) for found in filter(pattern.fullmatch, self._index.names))[
            :MAX_PREFIXES
        ]

    def present(self, names: Iterable[str]) -> list[str]:
        names = list(names)
        unknown = {series(name, self.selector): name for name in names if name not in self._present}
        self._present |= dict.fromkeys(unknown.values(), False)
        for group in any_samples(self._client, unknown, (self._day[0] - MARGIN, self._day[1])):
            self._present |= {unknown[selector]: True for selector in group}
        return [name for name in names if self._present[name]]

    def gauge(self, field: Field, where: Where = _ALL) -> list[Track]:
        return [
            track
            for name in self.present(field)
            for selector in selectors_of(name, where, self.selector)
            for track in self._tracks(selector, field[name])
        ]

    def summary(
        self,
        function: Function,
        names: Iterable[str],
        by: Sequence[str],
        where: Where = _ALL,
        span: Span | None = None,
    ) -> list[tuple[Labels, float]]:
        return [
            (one.labels, one.values[0])
            for name in (names if span else self.present(names))
            for selector in selectors_of(name, where, self.selector)
            for one in self._summed(function, selector, by, *(span or self._day))
        ]

    def peaks(
        self, name: str, where: Where, span: Span, step: float, by: Sequence[str] = ()
    ) -> Iterator[Peaks]:
        first, last = span[0] + step - _JUST, span[1] + step - 2 * _JUST
        for selector in selectors_of(name, where, self.selector):
            query = f"max_over_time({selector}[{step:g}s])"
            query = f"max by ({','.join(by)}) ({query})" if by else query
            # The server walks each series through every step, so shorter requests cost it less.
            for part in self._client.range_parts(query, first, last, step, points=_PEAKS_AT_ONCE):
                for labels, times, values in _respelled(part):
                    yield Peaks(labels, np.round(np.asarray(times) + _JUST - step, 3), np.asarray(values))

    def counter(self, name: str, max_rate: Callable[[Labels], float]) -> Iterator[Series]:
        return self._counters.read(name, max_rate) if self.present([name]) else iter(())

    @cached_property
    def _counters(self) -> CounterReader:
        return CounterReader(self._client, self.grid, self.selector, [ANCHORS[0], *self.present(ANCHORS[1:])])

    def _tracks(self, selector: str, unit: float) -> Iterator[Track]:
        """Each piece is reduced as it arrives, and tells how long the next may be."""
        first, length = 0, _FIRST_PIECE_MINUTES
        while first < self.grid.minutes:
            minutes = range(first, min(first + length, self.grid.minutes))
            start, end = (self.grid.start + minute * MINUTE for minute in (minutes.start, minutes.stop))
            found = _respelled(self._client.samples(selector, start - MARGIN, end + MARGIN))
            yield from tracks_of(found, self.grid, minutes, unit)
            per_minute = sum(len(one.times) for one in found) / (len(minutes) + 2 * MARGIN / MINUTE)
            first, length = (
                minutes.stop,
                max(_SHORTEST_PIECE_MINUTES, int(SAMPLES_A_PIECE / max(1, per_minute))),
            )

    def _summed(
        self, function: Function, selector: str, by: Sequence[str], start: float, end: float
    ) -> list[Series]:
        over = "changes" if function == "changes" else f"{function}_over_time"
        each = f"{over}({selector}[{math.ceil(end - start)}s])"
        query = f"{_ADDED_BY.get(function, 'sum')} by ({','.join(by)}) ({each})"
        try:
            return _respelled(self._client.instant(query, end - _JUST))
        except TooMuch:
            if end - start < HOUR:
                raise
        middle = start + (end - start) // 2
        return self._summed(function, selector, by, start, middle) + self._summed(
            function, selector, by, middle, end
        )
