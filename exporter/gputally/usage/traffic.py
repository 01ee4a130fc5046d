"""A day's requests by route and by client, from the counters that our exporter keeps of nginx's logs."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from gputally.query.replies import Labels
from gputally.series import http
from gputally.usage.counters.exporters import Counters
from gputally.usage.feed import Feed
from gputally.usage.grid import HOUR
from gputally.usage.latency import bound_of
from gputally.usage.tables import ClientRow, RouteRow

_BUCKETS, _SECONDS = (f"{http.REQUEST_DURATION.name}_{part}" for part in ("bucket", "sum"))
_OF_CLIENTS = {
    "requests": http.CLIENT_REQUESTS.name,
    "server_errors": http.CLIENT_ERRORS.name,
    "seconds": http.CLIENT_SECONDS.name,
}

Key = tuple[str, str, str]  # the cluster, the pool, and a route or a client


def read_traffic(feed: Feed, counters: Counters) -> tuple[list[RouteRow], list[ClientRow]]:
    """A day's requests by route and by client. It asks for nothing more where there is no nginx."""
    if not feed.present([http.REQUESTS.name]):
        return [], []
    feed.present([_BUCKETS, _SECONDS, http.CLIENT_REQUESTS.name])

    def growth(name: str, label: str) -> Iterator[tuple[Key, Labels, float]]:
        for labels, _, rate, scraped in counters.read(name):
            if scraped or rate.any():
                key = labels.get("cluster", ""), labels.get("pool", ""), labels.get(label, "")
                yield key, labels, round(feed.grid.hours(rate) * HOUR, 6)

    routes: dict[Key, RouteRow] = {}
    for key, labels, amount in growth(http.REQUESTS.name, "route"):
        route = routes.setdefault(key, RouteRow(cluster=key[0], pool=key[1], route=key[2]))
        route.requests += amount
        route.client_errors += amount * labels.get("status", "").startswith("4")
        route.server_errors += amount * labels.get("status", "").startswith("5")
    histograms: dict[Key, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for key, labels, amount in growth(_BUCKETS, "route"):
        if (bound := bound_of(labels.get("le", ""))) is not None:
            histograms[key][str(bound)] += amount
    for key, _, amount in growth(_SECONDS, "route") if histograms else ():
        if key in routes:
            routes[key].seconds = (routes[key].seconds or 0.0) + amount
            routes[key].buckets = msgspec.json.encode(histograms[key], order="sorted").decode()

    clients: dict[Key, ClientRow] = {}
    for column, name in _OF_CLIENTS.items() if feed.present([http.CLIENT_REQUESTS.name]) else ():
        for key, _, amount in growth(name, "client"):
            client = clients.setdefault(key, ClientRow(cluster=key[0], pool=key[1], client=key[2]))
            setattr(client, column, (getattr(client, column) or 0.0) + amount)
    # A route with no requests stays, since it shows that its pool was watched.
    return list(routes.values()), [client for client in clients.values() if client.requests]
