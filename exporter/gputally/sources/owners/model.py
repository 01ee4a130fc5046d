"""The types that say who holds a GPU."""

from typing import NamedTuple


class Owner(NamedTuple):
    """Who is charged for GPU time. Its name is stable, so it can label a counter."""

    kind: str  # kubernetes, slurm, container, service, user or unknown
    name: str


UNKNOWN = Owner("unknown", "unknown")
UNNAMED_POD = Owner("kubernetes", "unknown")  # its namespace could not be read


class Holder(NamedTuple):
    """An owner, and what it runs."""

    owner: Owner
    workload: str = ""  # the pod, job or command


class Reservation(NamedTuple):
    """A holder's right to a card or MIG instance. Several on one share it in proportion to their sizes."""

    holder: Holder
    gpu_uuid: str
    instance: str | None = None  # the uuid of a MIG instance of that card
    size: float = 1.0  # such as the number of time-slice replicas
