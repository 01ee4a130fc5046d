"""Counts inference requests by client, with a limit on the number of clients."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gputally.ledger.store import MetricStore, Transaction
from gputally.series import http
from gputally.sources.nginx.clients import ClientNames

_REFUSED = ("401", "403")


@dataclass(slots=True)
class _Amounts:
    requests: int = 0
    errors: int = 0
    seconds: float | None = None

    def add(self, times: list[float | None], *, failed: bool) -> None:
        self.requests += len(times)
        self.errors += failed * len(times)
        if times[0] is not None or times.count(None) < len(times):
            self.seconds = (self.seconds or 0.0) + sum(filter(None, times))


class ClientLedger:
    """Counts the clients of one log."""

    def __init__(self, names: ClientNames, limit: int) -> None:
        self.names, self._limit = names, limit

    def record(
        self,
        pool: str,
        by_status: Iterable[tuple[str, Sequence[str], Sequence[float | None]]],
        transaction: Transaction,
        store: MetricStore,
    ) -> None:
        """Add requests to `transaction`. Each status comes with its requests' logged clients and seconds."""
        # Another log of the pool may have added clients in this transaction.
        pending = (labels for metric, labels, _ in transaction.amounts if metric is http.CLIENT_REQUESTS)
        known = {client for each, client in (*store.values(http.CLIENT_REQUESTS), *pending) if each == pool}
        room = self._limit - len(known.difference(self.names.names.values(), http.SHARED_CLIENTS))
        totals: defaultdict[str, _Amounts] = defaultdict(_Amounts)
        # Refusals go last, so that those of a client who is let in by this batch are its own.
        for status, clients, seconds in sorted(by_status, key=lambda each: each[0] in _REFUSED):
            times: defaultdict[str, list[float | None]] = defaultdict(list)
            deque(map(list.append, map(times.__getitem__, clients), seconds), maxlen=0)  # a loop in C
            refused, failed = status in _REFUSED, status.startswith("5")
            for logged, own in times.items():
                client, fixed = self.names.label(logged)
                if not fixed and client not in known:
                    if refused or room <= 0:
                        client = http.OTHER_CLIENTS
                    else:
                        known.add(client)
                        room -= 1
                totals[client].add(own, failed=failed)
        for client, amounts in totals.items():
            transaction.add(http.CLIENT_REQUESTS, (pool, client), amounts.requests)
            transaction.add(http.CLIENT_ERRORS, (pool, client), amounts.errors)
            if amounts.seconds is not None:
                transaction.add(http.CLIENT_SECONDS, (pool, client), amounts.seconds)
