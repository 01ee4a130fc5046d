"""The boxes that run our exporter, from the gauges that their own status pages show."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator

from gputally.expose.status.gauges import GAUGES, gpu_views, server_views
from gputally.expose.status.recent_requests import RECENT_SECONDS
from gputally.expose.status.view import BoxView, RequestsView
from gputally.ledger.store import Families
from gputally.query.client import Client
from gputally.query.replies import Labels
from gputally.query.selectors import in_short_groups, one_of
from gputally.series import LabelValues, Metric, gpus, http, llm
from gputally.series.exporter import BUILD_INFO
from gputally.usage.adapters.labels import HOST_LABELS, first_of
from gputally.usage.expected import LOOK_BACK_SECONDS

_Key = tuple[str, str]  # a cluster and an instance


def read_own_exporters(client: Client, down: Collection[str], now: float) -> list[BoxView]:
    """The boxes that answer, then those of the `down` instances that had GPUs in the last week."""
    running = {_key(labels): labels for labels, _ in _values(client, BUILD_INFO.name, now)}
    running = {key: labels for key, labels in running.items() if key[1] not in down}
    gauges: dict[_Key, Families] = defaultdict(lambda: defaultdict(dict))
    for metric in GAUGES if running else ():
        for labels, value in _values(client, metric.name, now):
            gauges[_key(labels)][metric][_own_labels(metric, labels)] = value
    rates, requests = (_token_rates(client, now), _requests(client, now)) if running else ({}, {})
    boxes = [
        BoxView(
            name=_name(labels),
            instances=[key[1]],
            gpus=gpu_views(gauges[key], now),
            servers=server_views(gauges[key], rates.get(key, {})),
            requests=[view for _, view in sorted(requests.get(key, {}).items())],
        )
        for key, labels in running.items()
    ]
    return [*boxes, *_silent_boxes(client, down, now)]


def box_name(cluster: str, host: str) -> str:
    return f"{cluster}/{host}" if cluster else host


def _silent_boxes(client: Client, down: Collection[str], now: float) -> Iterator[BoxView]:
    """The boxes that are down, each with the cards of its last hour, so that none is a replaced one."""
    for group in in_short_groups(sorted(down)):
        query = f"last_over_time({gpus.GPU_INFO.name}{{{one_of('instance', group)}}}[1h])"
        found = client.range(query, now - LOOK_BACK_SECONDS, now, 3600)
        last: dict[_Key, float] = {}
        for one in found:
            last[_key(one.labels)] = max(one.times[-1], last.get(_key(one.labels), 0))
        for key, at in last.items():
            own = [one.labels for one in found if _key(one.labels) == key and one.times[-1] == at]
            # A card has a series for each driver that it has had.
            cards = {labels.get("uuid"): _own_labels(gpus.GPU_INFO, labels) for labels in own}
            views = gpu_views({gpus.GPU_INFO: dict.fromkeys(cards.values(), 1)}, now)
            yield BoxView(name=_name(own[0]), up=False, instances=[key[1]], gpus=views)


def _token_rates(client: Client, now: float) -> dict[_Key, dict[LabelValues, float]]:
    backend = ",".join(("cluster", "instance", *llm.BACKEND))
    # The inner `max` leaves one of several copies.
    query = f"sum by ({backend}) (max by ({backend},model) (irate({llm.GENERATED_TOKENS.name}[3m])))"
    rates: dict[_Key, dict[LabelValues, float]] = defaultdict(dict)
    for labels, rate in _values(client, query, now):
        rates[_key(labels)][tuple(labels.get(name, "") for name in llm.BACKEND)] = rate
    return rates


def _requests(client: Client, now: float) -> dict[_Key, dict[str, RequestsView]]:
    by, recent = "cluster,instance,pool,status", f"{http.REQUESTS.name}[{RECENT_SECONDS}s]"
    growth = f"last_over_time({recent}) - min_over_time({recent})"  # `increase` would guess at more
    pools: dict[_Key, dict[str, RequestsView]] = defaultdict(dict)
    for labels, count in _values(client, f"sum by ({by}) (max by ({by},method,route) ({growth}))", now):
        pool = labels.get("pool", "")
        view = pools[_key(labels)].setdefault(pool, RequestsView(pool=pool, seconds=RECENT_SECONDS))
        view.add(labels.get("status", ""), max(0.0, count))
    return pools


def _values(client: Client, query: str, now: float) -> Iterator[tuple[Labels, float]]:
    return ((one.labels, one.values[0]) for one in client.instant(query, now) if math.isfinite(one.values[0]))


def _own_labels(metric: Metric, labels: Labels) -> LabelValues:
    return tuple(labels.get(name, "") for name in metric.labels)


def _key(labels: Labels) -> _Key:
    return labels.get("cluster", ""), labels.get("instance", "")


def _name(labels: Labels) -> str:
    return box_name(labels.get("cluster", ""), first_of(labels, *HOST_LABELS, "instance"))
