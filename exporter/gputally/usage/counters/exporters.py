"""Which series are copies of one counter, and how fast each counter grew in each cell."""

import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gputally.query.replies import Labels, Series
from gputally.usage.adapters.labels import REPLICA_LABELS
from gputally.usage.counters import curves
from gputally.usage.counters.curves import Curve
from gputally.usage.feed import Feed
from gputally.usage.grid import Array, grouped, ratio

OWN_LABELS = (
    *("gpu", "uuid", "gpu_model", "owner_kind", "owner", "workload"),
    *("pool", "backend", "engine", "model", "method", "route", "status", "le", "client"),
)

TargetLabels = frozenset[tuple[str, str]]


def target_labels(labels: Labels) -> TargetLabels:
    """The labels that Prometheus added: one copy of one exporter."""
    return frozenset(item for item in labels.items() if item[0] not in OWN_LABELS and item[0] != "__name__")


@dataclass(eq=False)
class Exporter:
    """One set of counters, under however many targets it was scraped."""

    edges: Array  # where to read its GPU time for each edge of the grid
    targets: set[TargetLabels] = field(default_factory=set)
    gpus: int = 0
    clock: Curve | None = None  # the time in which any of its GPUs answered
    falls: dict[float, bool] = field(default_factory=dict)


class Counter(NamedTuple):
    labels: Labels  # of its latest copy
    exporter: Exporter
    rate: Array  # a second, in each cell
    scraped: bool  # whether it has a sample in the day


class Counters:
    """A day of our exporters' counters. `observed` is read first, since it tells the exporters apart."""

    def __init__(self, feed: Feed, observed: str) -> None:
        self._feed, self._grid = feed, feed.grid
        self._exporters: dict[TargetLabels, Exporter] = {}
        found = [
            (series.labels, curve)
            for series in feed.counter(observed, lambda _: 1.0)
            if (curve := curves.curve_of(series.times, series.values, 1.0))
        ]
        self._join_copies(found)
        for labels, curve in found:
            self._exporter_of(labels).falls |= curves.falls_of(curve)
        gpus = [(labels, curves.with_lead(curve)) for labels, curve in self._spliced(found, 1.0)]
        for exporter, own in grouped(gpus, lambda gpu: self._exporter_of(gpu[0])).items():
            exporter.gpus, exporter.clock = len(own), _any_answered([curve for _, curve in own])
            exporter.edges = np.array(curves.around_down_time(exporter.clock, self._grid.edges.tolist()))
        self.observed = [self._counter(labels, curve, in_down_time=False) for labels, curve in gpus]

    def read(self, name: str, rate_per_gpu: float = math.inf) -> Iterator[Counter]:
        """Each series of a counter.

        `rate_per_gpu` is the most that it can grow in a second. With none, it may grow in down time.
        """
        found = self._feed.counter(name, lambda labels: self._max_rate(labels, rate_per_gpu))
        for labels, curve in self._spliced(self._curves(found, rate_per_gpu), rate_per_gpu):
            if clock := self._exporter_of(labels).clock:
                curve = curves.from_birth(curve, clock.times, self._max_rate(labels, rate_per_gpu))
            yield self._counter(labels, curve, in_down_time=rate_per_gpu == math.inf)

    def _counter(self, labels: Labels, curve: Curve, *, in_down_time: bool) -> Counter:
        exporter, grid = self._exporter_of(labels), self._grid
        growth = np.diff(np.interp(grid.edges if in_down_time else exporter.edges, curve.times, curve.totals))
        scraped = any(grid.start < time < grid.end for time in curve.times)
        return Counter(labels, exporter, ratio(np.maximum(growth, 0), grid.seconds), scraped)

    def _join_copies(self, observed: list[tuple[Labels, Curve]]) -> None:
        for labels, _ in observed:
            target = target_labels(labels)
            self._exporters.setdefault(target, Exporter(self._grid.edges, {target}))
        for same in grouped(observed, lambda gpu: _own_labels(gpu[0])).values():
            growing = [gpu for gpu in same if curves.continues(gpu[1], gpu[1])]
            for (labels, curve), (other_labels, other) in combinations(growing, 2):
                kept, joined = self._exporter_of(labels), self._exporter_of(other_labels)
                if kept is not joined and curves.continues(curve, other):
                    kept.targets |= joined.targets
                    self._exporters.update(dict.fromkeys(joined.targets, kept))

    def _exporter_of(self, labels: Labels) -> Exporter:
        target = target_labels(labels)
        if target not in self._exporters:  # it has no GPU to be known by
            shared = frozenset(item for item in target if item[0] not in ("job", *REPLICA_LABELS))
            self._exporters[target] = self._exporters.setdefault(shared, Exporter(self._grid.edges))
        return self._exporters[target]

    def _max_rate(self, labels: Labels, rate_per_gpu: float) -> float:
        return rate_per_gpu * (1 if "uuid" in labels else self._exporter_of(labels).gpus or math.inf)

    def _curves(self, found: Iterable[Series], rate_per_gpu: float) -> Iterator[tuple[Labels, Curve]]:
        for labels, times, values in found:
            limit, falls = self._max_rate(labels, rate_per_gpu), self._exporter_of(labels).falls
            if curve := curves.curve_of(times, values, limit, falls):
                yield labels, curve

    def _spliced(
        self, found: Iterable[tuple[Labels, Curve]], rate_per_gpu: float
    ) -> Iterator[tuple[Labels, Curve]]:
        for same in grouped(found, lambda copy: (self._exporter_of(copy[0]), _own_labels(copy[0]))).values():
            labels = max(same, key=lambda copy: copy[1].times[-1])[0]
            yield labels, curves.spliced([curve for _, curve in same], self._max_rate(labels, rate_per_gpu))


def _own_labels(labels: Labels) -> Hashable:
    return tuple(map(labels.get, OWN_LABELS))


def _any_answered(observed: list[Curve]) -> Curve:
    """The time in which any GPU answered. No one counter will do: a reboot can renumber every card."""
    times = np.unique(np.concatenate([curve.times for curve in observed]))
    growth = np.max([np.diff(np.interp(times, curve.times, curve.totals)) for curve in observed], axis=0)
    totals = [0.0, *np.cumsum(growth).tolist()]
    return Curve(times.tolist(), totals, totals)
