"""Turns parsed requests into counters and histograms, with a limit on the number of series."""

from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import pairwise, repeat, zip_longest
from typing import Any

from gputally.ledger.clients import ClientLedger, Outcome
from gputally.ledger.store import MetricStore, Transaction
from gputally.series import LabelValues, Metric, clean_label, http
from gputally.sources.nginx.requests import Requests, number, numbers, split_attempts
from gputally.sources.nginx.routes import OTHER, Routes, is_inference, method_label, status_label

MAX_REQUEST_SERIES = 5000
MAX_UPSTREAM_SERIES = 2000
_REMEMBERED_KEYS = 5000
_NOTHING = ("", "-")


class _RequestGroup(list[float | None]):
    """The requests of one method, route and status. The list itself holds their durations."""

    __slots__ = ("first_bytes", "outcome", "sizes", "unfinished")

    def __init__(self) -> None:
        self.sizes: list[float | None] = []
        self.first_bytes: list[float | None] = []
        self.unfinished = 0
        self.outcome = Outcome.NO_INFERENCE


class _RequestGroups(dict[Hashable, _RequestGroup]):
    """A cache from a request's text in the log to its group, so that only new text is parsed in Python."""

    def __init__(self, routes: Routes) -> None:
        self._routes = routes
        self.by_labels: defaultdict[tuple[str, str, str], _RequestGroup] = defaultdict(_RequestGroup)

    def of(self, requests: Requests) -> list[_RequestGroup]:
        if len(self) > _REMEMBERED_KEYS:
            self.clear()
        self._describe = requests.describe
        return list(map(self.__getitem__, requests.keys()))

    def __missing__(self, key: Hashable) -> _RequestGroup:
        method, path, status = self._describe(key)
        labels = (method, self._routes.label(path), status)
        group = self.by_labels.get(labels)  # most new text has only a new query or a junk path
        if group is None:
            group = self.by_labels[method_label(method), labels[1], status_label(status)]
            if is_inference(method, labels[1]):
                group.outcome = Outcome.of_inference(status_label(status))
        self[key] = group
        return group


