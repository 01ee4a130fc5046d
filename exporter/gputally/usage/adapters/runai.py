"""Run:ai, in its three generations of names. Where a cluster has several, the newest counts."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from gputally.query.replies import Labels
from gputally.usage.adapters import devices
from gputally.usage.adapters.devices import Cells, by_card, sampled
from gputally.usage.adapters.labels import RUNAI_PREFIX, first_of, target_of
from gputally.usage.adapters.schedulers import MAX_AMOUNT, levels
from gputally.usage.feed import Feed
from gputally.usage.grid import Array, Grid, Mask, grouped, ratio
from gputally.usage.model import (
    POD,
    UNKNOWN,
    USED,
    Adapter,
    Booking,
    Card,
    Evidence,
    HolderKey,
    Holding,
    Identity,
    Node,
    Offer,
    Place,
    Readings,
    Schedule,
    all_used,
)
from gputally.usage.tracks import WEIGHT, Track

_PER_POD, _PER_PROJECT = "runai_allocated_gpu_count_per_pod", "runai_allocated_gpu_count_per_project"
_PER_JOB = "runai_job_allocated_gpus"
_PER_GROUP, _PHASE = "runai_allocated_gpus", "runai_pod_group_phase_with_info"
_USE = ("runai_gpu_utilization_per_gpu", "runai_gpu_utilization_with_pod_info", "runai_node_gpu_utilization")
_USE_PER_POD = "runai_gpu_utilization_per_pod_per_gpu"
_LAST_ACTIVE = (
    "runai_last_gpu_utilization_time_per_gpu",
    "runai_gpu_last_active_time",
    "runai_node_gpu_last_not_idle_time",
)
_COUNT, _MIG_COUNT = "runai_gpu_count_per_node", "runai_mig_mode_gpu_count"
# These are there while the scheduler is scraped, also when nothing runs.
_SCHEDULER = ("runai_project_info", "runai_project_guaranteed_gpus", "runai_allocated_gpu_count_per_node")
_ANCHORS = (_PER_GROUP, _PER_POD, _PER_PROJECT, _PER_JOB, _COUNT, *_USE, *_LAST_ACTIVE)
_RESERVATION = "runai-reservation"  # its pods hold the cards that fractions share

Tracks = Mapping[str, list[Track]]  # by metric


def identify(labels: Labels) -> Identity:
    return Identity(Place(labels.get("cluster", ""), labels.get("node", ""), ""), labels.get("gpu", ""), "")


def adapt(feed: Feed) -> Evidence:
    found = {name: feed.gauge({name: 100 if name in _USE else 1}) for name in _ANCHORS}
    if not any(found.values()):
        return Evidence()
    feed.present([_USE_PER_POD, _MIG_COUNT, _PHASE, *_SCHEDULER])
    found |= {name: feed.gauge({name: 1}) for name in (_USE_PER_POD, _MIG_COUNT, *_SCHEDULER)}
    found[_PHASE] = feed.gauge({_PHASE: 1}) if found[_PER_GROUP] else []
    by_cluster = {
        name: grouped(own, lambda track: track.labels.get("cluster", "")) for name, own in found.items()
    }
    evidence = Evidence()
    for cluster in sorted({cluster for name in _ANCHORS for cluster in by_cluster[name]}):
        _add_cluster(
            evidence, feed.grid, cluster, {name: own.get(cluster, []) for name, own in by_cluster.items()}
        )
    return evidence


def _add_cluster(evidence: Evidence, grid: Grid, cluster: str, found: Tracks) -> None:
    seen = {name: sampled(grid, tracks) for name, tracks in found.items()}
    idle = np.any([seen[name] for name in _SCHEDULER], axis=0) & ~seen[_PER_GROUP]
    older = seen[_PER_PROJECT] | seen[_PER_JOB] | (seen[_PER_GROUP] & seen[_PHASE])
    answers = seen[_PER_POD] | older | idle

    nodes = {
        node.name: node
        for node in devices.nodes_of(_cards(grid, found, answers), source="runai", vendor="nvidia")
    }

    def node_of(name: str) -> Node:
        return nodes.setdefault(name, Node("runai", cluster, name, "nvidia"))

    projects = {
        track.labels["pod_namespace"]: _holder(track.labels).owner
        for track in found[_PER_POD]
        if "pod_namespace" in track.labels
    }
    by_pod = [
        Booking(holder, node_of(node) if node else None, "", level.first, level.amount)
        for (holder, node), level in levels(grid, found[_PER_POD], _pod_and_node).items()
    ]
    pooled = list(_pooled_bookings(grid, found, seen))
    projects |= {name: name for booking in by_pod + pooled if (name := booking.holder.owner) not in projects}
    claim = partial(_claim, projects=projects)
    targets = {target_of(track.labels) for tracks in found.values() for track in tracks}
    offers = [Offer(node_of(name), "", *count) for name, count in _counts(grid, found)]
    # Each generation has its own minutes, so that the day of an upgrade counts once.
    pooled_answers = older & ~seen[_PER_POD]
    unplaced = not all(booking.node for booking in by_pod)
    evidence.schedules += [
        Schedule("runai", cluster, answers & ~pooled_answers, targets, offers, by_pod, unplaced, claim=claim),
        Schedule("runai", cluster, pooled_answers, targets, [], pooled, pooled=True, claim=claim),
    ]
    evidence.nodes += nodes.values()


def _holder(labels: Labels) -> HolderKey:
    namespace = labels.get("pod_namespace", "")
    project = labels.get("project") or namespace.removeprefix(RUNAI_PREFIX)
    if namespace == _RESERVATION or not project:
        return UNKNOWN
    return HolderKey(POD, project, first_of(labels, "pod_name", "job_name", "pod_uuid"))


def _pod_and_node(labels: Labels) -> tuple[HolderKey, str]:
    return _holder(labels), labels.get("node", "")


def _claim(holder: HolderKey, projects: Mapping[str, str]) -> HolderKey | None:
    if holder.kind != POD or not (holder.owner in projects or holder.owner.startswith(RUNAI_PREFIX)):
        return None
    if holder.owner == _RESERVATION:
        return UNKNOWN
    return holder._replace(owner=projects.get(holder.owner, holder.owner.removeprefix(RUNAI_PREFIX)))


def _pooled_bookings(grid: Grid, found: Tracks, seen: Mapping[str, Mask]) -> Iterator[Booking]:
    """The older names, which do not say where an allocation is."""
    running = levels(
        grid, found[_PHASE], lambda labels: (labels.get("pod_group_uuid"), labels.get("phase", "").lower())
    )
    newer = seen[_PER_POD]
    for name, label in (_PER_PROJECT, "project"), (_PER_JOB, "job_uuid"), (_PER_GROUP, "pod_group_uuid"):
        jobs = levels(grid, found[name], partial(_job, label=label))
        for (job, holder), level in jobs.items():
            counts = ~newer * 1.0
            if name == _PER_GROUP:  # it lists the groups that wait or have ended too
                phase, counts = running.get((job, "running")), grid.zeros()
                if phase:
                    counts[phase.span] = np.minimum(phase.amount, 1) * ~newer[phase.span]
            yield Booking(holder, None, "", level.first, level.amount * counts[level.span])
        newer = newer | seen[name]


def _job(labels: Labels, label: str) -> tuple[str | None, HolderKey]:
    return labels.get(label), _holder(labels)


def _counts(grid: Grid, found: Tracks) -> Iterator[tuple[str, tuple[Array, str]]]:
    """Each node's GPUs and their model. Those in MIG mode have no series of their own."""
    counts, in_mig = (
        grouped(found[name], lambda t: t.labels.get("node", "")) for name in (_COUNT, _MIG_COUNT)
    )
    for node in counts | in_mig:
        count, mig = (Cells.of(own.get(node, [])).mean(grid, MAX_AMOUNT) for own in (counts, in_mig))
        model = max((track.labels.get("modelName", "") for track in counts.get(node, [])), default="")
        yield node, (np.nan_to_num(np.where(np.isnan(count), mig, count)), model)


