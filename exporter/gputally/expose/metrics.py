"""The custom collector: the book, as Prometheus' text."""

import math
import re
import threading
import time
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple, cast

from prometheus_client import generate_latest
from prometheus_client.core import Metric as Family
from prometheus_client.samples import Sample
from prometheus_client.utils import floatToGoString

from gputally.ledger.store import Families, Value
from gputally.series import Labels, Metric

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_VALUE = re.compile(r"^([^#].*) .+$", re.MULTILINE)

Line = tuple[str, Labels]  # what follows the metric's name, such as `_bucket`, and the labels' values


class StoreCollector:
    def __init__(self, families: Families) -> None:
        self._families = families

    def collect(self) -> Iterator[Family]:
        for metric, values in _in_order(self._families):
            name = metric.name.removesuffix("_total") if metric.kind == "counter" else metric.name
            family = Family(name, metric.help, metric.kind)
            names = (*metric.labels, "le") if metric.buckets else metric.labels
            family.samples = [
                Sample(metric.name + suffix, dict(zip(names, labels, strict=False)), value)
                for (suffix, labels), value in _lines(metric, values).items()
            ]
            yield family


class _Form(NamedTuple):
    """The library's text for a family, with a blank for each value."""

    lines: list[Line]
    text: str


class Page:
    """Series change far less often than their values, and writing their names is most of a scrape."""

    def __init__(self) -> None:
        self._forms: dict[Metric, _Form] = {}

    def render(self, families: Families) -> bytes:
        forms, parts = {}, []
        for metric, values in _in_order(families):
            lines, form = _lines(metric, values), self._forms.get(metric)
            if form is None or form.lines != list(lines):
                text = render({metric: values}).decode().replace("%", "%%")
                form = _Form(list(lines), _VALUE.sub(r"\1 %s", text))
            forms[metric] = form
            parts.append(form.text % tuple(map(floatToGoString, lines.values())))
        self._forms = forms
        return "".join(parts).encode()


def _in_order(families: Families) -> list[tuple[Metric, dict[Labels, Value]]]:
    return sorted((item for item in families.items() if item[1]), key=lambda item: item[0].name)


def _lines(metric: Metric, values: dict[Labels, Value]) -> dict[Line, float]:
    if metric.kind != "histogram":
        plain = cast(dict[Labels, float], values)
        return {("", labels): plain[labels] for labels in sorted(plain)}
    lines: dict[Line, float] = {}
    for labels, cells in sorted(_histograms(metric, values).items()):
        total = cells.pop("sum", None)
        for bound in sorted(cells, key=float):
            lines["_bucket", (*labels, bound)] = cells[bound]
        if total is not None and "+Inf" in cells:
            lines["_count", labels], lines["_sum", labels] = cells["+Inf"], total
    return lines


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
    return generate_latest(StoreCollector(families))


class Scraper:
    """Renders one scrape at a time. Those who wait meanwhile share the next, so a crowd costs little."""

    def __init__(self, families: Callable[[str | None], Families]) -> None:
        self._families = families
        self._page = Page()
        self._lock = threading.Lock()
        self._last: tuple[str | None, float, bytes] = None, -math.inf, b""

    def text(self, server: str | None) -> bytes:
        """`server` is as for `Audience.view`."""
        asked_at = time.monotonic()
        with self._lock:
            last_server, taken_at, _ = self._last
            if taken_at <= asked_at or last_server != server:
                self._last = server, time.monotonic(), self._page.render(self._families(server))
            return self._last[2]
