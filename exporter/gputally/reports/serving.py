"""The tables of requests and clients, with each pool's GPU cost split among its clients."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from gputally.common.text import listed
from gputally.reports.bill.money import Currency
from gputally.reports.table import Kind, Row
from gputally.reports.tally import ratio, tidy
from gputally.reports.wording import decimals
from gputally.series.http import NO_INFERENCE_ROUTES, OTHER_CLIENTS
from gputally.usage.latency import percentile
from gputally.usage.tables import ClientRow, DayUsage, RouteRow

MAX_CLIENTS = 50_000


@dataclass(slots=True)
class _Sums:
    requests: float = 0.0
    client_errors: float = 0.0
    server_errors: float = 0.0
    seconds: float | None = None
    buckets: defaultdict[float, float] = field(default_factory=lambda: defaultdict(float))

    def add(self, row: RouteRow | ClientRow) -> None:
        self.requests += row.requests
        self.server_errors += row.server_errors
        if row.seconds is not None:
            self.seconds = (self.seconds or 0.0) + row.seconds
        if isinstance(row, RouteRow):
            self.client_errors += row.client_errors
            for bound, count in row.counts().items():
                self.buckets[bound] += count


class Traffic:
    """Adds up days of requests. Pools of one name are one, whatever their site or cluster."""

    def __init__(self) -> None:
        self._routes: defaultdict[tuple[str, str], _Sums] = defaultdict(_Sums)
        self._clients: defaultdict[tuple[str, str], _Sums] = defaultdict(_Sums)
        # By day and pool, since a pool's log and its GPUs may be at different sites.
        self._costs: defaultdict[tuple[object, str], float] = defaultdict(float)
        self._logged: set[tuple[object, str]] = set()
        self._used: set[tuple[object, str]] = set()
        self._named: set[tuple[object, str]] = set()
        self._folded = False

    def add(self, day: DayUsage) -> None:
        """Add a day whose models have their prices."""
        for route in day.requests:
            self._logged.add((day.day, route.pool))
            if route.requests:
                self._routes[route.pool, route.route].add(route)
                if route.route not in NO_INFERENCE_ROUTES:
                    self._used.add((day.day, route.pool))
        for client in day.clients:
            self._named.add((day.day, client.pool))
            key = client.pool, client.client
            if key not in self._clients and len(self._clients) >= MAX_CLIENTS:
                key, self._folded = (client.pool, OTHER_CLIENTS), True
            self._clients[key].add(client)
        for model in day.models:
            if model.allocated_gpu_hours is not None and model.price is not None:
                self._costs[day.day, model.pool] += model.allocated_gpu_hours * model.price

    def request_rows(self) -> Iterator[Row]:
        for (pool, route), sums in sorted(self._routes.items(), key=lambda item: _order(*item)):
            yield {
                "pool": pool,
                "route": route,
                "requests": tidy(sums.requests),
                "client_errors": tidy(sums.client_errors),
                "server_errors": tidy(sums.server_errors),
                "mean_seconds": ratio(sums.seconds, sums.buckets.get(math.inf)),
                "p50_seconds": tidy(percentile(sums.buckets, 0.5)),
                "p95_seconds": tidy(percentile(sums.buckets, 0.95)),
            }

    def client_rows(self) -> Iterator[Row]:
        costs, seconds = self._pool_costs(watched=True), self._pool_seconds()
        for (pool, client), sums in sorted(self._clients.items(), key=lambda item: _order(*item)):
            known = sums.seconds is not None and pool in costs
            yield {
                "pool": pool,
                "client": client,
                "requests": tidy(sums.requests),
                "server_errors": tidy(sums.server_errors),
                "seconds": tidy(sums.seconds),
                "estimated_cost": ratio(costs[pool] * (sums.seconds or 0), seconds[pool]) if known else None,
            }

    def warnings(self, currency: Currency, *, priced: bool) -> Iterator[str]:
        costs, left_out = self._pool_costs(watched=True), self._pool_costs(watched=False)
        seconds = self._pool_seconds()
        if priced and (pools := sorted(seconds.keys() - costs.keys())):
            yield (
                f"The clients of {listed(pools)} have no cost, since no server of that pool held a GPU "
                "with a price: give the log and its servers the same `pool`, and run gputally beside them."
            )
        if pools := sorted(pool for pool, total in seconds.items() if pool in costs and not total):
            yield f"The clients of {listed(pools)} have no cost, since the log lacks $request_time: add it."
        for pool in sorted(seconds.keys() & left_out.keys()):
            places = decimals(Kind.MONEY, [left_out[pool]], currency.places)
            yield (
                f"{left_out[pool]:,.{places}f} of the cost of the pool {listed([pool])} is in no client's "
                "row, since it is of days whose clients are unknown."
            )
        if self._folded:
            yield (
                f"The period has over {MAX_CLIENTS:,} clients, so the later ones are added up as "
                f"{OTHER_CLIENTS}: a shorter period names them."
            )

    def _pool_costs(self, *, watched: bool) -> dict[str, float]:
        """Each pool's cost on the days whose clients are known, or on the others. A quiet day's are known."""
        known = self._named | (self._logged - self._used)
        costs: defaultdict[str, float] = defaultdict(float)
        for key, cost in self._costs.items():
            if (key in known) == watched:
                costs[key[1]] += cost
        return dict(costs)

    def _pool_seconds(self) -> dict[str, float]:
        seconds: defaultdict[str, float] = defaultdict(float)
        for (pool, _), sums in self._clients.items():
            seconds[pool] += sums.seconds or 0.0
        return dict(seconds)


def _order(key: tuple[str, str], sums: _Sums) -> tuple[object, ...]:
    return key[0], -round(sums.seconds or 0.0, 6), -round(sums.requests, 6), key[1]


def ratio_warnings(models: Iterable[Row]) -> Iterator[str]:
    """For each model whose figures per token leave out some of its tokens, how many they count."""
    for row in models:
        millions, whole = row.get("priced_millions"), row.get("generated_tokens")
        figure, counted = ("cost", millions * 1e6) if millions else ("energy", row.get("metered_tokens"))
        if whole and counted and counted < 0.995 * whole:
            yield (
                f"The {figure} per token of {listed([row['model']])} counts {counted:,.0f} of its "
                f"{whole:,.0f} generated tokens. The rest came from GPUs whose {figure} is unknown, such as "
                "a remote server's."
            )
