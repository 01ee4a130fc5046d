"""What a source knows about one day. Reports are built from these, and the archive stores them.

None always means unknown. No price or team is stored, so that any period can be priced again.

A field of a row is a column, which `account.py` fills. The archive stores it and the dataset card lists it,
unless it is `NOT_ARCHIVED`. If it is a `Sum`, each of the report's tables that is made from such rows adds it
up and shows it. Summaries pick their figures by hand.
"""

import datetime
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, NamedTuple, get_type_hints

import msgspec

NOT_ARCHIVED = "not archived"
USAGE_FOLDER = "usage"
JOULES_PER_KWH = 3.6e6


class Sum(NamedTuple):
    """Marks a column that adds up over rows and days."""

    title: str  # in sheets and pages
    whole: bool = False  # a count, shown with no decimals
    everywhere: bool = True  # else only the report's tables that list it show it


# The idle time that an idle time-out would have freed.
DormantHours = Annotated[float | None, Sum("Dormant GPU-hours")]
# The part of that in minutes when the same workload was not dormant on another GPU.
UnusedHours = Annotated[float | None, Sum("Unused GPU-hours", everywhere=False)]


class Hours(msgspec.Struct, kw_only=True):
    """Idle is allocated less used and unmeasured. Where `used` is None, all allocated time is unmeasured."""

    cluster: str = ""
    gpu_model: str = ""
    allocated_gpu_hours: Annotated[float | None, Sum("Allocated GPU-hours")] = None
    used_gpu_hours: Annotated[float | None, Sum("Used GPU-hours")] = None
    unmeasured_gpu_hours: Annotated[float | None, Sum("Unmeasured GPU-hours")] = None
    energy_kwh: Annotated[float | None, Sum("Energy (kWh)")] = None
    price: Annotated[float | None, NOT_ARCHIVED] = None  # per GPU-hour, once a report has attributed the day

    @property
    def fleet(self) -> tuple[str, str]:
        """What the totals have a row for."""
        return self.cluster, self.gpu_model


class FleetHours(Hours, kw_only=True):
    """The hours of cards, held or not. Free is observed less allocated."""

    observed_gpu_hours: Annotated[float | None, Sum("Observed GPU-hours")] = None


class TotalRow(FleetHours, kw_only=True):
    """One with no `gpu_model` and no hours carries the queue of the pods that name no model."""

    gpus_seen: float = 0.0
    dormant_gpu_hours: DormantHours = None
    unused_gpu_hours: UnusedHours = None
    memory_bytes: float | None = None  # of one card
    peak_allocated_gpus: float | None = None
    full_hours: Annotated[float | None, Sum("Hours with none free", everywhere=False)] = None
    queued_gpu_hours: Annotated[float | None, Sum("Queued GPU-hours", everywhere=False)] = None
    # What the exporters published as gputally_gpu_price_per_hour, for a report with no prices of its own.
    price_per_hour: Annotated[float | None, NOT_ARCHIVED] = None
    currency: Annotated[str, NOT_ARCHIVED] = ""


class OwnerRow(Hours, kw_only=True):
    """Owners add up to their TotalRow in allocated time, and in use unless theirs is None."""

    owner_kind: str
    owner: str
    team: Annotated[str | None, NOT_ARCHIVED] = None  # once a report has attributed the day
    dormant_gpu_hours: DormantHours = None
    unused_gpu_hours: UnusedHours = None


class WorkloadRow(OwnerRow, kw_only=True):
    """Workloads add up to their OwnerRow. A name that the data does not give is empty."""

    workload: str
    host: str
    gpus: float | None = None  # the most that it held at once that day, over all hosts
    first_seen: float | None = None  # Unix time
    last_seen: float | None = None
    last_active: float | None = None
    peak_memory_bytes: float | None = None  # on one GPU
    # What may decide its team. The labels are JSON text: those of its pod, over those of its namespace.
    labels: str = ""
    account: str = ""  # Slurm's


class GpuRow(FleetHours, kw_only=True):
    host: str
    gpu: str
    uuid: str


class ModelRow(Hours, kw_only=True):
    """A served model. Where it ran on several GPU models, its tokens are split by allocated time."""

    pool: str
    engine: str
    model: str
    prompt_tokens: Annotated[float | None, Sum("Prompt tokens", whole=True)] = None
    generated_tokens: Annotated[float | None, Sum("Generated tokens", whole=True)] = None
    cached_prompt_tokens: Annotated[float | None, Sum("Cached prompt tokens", whole=True)] = None


class RouteRow(msgspec.Struct, kw_only=True):
    """The requests that nginx logged for a route. Those between two scrapes are split at midnight."""

    cluster: str = ""
    pool: str
    route: str
    requests: float = 0.0
    client_errors: float = 0.0  # 4xx
    server_errors: float = 0.0  # 5xx
    seconds: float | None = None
    buckets: str = "{}"  # JSON: the requests that took up to each bound. As text, it loads as one column

    def __post_init__(self) -> None:
        self.counts()  # so that a damaged row fails as it is read

    def counts(self) -> dict[float, float]:
        counts = msgspec.json.decode(self.buckets, type=dict[str, float])
        return {float(bound): count for bound, count in counts.items()}


