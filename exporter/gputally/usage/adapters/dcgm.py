"""NVIDIA's dcgm-exporter, under the names of any of its generations."""

import re
from collections.abc import Hashable, Iterator
from functools import partial

import numpy as np

from gputally.query.replies import Labels
from gputally.usage.adapters import devices, meters
from gputally.usage.adapters.devices import HolderOf, Key, Tracer, by_card, sampled
from gputally.usage.adapters.labels import HOST_LABELS, OwnPods, first_of, place_of, pod_holder, target_of
from gputally.usage.feed import Feed, Field
from gputally.usage.grid import Grid, grouped
from gputally.usage.model import (
    JOB,
    UNKNOWN,
    Adapter,
    Card,
    Evidence,
    HolderKey,
    Holding,
    Identity,
    Readings,
)
from gputally.usage.slices import slices_of
from gputally.usage.tracks import LOW, MEAN, PEAK, WEIGHT, Track


def _field(until_4_8: str, from_4_9: str, in_1_x: str, unit: float) -> Field:
    """A field's name and unit in each generation of dcgm-exporter.

    From 4.9 on, readings are ratios, bytes and joules. Some collectors put names in lower case.
    """
    old = f"DCGM_FI_{until_4_8}"
    return {old: unit, f"DCGM_FI_{from_4_9}": 1, f"dcgm_{in_1_x}": unit, old.lower(): unit}


USE = _field("DEV_GPU_UTIL", "DEV_GPU_UTIL_RATIO", "gpu_utilization", 100)
ACTIVITY = _field("PROF_GR_ENGINE_ACTIVE", "PROF_GR_ENGINE_UTIL_RATIO", "fi_prof_gr_engine_active", 1)
MEMORY = _field("DEV_FB_USED", "DEV_FB_USED_BYTES", "fb_used", 2**-20)
FREE = _field("DEV_FB_FREE", "DEV_FB_FREE_BYTES", "fb_free", 2**-20)
CAPACITY = _field("DEV_FB_TOTAL", "DEV_FB_CAPACITY_BYTES", "fb_total", 2**-20)
POWER = _field("DEV_POWER_USAGE", "DEV_BOARD_POWER_WATTS", "power_usage", 1)
ENERGY = _field(
    "DEV_TOTAL_ENERGY_CONSUMPTION", "DEV_GPU_ENERGY_JOULES_TOTAL", "total_energy_consumption", 1000
)

_MIG, _WHOLE = {"GPU_I_ID": ".+"}, {"GPU_I_ID": ""}
_ANCHORS = {name: _MIG if name in MEMORY else {} for name in (*USE, *ACTIVITY, *MEMORY)}
_IDENTITY = ("cluster", "instance", "UUID", "uuid", "gpu", "modelName", *HOST_LABELS)
_HOLDER_LABELS = ("exported_namespace", "pod_namespace", "pod", "hpc_job", "userid")
_WORKLOAD_LABELS = ("hpc_job", "jobid", "exported_pod", "pod_name", "pod")

_RATIO_WARNING = (
    "DCGM_FI_DEV_GPU_UTIL of the scrape job {job} lies between 0 and 1, so it is read as a ratio and not as"
    " a percentage: if that is wrong, keep the exporter's whole numbers."
)


def identify(labels: Labels) -> Identity:
    place = place_of(labels, labels.get("modelName", ""))
    return Identity(place, labels.get("gpu", ""), first_of(labels, "UUID", "uuid"))


def adapt(feed: Feed) -> Evidence:
    feed.present([*POWER, *ENERGY, *CAPACITY, *FREE])
    evidence = Evidence()
    cards = _cards(feed, evidence.warnings)
    if cards:
        meters.read_watts(
            feed, {key: card for key, (card, _) in cards.items()}, identify, _IDENTITY, ENERGY, POWER
        )
        meters.read_card_memory(feed, (card for card, _ in cards.values()), CAPACITY, FREE, MEMORY)
    evidence.nodes = devices.nodes_of(cards.values(), source="dcgm", vendor="nvidia")
    return evidence


def _cards(feed: Feed, warnings: list[str]) -> dict[Key, tuple[Card, list[Holding]]]:
    use = feed.gauge(USE)
    warnings += _correct_ratios(feed, use)
    activity = feed.gauge(ACTIVITY, _MIG) + _activity_of_whole_cards(feed, use)
    memory = feed.gauge(MEMORY, _MIG)
    holder_of = partial(_holder, own_pods=OwnPods("dcgm.*exporter", use + activity + memory))
    if nameless := [track.labels for track in use + activity if holder_of(track.labels) == UNKNOWN]:
        empty = {name: "" for name in _HOLDER_LABELS if not any(name in labels for labels in nameless)}
        memory += feed.gauge(MEMORY, _WHOLE | empty)
    uses, activities, memories = (by_card(tracks, identify) for tracks in (use, activity, memory))
    # Each card's tracks are freed as its model is made, since a large fleet's fill as much memory as that.
    del use, activity, memory

    def same(labels: Labels) -> Hashable:
        return holder_of(labels), identify(labels).key, labels.get("GPU_I_ID")

    def tracer(labels: Labels) -> Readings:
        return Readings(USE if labels.get("__name__") in USE else ACTIVITY, labels, same, _WORKLOAD_LABELS)

    cards = {}
    for key in list(uses | activities | memories):
        own = uses.pop(key, []), activities.pop(key, []), memories.pop(key, [])
        if shown := [*own[0], *own[1], *filter(_is_mig, own[2])]:
            card = devices.new_card(feed.grid, identify(shown[-1].labels), shown)
            cards[key] = card, list(_holdings(card, feed.grid, holder_of, tracer, *own))
    holdings = [holding for _, held in cards.values() for holding in held if holding.holder.workload]
    if holdings:
        by = dict.fromkeys(("namespace", *_HOLDER_LABELS, *_WORKLOAD_LABELS))
        meters.read_peak_memory(feed, holdings, MEMORY, list(by), holder_of)
    return cards


