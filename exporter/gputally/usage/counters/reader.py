"""Fetching as few of a day's samples as give our counters' exact growth.

A grid of last values serves wherever a counter simply grows, starts from 0 or ends. Stored samples are
fetched for the day's two ends, around each gap, reset and leap, and beyond a gap that crosses an end.
"""

import math
import time
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from gputally.query.client import Client, Series, joined, points_for
from gputally.query.replies import Labels
from gputally.query.selectors import among, one_of, series
from gputally.usage.counters.curves import MAX_GAP_SECONDS, is_possible, is_steady
from gputally.usage.counters.exporters import TargetLabels, target_labels
from gputally.usage.grid import HOUR, Grid, grouped

BLOCK_SECONDS = 300  # stored samples are fetched in whole blocks
_ALL_SAMPLES_UP_TO_SECONDS = HOUR
_MAX_SPANS = 3  # inside the day
_LONGEST_START = 300  # from an exporter's start to its first scrape


class _Span(NamedTuple):
    start: float
    end: float
    instances: frozenset[str] | None = None  # None for all

    def covers(self, labels: Labels) -> bool:
        return self.instances is None or labels.get("instance", "") in self.instances

    @property
    def size(self) -> float:
        return (self.end - self.start) * len(self.instances or ())

    def through(self, later: "_Span") -> "_Span":
        return _Span(self.start, later.end, frozenset((*(self.instances or ()), *(later.instances or ()))))


class _Overview(NamedTuple):
    """A metric's samples at the day's two ends, and its last values in between."""

    ends: dict[_Span, list[Series]]
    inner: list[Series]