class ClientRow(msgspec.Struct, kw_only=True):
    """One client's inference requests."""

    cluster: str = ""
    pool: str
    client: str
    requests: float = 0.0
    server_errors: float = 0.0
    seconds: float | None = None


class Slice(msgspec.Struct, kw_only=True):
    """A piece of the timeline, for all clusters together. It crosses neither a step's edge nor midnight."""

    start: float  # Unix time
    seconds: float
    covered_seconds: float  # the part of it that the source has data for; 0 in a gap
    observed_gpu_seconds: float | None = None
    allocated_gpu_seconds: float | None = None
    used_gpu_seconds: float | None = None
    unmeasured_gpu_seconds: float | None = None
    dormant_gpu_seconds: float | None = None


class Record(NamedTuple):
    """The points of one series that a recording rule would have."""

    name: str
    labels: dict[str, str]
    times: list[float]
    values: list[float]


class DayUsage(msgspec.Struct, kw_only=True):
    """A calendar day, or the part of it inside the period. With no data, its tables are empty."""

    day: datetime.date
    timezone: str
    start: float  # Unix time
    end: float
    source: str
    site: str = ""
    # Each source that had series, with the observed GPU-hours that it gave. `source` gave the most.
    sources: dict[str, float] = {}
    # Coverage is observed over expected time. A day with no data can still have expected time, or 0.
    # It is None for a day that was archived without it, and where nothing at all tells what was expected.
    expected_gpu_hours: float | None = None
    missing_gpu_hours: dict[str, float] = {}  # expected and not observed, by host
    totals: list[TotalRow] = []
    owners: list[OwnerRow] = []
    gpus: list[GpuRow] = []
    # What rates need beside `gpus`: the cards that only a scheduler counts, by host, and the nodes' labels.
    unlisted_gpus: list[GpuRow] = []
    host_labels: dict[str, dict[str, dict[str, str]]] = {}  # by cluster and host
    published_prices: dict[tuple[str, str, str], float] = {}  # by cluster, host and GPU model; not archived
    models: list[ModelRow] = []
    workloads: list[WorkloadRow] = []
    requests: list[RouteRow] = []
    clients: list[ClientRow] = []
    timeline: list[Slice] = []
    followed: list[Slice] | None = None  # the timeline of some workloads alone, where that was asked for
    records: list[Record] = []  # for a snapshot, where they were asked for
    warnings: list[str] = []  # whole sentences; the same one on several days is shown once

    @property
    def has_data(self) -> bool:
        return bool(self.totals or self.models or self.requests)


class DayTable(NamedTuple):
    row: type[msgspec.Struct]
    key: tuple[str, ...]  # the columns that tell one row from another, in the order of sorting
    # Where the archive keeps it. The first readers of usage/ take any further table there for damage.
    folder: str = USAGE_FOLDER


# By each table's field in `DayUsage`.
TABLES = {
    "totals": DayTable(TotalRow, ("cluster", "gpu_model")),
    "owners": DayTable(OwnerRow, ("cluster", "gpu_model", "owner_kind", "owner")),
    "gpus": DayTable(GpuRow, ("cluster", "host", "gpu", "uuid", "gpu_model")),
    "models": DayTable(ModelRow, ("cluster", "pool", "engine", "model", "gpu_model")),
    "workloads": DayTable(
        WorkloadRow, ("cluster", "gpu_model", "owner_kind", "owner", "workload", "host"), folder="workloads"
    ),
    "requests": DayTable(RouteRow, ("cluster", "pool", "route"), folder="serving"),
    "clients": DayTable(ClientRow, ("cluster", "pool", "client"), folder="serving"),
}


def sort_tables(usage: DayUsage) -> None:
    """Put each table's rows in the order of its key, so that the same day always gives the same file."""
    for name, table in TABLES.items():
        getattr(usage, name).sort(key=_order(table.key))


@cache
def summed_columns(row: type[msgspec.Struct]) -> dict[str, Sum]:
    return {name: mark for name, marks in _marks(row).items() for mark in marks if isinstance(mark, Sum)}


@cache
def archived_columns(row: type[msgspec.Struct]) -> dict[str, Any]:
    """Each column's type, by its name."""
    types = get_type_hints(row)
    return {name: types[name] for name, marks in _marks(row).items() if NOT_ARCHIVED not in marks}


def _marks(row: type[msgspec.Struct]) -> dict[str, tuple[object, ...]]:
    hints = get_type_hints(row, include_extras=True)
    return {name: getattr(hints[name], "__metadata__", ()) for name in row.__struct_fields__}


def _order(key: tuple[str, ...]) -> Callable[[Hours], list[Any]]:
    def parts(row: Hours) -> list[Any]:
        values = ((name, getattr(row, name)) for name in key)
        return [(len(value), value) if name == "gpu" else value for name, value in values]  # 2 before 10

    return parts
