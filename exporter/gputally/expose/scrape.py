"""The custom collector: the book, as Prometheus' text."""

import threading
import time
from collections.abc import Callable, Iterator
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import Metric as Family
from prometheus_client.samples import Sample
from prometheus_client.utils import floatToGoString

from gputally.ledger.book import Families, Value
from gputally.series import Labels, Metric

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class BookCollector:
    def __init__(self, families: Callable[[], Families]) -> None:
        self._families = families

    def collect(self) -> Iterator[Family]:
        for metric, values in sorted(self._families().items(), key=lambda item: item[0].name):
            if values:
                name = metric.name.removesuffix("_total") if metric.kind == "counter" else metric.name
                family = Family(name, metric.help, metric.kind)
                family.samples = [
                    sample
                    for labels, value in sorted(values.items())
                    for sample in _samples(metric, labels, value)
                ]
                yield family


def _samples(metric: Metric, labels: Labels, value: Value) -> Iterator[Sample]:
    named = dict(zip(metric.labels, labels, strict=True))
    if not isinstance(value, tuple):
        yield Sample(metric.name, named, value)
        return
    counts = list(accumulate(value[:-1]))
    for bound, count in zip((*metric.buckets, float("inf")), counts, strict=True):
        yield Sample(f"{metric.name}_bucket", {**named, "le": floatToGoString(bound)}, count)  # type: ignore[no-untyped-call]
    yield Sample(f"{metric.name}_count", named, counts[-1])
    yield Sample(f"{metric.name}_sum", named, value[-1])


class Scraper:
    """Renders one scrape at a time. Those who wait meanwhile share the next, so a crowd costs little."""

    def __init__(self, families: Callable[[], Families]) -> None:
        self._collector = BookCollector(families)
        self._lock = threading.Lock()
        self._taken_at = -1.0
        self._text = b""

    def text(self) -> bytes:
        asked_at = time.monotonic()
        with self._lock:
            if self._taken_at <= asked_at:
                taken_at = time.monotonic()
                self._text = generate_latest(self._collector)
                self._taken_at = taken_at
            return self._text
