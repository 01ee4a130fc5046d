"""Who holds a GPU."""

from typing import NamedTuple


class Owner(NamedTuple):
    """A stable name, fit to label a counter."""

    kind: str  # kubernetes, slurm, container, service, user or unknown
    name: str


UNKNOWN = Owner("unknown", "unknown")
UNNAMED_POD = Owner("kubernetes", "unknown")  # its namespace could not be read


class Holder(NamedTuple):
    owner: Owner
    workload: str = ""  # the pod, job or command: it labels gauges only


class Reservation(NamedTuple):
    """A scheduler's booking. Several on one card or instance share it by their sizes."""

    holder: Holder
    gpu_uuid: str
    instance: str | None = None  # the uuid of a MIG instance of that card
    size: float = 1.0  # such as the number of time-slice replicas
