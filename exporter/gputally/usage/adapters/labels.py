"""Labels that mean the same on any exporter's series."""

import re
from collections.abc import Iterable

from gputally.query.replies import Labels
from gputally.usage.model import POD, UNKNOWN, HolderKey, Place, Target
from gputally.usage.tracks import Track

# The best first: dcgm-exporter's `Hostname` is often its own pod.
HOST_LABELS = ("node", "kubernetes_node", "hostname", "Hostname", "host")
# What tells the replicas of an HA pair apart, where the server leaves that in.
REPLICA_LABELS = ("replica", "__replica__", "prometheus", "prometheus_replica", "receive_replica")
RUNAI_PREFIX = "runai-"  # a Run:ai project's namespace is this and the project's name


def first_of(labels: Labels, *names: str) -> str:
    for name in names:
        if value := labels.get(name):
            return value
    return ""


def exported(labels: Labels, name: str) -> str:
    """A label as the exporter set it. Unless a scrape honours labels, its `pod` becomes `exported_pod`.

    It is for series that always have the label. For a GPU's, use `pod_holder`.
    """
    return labels.get(f"exported_{name}") or labels.get(name, "")


class OwnPods:
    """An exporter's own pods. Unless a scrape honours labels, it puts them on the series of free GPUs too.

    One is known by its name, or because a pod of the same DaemonSet has named a workload.
    """

    def __init__(self, name_pattern: str, tracks: Iterable[Track]) -> None:
        self._name = re.compile(name_pattern)
        self._daemon_sets = {
            _daemon_set(track.labels.get("pod", "")) for track in tracks if "exported_pod" in track.labels
        }

    def __contains__(self, pod: str) -> bool:
        return _daemon_set(pod) in self._daemon_sets or bool(self._name.search(pod))


def _daemon_set(pod: str) -> str:
    return pod.rpartition("-")[0] or pod


def pod_holder(labels: Labels, own_pods: OwnPods) -> HolderKey:
    """The pod that a GPU's series names, unless that is only the exporter's own."""
    if namespace := first_of(labels, "exported_namespace", "pod_namespace"):
        return HolderKey(POD, namespace, first_of(labels, "exported_pod", "pod_name"))
    namespace, pod = labels.get("namespace", ""), labels.get("pod", "")
    return HolderKey(POD, namespace, pod) if namespace and pod and pod not in own_pods else UNKNOWN


def host_of(labels: Labels) -> str:
    if name := first_of(labels, *HOST_LABELS):
        return name
    host, _, port = labels.get("instance", "").rpartition(":")
    return host.strip("[]") if host and port.isdigit() else labels.get("instance", "")


def place_of(labels: Labels, gpu_model: str) -> Place:
    return Place(labels.get("cluster", ""), host_of(labels), gpu_model)


def target_of(labels: Labels) -> Target:
    return Target(labels.get("cluster", ""), labels.get("job", ""), labels.get("instance", ""))
