"""Labels that mean the same on any exporter's series."""

from gputally.query.replies import Labels
from gputally.usage.model import Place, Target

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
    """A label as the exporter set it. Unless a scrape honours labels, its `pod` becomes `exported_pod`."""
    return labels.get(f"exported_{name}") or labels.get(name, "")


def host_of(labels: Labels) -> str:
    if name := first_of(labels, *HOST_LABELS):
        return name
    host, _, port = labels.get("instance", "").rpartition(":")
    return host.strip("[]") if host and port.isdigit() else labels.get("instance", "")


def place_of(labels: Labels, gpu_model: str) -> Place:
    return Place(labels.get("cluster", ""), host_of(labels), gpu_model)


def target_of(labels: Labels) -> Target:
    return Target(labels.get("cluster", ""), labels.get("job", ""), labels.get("instance", ""))
