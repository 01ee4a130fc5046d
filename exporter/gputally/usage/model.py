"""The one model that every exporter's series become. Each array has a cell of the grid in each column.

Amounts are GPUs, so 0.5 is half a card for a whole cell, or a whole card for half of it.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gputally.common.values import plain_uuid
from gputally.query.replies import Labels
from gputally.usage.feed import Feed, Field, Function, Where
from gputally.usage.grid import NEGLIGIBLE, Array, Grid, Mask, ratio
from gputally.usage.tables import ClientRow, ModelRow, RouteRow

MAX_WATTS = 10_000  # of one GPU; more is an impossible reading

# The rows of `times`. Idle is allocated less the other two.
ALLOCATED, USED, UNMEASURED = range(3)
ROW_OF = {"allocated": ALLOCATED, "used": USED, "unmeasured": UNMEASURED}


class HolderKey(NamedTuple):
    """An owner and its workload, as the labels of a series name them."""

    kind: str
    owner: str
    workload: str = ""


UNKNOWN = HolderKey("unknown", "unknown")
POD, JOB = "kubernetes", "slurm"  # kinds of holder


class Place(NamedTuple):
    cluster: str
    host: str
    gpu_model: str

    @property
    def fleet(self) -> tuple[str, str]:
        """What the totals have a row for."""
        return self.cluster, self.gpu_model


class Target(NamedTuple):
    """What Prometheus scrapes. The replicas of an HA pair scrape the same one."""

    cluster: str
    job: str
    instance: str


class Identity(NamedTuple):
    """What a series' labels say of its card."""

    place: Place
    gpu: str  # its index
    uuid: str

    @property
    def unique(self) -> str:
        return plain_uuid(self.uuid)

    @property
    def key(self) -> tuple[str, ...]:
        return (self.unique,) if self.unique else (self.place.cluster, self.place.host, self.gpu)


@dataclass(eq=False)
class Card:
    """A GPU. One with neither uuid nor index stands for as many as a scheduler counts on a node."""

    identity: Identity
    observed: Array
    readable: Array  # the part of it that has a reading of use
    times: Array
    holders_known: Mask  # where no holder means free, and not that we cannot tell
    watts: Array | None = None  # NaN where unknown
    targets: set[Target] = field(default_factory=set)
    other_uuid: str = ""  # where it goes by its serial number
    exact: Mask | bool = False  # where our own counters cover it, which no scheduler overrules
    elsewhere: Array | float = 0.0  # its observed time on other hosts
    memory_bytes: float | None = None
    parts: int = 1  # MIG instances or partitions, at the most
    lost: Mask | None = None  # where its exporter says that it should answer and does not
    listed: bool = True  # whether it gets a row among the GPUs
    counted: bool = True  # False if only its holders show that it exists, so that free time is unknown

    @classmethod
    def unseen(cls, grid: Grid, identity: Identity, *, listed: bool = True) -> "Card":
        return cls(identity, grid.zeros(), grid.zeros(), grid.zeros(3), grid.everywhere(False), listed=listed)

    @property
    def place(self) -> Place:
        return self.identity.place

    @property
    def vendor(self) -> str:
        names = f"{self.identity.uuid} {self.place.gpu_model}".lower()
        return next((vendor for vendor in ("amd", "intel", "nvidia") if vendor in names), "")

    @property
    def is_one_gpu(self) -> bool:
        return bool(self.identity.uuid or self.identity.gpu)


class Readings(NamedTuple):
    """Where a holder's use of a GPU was read, so that the days before can be looked up."""

    field: Field
    labels: Labels  # of one of its series
    key: Callable[[Labels], Hashable]  # the same for all the series of this holder and GPU
    narrow_by: Sequence[str]  # the labels that pick them out, the best first


class Activity(NamedTuple):
    dormant: Array | Mask  # the share of its idle time, in each of a holding's cells
    last_active: float | None  # when it last worked, or else took the GPU


@dataclass(eq=False, slots=True)
class Holding:
    """What a holder had, from its first cell to its last."""

    holder: HolderKey
    place: Place
    first: int
    times: Array
    card: Card | None = None  # None where only the node and model are known
    watts: Array | None = None  # of each GPU that it held, over the whole grid; else those of its card
    use_known: bool = True  # False where its GPUs' use names no holder
    readings: Readings | None = None
    last_work: Array | None = None  # without `readings`: when it last worked, as told in each cell
    activity: Activity | None = None  # None where no series ties the holder to a GPU
    peak_memory_bytes: float | None = None

    @property
    def span(self) -> slice:
        return slice(self.first, self.first + self.times.shape[1])

    @property
    def gpu_watts(self) -> Array | None:
        return self.card.watts if self.card and self.watts is None else self.watts


def holdings_of(
    holders: Iterable[tuple[HolderKey, Array]],
    place: Place,
    card: Card | None = None,
    watts: Array | None = None,
) -> list[Holding]:
    """Holdings from each holder's times over the whole grid. A holder that had nothing is left out."""
    found = []
    for holder, times in holders:
        cells = np.flatnonzero(times.max(0) > NEGLIGIBLE)
        if len(cells):
            first = int(cells[0])
            found.append(Holding(holder, place, first, times[:, first : cells[-1] + 1].copy(), card, watts))
    return found


