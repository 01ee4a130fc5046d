"""nvidia_gpu_exporter. Holders come from its optional series of processes."""

import re
from collections.abc import Callable

import numpy as np

from gputally.query.replies import Labels
from gputally.usage.adapters import devices, meters
from gputally.usage.adapters.devices import MAX_MEMORY_BYTES, Cells, Key
from gputally.usage.adapters.labels import HOST_LABELS, first_of, place_of
from gputally.usage.feed import Feed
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
    largest,
)
from gputally.usage.tracks import PEAK, WEIGHT, Track

_INFO, _USE = "nvidia_smi_gpu_info", "nvidia_smi_utilization_gpu_ratio"
_MEMORY, _CAPACITY = "nvidia_smi_memory_used_bytes", "nvidia_smi_memory_total_bytes"
_PROCESS, _PROCESS_MEMORY = "nvidia_smi_compute_app_info", "nvidia_smi_compute_app_used_memory_bytes"
_JOB = "nvidia_smi_slurm_job_info"
_ENERGY, _POWER = "nvidia_smi_energy_joules_total", "nvidia_smi_power_draw_watts"

_IDENTITY = ("cluster", "instance", "uuid", "index", "name", *HOST_LABELS)

# The driver lists some parts of a Linux desktop as compute processes.
_DESKTOP = re.compile(
    r"(?:.*/)?(?:Xorg|Xwayland|gnome-shell|gnome-remote-desktop\S*|kwin_\w+|plasmashell|mutter\S*|nautilus)"
    r"|.*--type=gpu-process.*"
)


def identify(labels: Labels) -> Identity:
    return Identity(place_of(labels, labels.get("name", "")), labels.get("index", ""), labels.get("uuid", ""))


def adapt(feed: Feed) -> Evidence:
    infos, uses = (devices.by_card(feed.gauge({name: 1}), _by_uuid) for name in (_INFO, _USE))
    if not (infos or uses):
        return Evidence()
    further = (_MEMORY, _JOB, _PROCESS, _PROCESS_MEMORY)
    feed.present([*further, _CAPACITY, _ENERGY, _POWER])
    others = [devices.by_card(feed.gauge({name: 1}), _by_uuid) for name in further]
    cards: dict[Key, tuple[Card, list[Holding]]] = {}
    for key in infos | uses:
        info, use, *rest = (tracks.get(key, []) for tracks in (infos, uses, *others))
        card = devices.new_card(feed.grid, identify((use + info)[-1].labels), use + info)
        cards[key] = card, _holdings(card, feed.grid, info, use, *rest)
    meters.read_watts(
        feed, {key: card for key, (card, _) in cards.items()}, _by_uuid, _IDENTITY, {_ENERGY: 1}, {_POWER: 1}
    )
    meters.read_card_memory(feed, (card for card, _ in cards.values()), {_CAPACITY: 1})
    return Evidence(devices.nodes_of(cards.values(), source="nvidia-smi", vendor="nvidia"))


def _by_uuid(labels: Labels) -> Identity:
    """A card's identity from its uuid alone, since only the info series has its index and name."""
    return Identity(place_of(labels, ""), "", labels.get("uuid", ""))


def _holdings(
    card: Card,
    grid: Grid,
    info: list[Track],
    use: list[Track],
    memory: list[Track],
    jobs: list[Track],
    processes: list[Track],
    process_memory: list[Track],
) -> list[Holding]:
    """A card is split equally between its jobs, else between its processes by their memory."""
    readings = Cells.of(use)
    worked = readings.mean(grid, 1)
    scrapes = np.maximum(_samples(grid, info), _samples(grid, use))
    working = ratio(readings.total(grid, devices.working_share(readings) * readings.values[WEIGHT]), scrapes)
    held = np.maximum(working, devices.holds_memory(grid, memory))

    processes = [track for track in processes if not _DESKTOP.fullmatch(track.labels.get("process_name", ""))]
    # Windows lists whatever has a window, so there a process alone does not show that the card is held.
    on_windows = any(track.labels.get("driver_model_current") == "WDDM" for track in info)
    for tracks, label in (jobs, "job_id"), ([] if on_windows else processes, "pid"):
        for own in grouped(tracks, _label(label)).values():
            held = np.maximum(held, np.minimum(ratio(_samples(grid, own), scrapes), 1))
    held = np.maximum(held, np.nan_to_num(worked) * (held > 0)) * card.observed

    pids = {track.labels.get("pid") for track in processes}
    sized = [track for track in process_memory if not pids or track.labels.get("pid") in pids]
    shares: dict[HolderKey, Array] = {}
    left = np.ones(grid.size)
    for tracks, weigh in (jobs, _samples), (sized, _bytes), (processes, _samples):
        weights = {holder: weigh(grid, own) for holder, own in grouped(tracks, _holder).items()}
        whole = sum(weights.values(), grid.zeros())
        for holder, weight in weights.items():
            shares[holder] = shares.get(holder, 0) + left * ratio(weight, whole)
        left = left * (whole == 0)
    shares[UNKNOWN] = shares.get(UNKNOWN, 0) + left

    card.readable = card.observed * ~np.isnan(worked)
    times = np.stack((held, np.minimum(held, np.nan_to_num(worked)), held * np.isnan(worked)))
    holdings = devices.hold(card, {holder: times * share for holder, share in shares.items()})
    for holding in holdings if use else ():
        holding.readings = Readings({_USE: 1}, use[0].labels, _by_uuid, ["uuid"])
        holding.peak_memory_bytes = largest(
            float(one.cells[PEAK].max()) for one in sized if _holder(one) == holding.holder
        )
    return holdings


def _label(name: str) -> Callable[[Track], str]:
    return lambda track: track.labels.get(name, "")


def _samples(grid: Grid, tracks: list[Track]) -> Array:
    cells = Cells.of(tracks)
    return cells.total(grid, cells.values[WEIGHT])


def _bytes(grid: Grid, tracks: list[Track]) -> Array:
    by_pid = grouped(tracks, _label("pid")).values()
    sizes = (
        np.nan_to_num(Cells.of(own).mean(grid, MAX_MEMORY_BYTES)) * _samples(grid, own) for own in by_pid
    )
    return sum(sizes, grid.zeros())


def _holder(track: Track) -> HolderKey:
    """No release gives a process's job, container or unit, but a site's relabelling or a fork may."""
    labels = track.labels
    command = re.split(r"[/\\]", labels.get("process_name", ""))[-1]
    if owner := first_of(labels, "user", "job_id"):
        return HolderKey(JOB, owner, f"job {labels['job_id']}" if "job_id" in labels else command)
    if container := labels.get("container_id"):
        return HolderKey("container", container[:12], command)
    if (unit := labels.get("systemd_unit", "")).endswith(".service"):
        return HolderKey("service", unit.removesuffix(".service"), command)
    return UNKNOWN._replace(workload=command)


ADAPTER = Adapter(adapt, lambda _: {_INFO: {}, _USE: {}}, identify, _IDENTITY)
