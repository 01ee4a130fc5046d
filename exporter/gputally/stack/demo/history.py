"""The week before the demo started: what scrapes would have stored, and the rules recorded."""

import time
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

from gputally.common.monotonic_event import MonotonicEvent
from gputally.common.values import Address
from gputally.config import Config
from gputally.config.prometheus import PrometheusConfig
from gputally.expose.metrics import StoreCollector
from gputally.expose.state import StateFile
from gputally.ledger.store import Families, MetricStore
from gputally.query.client import Client, Series
from gputally.rule_files import Rule, recording_stages, rule_files
from gputally.series import DECLARED, LabelValues
from gputally.stack.demo import remote_write
from gputally.stack.demo.remote_write import STALE, Points
from gputally.stack.demo.simulation import LONGEST_STEP, Simulation
from gputally.stack.demo.story import DAY
from gputally.stack.prometheus import LocalPrometheus
from gputally.stack.scrape_config import JOB
from gputally.usage.sources import OWN_SOURCE

DAYS = 7
COUNTER_STEP = 60  # the rules take rates over three minutes, so a counter needs samples between the steps
SCRAPE_STEP = 5
RULES_AT_ONCE = 4
TARGET_LABELS = {"instance": "demo", "cluster": "simulated"}
# Prometheus takes samples that are up to half a block older than its newest.
PROMETHEUS_FLAGS = ("--storage.tsdb.min-block-duration=20d", "--storage.tsdb.max-block-duration=20d")

_Key = tuple[str, str, LabelValues, LabelValues]  # a series' kind, name, label names and label values


def write_history(config: Config, epoch: int, stop: MonotonicEvent) -> float:
    """Fill Prometheus and the state file, and return the time that they reach."""
    # This first run of it scrapes nothing, since old samples cannot follow new ones.
    private = replace(config.up, listen_address=Address("127.0.0.1", 0))
    flags = (*PROMETHEUS_FLAGS, "--web.enable-remote-write-receiver")
    prometheus = LocalPrometheus(private, config.state_dir, flags)
    history = _History(config, epoch, stop)
    stages = recording_stages(rule_files(OWN_SOURCE))
    try:
        prometheus.start({}, stop)
        # The week, and then up to the time that writing it took, at the pace of the live scrapes.
        for step, until in ((LONGEST_STEP, lambda: epoch - LONGEST_STEP), (SCRAPE_STEP, time.time)):
            times = range(int(history.simulation.time) + step, int(until()) + 1, step)
            # A rate reads low where samples change their pace, so the rules begin beyond that.
            settled = times[LONGEST_STEP // step - 1 :]
            recorded = [_recorded(prometheus.url, rules, settled) for rules in stages]
            for series in (history.scraped(times), *recorded):
                if times and not stop.is_set():
                    remote_write.write(prometheus.address, series)
    finally:
        prometheus.stop()
    # Saved as shown, so that the live counters go on from these values and not from 0.
    StateFile(config.state_dir).save(history.book.snapshot().state)
    return history.simulation.time


class _History:
    def __init__(self, config: Config, epoch: int, stop: MonotonicEvent) -> None:
        self._stop = stop
        self._now = int(epoch // DAY * DAY - DAYS * DAY)
        self.book = MetricStore(lambda: self._now)
        self.simulation = Simulation(self.book, config, epoch=epoch, since=self._now)

    def scraped(self, times: range) -> Iterator[Points]:
        """The samples of scrapes at these times and one step before. Prometheus ignores any that it has."""
        times = range(times.start - times.step, times.stop, times.step)
        counted, shown = _Columns(), _Columns()
        for self._now in times:
            if self._stop.is_set():
                return
            self.simulation.advance(self._now)
            counted.add(self._now, self._counters())
            shown.add(self._now, self.book.gauges())
        yield from counted.points(times, from_zero=True)
        yield from shown.points(times, from_zero=False)

    def _counters(self) -> Families:
        saved = self.book.saved_state().counters
        return {
            DECLARED[name]: {cell.labels: cell.value for cell in saved[name]}
            for name in saved.keys() & DECLARED.keys()
        }


class _Columns:
    """Scrapes, turned into series."""

    def __init__(self) -> None:
        self._series: dict[_Key, tuple[list[int], array[float]]] = defaultdict(lambda: ([], array("d")))

    def add(self, moment: int, families: Families) -> None:
        for key, value in _samples(families):
            seen, values = self._series[key]
            seen.append(moment)
            values.append(value)

    def points(self, times: range, *, from_zero: bool) -> Iterator[Points]:
        for (kind, name, *pairs), (seen, values) in self._series.items():
            labels = {**dict(zip(*pairs, strict=True)), **TARGET_LABELS, "job": JOB, "__name__": name}
            for span, part in _spans(seen, values, times.step):
                if from_zero and span.start > times.start:
                    span, part = range(span.start - span.step, span.stop, span.step), [0.0, *part]
                yield labels, *_ended(span, part, times, filled_in=kind != "gauge")


def _samples(families: Families) -> Iterator[tuple[_Key, float]]:
    """Each series and its value. Only histograms go through the scrape's own code, which is much slower."""
    histograms = {metric: values for metric, values in families.items() if metric.kind == "histogram"}
    for family in StoreCollector(histograms).collect():
        for name, named, count, *_ in family.samples:
            yield (family.type, name, tuple(named), tuple(named.values())), count
    for metric in families.keys() - histograms.keys():
        for labels, value in families[metric].items():
            yield (metric.kind, metric.name, metric.labels, labels), value  # type: ignore[misc]


def _recorded(url: str, rules: Sequence[Rule], times: range) -> Iterator[Points]:
    def evaluate(rule: Rule) -> list[Series]:
        with Client(PrometheusConfig(url=url)) as client:
            return client.range(rule["expr"], times[0], times[-1], times.step)

    with ThreadPoolExecutor(RULES_AT_ONCE) as pool:
        for rule, found in zip(rules, pool.map(evaluate, rules), strict=True):
            for series in found:
                labels = {**series.labels, **rule.get("labels", {}), "__name__": rule["record"]}
                for span, part in _spans(list(map(int, series.times)), series.values, times.step):
                    yield labels, *_ended(span, part, times)


def _spans(seen: Sequence[int], values: Sequence[float], step: int) -> Iterator[tuple[range, list[float]]]:
    """Each stretch in which a series was there at every step."""
    cuts = [0, *(index for index in range(1, len(seen)) if seen[index] - seen[index - 1] > step), len(seen)]
    for first, end in pairwise(cuts):
        yield range(seen[first], seen[end - 1] + 1, step), list(values[first:end])


def _ended(
    span: range, values: list[float], times: range, *, filled_in: bool = False
) -> tuple[Sequence[int], Sequence[float]]:
    """A series' times and values, with a stale mark if it ends early.

    Without one, Prometheus would let it live on for five minutes.
    """
    if filled_in and span.step > COUNTER_STEP:
        shares = [seconds / span.step for seconds in range(0, span.step, COUNTER_STEP)]
        between = [low + (high - low) * share for low, high in pairwise(values) for share in shares]
        span, values = range(span.start, span.stop, COUNTER_STEP), [*between, values[-1]]
    return (span, values) if span[-1] == times[-1] else ([*span, span[-1] + span.step - 1], [*values, STALE])
