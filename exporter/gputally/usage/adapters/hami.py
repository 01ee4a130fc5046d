"""HAMi, which books parts of cards for Kubernetes' pods, under its present names and its earlier ones."""

from collections import defaultdict

import numpy as np

from gputally.query.replies import Labels
from gputally.usage.adapters import devices
from gputally.usage.adapters.labels import exported, first_of
from gputally.usage.feed import Feed
from gputally.usage.model import POD, UNKNOWN, HolderKey, Identity, Node, Place, all_used

CARDS = {"hami_gpu_core_limit_ratio": 1, "GPUDeviceCoreLimit": 1}
_CARD_MEMORY = ("hami_gpu_memory_limit_bytes", "GPUDeviceMemoryLimit")
_USE = {"hami_host_gpu_utilization_ratio": 100, "HostCoreUtilization": 100}  # a percentage, despite its name
_CORES = ("hami_vgpu_core_allocated_ratio", "vGPUCoreAllocated")  # a percentage too
_MEMORY = ("hami_vgpu_memory_allocated_bytes", "vGPUMemoryAllocated")
_NODE_LABELS = ("exported_node", "nodeid", "node")
_POD_LABELS = ("cluster", "namespace", "pod", "exported_namespace", "exported_pod", "podnamespace", "podname")
_MIB = 1 << 20


def nodes(feed: Feed) -> list[Node]:
    """The cards that HAMi hands out. Their use names no holder."""
    if not (listed := devices.by_card(feed.gauge(CARDS), _identify)):
        return []
    readings = defaultdict(list)
    for track in feed.gauge(_USE):
        readings[_identify(track.labels).unique].append(track)
    cards = []
    for tracks in listed.values():
        card = devices.new_card(feed.grid, _identify(tracks[-1].labels), tracks)
        card.listed, card.holders_known = False, feed.grid.everywhere(False)
        use = devices.Cells.of(readings[card.identity.unique]).mean(feed.grid, 1)
        card.readable = card.observed * ~np.isnan(use)
        used = card.observed * np.nan_to_num(use)
        cards.append((card, devices.hold(card, {UNKNOWN: all_used(used)})))
    return devices.nodes_of(cards, source="kubernetes")


def _identify(labels: Labels) -> Identity:
    place = Place(labels.get("cluster", ""), first_of(labels, *_NODE_LABELS), "")
    index, uuid = first_of(labels, "device_index", "deviceidx"), first_of(labels, "device_uuid", "deviceuuid")
    return Identity(place, index, uuid)


class Shares:
    """The part of a card that each of a pod's slots is: the larger of its shares of cores and of memory."""

    def __init__(self, feed: Feed, requests: str) -> None:
        self._shares: dict[tuple[str, HolderKey], float] = {}
        self._bytes: dict[tuple[str, HolderKey], float] = {}
        asked = {"resource": "nvidia_com_gpu(cores|mem|mem_percentage)"}
        for labels, amount in feed.summary("max", [requests], (*_POD_LABELS, "resource"), asked):
            if labels["resource"] == "nvidia_com_gpumem":
                _keep_largest(self._bytes, _pod(labels), amount * _MIB)
            else:
                _keep_largest(self._shares, _pod(labels), amount / 100)
        feed.present([*_CORES, *_MEMORY, *_CARD_MEMORY])
        for labels, percent in feed.summary("max", _CORES, _POD_LABELS):
            _keep_largest(self._shares, _pod(labels), percent / 100)
        for labels, size in feed.summary("max", _MEMORY, _POD_LABELS):
            _keep_largest(self._bytes, _pod(labels), size)
        self._card_bytes = {
            _identify(labels).place[:2]: size
            for labels, size in feed.summary("max", _CARD_MEMORY, ("cluster", *_NODE_LABELS))
        }
        self.clusters = {cluster for cluster, _ in self._shares | self._bytes}

    def of(self, node: Node, holder: HolderKey) -> float | None:
        """A pod's share of a card.

        None if it asked for none, or for memory alone on a card of unknown size.
        """
        pod, whole = (node.cluster, holder), self._card_bytes.get((node.cluster, node.name), 0)
        of_memory = self._bytes.get(pod, 0) / whole if whole > 0 else 0
        return min(1.0, max(self._shares.get(pod, 0), of_memory)) or None


def _pod(labels: Labels) -> tuple[str, HolderKey]:
    namespace = labels.get("podnamespace") or exported(labels, "namespace")
    name = labels.get("podname") or exported(labels, "pod")
    return labels.get("cluster", ""), HolderKey(POD, namespace, name)


def _keep_largest(
    amounts: dict[tuple[str, HolderKey], float], pod: tuple[str, HolderKey], amount: float
) -> None:
    if 0 <= amount < np.inf:
        amounts[pod] = max(amounts.get(pod, 0), amount)
