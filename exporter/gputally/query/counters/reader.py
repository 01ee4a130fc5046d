"""Fetching as few of a day's samples as give its exact growth.

A grid of last values serves wherever a counter simply grows. Stored samples are fetched for the
day's two ends, around each gap, reset and leap, and on the far side of a gap that crosses an end.
"""

import math
import time
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from gputally.query.client import Series, joined, points_for
from gputally.query.counters.curves import MAX_GAP_SECONDS, is_possible, is_steady
from gputally.query.promql import Scope
from gputally.query.replies import Labels
from gputally.query.selectors import one_of
from gputally.query.source import Request

BLOCK_SECONDS = 300  # stored samples are fetched in whole blocks
ALL_SAMPLES_UP_TO_SECONDS = 3600
_HOUR = 3600
_MAX_NAMED_INSTANCES = 100
_MAX_SPANS = 24

OWN_LABELS = (
    "__name__",
    "gpu",
    "uuid",
    "gpu_model",
    "owner_kind",
    "owner",
    "pool",
    "backend",
    "engine",
    "model",
)

Target = frozenset[tuple[str, str]]


def target_of(labels: Labels) -> Target:
    """The labels that Prometheus added: one copy of one exporter."""
    return frozenset(item for item in labels.items() if item[0] not in OWN_LABELS)


class _Span(NamedTuple):
    start: float
    end: float
    instances: frozenset[str] | None = None  # None for all

    def covers(self, labels: Labels) -> bool:
        return self.instances is None or labels.get("instance", "") in self.instances


