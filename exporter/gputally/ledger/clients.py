"""Counts inference requests by client, with a limit on the number of clients."""

from collections import defaultdict, deque
from enum import IntEnum
from itertools import compress, repeat

from gputally.ledger.store import MetricStore, Transaction
from gputally.series import http
from gputally.sources.nginx.clients import ClientNames
from gputally.sources.nginx.requests import Requests

_REMEMBERED_VALUES = 5000
_REMEMBERED_LENGTH = 1 << 20  # of all of them together


class Outcome(IntEnum):
    """How a request counts for its client."""

    NO_INFERENCE = 0
    ANSWERED = 1
    FAILED = 2
    REFUSED = 3  # for its key

    @classmethod
    def of_inference(cls, status: str) -> "Outcome":
        return cls.REFUSED if status in ("401", "403") else cls.FAILED if status[0] == "5" else cls.ANSWERED


# For `bytes.translate`: each leaves one outcome true.
_FAILED, _REFUSED = (bytes(code == one for code in range(256)) for one in (Outcome.FAILED, Outcome.REFUSED))


class _Client(list[float | None]):
    """One client's requests since the last flush. The list itself holds their seconds."""

    __slots__ = ("failed", "is_fixed", "label", "refused")

    def __init__(self, label: str, is_fixed: bool) -> None:
        self.label, self.is_fixed = label, is_fixed
        self.failed = self.refused = 0

    def take(self, other: "_Client") -> None:
        self.extend(other)
        self.failed += other.failed
        other.reset()

    def reset(self) -> None:
        self.clear()
        self.failed = self.refused = 0


class _Clients(dict[str, _Client]):
    """A cache from a value in the log to its client, so that only a new value is labelled in Python."""

    def __init__(self, names: ClientNames) -> None:
        self._names, self.named_by, self.length = names, names.names, 0
        self.others = _Client(http.OTHER_CLIENTS, True)
        self.by_label = {self.others.label: self.others}
        self.values_of: defaultdict[str, list[str]] = defaultdict(list)  # by label
        self.has_overflowed = False  # some values lead to `others` for want of room

    def __missing__(self, value: str) -> _Client:
        label, is_fixed = self._names.label(value or "")
        client = self[value] = self.by_label.setdefault(label, _Client(label, is_fixed))
        self.values_of[label].append(value)
        self.length += len(value or "")
        return client

    def overflow(self, client: _Client) -> None:
        """From now on, count a client's requests as those of `others`."""
        self.update(dict.fromkeys(self.values_of.pop(client.label), self.others))
        del self.by_label[client.label]
        self.has_overflowed = True


class ClientLedger:
    """Counts the clients of one log. It keeps a little of each request until `flush`."""

    def __init__(self, names: ClientNames, limit: int) -> None:
        self._names, self._limit = names, limit
        self._clients = _Clients(names)

    def add(self, requests: Requests, outcomes: bytes) -> None:
        """`outcomes` has each request's `Outcome`. The work for each line is done in C."""
        if self._clients.named_by is not self._names.names:  # names change only after a flush
            self._clients = _Clients(self._names)
        client_of = self._clients.__getitem__
        values, times = requests.clients or repeat(""), requests.served_seconds() or repeat(None)
        clients = map(client_of, compress(values, outcomes))
        deque(map(list.append, clients, compress(times, outcomes)), maxlen=0)
        for value in compress(values, outcomes.translate(_FAILED)):
            client_of(value).failed += 1
        for value in compress(values, outcomes.translate(_REFUSED)):
            client_of(value).refused += 1

    def flush(self, pool: str, transaction: Transaction, store: MetricStore) -> None:
        """Move the added requests into `transaction`. `store` tells which clients the pool has."""
        clients = self._clients
        # Another log of the pool may have added clients in this transaction.
        pending = (labels for metric, labels, _ in transaction.amounts if metric is http.CLIENT_REQUESTS)
        known = {label for each, label in (*store.values(http.CLIENT_REQUESTS), *pending) if each == pool}
        room = self._limit - len(known.difference(self._names.names.values(), http.SHARED_CLIENTS))
        has_new_room = clients.has_overflowed and room > 0
        for client in [one for one in clients.by_label.values() if one and one.label not in known]:
            if client.is_fixed:
                continue
            if room > 0 and len(client) > client.refused:
                room -= 1
                continue
            clients.others.take(client)
            if room <= 0:
                clients.overflow(client)
        for client in filter(None, clients.by_label.values()):
            labels = pool, client.label
            transaction.add(http.CLIENT_REQUESTS, labels, len(client))
            transaction.add(http.CLIENT_ERRORS, labels, client.failed)
            if client[0] is not None or client.count(None) < len(client):
                transaction.add(http.CLIENT_SECONDS, labels, sum(filter(None, client)))
            client.reset()
        if has_new_room or len(clients) > _REMEMBERED_VALUES or clients.length > _REMEMBERED_LENGTH:
            self._clients = _Clients(self._names)
