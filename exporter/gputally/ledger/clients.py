"""Counts inference requests by client, with a limit on the number of clients."""

from collections import defaultdict
from collections.abc import Iterable
from enum import Enum, auto
from itertools import repeat

from gputally.ledger.store import MetricStore, Transaction
from gputally.series import http
from gputally.sources.nginx.clients import ClientNames
from gputally.sources.nginx.requests import Requests

_REMEMBERED_VALUES = 5000
_REMEMBERED_LENGTH = 1 << 20  # of all of them together


class Outcome(Enum):
    """How an inference request ended."""

    ANSWERED = auto()
    FAILED = auto()
    REFUSED = auto()  # for its key

    @classmethod
    def of(cls, status: str) -> "Outcome":
        return cls.REFUSED if status in ("401", "403") else cls.FAILED if status[0] == "5" else cls.ANSWERED


class _ClientEntry(list[float | None]):
    """The requests that came with one value of the log's variable. The list itself holds their seconds."""

    __slots__ = ("failed", "is_fixed", "label", "refused")

    def __init__(self) -> None:
        self.failed = self.refused = 0
        self.label, self.is_fixed = "", False


class ClientLedger:
    """Counts the clients of one log. It keeps a little of each request until `flush`."""

    def __init__(self, names: ClientNames, limit: int) -> None:
        self._names, self._limit = names, limit
        self._labelled_by = names.names
        # Kept between flushes, so that a value is seldom labelled twice.
        self._by_value: defaultdict[str, _ClientEntry] = defaultdict(_ClientEntry)

    def add(self, requests: Requests, outcomes: Iterable[Outcome | None]) -> None:
        """`outcomes` has None for each request that is no inference."""
        clients, answered = self._by_value, Outcome.ANSWERED
        values, times = requests.clients or repeat(""), requests.served_seconds() or repeat(None)
        for outcome, value, seconds in zip(outcomes, values, times, strict=False):
            if outcome is answered:
                clients[value].append(seconds)
            elif outcome is not None:
                client = clients[value]
                client.append(seconds)
                client.failed += outcome is Outcome.FAILED
                client.refused += outcome is Outcome.REFUSED

    def flush(self, pool: str, transaction: Transaction, store: MetricStore) -> None:
        """Move the added requests into `transaction`. `store` tells which clients the pool has."""
        self._label_values()
        # Another log of the pool may have added clients in this transaction.
        pending = (labels for metric, labels, _ in transaction.amounts if metric is http.CLIENT_REQUESTS)
        known = {label for each, label in (*store.values(http.CLIENT_REQUESTS), *pending) if each == pool}
        room = self._limit - len(known.difference(self._names.names.values(), http.SHARED_CLIENTS))
        times: defaultdict[str, list[float | None]] = defaultdict(list)
        errors: defaultdict[str, int] = defaultdict(int)
        for client in filter(None, self._by_value.values()):
            label = client.label
            if label not in known and not client.is_fixed:
                if room > 0 and len(client) > client.refused:
                    known.add(label)
                    room -= 1
                else:
                    label = http.OTHER_CLIENTS
            times[label] += client
            client.clear()
            if client.failed or client.refused:
                errors[label] += client.failed
                client.failed = client.refused = 0
        for label, own in times.items():
            labels = pool, label
            transaction.add(http.CLIENT_REQUESTS, labels, len(own))
            transaction.add(http.CLIENT_ERRORS, labels, errors.get(label, 0))
            if own[0] is not None or own.count(None) < len(own):
                transaction.add(http.CLIENT_SECONDS, labels, sum(filter(None, own)))
        values = self._by_value
        if len(values) > _REMEMBERED_VALUES or sum(map(len, filter(None, values))) > _REMEMBERED_LENGTH:
            values.clear()

    def _label_values(self) -> None:
        renamed, self._labelled_by = self._labelled_by is not self._names.names, self._names.names
        for value, client in self._by_value.items():
            if renamed or not client.label:
                client.label, client.is_fixed = self._names.label(value or "")