class DayReader:
    """`clock` is the counter that each GPU has, and `anchors` are those that show that an exporter ran."""

    def __init__(self, request: Request, clock: str, anchors: Sequence[str]) -> None:
        self._client, self._clock, self._anchors = request.client, clock, anchors
        self._start, self._end = request.period.start, request.period.end
        self._cell = BLOCK_SECONDS if request.step >= BLOCK_SECONDS else 60
        self._scope = Scope(request.selector, self._cell)
        self._blocks = math.ceil((self._end - self._start) / BLOCK_SECONDS)
        # The grid lies between the blocks at the two ends. Its points are the ends of its cells.
        self._inner = (self._start + BLOCK_SECONDS, self._start + (self._blocks - 1) * BLOCK_SECONDS)
        self._grid = array("d")
        if self._end - self._start > ALL_SAMPLES_UP_TO_SECONDS:
            cells = round((self._inner[1] - self._inner[0]) / self._cell)
            self._grid.extend(self._inner[0] + self._cell * (cell + 1) for cell in range(cells))
        gpus = (
            self._client.label_sets([self._scope.series(clock)], self._start, self._end) if self._grid else ()
        )
        self._points = points_for(len(gpus))
        self._scrapes = self._scrape_times()
        self._ends = [*self._far_spans(-1), *self._near_spans(), *self._far_spans(+1)]
        self._troubled: dict[str, set[int]] = {}  # each instance's blocks in which its clock is irregular

    def read(self, name: str, max_rate: Callable[[Labels], float]) -> Iterator[Series]:
        """Read the clock first: where it is irregular, so may any counter be."""
        coarse = self._on_grid(self._scope.over("last", name))
        blocks = defaultdict(set, {instance: set(found) for instance, found in self._troubled.items()})
        for series in coarse:
            cells = self._irregular_cells(series, max_rate(series.labels), name == self._clock)
            for cell in cells:
                blocks[series.labels.get("instance", "")].add(cell * self._cell // BLOCK_SECONDS)
        if name == self._clock:
            self._troubled = blocks
        spans = [*self._ends, *(self._spans_of(blocks) if coarse else ())]
        stored: dict[Target, dict[_Span, Series]] = defaultdict(dict)
        for span in spans:
            selector = self._scope.series(name, _among(span.instances))
            for series in self._client.samples(selector, span.start, span.end):
                if span.covers(series.labels):
                    stored[_key(series.labels)][span] = series
        for series in coarse:
            yield self._merged(series, spans, stored.pop(_key(series.labels), {}))
        for key, pieces in stored.items():
            yield self._merged(Series(dict(key), (), ()), spans, pieces)

    def _on_grid(self, query: str) -> list[Series]:
        if not self._grid:
            return []
        first, last = self._grid[0], self._grid[-1]
        return joined(self._client.range_parts(query, first, last, self._cell, points=self._points))

    def _scrape_times(self) -> dict[Target, dict[float, float]]:
        """When each target was last scraped before each point of the grid."""
        query = f"max without (gpu, uuid, gpu_model) (timestamp({self._scope.series(self._clock)}))"
        return {
            target_of(series.labels): {
                point: scraped
                for point, scraped in zip(series.times, series.values, strict=True)
                if point - self._cell < scraped <= point
            }
            for series in self._on_grid(query)
        }

    def _irregular_cells(self, series: Series, max_rate: float, is_clock: bool) -> set[int]:
        times, values = series.times, series.values
        first, last = self._cell_of(times[0]), self._cell_of(times[-1])
        cells = set()
        # A counter that comes or goes between two scrapes of its target is an owner's, from 0 or at rest.
        scrapes = {} if is_clock or max_rate == math.inf else self._scrapes.get(target_of(series.labels), {})
        if first > 0 and times[0] - self._cell not in scrapes:
            cells.add(first)
        if last < len(self._grid) - 1 and times[-1] + self._cell not in scrapes:
            cells.add(last)
        if last - first + 1 != len(times) or not is_steady(values, max_rate):
            for index in range(1, len(times)):
                seconds = times[index] - times[index - 1]
                growth = values[index] - values[index - 1]
                if seconds > 1.5 * self._cell or not is_possible(growth, seconds, max_rate):
                    cells.update((self._cell_of(times[index - 1]), self._cell_of(times[index])))
        return {cell for cell in cells if 0 <= cell < len(self._grid)}

    def _cell_of(self, point: float) -> int:
        return round((point - self._grid[0]) / self._cell)

    def _spans_of(self, blocks: dict[str, set[int]]) -> list[_Span]:
        """Where there is trouble all day, a few long requests cost less than hundreds of short ones."""
        for size in (1, 12, 72):
            instances: dict[int, set[str]] = defaultdict(set)
            for instance, numbers in blocks.items():
                for number in numbers:
                    instances[number // size].add(instance)
            spans = []
            for named, run in groupby(range(self._blocks), instances.get):
                if named:
                    starts = [self._inner[0] + number * size * BLOCK_SECONDS for number in run]
                    end = min(starts[-1] + size * BLOCK_SECONDS, self._inner[1])
                    spans.append(_Span(starts[0], end, frozenset(named)))
            if len(spans) <= _MAX_SPANS:
                break
        return spans

    def _merged(self, coarse: Series, spans: list[_Span], pieces: dict[_Span, Series]) -> Series:
        """The grid's points at their scrapes' times, with stored samples in their place in each span."""
        scrapes = self._scrapes.get(target_of(coarse.labels), {})
        times, values = array("d", map(scrapes.get, coarse.times, coarse.times)), array("d", coarse.values)
        for span in spans:
            if span.covers(coarse.labels):
                _, new_times, new_values = pieces.get(span, ({}, (), ()))
                inside = slice(*(bisect_right(times, edge + 0.0005) for edge in (span.start, span.end)))
                times[inside], values[inside] = array("d", new_times), array("d", new_values)
        return Series(coarse.labels, times, values)

    def _near_spans(self) -> list[_Span]:
        before, after = self._start - BLOCK_SECONDS, self._start + (self._blocks + 1) * BLOCK_SECONDS
        if not self._grid:
            return [_Span(before, after)]
        return [_Span(before, self._inner[0]), _Span(self._inner[1], after)]

    def _far_spans(self, direction: int) -> list[_Span]:
        """The nearest hour with samples beyond one end, for the exporters that have none just beyond it."""
        near = self._near_spans()
        edge = near[0].start if direction < 0 else near[-1].end
        if edge >= time.time():
            return []
        beyond = (edge, self._start) if direction < 0 else (self._end, edge)
        lacking = self._lacking(beyond, sorted((edge, edge + direction * MAX_GAP_SECONDS)))
        nearest: dict[str, float] = {}
        # Most gaps are short, and a longer look reads each sample on its way.
        for hours in (range(3), range(3, 24), range(24, MAX_GAP_SECONDS // _HOUR)):
            if not (left := lacking - nearest.keys()):
                break
            ends = sorted(
                edge + (hour + 1 if direction > 0 else -hour) * _HOUR for hour in (hours[0], hours[-1])
            )
            counts = (
                Scope(self._scope.selector, _HOUR).over("count", name, _among(left)) for name in self._anchors
            )
            query = " or ".join(f"count by (instance) ({count})" for count in counts)
            for series in self._client.range(query, ends[0], ends[1], _HOUR):
                if (instance := series.labels.get("instance", "")) in left:
                    nearest[instance] = series.times[0 if direction > 0 else -1]
        return [
            # The scrape after a gap may show a new counter as 0, so the next is needed too.
            _Span(end - _HOUR, end + (direction > 0) * BLOCK_SECONDS, frozenset(_with(nearest, end)))
            for end in sorted(set(nearest.values()))
        ]

    def _lacking(self, near: tuple[float, float], far: Sequence[float]) -> set[str]:
        """The instances with samples far away, of a GPU or server that has none near."""
        selectors = [self._scope.series(name) for name in self._anchors]
        known = self._client.label_sets(selectors, *far)
        if not known:
            return set()
        scope = Scope(self._scope.selector, math.ceil(near[1] - near[0]))
        present = joined(self._client.instant(scope.over("last", name), near[1]) for name in self._anchors)
        covered = {_subject(series.labels) for series in present}
        covered |= {series.labels.get("instance", "") for series in present}
        return {labels.get("instance", "") for labels in known if _subject(labels) not in covered}


def _subject(labels: Labels) -> str:
    return labels.get("uuid") or labels.get("instance", "")


def _key(labels: Labels) -> Target:
    return frozenset(item for item in labels.items() if item[0] != "__name__")


def _with(values: dict[str, float], wanted: float) -> Iterable[str]:
    return (key for key, value in values.items() if value == wanted)


def _among(instances: set[str] | frozenset[str] | None) -> str:
    return one_of("instance", instances) if instances and len(instances) <= _MAX_NAMED_INSTANCES else ""
