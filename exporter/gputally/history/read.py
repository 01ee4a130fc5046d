"""Queries a serving pool's history, in total and for each instance. An instance is one scraped exporter."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gputally.common.errors import Failure, UsageFailure
from gputally.common.values import quoted
from gputally.history import bins as history_bins
from gputally.history.bins import Binned, Bins, Scrape
from gputally.history.metrics import METRIC_TYPES, Formula, MetricType, Term
from gputally.query import selectors
from gputally.query.client import Client
from gputally.query.progress import shown
from gputally.query.replies import Labels, Series
from gputally.query.selectors import one_of, string

MAX_HISTORY_POINTS = 5_000_000
_INSTANCES_AT_ONCE = 20
_POOLS_NAMED = 30
_NOISE = 1e-8  # what is left, each second, when two equal counters are subtracted
_TARGET = "cluster, instance"
# An instance is in a pool while it has the pool's servers, or its log.
_POOL_SERIES = ("gputally_pool_backends", "gputally_http_requests_total")

Values = list[float | None]


class PoolHistory(NamedTuple):
    pool: str
    metric: str
    bins: Bins
    total: Values
    instances: dict[str, Values]  # those that have data
    warnings: list[str]

    @property
    def title(self) -> str:
        return METRIC_TYPES[self.metric].title


def read_history(client: Client, pool: str, metric: str, bins: Bins, selector: str = "") -> PoolHistory:
    kind = METRIC_TYPES[metric]
    targets = _targets(client, selector, pool, bins)
    if len(targets) * len(bins.starts) > MAX_HISTORY_POINTS:
        raise UsageFailure(
            f"{len(targets):,} instances at this step pass the limit of {MAX_HISTORY_POINTS:,} points",
            "give a larger --step or a shorter period",
        )
    total, instances = _Total(kind, len(bins.starts)), {}
    firsts = range(0, len(targets), _INSTANCES_AT_ONCE)
    for first in shown(firsts, total=len(firsts), label="Querying"):
        batch = _Batch(client, selector, pool, bins, targets[first : first + _INSTANCES_AT_ONCE])
        for name, sums in batch.read(kind):
            values = total.add(sums)
            if any(value is not None for value in values):
                instances[name] = values
    return PoolHistory(
        pool, metric, bins, total.values(), dict(sorted(instances.items())), client.take_warnings()
    )


def _targets(client: Client, selector: str, pool: str, bins: Bins) -> list[str]:
    def found(*matchers: str) -> list[Labels]:
        wanted = [selectors.series(name, *matchers, selector) for name in _POOL_SERIES]
        return client.label_sets(wanted, bins.period.start, bins.period.end)

    if members := found(f"pool={string(pool)}"):
        return sorted({labels.get("instance", "") for labels in members})
    if not (pools := sorted({labels.get("pool", "") for labels in found()})):
        raise NoPools(f"{client.address} has no serving pool in this period", "name another period or server")
    named = ", ".join(map(quoted, pools[:_POOLS_NAMED])) + (" and more" if pools[_POOLS_NAMED:] else "")
    raise UsageFailure(f"There is no pool {quoted(pool)} in this period", f"choose from {named}")


class NoPools(Failure):
    """The period has no pool at all."""


class _Batch:
    """Some instances that are queried together."""

    def __init__(self, client: Client, selector: str, pool: str, bins: Bins, targets: Sequence[str]) -> None:
        self._client, self._narrowing, self._bins = client, selector, bins
        self._pool, self._targets = f"pool={string(pool)}", one_of("instance", targets)

    def read(self, kind: MetricType) -> Iterator[tuple[str, Binned]]:
        done: set[str] = set()
        for formula in kind.formulas:
            if not (scraped := {name: each for name, each in self._scrapes(formula) if name not in done}):
                continue
            series = {term: self._series(term) for term in (*formula.numerator, *formula.denominator)}
            for name, scrapes in scraped.items():
                own = {term: by_instance.get(name, []) for term, by_instance in series.items()}
                sums = _sums(kind, formula, self._bins, scrapes, own)
                if any(sums.seconds):
                    done.add(name)
                    yield name, sums

    def _scrapes(self, formula: Formula) -> Iterator[tuple[str, list[Scrape]]]:
        members = " or ".join(
            selectors.series(name, self._pool, self._targets, self._narrowing) for name in _POOL_SERIES
        )
        first = self._selector(formula.numerator[0])
        query = f"max by ({_TARGET}) (timestamp({first})) and on ({_TARGET}) ({members})"
        start, end, step = self._bins.grid()
        for stamps in self._client.range(query, start, end, step):
            yield _name(stamps.labels), history_bins.scrapes_of(stamps, step)

    def _series(self, term: Term) -> dict[str, list[Series]]:
        query = f"max by ({', '.join((_TARGET, *term.by))}) ({self._selector(term)})"
        if not term.is_counter:  # counters are added up here, where each one's resets can be seen
            query = f"sum by ({_TARGET}) ({query})"
        by_instance = defaultdict(list)
        for series in self._client.range(query, *self._bins.grid()):
            by_instance[_name(series.labels)].append(series)
        return by_instance

    def _selector(self, term: Term) -> str:
        return selectors.series(
            f"gputally_{term.series}", self._targets, self._pool if term.of_pool else "", self._narrowing
        )


def _name(labels: Labels) -> str:
    return "/".join(filter(None, (labels.get("cluster"), labels.get("instance")))) or "unknown"


def _sums(
    kind: MetricType, formula: Formula, bins: Bins, scrapes: list[Scrape], series: dict[Term, list[Series]]
) -> Binned:
    def amounts(terms: Iterable[Term]) -> list[float]:
        parts = []
        for term in terms:
            measure = history_bins.counter_amounts if term.is_counter else history_bins.gauge_amounts
            parts.append([term.sign * amount for amount in measure(series[term], scrapes)])
        return list(map(sum, zip(*parts, strict=True)))

    seconds = [after.time - before.time for before, after in itertools.pairwise(scrapes)]
    sums = history_bins.binned(
        bins, scrapes, amounts(formula.numerator), amounts(formula.denominator) or seconds
    )
    if not kind.cumulative:
        return sums
    counts = history_bins.counted(series[formula.numerator[0]], scrapes)
    return Binned(
        history_bins.counts_at_ends(bins, scrapes, counts), [1.0] * len(sums.numerator), sums.seconds
    )


class _Total:
    def __init__(self, kind: MetricType, size: int) -> None:
        self._kind, self._weighted = kind, bool(kind.formulas[0].denominator)
        self._numerator, self._denominator = [0.0] * size, [0.0] * size

    def add(self, sums: Binned) -> Values:
        """Add an instance's sums to the total, and return its own values."""
        values: Values = []
        for index, (numerator, denominator, seconds) in enumerate(zip(*sums, strict=True)):
            known = seconds > 0 and denominator > _NOISE * seconds
            values.append(self._scaled(numerator, denominator) if known else None)
            if known and self._weighted:
                self._numerator[index] += numerator
                self._denominator[index] += denominator
            elif known or self._kind.cumulative:  # an instance that has left still served its requests
                self._numerator[index] += numerator / denominator
                self._denominator[index] = 1.0 if known else self._denominator[index]
        return values

    def values(self) -> Values:
        pairs = zip(self._numerator, self._denominator, strict=True)
        return [
            self._scaled(numerator, denominator) if denominator else None for numerator, denominator in pairs
        ]

    def _scaled(self, numerator: float, denominator: float) -> float:
        return round(max(numerator / denominator * self._kind.scale, 0.0), 2)