class RequestLedger:
    """Counts one log's requests. It keeps a little of each until `flush`, so flush every few thousand."""

    def __init__(self, pool: str, routes: Sequence[str] = (), clients: ClientLedger | None = None) -> None:
        self._clients = clients
        self._pool = clean_label(pool)
        self._routes = Routes(routes)
        self._groups = _RequestGroups(self._routes)
        self._upstreams: defaultdict[tuple[str, str], list[str]] = defaultdict(list)

    def add(self, requests: Requests) -> None:
        groups = self._groups.of(requests)
        _consume(map(list.append, groups, requests.seconds or repeat(None)))
        for group, size in zip(groups, requests.sizes or (), strict=False):
            group.sizes.append(size)
        for group, seconds in zip(groups, requests.first_byte_seconds or (), strict=False):
            group.first_bytes.append(seconds)
        if self._clients:
            self._clients.add(requests, bytes([group.outcome for group in groups]))
        if requests.completions:
            for group, completion in zip(groups, requests.completions, strict=True):
                if completion != "OK":
                    group.unfinished += 1
        if requests.backends:
            tried = zip(requests.backends, requests.backend_statuses or repeat(""), strict=False)
            times = map(self._upstreams.__getitem__, tried)
            _consume(map(list.append, times, requests.backend_seconds or repeat("")))

    def flush(self, transaction: Transaction, store: MetricStore) -> None:
        """Move the added requests into `transaction`. `store` tells which series exist, for the limits."""
        groups, self._groups = self._groups.by_labels, _RequestGroups(self._routes)
        upstreams, self._upstreams = self._upstreams, defaultdict(list)
        if groups:
            self._flush_requests(transaction, _SeriesLimit(store, http.REQUESTS, MAX_REQUEST_SERIES), groups)
        if groups and self._clients:
            self._clients.flush(self._pool, transaction, store)
        if upstreams:
            self._flush_attempts(
                transaction, _SeriesLimit(store, http.UPSTREAM_ATTEMPTS, MAX_UPSTREAM_SERIES), upstreams
            )

    def _flush_requests(
        self,
        transaction: Transaction,
        limit: "_SeriesLimit",
        groups: dict[tuple[str, str, str], _RequestGroup],
    ) -> None:
        by_route: defaultdict[LabelValues, _RequestGroup] = defaultdict(_RequestGroup)
        for (method, route, status), group in groups.items():
            if not limit.admits((self._pool, method, route, status)):
                method = route = OTHER
            count = len(group)
            transaction.add(http.REQUESTS, (self._pool, method, route, status), count)
            abandoned = count if status == "499" else group.unfinished if status.startswith("2") else 0
            transaction.add(http.ABANDONED, (self._pool, route), abandoned)
            together = by_route[self._pool, route]
            together += group
            together.sizes += group.sizes
            together.first_bytes += group.first_bytes
        for labels, together in by_route.items():
            _observe(transaction, http.REQUEST_DURATION, labels, _known(together))
            if sizes := _known(together.sizes):
                transaction.add(http.RESPONSE_BYTES, labels, sum(sizes))
            _observe(transaction, http.FIRST_BYTE, labels, _known(together.first_bytes))

    def _flush_attempts(
        self, transaction: Transaction, limit: "_SeriesLimit", upstreams: dict[tuple[str, str], list[str]]
    ) -> None:
        for (addresses, statuses), times in upstreams.items():
            for address, status, count, seconds in _attempts(addresses, statuses, times):
                backend = clean_label(address)
                status = "none" if status in _NOTHING else status_label(status)
                if not limit.admits((self._pool, backend, status)):
                    backend = OTHER
                transaction.add(http.UPSTREAM_ATTEMPTS, (self._pool, backend, status), count)
                if seconds is not None:
                    transaction.add(http.UPSTREAM_SECONDS, (self._pool, backend), seconds)


class _SeriesLimit:
    """Admits new label sets of one metric until it has `limit` of them."""

    def __init__(self, store: MetricStore, metric: Metric, limit: int) -> None:
        self._series, self._limit = set(store.values(metric)), limit

    def admits(self, labels: LabelValues) -> bool:
        if len(self._series) < self._limit:
            self._series.add(labels)
        return labels in self._series


def _attempts(
    addresses: str, statuses: str, times: list[str]
) -> Iterator[tuple[str, str, int, float | None]]:
    """For requests that tried the same backends: each backend's address, status, count and total seconds."""
    if " " not in addresses:
        if addresses not in _NOTHING:
            seconds = _known(numbers(times))
            yield addresses, statuses, len(times), sum(seconds) if seconds else None
        return
    for text, count in Counter(times).items():
        for address, status, time in zip_longest(
            *map(split_attempts, (addresses, statuses, text)), fillvalue=""
        ):
            if address not in _NOTHING:
                each = number(time)
                yield address, status, count, None if each is None else each * count


def _consume(calls: Iterable[None]) -> None:
    """Run an iterator for its effects. Unlike a `for` loop, this does the work for each line in C."""
    deque(calls, maxlen=0)


def _known(values: Sequence[Any]) -> Sequence[float]:
    """A column without its Nones. It is nearly always full or empty, and both cases avoid a Python loop."""
    if not values or (values[0] is None and values.count(None) == len(values)):
        return ()
    try:
        sum(values)
    except TypeError:
        return [value for value in values if value is not None]
    return values


def _observe(transaction: Transaction, metric: Metric, labels: LabelValues, values: Sequence[float]) -> None:
    """Add values to a histogram."""
    if values:
        ordered = sorted(values)
        edges = [0, *(bisect_right(ordered, bound) for bound in metric.buckets), len(ordered)]
        transaction.observe(metric, labels, [end - start for start, end in pairwise(edges)], sum(ordered))
