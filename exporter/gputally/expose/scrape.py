"""The custom collector: the book, as Prometheus' text."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import cast

from prometheus_client import generate_latest
from prometheus_client.core import Metric as Family
from prometheus_client.samples import Sample

from gputally.ledger.book import Families, Value
from gputally.series import Labels, Metric

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class BookCollector:
    def __init__(self, families: Families) -> None:
        self._families = families

    def collect(self) -> Iterator[Family]:
        for metric, values in sorted(self._families.items(), key=lambda item: item[0].name):
            if values:
                name = metric.name.removesuffix("_total") if metric.kind == "counter" else metric.name
                family = Family(name, metric.help, metric.kind)
                family.samples = list(_samples(metric, values))
                yield family


def _samples(metric: Metric, values: dict[Labels, Value]) -> Iterator[Sample]:
    if metric.kind != "histogram":
        for labels, value in sorted(values.items()):
            yield Sample(metric.name, dict(zip(metric.labels, labels, strict=True)), cast(float, value))
        return
    names = metric.labels if metric.buckets else metric.labels[:-1]
    for labels, cells in sorted(_histograms(metric, values).items()):
        named = dict(zip(names, labels, strict=True))
        total = cells.pop("sum", None)
        for bound in sorted(cells, key=float):
            yield Sample(f"{metric.name}_bucket", {**named, "le": bound}, cells[bound])
        if total is not None and "+Inf" in cells:
            yield Sample(f"{metric.name}_count", named, cells["+Inf"])
            yield Sample(f"{metric.name}_sum", named, total)


def _histograms(metric: Metric, values: dict[Labels, Value]) -> dict[Labels, dict[str, float]]:
    """For each series, the cumulative count at each bound, and its `sum`."""
    bounds = [*map(str, map(float, metric.buckets)), "+Inf"]
    series: dict[Labels, dict[str, float]] = {}
    for labels, value in values.items():
        if isinstance(value, tuple):
            series[labels] = dict(zip(bounds, accumulate(value[:-1]), strict=True), sum=value[-1])
        else:
            series.setdefault(labels[:-1], {})[labels[-1]] = value
    return series


def render(families: Families) -> bytes:
    return generate_latest(BookCollector(families))


class Scraper:
    """Renders one scrape at a time. Those who wait meanwhile share the next, so a crowd costs little."""

    def __init__(self, families: Callable[[str | None], Families]) -> None:
        self._families = families
        self._lock = threading.Lock()
        self._last: tuple[str | None, float, bytes] = None, -math.inf, b""

    def text(self, server: str | None) -> bytes:
        """`server` is as for `Audience.view`."""
        asked_at = time.monotonic()
        with self._lock:
            last_server, taken_at, _ = self._last
            if taken_at <= asked_at or last_server != server:
                self._last = server, time.monotonic(), render(self._families(server))
            return self._last[2]
