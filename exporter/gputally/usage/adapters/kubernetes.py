"""kube-state-metrics: what nodes offer and pods request, with HAMi's fractions where that is there."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gputally.query.replies import Labels
from gputally.usage.adapters import hami
from gputally.usage.adapters.devices import Cells, sampled
from gputally.usage.adapters.labels import exported, first_of, target_of
from gputally.usage.adapters.schedulers import MAX_AMOUNT, JobGauge, levels
from gputally.usage.feed import Feed
from gputally.usage.grid import Array, Grid, added, grouped
from gputally.usage.model import POD, Adapter, Booking, Evidence, HolderKey, Node, Offer, Schedule
from gputally.usage.slices import part_of_card
from gputally.usage.tracks import Track

_ALLOCATABLE, _CAPACITY = "kube_node_status_allocatable", "kube_node_status_capacity"
_REQUESTS = "kube_pod_container_resource_requests"
_INIT_REQUESTS = "kube_pod_init_container_resource_requests"
_PHASE = "kube_pod_status_phase"
_SELECTORS = "kube_pod_nodeselectors"  # only where it is asked for by name
_MODEL_LABELS = ("nodeselector_nvidia_com_gpu_product", "nodeselector_amd_com_gpu_product_name")
_GPUS = {"resource": "nvidia_com_(gpu|gpu_shared|mig_.*)|amd_com_(gpu|gpu_shared|[sdtqc]px_nps.*)"}
_POD_LABELS = ("cluster", "namespace", "pod", "exported_namespace", "exported_pod", "uid")

_NO_PHASE_WARNING = (
    "No kube_pod_status_phase series for Succeeded and Failed was found, so finished pods count as holding"
    " their GPUs until they are deleted: scrape those series, and select only by labels that they have."
)


class _Pod(NamedTuple):
    cluster: str
    namespace: str
    name: str
    uid: str

    @classmethod
    def of(cls, labels: Labels) -> "_Pod":
        names = exported(labels, "namespace"), exported(labels, "pod")
        return cls(labels.get("cluster", ""), *names, labels.get("uid", ""))


class _Request(NamedTuple):
    pod: _Pod
    node: str
    resource: str
    container: str
    is_init: bool


def adapt(feed: Feed) -> Evidence:
    offered = feed.gauge({_ALLOCATABLE: 1, _CAPACITY: 1}, _GPUS)
    requested = feed.gauge({_REQUESTS: 1, _INIT_REQUESTS: 1}, _GPUS)
    # Where the scrape adds a `node` of its own, a pod that waits for one has only that.
    node_label = (
        "exported_node" if any("exported_node" in one.labels for one in offered + requested) else "node"
    )
    evidence = Evidence(hami.nodes(feed))
    if not (offered or requested):
        return evidence
    nodes = {(node.cluster, node.name): node for node in evidence.nodes}

    def node_of(cluster: str, name: str, resource: str) -> Node:
        if (cluster, name) not in nodes:
            nodes[cluster, name] = Node("kubernetes", cluster, name, resource.partition("_")[0])
        return nodes[cluster, name]

    schedules = {
        cluster: Schedule("kubernetes", cluster, sampled(feed.grid, own), {target_of(t.labels) for t in own})
        for cluster, own in grouped(
            offered + requested, lambda track: track.labels.get("cluster", "")
        ).items()
    }
    by_node = grouped(
        offered,
        lambda track: tuple(track.labels.get(name, "") for name in ("cluster", node_label, "resource")),
    )
    for (cluster, name, resource), tracks in by_node.items():
        schedules[cluster].offers.append(
            Offer(node_of(cluster, name, resource), resource, _offer(feed.grid, tracks))
        )

    ended = _ended_samples(feed, requested)
    if any(node_label in track.labels for track in requested) and not ended:
        evidence.warnings.append(_NO_PHASE_WARNING)
    shares = hami.Shares(feed, _REQUESTS)
    for cluster in shares.clusters | {node.cluster for node in evidence.nodes}:
        if cluster in schedules:
            schedules[cluster].shares_gpus = True
    asked = levels(feed.grid, requested, partial(_request, node_label=node_label), offered)
    waiting = []
    for (pod, name, resource, _, _), first, amount in _held(asked, ended):
        if not name:
            waiting.append((pod, resource, feed.grid.hours(amount, first)))
            continue
        node, holder = node_of(pod.cluster, name, resource), HolderKey(POD, pod.namespace, pod.name)
        if (share := shares.of(node, holder)) is not None:
            resource, amount = "", amount * share
        schedules[pod.cluster].bookings.append(Booking(holder, node, resource, first, amount))
    evidence.queued = dict.fromkeys(((cluster, "") for cluster in schedules), 0.0) | _queued(
        feed, waiting, shares
    )
    evidence.nodes, evidence.schedules = list(nodes.values()), list(schedules.values())
    return evidence


def _request(labels: Labels, node_label: str) -> _Request:
    is_init = labels.get("__name__") == _INIT_REQUESTS
    return _Request(
        _Pod.of(labels),
        labels.get(node_label, ""),
        labels["resource"],
        exported(labels, "container"),
        is_init,
    )


def _offer(grid: Grid, tracks: list[Track]) -> Array:
    """What is allocatable, else the capacity."""
    allocatable, capacity = (
        Cells.of([track for track in tracks if track.labels.get("__name__") == name]).mean(grid, MAX_AMOUNT)
        for name in (_ALLOCATABLE, _CAPACITY)
    )
    return np.nan_to_num(np.where(np.isnan(allocatable), capacity, allocatable))


def _ended_samples(feed: Feed, requested: list[Track]) -> dict[_Pod, float]:
    """How many scrapes showed each pod as finished. Fetching the phases' samples would double the work."""
    ended = Counter[_Pod]()
    if requested:
        label = (
            "exported_namespace" if all("exported_namespace" in t.labels for t in requested) else "namespace"
        )
        namespaces = frozenset(track.labels.get(label, "") for track in requested)
        for labels, count in feed.summary(
            "sum", [_PHASE], _POD_LABELS, {"phase": "Succeeded|Failed", label: namespaces}
        ):
            ended[_Pod.of(labels)] += round(count) if 0 <= count < np.inf else 0
    return dict(ended)


