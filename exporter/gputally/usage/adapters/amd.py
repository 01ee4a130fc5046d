"""AMD's device-metrics-exporter, under any prefix."""

from collections.abc import Hashable, Iterator
from functools import partial

import numpy as np

from gputally.query.replies import Labels
from gputally.usage.adapters import devices, meters
from gputally.usage.adapters.devices import HolderOf, Key, Tracer, sampled
from gputally.usage.adapters.labels import HOST_LABELS, OwnPods, first_of, place_of, pod_holder
from gputally.usage.feed import Feed, Field
from gputally.usage.grid import Array, Grid, grouped, ratio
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
from gputally.usage.slices import partitions_of
from gputally.usage.tracks import WEIGHT, Track

_ACTIVITY = "gpu_gfx_activity"
_MODE = "gpu_compute_partition_type"
_IDENTITY = (
    *("cluster", "instance", "serial_number", "gpu_uuid", "gpu_id", "gpu_partition_id"),
    *("card_series", "card_model", *HOST_LABELS),
)
_WORKLOAD_LABELS = ("job_id", "exported_pod", "pod")
_HOLDER_LABELS = (*_WORKLOAD_LABELS, "job_user", "exported_namespace", "namespace")
_MAX_PARTITIONS = 64  # a virtual GPU's partition is 2^32 - 1


def _field(feed: Feed, unit: float, *names: str) -> Field:
    prefixes = dict.fromkeys(("", "amd_", *feed.prefixes(_ACTIVITY)))
    return {prefix + name: unit for name in names for prefix in prefixes}


def identify(labels: Labels) -> Identity:
    """A series' card. Its partitions share the serial number, and not the uuid or the index."""
    place, index = place_of(labels, first_of(labels, "card_series", "card_model")), labels.get("gpu_id", "")
    if index.isdecimal() and len(index) < 9:
        index = str(max(0, int(index) - _partition(labels)))
    serial = labels.get("serial_number", "")
    if any(digit in serial for digit in "123456789"):
        return Identity(place, index, serial)
    return Identity(place, index, labels.get("gpu_uuid", ""))


def _partition(labels: Labels) -> int:
    number = labels.get("gpu_partition_id", "")
    return int(number) if number.isdecimal() and len(number) < 9 and int(number) < _MAX_PARTITIONS else 0


def adapt(feed: Feed) -> Evidence:
    if not (activity := feed.gauge(_field(feed, 100, _ACTIVITY))):
        return Evidence()
    memory = feed.gauge(_field(feed, 2**-20, "gpu_used_vram"))
    partitioned = any(_partition(track.labels) or _parts_in_mode(track) > 1 for track in activity + memory)
    busy = feed.gauge(_field(feed, 100, "gpu_gfx_busy_instantaneous")) if partitioned else []
    holder_of = partial(_holder, own_pods=OwnPods("metrics-exporter", activity + memory))
    # With no serial number, a further partition is known by its first partition's index.
    firsts = {_slot(track): identify(track.labels) for track in activity if not _partition(track.labels)}

    def of_card(labels: Labels) -> Identity:
        identity = identify(labels)
        is_own = not _partition(labels) or identity.uuid == labels.get("serial_number")
        return identity if is_own else firsts.get((identity.place[:2], identity.gpu), identity)

    def same(labels: Labels) -> Hashable:
        return holder_of(labels), identify(labels).key, _partition(labels)

    def tracer(labels: Labels) -> Readings:
        return Readings({labels["__name__"]: 100}, labels, same, _WORKLOAD_LABELS)

    activities, busies, memories = (devices.by_card(tracks, of_card) for tracks in (activity, busy, memory))
    cards: dict[Key, tuple[Card, list[Holding]]] = {}
    for key, tracks in activities.items():
        first = min(reversed(tracks), key=lambda track: _partition(track.labels))
        card = devices.new_card(feed.grid, of_card(first.labels), tracks)
        card.other_uuid = first.labels.get("gpu_uuid", "")
        own = tracks, busies.get(key, []), memories.get(key, [])
        cards[key] = card, list(_holdings(card, feed.grid, holder_of, tracer, *own))
    energy = _field(feed, 10**6, "gpu_energy_consumed")
    power = _field(feed, 1, "gpu_package_power", "gpu_power_usage")

    def of_first_partition(labels: Labels) -> Identity:
        """The card of a first partition's series. The others repeat the card's power, or read 0."""
        return identify({} if _partition(labels) else labels)

    meters.read_watts(
        feed, {key: card for key, (card, _) in cards.items()}, of_first_partition, _IDENTITY, energy, power
    )
    meters.read_card_memory(
        feed, (card for card, _ in cards.values()), _field(feed, 2**-20, "gpu_total_vram")
    )
    holdings = (holding for _, held in cards.values() for holding in held)
    meters.read_peak_memory(feed, holdings, _field(feed, 2**-20, "gpu_used_vram"), _HOLDER_LABELS, holder_of)
    return Evidence(devices.nodes_of(cards.values(), source="amd", vendor="amd"))


def _slot(track: Track) -> tuple[tuple[str, ...], str]:
    identity = identify(track.labels)
    return identity.place[:2], identity.gpu


def _holdings(
    card: Card,
    grid: Grid,
    holder_of: HolderOf,
    tracer: Tracer,
    activity: list[Track],
    busy: list[Track],
    memory: list[Track],
) -> Iterator[Holding]:
    """Share out a card by partition. Its one activity, on the first, says nothing of each one's use."""
    activities, busies, memories = (
        grouped(tracks, lambda track: _partition(track.labels)) for tracks in (activity, busy, memory)
    )
    parts = _parts(grid, activity + memory) * card.observed
    card.parts = int(parts.max())
    for number in activities | busies | memories:
        own, read, held = (tracks.get(number, []) for tracks in (activities, busies, memories))
        nameless = [track for track in held if holder_of(track.labels) == UNKNOWN]
        size = ratio(1.0, parts) * (parts > 1)
        if number == 0:
            yield from devices.share_out(
                card, grid, own, holder_of, parts == 1, memory=nameless, tracer=tracer
            )
        yield from devices.share_out(card, grid, read, holder_of, size, memory=nameless, tracer=tracer)
        size *= ~sampled(grid, read)
        yield from devices.share_out(card, grid, own + held, holder_of, size, memory=nameless, measured=False)


def _parts(grid: Grid, tracks: list[Track]) -> Array:
    """The partitions in each cell. The exporter may show only the first, and its mode then tells."""
    further = grouped(tracks, lambda track: _partition(track.labels))
    shown = 1 + sum((sampled(grid, own) for number, own in further.items() if number), grid.zeros())
    by_mode = grid.zeros()
    for track in tracks:
        told = _parts_in_mode(track) * (track.cells[WEIGHT] > 0)
        by_mode[track.span] = np.maximum(by_mode[track.span], told)
    return np.maximum(shown, by_mode)


def _parts_in_mode(track: Track) -> int:
    return partitions_of(track.labels.get(_MODE, ""), first_of(track.labels, "card_series", "card_model"))


def _holder(labels: Labels, own_pods: OwnPods) -> HolderKey:
    if owner := first_of(labels, "job_user", "job_id"):
        return HolderKey(JOB, owner, f"job {labels['job_id']}" if "job_id" in labels else "")
    return pod_holder(labels, own_pods)


ADAPTER = Adapter(
    adapt,
    lambda feed: {name: {} for name in _field(feed, 1, _ACTIVITY)},
    lambda labels: None if _partition(labels) else identify(labels),
    _IDENTITY,
)
