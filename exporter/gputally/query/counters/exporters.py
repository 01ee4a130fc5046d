"""Which series are copies of one counter, and what each counter grew by in a day."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from gputally.query.client import Series
from gputally.query.counters.curves import Curve, around_down_time, curve_of, from_birth, spliced, with_lead
from gputally.query.counters.reader import OWN_LABELS, DayReader, Target, target_of
from gputally.query.replies import Labels
from gputally.query.source import Request

# With no GPU to know an exporter by, these are the labels that tell its copies apart.
_COPY_LABELS = ("job", "replica", "__replica__", "prometheus", "prometheus_replica", "receive_replica")


@dataclass(eq=False)
class Exporter:
    edges: Sequence[float]  # where to read its GPU time for each edge of the timeline
    gpus: int = 0
    clock: Curve | None = None  # the observed time of the GPU that answered most
    targets: set[Target] = field(default_factory=set)


class Counter(NamedTuple):
    labels: Labels  # of its latest copy
    exporter: Exporter
    curve: Curve
    edges: Sequence[float]

    @property
    def growth(self) -> float:
        return self.curve.at(self.edges[-1]) - self.curve.at(self.edges[0])


class Fleet:
    """Targets that show the same GPU are one exporter, whatever their labels."""

    def __init__(self, request: Request, clock: str, anchors: Sequence[str]) -> None:
        self._edges = request.edges
        self._reader = DayReader(request, clock, anchors)
        self._exporters: dict[Target, Exporter] = {}
        clocks = list(self._reader.read(clock, lambda _: 1.0))
        self._group(clocks)
        gpus = [(labels, exporter, with_lead(curve)) for labels, exporter, curve in self._curves(clocks, 1.0)]
        for _, exporter, curve in sorted(gpus, key=lambda gpu: gpu[2].totals[-1] - gpu[2].totals[0]):
            exporter.gpus += 1
            exporter.clock = curve
        for exporter in set(self._exporters.values()):
            if exporter.clock:
                exporter.edges = around_down_time(exporter.clock, self._edges)
        self.observed = [Counter(*gpu, gpu[1].edges) for gpu in gpus]

    def read(self, name: str, rate_per_gpu: float = math.inf) -> Iterator[Counter]:
        """`rate_per_gpu` is the most that it can grow in a second. With none, it may grow in down time."""
        found = self._reader.read(name, lambda labels: self._max_rate(labels, rate_per_gpu))
        for labels, exporter, curve in self._curves(found, rate_per_gpu):
            if exporter.clock:
                curve = from_birth(curve, exporter.clock.times, self._max_rate(labels, rate_per_gpu))
            yield Counter(
                labels, exporter, curve, self._edges if rate_per_gpu == math.inf else exporter.edges
            )

    def _group(self, clocks: Iterable[Series]) -> None:
        by_gpu: dict[Hashable, Target] = {}
        for series in clocks:
            target = target_of(series.labels)
            own = self._exporters.setdefault(target, Exporter(self._edges, targets={target}))
            first = self._exporters[by_gpu.setdefault(gpu_key(series.labels), target)]
            if first is not own:
                first.targets |= own.targets
                self._exporters.update(dict.fromkeys(own.targets, first))

    def _exporter_of(self, labels: Labels) -> Exporter:
        target = target_of(labels)
        if target not in self._exporters:
            shared = frozenset(item for item in target if item[0] not in _COPY_LABELS)
            self._exporters[target] = self._exporters.setdefault(shared, Exporter(self._edges))
        return self._exporters[target]

    def _max_rate(self, labels: Labels, rate_per_gpu: float) -> float:
        return rate_per_gpu * (1 if "uuid" in labels else self._exporter_of(labels).gpus or math.inf)

    def _curves(
        self, found: Iterable[Series], rate_per_gpu: float
    ) -> Iterator[tuple[Labels, Exporter, Curve]]:
        copies: dict[Hashable, list[tuple[Labels, Curve]]] = defaultdict(list)
        for series in found:
            labels = series.labels
            if curve := curve_of(series.times, series.values, self._max_rate(labels, rate_per_gpu)):
                own = (self._exporter_of(labels), *map(labels.get, OWN_LABELS[1:]))
                copies[gpu_key(labels) if "uuid" in labels else own].append((labels, curve))
        for same in copies.values():
            labels = max(same, key=lambda copy: copy[1].times[-1])[0]
            curve = spliced([curve for _, curve in same], self._max_rate(labels, rate_per_gpu))
            yield labels, self._exporter_of(labels), curve


def gpu_key(labels: Labels) -> tuple[str, str]:
    return labels.get("cluster", ""), labels.get("uuid", "")


def growth_by_slice(counters: Iterable[Counter], slices: int) -> list[float]:
    """The counters' growth together, in each slice of the timeline."""
    # An exporter's counters mostly share their times, and adding them first saves most of the work.
    alike: dict[Hashable, list[Counter]] = defaultdict(list)
    for counter in counters:
        alike[counter.exporter, tuple(counter.curve.times)].append(counter)
    growth = [0.0] * slices
    for same in alike.values():
        totals = list(map(sum, zip(*(counter.curve.totals for counter in same), strict=True)))
        together = same[0].curve._replace(totals=totals)
        for index, (low, high) in enumerate(pairwise(map(together.at, same[0].edges))):
            growth[index] += high - low
    return growth
