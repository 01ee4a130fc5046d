"""Queries of any length against Prometheus, or a server with its query API."""

import re
import time
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Self, TypeVar

from gputally.common.errors import Failure
from gputally.config.prometheus import PrometheusConfig
from gputally.query.connection import BadQuery, Connection, Parameters, TooMuch, Transient
from gputally.query.replies import (
    Labels,
    Reply,
    RuleGroup,
    Series,
    read_label_sets,
    read_label_values,
    read_rule_groups,
    read_scrape_errors,
    read_series,
)

__all__ = ["BadQuery", "Client", "Series", "TooMuch", "joined", "points_for"]

T = TypeVar("T")

MAX_POINTS = 10_000  # a request's, for each series; Prometheus refuses more than 11,000
MAX_WARNINGS = 20
POINTS_A_REPLY = 500_000  # of all series: about 15 MB, and well within a server's time-out


def points_for(series: int) -> int:
    """How many points to ask for at once, so that a request is no larger for a larger fleet."""
    return min(MAX_POINTS, max(1, POINTS_A_REPLY // max(1, series)))


class Client:
    """Queries one server. Times are Unix seconds, kept to the millisecond. Every method raises Failure."""

    def __init__(self, config: PrometheusConfig, *, pause: Callable[[float], None] = time.sleep) -> None:
        self._connection = Connection(config, pause)
        self._config, self._pause = config, pause
        self._warnings: list[str] = []
        self.address = self._connection.address  # with no secret in it

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def another(self) -> "Client":
        """A connection of its own to the same server, for another thread."""
        return Client(self._config, pause=self._pause)

    def take_warnings(self) -> list[str]:
        """What the server has warned of since the last call, as sentences."""
        warnings, self._warnings = self._warnings, []
        return warnings

    def instant(self, query: str, at: float) -> list[Series]:
        return self._ask("query", [("query", query), ("time", _stamp(_ms(at)))], read_series)

    def range(self, query: str, start: float, end: float, step: float) -> list[Series]:
        """Points at `start`, `start + step` and so on, up to and including `end`."""
        return joined(self.range_parts(query, start, end, step))

    def range_parts(
        self, query: str, start: float, end: float, step: float, *, points: int = MAX_POINTS
    ) -> Iterator[list[Series]]:
        """The same, a reply at a time, for a caller that need not hold it all."""
        first, last, stride = _ms(start), _ms(end), max(1, _ms(step))
        while first <= last:
            points = min(points, (last - first) // stride + 1)
            times = {"start": first, "end": first + (points - 1) * stride, "step": stride}
            parameters = [("query", query), *((name, _stamp(ms)) for name, ms in times.items())]
            try:
                part = self._ask("query_range", parameters, read_series)
            except TooMuch:
                if points == 1:
                    raise
                points = (points + 1) // 2
                continue
            if any((_ms(series.times[0]) - first) % stride for series in part if series.times):
                self._warn("Prometheus moved the times that were asked for: turn off its step alignment.")
            yield part
            first += points * stride

    def samples(self, selector: str, start: float, end: float) -> list[Series]:
        """The stored samples after `start`, up to and including `end`."""
        first, last = _ms(start), _ms(end)
        try:
            # Servers differ on whether a range holds its left edge.
            found = self.instant(f"{selector}[{(last - first) // 1000 + 1}s]", end)
        except TooMuch:
            if last - first < 2000:
                raise
            middle = (first + last) // 2 / 1000
            return joined([self.samples(selector, start, middle), self.samples(selector, middle, end)])
        inside = (_after(series, (first + 0.5) / 1000) for series in found)
        return [series for series in inside if series.times]

    def label_sets(self, selectors: Iterable[str], start: float, end: float) -> list[Labels]:
        """The labels of the matching series.

        They come from the index, which is quick, and may name series that lie hours outside the span.
        """
        matches = [("match[]", selector) for selector in selectors]
        try:
            return self._ask("series", matches + _span(start, end), read_label_sets)
        except TooMuch:
            if end - start < 3600:
                raise
        middle, again = (start + end) / 2, [selector for _, selector in matches]
        halves = self.label_sets(again, start, middle) + self.label_sets(again, middle, end)
        return list({frozenset(labels.items()): labels for labels in halves}.values())

    def label_values(self, label: str, selectors: Iterable[str], start: float, end: float) -> list[str]:
        """A label's values in the matching series, or in all with no selector.

        They come from the index too.
        """
        matches = [("match[]", selector) for selector in selectors]
        return self._ask(f"label/{label}/values", matches + _span(start, end), read_label_values)

    def alerting_rules(self) -> list[RuleGroup]:
        """The alerting rules, with the alerts that each has now. Not every server lists them."""
        return self._ask("rules", [("type", "alert")], read_rule_groups)

    def scrape_errors(self, pool: str | None = None) -> dict[str, str]:
        """Why the last scrape failed, for each such `instance` of one scrape pool or of all."""
        parameters = [("state", "active"), *([("scrapePool", pool)] if pool else [])]
        errors = self._ask("targets", parameters, read_scrape_errors)
        # An error quotes the target's address, whose query may hold a token.
        return {name: self._connection.quote(re.sub(r'\?[^"\s]*', "", text)) for name, text in errors.items()}

    @contextmanager
    def unless_refused(self) -> Iterator[None]:
        """Ignore a server's refusal of a request to its index. An outage is still an error."""
        try:
            yield
        except Transient:
            raise
        except Failure:
            pass

    def _ask(self, path: str, parameters: Parameters, read: Callable[[Reply], T]) -> T:
        reply = self._connection.ask(path, parameters)
        for warning in (reply.warnings or [])[:MAX_WARNINGS]:
            self._warn(f"Prometheus warned: {self._connection.quote(warning)}.")
        try:
            return read(reply)
        except ValueError:
            raise self._connection.not_the_api("JSON of another shape") from None

    def _warn(self, sentence: str) -> None:
        if sentence not in self._warnings and len(self._warnings) < MAX_WARNINGS:
            self._warnings.append(sentence)


def joined(parts: Iterable[list[Series]]) -> list[Series]:
    """One series for each set of labels, from parts that come in the order of time."""
    whole: dict[frozenset[tuple[str, str]], tuple[Labels, array[float], array[float]]] = {}
    for part in parts:
        for series in part:
            key = frozenset(series.labels.items())
            _, times, values = whole.setdefault(key, (series.labels, array("d"), array("d")))
            # A server that aligns steps can send a point in two parts.
            new = _after(series, times[-1]) if times else series
            times.extend(new.times)
            values.extend(new.values)
    return [Series(*fields) for fields in whole.values()]


def _after(series: Series, moment: float) -> Series:
    first = bisect_right(series.times, moment)
    return Series(series.labels, series.times[first:], series.values[first:])


def _span(start: float, end: float) -> Parameters:
    # VictoriaMetrics takes a start of 0 for none given.
    return [("start", _stamp(max(1000, _ms(start)))), ("end", _stamp(max(1000, _ms(end))))]


def _ms(seconds: float) -> int:
    return round(seconds * 1000)


def _stamp(ms: int) -> str:
    # VictoriaMetrics cuts a float's fraction off, so x.999 could become x.998 without the last digit.
    return str(ms // 1000) if ms % 1000 == 0 else f"{ms / 1000:.3f}1"
