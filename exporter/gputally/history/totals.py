"""Works out instances' figures and the pool's from their sums, by bin and over the whole period."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gputally.history.bins import Binned
from gputally.history.metrics import MetricType
from gputally.usage.latency import percentile

_NOISE = 1e-8  # what is left, each second, when two equal counters are subtracted

Values = list[float | None]
Buckets = Mapping[float, Sequence[float]]  # for each bound of a histogram, the requests up to it in each bin


class InstanceTotals(NamedTuple):
    """What one instance counted."""

    binned: Binned
    spans: list[tuple[float, float]]  # that have data
    buckets: Buckets


class Total:
    """Adds up a pool's instances."""

    def __init__(self, kind: MetricType, size: int) -> None:
        self._kind, self._weighted = kind, bool(kind.formulas[0].denominator)
        self._numerator, self._denominator = [0.0] * size, [0.0] * size
        self._whole_numerator = 0.0
        self._spans: list[tuple[float, float]] = []
        self._buckets: dict[float, list[float]] = {}

    def add(self, sums: InstanceTotals) -> tuple[Values, float | None]:
        """Add an instance, and return its own figures: in each bin, and over the period."""
        if self._kind.percentile:
            for bound, counts in sums.buckets.items():
                before = self._buckets.get(bound, [0.0] * len(counts))
                self._buckets[bound] = list(map(sum, zip(before, counts, strict=True)))
            return self._percentiles(sums.buckets), self._whole_percentile(sums.buckets)
        values: Values = []
        whole_numerator = whole_denominator = 0.0
        for index, (numerator, denominator, seconds) in enumerate(zip(*sums.binned, strict=True)):
            known = seconds > 0 and denominator > _NOISE * seconds
            values.append(self._scaled(numerator, denominator) if known else None)
            if known:
                whole_numerator += numerator
                whole_denominator += denominator
            if known and self._weighted:
                self._numerator[index] += numerator
                self._denominator[index] += denominator
            elif known or self._kind.cumulative:  # an instance that has left still served its requests
                self._numerator[index] += numerator / denominator
                self._denominator[index] = 1.0 if known else self._denominator[index]
        self._whole_numerator += whole_numerator
        self._spans += sums.spans
        return values, self._scaled(whole_numerator, whole_denominator)

    def values(self) -> Values:
        if self._kind.percentile:
            return self._percentiles(self._buckets)
        return [
            self._scaled(numerator, denominator)
            for numerator, denominator in zip(self._numerator, self._denominator, strict=True)
        ]

    def overall(self) -> float | None:
        """The pool's figure over the period. It means nothing for a running count."""
        if self._kind.percentile:
            return self._whole_percentile(self._buckets)
        return self._scaled(
            self._whole_numerator, sum(self._denominator) if self._weighted else _length(self._spans)
        )

    def _percentiles(self, buckets: Buckets) -> Values:
        bins = range(len(self._numerator))
        return [self._percentile({bound: own[index] for bound, own in buckets.items()}) for index in bins]

    def _whole_percentile(self, buckets: Buckets) -> float | None:
        return self._percentile({bound: sum(own) for bound, own in buckets.items()})

    def _percentile(self, counts: Mapping[float, float]) -> float | None:
        seconds = percentile(counts, self._kind.percentile or 0)
        return None if seconds is None else self._scaled(seconds, 1)

    def _scaled(self, numerator: float, denominator: float) -> float | None:
        return round(max(numerator / denominator * self._kind.scale, 0.0), 2) if denominator else None


def _length(spans: Sequence[tuple[float, float]]) -> float:
    """The time that any of them covers."""
    seconds, reached = 0.0, -math.inf
    for start, end in sorted(spans):
        seconds += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return seconds
