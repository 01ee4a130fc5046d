"""The columns of the report's tables. Their keys and titles are public: add, but rename nothing."""

from typing import NamedTuple

from gputally.reports.table import Column, Kind
from gputally.usage import tables

# The first four are those of the Run:ai report, whose readers go by title or by position.
TIMELINE = (
    Column("timestamp", "Timestamp", Kind.TIME),
    Column("allocated_gpus", "Allocated GPUs", Kind.AMOUNT),
    Column("used_gpus", "Used GPUs", Kind.AMOUNT),
    Column("gpu_count", "GPU Count", Kind.AMOUNT),
    Column("local_time", "Local Time", Kind.LOCAL_TIME),
    Column("utilization_percent", "Utilization %", Kind.AMOUNT),
    Column("unmeasured_gpus", "Unmeasured GPUs", Kind.AMOUNT),
    Column("share_with_data", "Share With Data", Kind.RATIO),
)


_ENERGY_COST = Column("energy_cost", "Energy cost", Kind.MONEY, optional=True)


class ReportTable(NamedTuple):
    title: str
    source: str  # the day's table whose rows it adds up; empty for one that is made otherwise
    key: tuple[str, ...]  # a row for each: columns of those rows, or `site`, `day`, `team`, `price_per_hour`
    columns: tuple[Column, ...]
    largest_first: str = ""  # the column that orders the rows, where the key does not
    later: bool = False  # its sheet follows all those of the first release


def _columns(source: str, *listed: Column | str) -> tuple[Column, ...]:
    """A table's columns in order. A name stands for that `Sum` column, and unlisted ones come last."""
    sums = {
        name: Column(name, mark.title, Kind.COUNT if mark.whole else Kind.AMOUNT)
        for name, mark in tables.summed_columns(tables.TABLES[source].row).items()
        if mark.everywhere or name in listed
    }
    placed = [sums.pop(column) if isinstance(column, str) else column for column in listed]
    columns = (*placed, *sums.values())
    return (*columns, _ENERGY_COST) if any(column.key == "energy_kwh" for column in columns) else columns


def _table(
    title: str,
    source: str,
    key: tuple[str, ...],
    *listed: Column | str,
    largest_first: str = "",
    later: bool = False,
) -> ReportTable:
    return ReportTable(title, source, key, _columns(source, *listed), largest_first, later)


_PLACE = (Column("site", "Site", optional=True), Column("cluster", "Cluster", optional=True))
_SPLIT = (
    "allocated_gpu_hours",
    "used_gpu_hours",
    Column("idle_gpu_hours", "Idle GPU-hours", Kind.AMOUNT),
    "unmeasured_gpu_hours",
)
_USED_RATIO = Column("used_ratio", "Use of allocation", Kind.RATIO)
_COST = Column("cost", "Cost", Kind.MONEY)
_IDLE_COST = Column("idle_cost", "Idle cost", Kind.MONEY)
_UNPRICED = Column("unpriced_gpu_hours", "Unpriced GPU-hours", Kind.AMOUNT, optional=True)
_HELD = (*_SPLIT, _USED_RATIO, "energy_kwh", _COST, _IDLE_COST, _UNPRICED)
_FLEET = (
    "observed_gpu_hours",
    *_SPLIT,
    Column("free_gpu_hours", "Free GPU-hours", Kind.AMOUNT),
    _USED_RATIO,
    "energy_kwh",
    _COST,
    _IDLE_COST,
    Column("free_cost", "Free cost", Kind.MONEY),
    _UNPRICED,
)
_COVERAGE = Column("coverage", "Coverage", Kind.RATIO)
_DORMANT = ("dormant_gpu_hours", Column("dormant_cost", "Dormant cost", Kind.MONEY))
_CALENDAR = (
    Column("hours", "Hours", Kind.AMOUNT),
    Column("gpus_seen", "GPUs seen", Kind.COUNT),
    _COVERAGE,
    *_FLEET,
    *_DORMANT,
)
_TEAM = Column("team", "Team", optional=True)
_WHOSE = (Column("workload", "Workload"), Column("owner", "Owner"), Column("owner_kind", "Kind"), _TEAM)

TOTALS = _columns(
    "totals",
    *_FLEET,
    Column("used_cost", "Used cost", Kind.MONEY),
    Column("unmeasured_cost", "Unmeasured cost", Kind.MONEY),
    _COVERAGE,
    *_DORMANT,
)

