"""Labels that mean the same on any exporter's series."""

from gputally.query.replies import Labels
from gputally.usage.model import POD, UNKNOWN, HolderKey, Place, Target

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


def pod_holder(labels: Labels, *, own_pod: str) -> HolderKey:
    """The pod that a GPU's series names. `own_pod` is a part of the name of the exporter's own pods.

    A scrape adds the exporter's `pod` and `namespace` to the series of a free GPU, and they hold nothing.
    """
    if namespace := labels.get("exported_namespace"):
        return HolderKey(POD, namespace, labels.get("exported_pod", ""))
    pod = labels.get("pod", "")
    if pod and own_pod not in pod and "namespace" in labels:
        return HolderKey(POD, labels["namespace"], pod)
    return UNKNOWN


def host_of(labels: Labels) -> str:
    if name := first_of(labels, *HOST_LABELS):
        return name
    host, _, port = labels.get("instance", "").rpartition(":")
    return host.strip("[]") if host and port.isdigit() else labels.get("instance", "")


def place_of(labels: Labels, gpu_model: str) -> Place:
    return Place(labels.get("cluster", ""), host_of(labels), gpu_model)


def target_of(labels: Labels) -> Target:
    return Target(labels.get("cluster", ""), labels.get("job", ""), labels.get("instance", ""))
