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
from gputally.history.totals import InstanceTotals, Total, Values
from gputally.query import selectors
from gputally.query.client import Client
from gputally.query.progress import shown
from gputally.query.replies import Labels, Series
from gputally.query.selectors import one_of, string
from gputally.series.http import NO_INFERENCE_ROUTES
from gputally.usage.grid import grouped
from gputally.usage.latency import bound_of

MAX_HISTORY_POINTS = 5_000_000
_INSTANCES_AT_ONCE = 20
_POOLS_NAMED = 30
_TARGET = "cluster, instance"
# An instance is in a pool while it has the pool's servers, or its log.
_POOL_SERIES = ("gputally_pool_backends", "gputally_http_requests_total")
_INFERENCE = one_of("route", NO_INFERENCE_ROUTES).replace("=~", "!~", 1)


class PoolHistory(NamedTuple):
    pool: str
    metric: str
    bins: Bins
    total: Values
    instances: dict[str, Values]  # those that have data
    warnings: list[str]
    # The figure over the whole period, which is not the mean of the bins' figures.
    overall: float | None = None
    instances_overall: dict[str, float | None] = {}  # noqa: RUF012 - never changed

    def finished(self) -> "PoolHistory":
        """With only the bins that ClearML would give."""
        size = len((bins := self.bins.finished()).starts)
        instances = {name: values[:size] for name, values in self.instances.items()}
        return self._replace(bins=bins, total=self.total[:size], instances=instances)

    @property
    def title(self) -> str:
        return METRIC_TYPES[self.metric].title


def read_history(
    client: Client, pool: str, metric: str, bins: Bins, selector: str = "", *, inference_only: bool = False
) -> PoolHistory:
    kind = METRIC_TYPES[metric]
    targets = _targets(client, selector, pool, bins)
    if len(targets) * len(bins.starts) > MAX_HISTORY_POINTS:
        raise UsageFailure(
            f"{len(targets):,} instances at this step pass the limit of {MAX_HISTORY_POINTS:,} points",
            "give a larger --step or a shorter period",
        )
    total, instances, overall = Total(kind, len(bins.starts)), {}, {}
    firsts = range(0, len(targets), _INSTANCES_AT_ONCE)
    for first in shown(firsts, total=len(firsts), label="Querying"):
        batch = _Batch(
            client,
            selector,
            pool,
            bins,
            targets[first : first + _INSTANCES_AT_ONCE],
            _INFERENCE if inference_only else "",
        )
        for name, sums in batch.read(kind):
            values, whole = total.add(sums)
            if any(value is not None for value in values):
                instances[name], overall[name] = values, whole
    instances = dict(sorted(instances.items()))
    return PoolHistory(
        pool, metric, bins, total.values(), instances, client.take_warnings(), total.overall(), overall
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

    def __init__(
        self, client: Client, selector: str, pool: str, bins: Bins, targets: Sequence[str], routes: str
    ) -> None:
        """`routes` is a matcher for the series that have a route."""
        self._routes = routes
        self._client, self._narrowing, self._bins = client, selector, bins
        self._pool, self._targets = f"pool={string(pool)}", one_of("instance", targets)

    def read(self, kind: MetricType) -> Iterator[tuple[str, InstanceTotals]]:
        done: set[str] = set()
        for formula in kind.formulas:
            if not (scraped := {name: each for name, each in self._scrapes(formula) if name not in done}):
                continue
            series = {term: self._series(term) for term in (*formula.numerator, *formula.denominator)}
            for name, scrapes in scraped.items():
                own = {term: by_instance.get(name, []) for term, by_instance in series.items()}
                sums = _sums(kind, formula, self._bins, scrapes, own)
                if any(sums.binned.seconds):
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
        routes = self._routes if "route" in term.by else ""
        query = f"max by ({', '.join((_TARGET, *term.by))}) ({self._selector(term, term.only, routes)})"
        if not term.is_counter:  # counters are added up here, where each one's resets can be seen
            query = f"sum by ({_TARGET}) ({query})"
        by_instance = defaultdict(list)
        for series in self._client.range(query, *self._bins.grid()):
            by_instance[_name(series.labels)].append(series)
        return by_instance

    def _selector(self, term: Term, *more: str) -> str:
        return selectors.series(
            f"gputally_{term.series}",
            self._targets,
            self._pool if term.of_pool else "",
            *more,
            self._narrowing,
        )


def _name(labels: Labels) -> str:
    return "/".join(filter(None, (labels.get("cluster"), labels.get("instance")))) or "unknown"


def _sums(
    kind: MetricType, formula: Formula, bins: Bins, scrapes: list[Scrape], series: dict[Term, list[Series]]
) -> InstanceTotals:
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
    if kind.cumulative:
        counts = history_bins.counts_at_ends(
            bins, scrapes, history_bins.counted(series[formula.numerator[0]], scrapes)
        )
        sums = Binned(counts, [1.0] * len(sums.numerator), sums.seconds)
    by_bound = grouped(series[formula.numerator[0]], lambda one: bound_of(one.labels.get("le", "")))
    buckets = {
        bound: history_bins.binned(
            bins, scrapes, history_bins.counter_amounts(own, scrapes), seconds
        ).numerator
        for bound, own in by_bound.items()
        if bound is not None
    }
    return InstanceTotals(sums, history_bins.spans_of(bins, scrapes), buckets)