# By each table's key in the JSON file, in the order of the sheets.
TABLES = {
    "owners": _table(
        "Owners",
        "owners",
        ("owner_kind", "owner", "team"),
        Column("owner", "Owner"),
        Column("owner_kind", "Kind"),
        _TEAM,
        *_HELD,
        *_DORMANT,
        largest_first="allocated_gpu_hours",
    ),
    "teams": _table(
        "Teams",
        "owners",
        ("team",),
        Column("team", "Team"),
        Column("owners", "Owners", Kind.COUNT),
        *_HELD,
        *_DORMANT,
        largest_first="allocated_gpu_hours",
    ),
    "gpus": _table(
        "GPUs",
        "gpus",
        ("site", "cluster", "host", "gpu", "uuid", "gpu_model"),
        *_PLACE,
        Column("host", "Host"),
        Column("gpu", "GPU"),
        Column("gpu_model", "GPU model"),
        *_FLEET,
        Column("uuid", "UUID"),
    ),
    "gpu_models": _table(
        "GPU models",
        "totals",
        ("site", "cluster", "gpu_model", "price_per_hour"),
        *_PLACE,
        Column("gpu_model", "GPU model"),
        Column("price_per_hour", "Price per GPU-hour", Kind.PRICE),
        *_FLEET,
        *_DORMANT,
        Column("gpus_seen", "GPUs seen", Kind.COUNT),
        Column("peak_allocated_gpus", "Peak allocated GPUs", Kind.AMOUNT),
        "full_hours",
        "queued_gpu_hours",
        largest_first="observed_gpu_hours",
    ),
    "days": _table(
        "Days",
        "totals",
        ("day",),
        Column("day", "Day", Kind.DATE),
        *_CALENDAR,
    ),
    "models": _table(
        "Models",
        "models",
        ("model", "pool", "engine"),
        Column("model", "Model"),
        Column("pool", "Pool"),
        Column("engine", "Engine"),
        "prompt_tokens",
        "generated_tokens",
        *_SPLIT[:2],
        "energy_kwh",
        _COST,
        Column("joules_per_token", "Joules per token", Kind.AMOUNT),
        Column("cost_per_million_tokens", "Cost per million tokens", Kind.PRICE),
        _UNPRICED,
        largest_first="generated_tokens",
    ),
    "savings": ReportTable(
        "Savings",
        "",
        (),
        (
            *_WHOSE,
            Column("kind", "Finding"),
            Column("gpu_hours", "GPU-hours", Kind.AMOUNT),
            Column("saving", "Saving", Kind.MONEY),
            Column("advice", "Advice"),
        ),
        later=True,
    ),
    "workloads": ReportTable(
        "Workloads",
        "",
        (),
        _columns(
            "workloads",
            *_WHOSE,
            Column("gpu_model", "GPU model"),
            Column("gpus", "GPUs", Kind.AMOUNT),
            *_HELD,
            *_DORMANT,
            Column("first_seen", "First seen", Kind.LOCAL_TIME),
            Column("last_seen", "Last seen", Kind.LOCAL_TIME),
            Column("last_active", "Last active", Kind.LOCAL_TIME),
            Column("peak_memory_bytes", "Peak memory (bytes)", Kind.COUNT),
        ),
        later=True,
    ),
    "months": ReportTable(
        "Months", "", (), _columns("totals", Column("month", "Month"), *_CALENDAR), later=True
    ),
    "requests": ReportTable(
        "Requests",
        "",
        ("pool", "route"),
        (
            Column("pool", "Pool"),
            Column("route", "Route"),
            Column("requests", "Requests", Kind.COUNT),
            Column("client_errors", "Client errors", Kind.COUNT),
            Column("server_errors", "Server errors", Kind.COUNT),
            *(
                Column(f"{name.lower()}_seconds", f"{name} seconds", Kind.AMOUNT)
                for name in ("Mean", "p50", "p95")
            ),
        ),
        later=True,
    ),
    "clients": ReportTable(
        "Clients",
        "",
        ("pool", "client"),
        (
            Column("pool", "Pool"),
            Column("client", "Client"),
            Column("requests", "Requests", Kind.COUNT),
            Column("server_errors", "Server errors", Kind.COUNT),
            Column("seconds", "Seconds", Kind.AMOUNT),
            Column("estimated_cost", "Estimated cost", Kind.MONEY),
        ),
        later=True,
    ),
}

# The tables that each of a day's tables adds to.
FED_BY = {
    source: [name for name, table in TABLES.items() if table.source == source]
    for source in dict.fromkeys(table.source for table in TABLES.values() if table.source)
}