def _held(asked: dict[_Request, JobGauge], ended: dict[_Pod, float]) -> Iterator[tuple[_Request, int, Array]]:
    """A pod holds the sum of its containers or its largest init container, from binding to its end."""
    bound = {request.pod for request in asked if request.node}
    for requests in grouped(asked, lambda request: request[:3]).values():
        pod, node = requests[0][:2]
        finished = ended.get(pod, 0) if node or pod not in bound else 0
        apps, inits = (
            [_alive(asked[one], finished) for one in requests if one.is_init == is_init]
            for is_init in (False, True)
        )
        yield requests[0], *added(([added(apps)] if apps else []) + inits, np.maximum)


def _queued(
    feed: Feed, waiting: list[tuple[_Pod, str, float]], shares: hami.Shares
) -> dict[tuple[str, str], float]:
    """The GPU-hours that pods with no node asked for, by the model that their node selector names."""
    models = {}
    if waiting:
        for labels, _ in feed.summary("count", [_SELECTORS], (*_POD_LABELS, *_MODEL_LABELS)):
            models[_Pod.of(labels)] = first_of(labels, *_MODEL_LABELS)
    queued: dict[tuple[str, str], float] = defaultdict(float)
    for pod, resource, hours in waiting:
        model, holder = models.get(pod, ""), HolderKey(POD, pod.namespace, pod.name)
        size = shares.of(Node("kubernetes", pod.cluster, ""), holder) or part_of_card(resource, model) or 1
        queued[pod.cluster, model] += hours * size
    return queued


def _alive(level: JobGauge, ended: float) -> tuple[int, Array]:
    """A request without its last `ended` samples: a finished pod keeps it until the pod is deleted."""
    if not ended:
        return level.first, level.amount
    later = level.samples.sum() - np.cumsum(level.samples)
    if ended >= level.samples.sum() - 1e-6:
        return level.first, 0 * level.amount
    gone = np.clip((ended - later) / np.where(level.samples > 0, level.samples, 1e-3), 0, 1)
    return level.first, level.amount * (1 - gone)


ADAPTER = Adapter(
    adapt,
    lambda _: dict.fromkeys((_ALLOCATABLE, _CAPACITY, _REQUESTS), _GPUS) | {name: {} for name in hami.CARDS},
)