def all_used(gpus: Array) -> Array:
    """The times of a holder that holds only what it uses."""
    return np.stack((gpus, gpus, 0 * gpus))


def observed(grid: Grid, cards: Iterable[Card]) -> Array:
    return sum((card.observed for card in cards), grid.zeros())


def summed(grid: Grid, holdings: Iterable[Holding]) -> Array:
    times = grid.zeros(3)
    for holding in holdings:
        times[:, holding.span] += holding.times
    return times


def inherit(grid: Grid, holdings: Iterable[Holding], origins: Mapping[HolderKey, Sequence[Holding]]) -> None:
    """New holdings take what is known of their holder's work from those that they stand for."""
    for holding in holdings:
        own = origins.get(holding.holder, ())
        holding.peak_memory_bytes = largest(one.peak_memory_bytes for one in own)
        if tied := [(one, one.activity) for one in own if one.activity]:
            held, dormant = grid.zeros(2)
            for one, activity in tied:
                unused = one.times[ALLOCATED] - one.times[USED]
                held[one.span] += unused
                dormant[one.span] += unused * activity.dormant
            last_active = largest(activity.last_active for _, activity in tied)
            holding.activity = Activity(ratio(dormant, held)[holding.span], last_active)


def largest(amounts: Iterable[float | None]) -> float | None:
    return max((amount for amount in amounts if amount is not None), default=None)


class Serving(NamedTuple):
    """How fast one column of a served model's row grew, in each cell, per hour."""

    row: ModelRow
    column: str
    rate: Array


@dataclass(eq=False)
class Node:
    """A machine as one source knows it."""

    source: str
    cluster: str
    name: str
    vendor: str = ""  # of its GPUs, if the source shows only one's
    cards: list[Card] = field(default_factory=list)
    holdings: list[Holding] = field(default_factory=list)
    serving: list[Serving] = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class Machine:
    """A node as all sources together know it."""

    members: list[Node]  # the best source first
    cluster: str
    name: str
    # It stands for all the nodes that may or may not be the same in two sources, and so are never added.
    doubtful: bool = False
    cards: list[Card] = field(default_factory=list)
    holdings: list[Holding] = field(default_factory=list)


class Offer(NamedTuple):
    """What a scheduler has to hand out on a node."""

    node: Node
    resource: str  # Kubernetes' name, which may count slots; empty for cards
    amount: Array
    gpu_model: str = ""


class Booking(NamedTuple):
    """What a scheduler has given to a holder. One of cards, with no resource, beats a device exporter."""

    holder: HolderKey
    node: Node | None
    resource: str
    first: int
    amount: Array

    @property
    def span(self) -> slice:
        return slice(self.first, self.first + len(self.amount))


@dataclass(eq=False)
class Schedule:
    """One cluster's scheduler."""

    source: str
    cluster: str
    answers: Mask  # where no booking means that nothing is booked
    targets: set[Target]
    offers: list[Offer] = field(default_factory=list)
    bookings: list[Booking] = field(default_factory=list)
    pooled: bool = False  # whether its bookings name no node
    shares_gpus: bool = False  # whether a request for a GPU is surely a slot
    # The holder that a pod in one of its own namespaces counts as, or None for any other.
    claim: Callable[[HolderKey], HolderKey | None] | None = None


@dataclass
class Evidence:
    """All that one source says about a day."""

    nodes: list[Node] = field(default_factory=list)
    schedules: list[Schedule] = field(default_factory=list)
    prices: dict[Place, tuple[float, str]] = field(default_factory=dict)  # each with its currency
    queued: dict[tuple[str, str], float] = field(default_factory=dict)  # GPU-hours, by `Place.fleet`
    warnings: list[str] = field(default_factory=list)
    requests: list[RouteRow] = field(default_factory=list)
    clients: list[ClientRow] = field(default_factory=list)


@dataclass(eq=False)
class Fleet:
    """The merged model of a day."""

    grid: Grid
    machines: list[Machine]
    serving: list[Serving] = field(default_factory=list)
    hours_by_source: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    # The hours of use that are in the totals and in no holding, by cluster and GPU model.
    unnamed_use: dict[tuple[str, str], float] = field(default_factory=lambda: defaultdict(float))
    warnings: list[str] = field(default_factory=list)

    @property
    def cards(self) -> list[Card]:
        return [card for machine in self.machines for card in machine.cards]

    @property
    def holdings(self) -> list[Holding]:
        return [holding for machine in self.machines for holding in machine.holdings]


@dataclass(frozen=True)
class Adapter:
    """How to read one source."""

    adapt: Callable[[Feed], Evidence]
    anchors: Callable[[Feed], Mapping[str, Where]]  # the series that show that it is there
    # For the cards of a target that is down: a series' card, and the labels which that needs.
    identify: Callable[[Labels], Identity | None] = lambda _: None
    identity_labels: Sequence[str] = ()
    sign_of_life: Function = "count"