def _cards(grid: Grid, found: Tracks, answers: Mask) -> Iterator[tuple[Card, list[Holding]]]:
    """Run:ai's use shows who worked. Who held a GPU is for its bookings to say."""
    uses = [by_card(found[name], identify) for name in _USE]
    of_pods = by_card(found[_USE_PER_POD], identify)
    listed = (track for name in (*_USE, *_LAST_ACTIVE) for track in found[name])
    for key, tracks in by_card(listed, identify).items():
        card = devices.new_card(grid, identify(tracks[0].labels), tracks)
        card.listed, card.holders_known = False, grid.everywhere(False)
        use, named = np.full(grid.size, np.nan), dict[HolderKey, Array]()
        unread = grid.everywhere(True)
        for own in (generation.get(key, []) for generation in uses):
            use = np.where(unread, Cells.of(own).mean(grid, 1), use)
            named = _weights(grid, own, unread, named)
            unread = unread & ~sampled(grid, own)
        pods = of_pods.get(key, [])
        without_pods = ~sampled(grid, pods)
        named = _weights(grid, pods, ~without_pods, {who: own * without_pods for who, own in named.items()})
        card.readable = card.observed * ~np.isnan(use)
        holdings = devices.hold(card, _times(grid, use, named, answers & (card.observed > 0)))
        for holding in (holding for holding in holdings if holding.holder != UNKNOWN):
            holding.readings = Readings(dict.fromkeys(_USE, 100), tracks[0].labels, identify, ["node"])
        yield card, holdings


def _weights(
    grid: Grid, tracks: list[Track], where: Mask, before: dict[HolderKey, Array]
) -> dict[HolderKey, Array]:
    """Each holder's samples, and the sum of its readings."""
    weights = dict(before)
    for holder, own in grouped(tracks, lambda track: _holder(track.labels)).items():
        cells = Cells.of(own)
        samples = cells.total(grid, cells.values[WEIGHT]) * where
        readings = samples * np.nan_to_num(cells.mean(grid, 1000))
        weights[holder] = weights.get(holder, 0) + np.stack((samples, readings))
    return weights


def _times(grid: Grid, use: Array, weights: dict[HolderKey, Array], answers: Mask) -> dict[HolderKey, Array]:
    """Use goes by the readings and the rest by samples. With no holder or no scheduler, only use is held."""
    unread, use = np.isnan(use), np.nan_to_num(use)
    samples, readings = sum(weights.values(), grid.zeros(2))
    times, unnamed = {}, use.copy()
    for holder, own in weights.items():
        if holder != UNKNOWN:
            there = ratio(own[0], samples) * answers
            used = use * np.where(readings > 0, ratio(own[1], readings) * answers, there)
            times[holder] = np.stack((np.maximum(there, used), used, there * unread))
            unnamed -= times[holder][USED]
    return times | {UNKNOWN: all_used(unnamed)}


ADAPTER = Adapter(
    adapt,
    lambda _: {name: {} for name in _ANCHORS},
    lambda labels: identify(labels) if "gpu" in labels else None,
    ("cluster", "node", "gpu"),
)