class CounterReader:
    """Fetches a day's samples of our own counters.

    `anchors` show that an exporter ran. The first is observed time, which serves as its clock.
    """

    def __init__(self, client: Client, grid: Grid, selector: str, anchors: Sequence[str]) -> None:
        self._client, self._selector, self._anchors = client, selector, anchors
        self._start, self._end = grid.start, grid.end
        self._cell = BLOCK_SECONDS if grid.step >= BLOCK_SECONDS else 60
        blocks = math.ceil((self._end - self._start) / BLOCK_SECONDS)
        before, after = self._start - BLOCK_SECONDS, self._start + (blocks + 1) * BLOCK_SECONDS
        # The points lie between the blocks at the two ends. Each is the end of its cell.
        self._inner = (self._start + BLOCK_SECONDS, after - 2 * BLOCK_SECONDS)
        self._near, self._cells = [_Span(before, after)], 0
        if self._end - self._start > _ALL_SAMPLES_UP_TO_SECONDS:
            self._near = [_Span(before, self._inner[0]), _Span(self._inner[1], after)]
            self._cells = round((self._inner[1] - self._inner[0]) / self._cell)
        self._points = points_for(0)
        self._overviews = {name: self._overview(name) for name in anchors}
        self._scrapes = self._scrape_times()
        self._births = self._new_exporters()
        self._far = self._far_spans()
        self._troubled: dict[str, set[int]] = {}  # each instance's blocks in which its clock is irregular

    def read(self, name: str, max_rate: Callable[[Labels], float]) -> Iterator[Series]:
        """One counter's series. Read the clock first: where it is irregular, so may any counter be."""
        ends, inner = self._overviews.pop(name) if name in self._overviews else self._overview(name)
        old = {_key(one.labels) for one in ends[self._near[0]]}
        blocks = defaultdict(set, {instance: set(found) for instance, found in self._troubled.items()})
        for number, one in enumerate(inner):
            rate, is_new = max_rate(one.labels), _key(one.labels) not in old
            if is_new and self._starts_from_zero(one, rate):
                inner[number] = Series(
                    one.labels, [self._births[target_labels(one.labels)], *one.times], [0, *one.values]
                )
                is_new = False
            for cell in self._irregular_cells(one, rate, is_new=is_new, is_clock=name == self._anchors[0]):
                blocks[one.labels.get("instance", "")].add(cell * self._cell // BLOCK_SECONDS)
        if name == self._anchors[0]:
            self._troubled = blocks
        for span in (*self._far, *(self._spans_of(blocks) if inner else ())):
            ends[span] = [
                one
                for narrowing in among("instance", span.instances or ())
                for one in self._client.samples(series(name, narrowing, self._selector), span.start, span.end)
                if span.covers(one.labels)
            ]
        stored: dict[TargetLabels, dict[_Span, Series]] = defaultdict(dict)
        for span, found in ends.items():
            for one in found:
                stored[_key(one.labels)][span] = one
        for one in inner:
            yield self._merged(one, list(ends), stored.pop(_key(one.labels), {}))
        for key, pieces in stored.items():
            yield self._merged(Series(dict(key), (), ()), list(ends), pieces)

    def _overview(self, name: str) -> _Overview:
        selector = series(name, self._selector)
        ends = {span: self._client.samples(selector, span.start, span.end) for span in self._near}
        self._points = min(self._points, points_for(max(map(len, ends.values()))))
        return _Overview(ends, self._at_points(f"last_over_time({selector}[{self._cell}s])"))

    def _at_points(self, query: str) -> list[Series]:
        if not self._cells:
            return []
        first, last = self._inner[0] + self._cell, self._inner[1]
        return joined(self._client.range_parts(query, first, last, self._cell, points=self._points))

    def _scrape_times(self) -> dict[TargetLabels, dict[float, float]]:
        """When each target was last scraped before each point."""
        clocks = self._overviews[self._anchors[0]].inner
        # timestamp() costs some servers far more than the values do, so it reads few of a target's GPUs.
        narrowing = one_of("gpu", _fewest_gpus(clocks))
        few = series(self._anchors[0], narrowing, self._selector)
        query = f"max without (gpu, uuid, gpu_model) (timestamp({few}))"
        scrapes = {
            target_labels(one.labels): {
                point: scraped
                for point, scraped in zip(one.times, one.values, strict=True)
                if point - self._cell <= scraped <= point
            }
            for one in (self._at_points(query) if clocks else ())
        }
        # A target that has left has no timestamp, but its clock tells how long it went on.
        last: dict[tuple[TargetLabels, float], float] = {}
        for labels, times, values in clocks:
            known = scrapes.setdefault(target := target_labels(labels), {})
            if len(times) > 1 and times[-1] not in known and times[-2] in known:
                scraped = known[times[-2]] + values[-1] - values[-2]
                if times[-1] - self._cell <= scraped <= times[-1]:
                    last[target, times[-1]] = max(scraped, last.get((target, times[-1]), 0))
        for (target, point), scraped in last.items():
            scrapes[target][point] = scraped
        return scrapes

    def _new_exporters(self) -> dict[TargetLabels, float]:
        """When each target began to count, for those that came in the day with nothing counted before."""
        ends, inner = self._overviews[self._anchors[0]]
        old = {target_labels(one.labels) for one in ends[self._near[0]]}
        births = {}
        for labels, times, values in inner:
            target = target_labels(labels)
            scrapes = self._scrapes[target]
            is_first = target not in old and times[0] == min(scrapes, default=None)
            if (
                is_first
                and len(values) > 1
                and 0 <= values[0] <= self._cell + _LONGEST_START
                and values[1] > values[0]
            ):
                births[target] = max(scrapes[times[0]] - values[0], self._inner[0] + 0.001)
        return births

    def _starts_from_zero(self, one: Series, max_rate: float) -> bool:
        """Whether its first value is all growth. One that stands still may be of a cloned state."""
        target = target_labels(one.labels)
        if target not in self._births or not (scraped := self._scrapes[target].get(one.times[0])):
            return False
        seconds, grows = scraped - self._births[target], len(one.values) > 1 and one.values[1] > one.values[0]
        return grows and 0 < one.values[0] <= max_rate * seconds * 1.05 < math.inf

    def _irregular_cells(self, one: Series, max_rate: float, *, is_new: bool, is_clock: bool) -> set[int]:
        times, values = one.times, one.values
        first, last = self._cell_of(times[0]), self._cell_of(times[-1])
        cells = set()
        if is_new:
            target = target_labels(one.labels)
            # One that comes between two scrapes of its target is an owner's, and is known to start from 0.
            is_owners = (
                max_rate < math.inf
                and not is_clock
                and times[0] - self._cell in self._scrapes.get(target, {})
            )
            if not is_owners and not (values[0] == 0 and target in self._births):
                cells.add(first)
        if last - first + 1 != len(times) or not is_steady(values, max_rate):
            for (start, low), (end, high) in pairwise(zip(times, values, strict=True)):
                if end - start > 1.5 * self._cell or not is_possible(high - low, end - start, max_rate):
                    cells.update((self._cell_of(start), self._cell_of(end)))
        return {cell for cell in cells if 0 <= cell < self._cells}

    def _cell_of(self, point: float) -> int:
        return round((point - self._inner[0]) / self._cell) - 1

    def _spans_of(self, blocks: dict[str, set[int]]) -> list[_Span]:
        """Join the blocks into spans, since a few longer requests cost less than hundreds of short ones."""
        instances: dict[int, set[str]] = defaultdict(set)
        for instance, numbers in blocks.items():
            for number in numbers:
                instances[number].add(instance)
        spans = []
        for named, run in groupby(range(max(instances, default=-1) + 1), instances.get):
            if named:
                starts = [self._inner[0] + number * BLOCK_SECONDS for number in run]
                spans.append(_Span(starts[0], starts[-1] + BLOCK_SECONDS, frozenset(named)))
        costs = [_cost_of_joining(*pair) for pair in pairwise(spans)]
        while len(spans) > _MAX_SPANS:
            at = costs.index(min(costs))
            spans[at : at + 2] = [spans[at].through(spans[at + 1])]
            near = spans[max(at - 1, 0) : at + 2]
            costs[max(at - 1, 0) : at + 2] = [_cost_of_joining(*pair) for pair in pairwise(near)]
        return spans

    def _merged(self, inner: Series, spans: list[_Span], pieces: dict[_Span, Series]) -> Series:
        """The points at their scrapes' times, with stored samples in their place in each span."""
        scrapes = self._scrapes.get(target_labels(inner.labels), {})
        # A sample on a cell's edge comes in both cells.
        points = dict(zip(map(scrapes.get, inner.times, inner.times), inner.values, strict=True))
        times, values = array("d", points), array("d", points.values())
        for span in spans:
            if span.covers(inner.labels):
                _, new_times, new_values = pieces.get(span, ({}, (), ()))
                inside = slice(*(bisect_right(times, edge + 0.0005) for edge in (span.start, span.end)))
                times[inside], values[inside] = array("d", new_times), array("d", new_values)
        return Series(inner.labels, times, values)

    def _far_spans(self) -> list[_Span]:
        """The nearest hour with samples beyond each end, for the GPUs and servers whose gap crosses it."""
        near = [one for ends, _ in self._overviews.values() for found in ends.values() for one in found]
        inside = [one.labels for one in near] + [
            one.labels for _, inner in self._overviews.values() for one in inner
        ]
        edges = self._near[0].start, self._near[-1].end
        before = self._indexed(edges[0] - MAX_GAP_SECONDS, edges[0])
        after = self._indexed(edges[1], edges[1] + MAX_GAP_SECONDS)
        at_start = {_subject(one.labels) for one in near if one.times[0] <= self._start}
        at_end = {_subject(one.labels) for one in near if one.times[-1] >= self._end}
        running = [labels for labels in inside if target_labels(labels) not in self._births]
        spans = []
        for direction, edge, there, here, beyond, opposite in (
            (-1, edges[0], at_start, running, before, after),
            (+1, edges[1], at_end, inside, after, before),
        ):
            # A GPU that is on one side of the day alone has come or gone, and has no gap to fill.
            wanted = {_subject(labels) for labels in here + opposite} - there
            if direction < 0:
                wanted -= {_subject(labels) for labels in inside} - {_subject(labels) for labels in running}
            lacking = {labels.get("instance", "") for labels in here + beyond if _subject(labels) in wanted}
            spans += self._nearest_hours(lacking, edge, direction) if edge < time.time() else []
        return spans

    def _indexed(self, start: float, end: float) -> list[Labels]:
        """The anchors' series that the index lists.

        They are only a hint, since some servers' index is partial.
        """
        with self._client.unless_refused():
            if start < time.time():
                return self._client.label_sets(
                    [series(name, self._selector) for name in self._anchors], start, end
                )
        return []

    def _nearest_hours(self, instances: set[str], edge: float, direction: int) -> list[_Span]:
        nearest: dict[float, set[str]] = defaultdict(set)
        # Most gaps are short, and a longer look reads each sample on its way.
        for hours in (range(3), range(3, 24), range(24, MAX_GAP_SECONDS // HOUR)):
            ends = sorted(
                edge + (hour + 1 if direction > 0 else -hour) * HOUR for hour in (hours[0], hours[-1])
            )
            for narrowing in among("instance", instances) if instances else ():
                counts = (
                    f"count_over_time({series(name, narrowing, self._selector)}[1h])"
                    for name in self._anchors
                )
                query = " or ".join(f"count by (instance) ({count})" for count in counts)
                for one in self._client.range(query, ends[0], ends[1], HOUR):
                    if (instance := one.labels.get("instance", "")) in instances:
                        nearest[one.times[0 if direction > 0 else -1]].add(instance)
            instances = instances.difference(*nearest.values())
        # The scrape after a gap may show a new counter as 0, so the next is needed too.
        return [
            _Span(end - HOUR, end + (direction > 0) * BLOCK_SECONDS, frozenset(own))
            for end, own in nearest.items()
        ]


def _fewest_gpus(clocks: Sequence[Series]) -> set[str]:
    """Values of the label `gpu` that together have each target's every point."""
    chosen: set[str] = set()
    for own in grouped(clocks, lambda one: target_labels(one.labels)).values():
        covered: set[float] = set()
        for one in sorted(own, key=lambda one: (one.labels.get("gpu", "") not in chosen, -len(one.times))):
            if not covered.issuperset(one.times):
                covered.update(one.times)
                chosen.add(one.labels.get("gpu", ""))
    return chosen


def _cost_of_joining(first: _Span, second: _Span) -> float:
    return first.through(second).size - first.size - second.size


def _subject(labels: Labels) -> str:
    return labels.get("uuid") or labels.get("instance", "")


def _key(labels: Labels) -> TargetLabels:
    return frozenset(item for item in labels.items() if item[0] != "__name__")