def _holdings(
    card: Card,
    grid: Grid,
    holder_of: HolderOf,
    tracer: Tracer,
    use: list[Track],
    activity: list[Track],
    memory: list[Track],
) -> Iterator[Holding]:
    """Share out a card. Under MIG its own utilisation is absent or 0, so the profiling field counts."""
    uses, activities, memories = (grouped(tracks, _instance) for tracks in (use, activity, memory))
    whole = ~sampled(grid, filter(_is_mig, activity + memory + use))
    instances = np.zeros(grid.size, int)
    for instance in uses | activities | memories:
        best, other = activities.get(instance, []), memories.get(instance, []) + uses.get(instance, [])
        nameless = [track for track in memories.get(instance, []) if holder_of(track.labels) == UNKNOWN]
        if is_mig := bool(instance[0]):
            size = np.full(grid.size, _weight(instance[1], card.place.gpu_model))
            instances += sampled(grid, best + other)
        else:
            best, other, size = uses.get(instance, []), best, whole * 1.0
        yield from devices.share_out(card, grid, best, holder_of, size, memory=nameless, tracer=tracer)
        size *= ~sampled(grid, best) if other else 0
        yield from devices.share_out(
            card, grid, other, holder_of, size, memory=nameless, measured=not is_mig, tracer=tracer
        )
    card.parts = max(1, int(instances.max()))


def _is_mig(track: Track) -> bool:
    return "GPU_I_ID" in track.labels


def _instance(track: Track) -> tuple[str, str]:
    return track.labels.get("GPU_I_ID", ""), track.labels.get("GPU_I_PROFILE", "") * _is_mig(track)


def _weight(profile: str, gpu_model: str) -> float:
    found = re.fullmatch(r"(?:.*[.])?([1-7])g[.].*", profile)
    return min(1.0, int(found[1]) / slices_of(gpu_model)) if found else 1.0


def _holder(labels: Labels, own_pods: OwnPods) -> HolderKey:
    if job := first_of(labels, "hpc_job", "userid"):  # `userid` and `jobid` are of Princeton's fork
        number = first_of(labels, "hpc_job", "jobid")
        return HolderKey(JOB, labels.get("userid") or job, number and f"job {number}")
    return pod_holder(labels, own_pods)


def _activity_of_whole_cards(feed: Feed, use: list[Track]) -> list[Track]:
    """Fetch whole cards' activity where their plain utilisation is missing.

    Fetching both everywhere would double the work.
    """
    if not use:
        return feed.gauge(ACTIVITY, _WHOLE)
    cards, instances = by_card(use, identify), set()
    for labels, count in feed.summary("count", ACTIVITY, _IDENTITY, _WHOLE):
        own = cards.get(devices.key_on_host(identify(labels)), [])
        if not sampled(feed.grid, own).all() and count > sum(track.cells[WEIGHT].sum() for track in own):
            instances.add(labels.get("instance", ""))
    return feed.gauge(ACTIVITY, {**_WHOLE, "instance": frozenset(instances)}) if instances else []


def _correct_ratios(feed: Feed, use: list[Track]) -> Iterator[str]:
    """Rescale a percentage that a collector divided by 100. The driver gives only whole numbers."""
    percentages = (track for track in use if USE.get(track.labels.get("__name__", "")) == 100)
    for (cluster, job), tracks in grouped(percentages, lambda track: target_of(track.labels)[:2]).items():
        if any(((track.cells[PEAK] > 0.0101) & (track.cells[PEAK] <= 1)).any() for track in tracks):
            continue
        peaks = np.concatenate([track.cells[PEAK] for track in tracks])
        if not ((peaks > 0) & (peaks <= 1)).any():
            continue
        found = feed.summary("max", ACTIVITY, ("cluster", "job"))
        most = [value for labels, value in found if target_of(labels)[:2] == (cluster, job)]
        if max(most) > 10 * peaks[peaks <= 1].max() if most else ((peaks > 0) & (peaks < 0.0099)).any():
            for track in tracks:
                track.cells[[MEAN, LOW, PEAK]] *= 100
            if not most:
                yield _RATIO_WARNING.format(job=job or "with no name")


ADAPTER = Adapter(adapt, lambda _: _ANCHORS, identify, _IDENTITY)
