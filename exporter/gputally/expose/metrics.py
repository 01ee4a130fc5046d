"""/metrics: the store's series as a prometheus_client collector, in the format that the client asks for."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import cast

from prometheus_client import CollectorRegistry
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.core import Metric as MetricFamily
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from gputally.expose.web.server import HttpRequest, HttpResponse
from gputally.ledger.store import Families, Value
from gputally.series import LabelValues, Metric


class StoreCollector(Collector):
    """The custom collector. It gives one scrape's series, sorted by name and labels."""

    def __init__(self, families: Families) -> None:
        self._families = families

    def collect(self) -> Iterator[MetricFamily]:
        for metric in sorted(self._families, key=lambda metric: metric.name):
            if values := self._families[metric]:
                yield _histogram(metric, values) if metric.kind == "histogram" else _plain(metric, values)


def render(families: Families, accept: str = "") -> HttpResponse:
    """The series in the format that an Accept header asks for: Prometheus' text, or OpenMetrics."""
    # A registry for each scrape, since what a scrape shows depends on who asks: see `FirstScrapeZeros`.
    registry = CollectorRegistry()
    registry.register(StoreCollector(families))
    encode, content_type = choose_encoder(accept)
    return HttpResponse(encode(registry), content_type)


class MetricsPage:
    """Answers scrapes one at a time. Like requests that wait meanwhile share one answer, to bound the CPU."""

    def __init__(self, families: Callable[[str | None], Families]) -> None:
        """`families` gives the series for a Prometheus at an address, or for any other client given None."""
        self._families = families
        self._lock = threading.Lock()
        self._last_client: tuple[str | None, str] | None = None
        self._last_taken_at = -math.inf
        self._last_response = HttpResponse(b"")

    def answer(self, request: HttpRequest) -> HttpResponse:
        asked_at, client = time.monotonic(), (request.prometheus, request.accept)
        with self._lock:
            if self._last_taken_at <= asked_at or self._last_client != client:
                taken_at = time.monotonic()
                self._last_response = render(self._families(request.prometheus), request.accept)
                self._last_client, self._last_taken_at = client, taken_at
            return self._last_response


def _plain(metric: Metric, values: dict[LabelValues, Value]) -> MetricFamily:
    kind = CounterMetricFamily if metric.kind == "counter" else GaugeMetricFamily
    family = kind(metric.name, metric.help, labels=metric.labels)
    for labels in sorted(values):
        family.add_metric(labels, cast(float, values[labels]))
    return family


def _histogram(metric: Metric, values: dict[LabelValues, Value]) -> MetricFamily:
    names = metric.labels if metric.buckets else metric.labels[:-1]
    family = HistogramMetricFamily(metric.name, metric.help, labels=names)
    for labels, counts in sorted(_cumulative_counts(metric, values).items()):
        total = counts.pop("sum", None)
        if buckets := [(bound, counts[bound]) for bound in sorted(counts, key=float)]:
            family.add_metric(labels, buckets, total if "+Inf" in counts else None)
    return family


def _cumulative_counts(
    metric: Metric, values: dict[LabelValues, Value]
) -> dict[LabelValues, dict[str, float]]:
    """For each of a histogram's series, the cumulative count at each bound, and its `sum`."""
    bounds = [*map(str, map(float, metric.buckets)), "+Inf"]
    series: dict[LabelValues, dict[str, float]] = {}
    for labels, value in values.items():
        if isinstance(value, tuple):
            series[labels] = dict(zip(bounds, accumulate(value[:-1]), strict=True), sum=value[-1])
        else:  # an engine's own buckets, stored as one counter for each `le`
            series.setdefault(labels[:-1], {})[labels[-1]] = value
    return series
