"""The summary that the workbook, the page and the terminal all show."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from gputally.common.known import known_sum
from gputally.reports.layers import LAYERS
from gputally.reports.report import Report
from gputally.reports.table import USUAL_PLACES, Column, Kind, Row, Table
from gputally.reports.tally import ratio, tidy
from gputally.reports.wording import cell_text, decimals, period_text, short_number
from gputally.usage import tables

TOP_OWNERS = 10
TOP_TEAMS = 10
_SUMS = {
    name: mark for table in tables.TABLES.values() for name, mark in tables.summed_columns(table.row).items()
}
# What a total adds up beside money and GPU-hours. The other `Sum`s, as `full_hours`, add up only over days.
_ADDS_UP = {name for name, mark in _SUMS.items() if mark.everywhere} | {
    "requests",
    "client_errors",
    "server_errors",
    "seconds",
}

DEFINITIONS = {
    "GPU-hour": "One GPU for one hour. A MIG instance or a fraction counts as its share of the card.",
    "Observed": "Time for which there is data about the GPU. Observed = free + allocated.",
    "Allocated": (
        "A scheduler reserved the GPU, or a process held it. Allocated = used + idle + unmeasured."
    ),
    "Used": "Allocated time in which a kernel ran. It does not say how well the kernel used the chip.",
    "Idle": "Allocated time in which the GPU did nothing, the gaps between a busy job's kernels included.",
    "Unmeasured": "Allocated time with no reading of use. It is never counted as idle.",
    "Free": "Observed time in which nobody held the GPU.",
    "Use of allocation": "Used time over used and idle time together.",
    "Coverage": (
        "Observed time over the time in which the GPUs should have answered. A node that has left the fleet "
        "is not expected, and one whose exporter is down is. Time that was not observed is in no total."
    ),
    "Source": (
        "The exporters' series that the hours come from. A GPU that several of them show counts once, under "
        "the best. One that is 'also seen' added no observed hours, though it may have named owners."
    ),
    "Owner": (
        "Who held the GPU: a Kubernetes namespace, a Slurm user, a container, a service or a user. Owners "
        "who share a GPU split its time. Time that no owner accounts for goes to 'unknown'."
    ),
    "Cost": (
        "Allocated hours times the price per GPU-hour. Idle cost is the part of it that was idle. Free cost "
        "prices the hours that nobody held, and the whole fleet's cost has both. Hours with no price are "
        "left out, and shown as unpriced."
    ),
    "Per token": "A model's energy or cost, idle time included, over the tokens that it generated.",
    "Prompt tokens": "The engine's own count. Only llama.cpp's leaves out the cached ones.",
    "Requests": (
        "As nginx logged them. Client errors are 4xx and server errors 5xx. p50 and p95 are the times within "
        "which half and 95% of them ended, as far as a histogram's buckets tell."
    ),
    "Estimated cost": (
        "A pool's GPU cost, idle time included, split among its clients by the seconds that their inference "
        "requests took. It is part of the owners' cost, not a further one."
    ),
    "Timeline": (
        "A row is the mean over the part of its step that has data, and 'Share With Data' gives that part. "
        "'Timestamp' is in UTC. 'Utilization %' is used GPUs over all GPUs whose use is measured."
    ),
    "Blank": "Unknown. A figure that the data does not give is never shown as zero.",
    "Workload": "What an owner ran: a pod, a Slurm job or a command. Workloads add up to their owner.",
    "Dormant": (
        "The part of idle time in which the holder had not worked on that GPU for a while, by default 30 "
        "minutes. It is what an idle time-out of that length would have freed."
    ),
    "Saving": (
        "What the period would have cost less had the advice been followed: the cost of dormant time, or "
        "the difference to a cheaper GPU model. No hour is in two savings."
    ),
    "Queued": "GPU-hours that pods asked for while they waited for a node.",
    "Energy": (
        "What the GPUs drew. An owner's, a team's or a model's is that of the time that it held, so they add "
        "up to less than the fleet's, which has free time too. Its cost is no part of any other cost."
    ),
}


class KeyFigure(NamedTuple):
    label: str
    value: float | None
    kind: Kind
    beside: "KeyFigure | None" = None  # a figure to compare it with
    least_places: int = USUAL_PLACES

    @property
    def places(self) -> int:
        is_large = self.kind is not Kind.RATIO and (self.value or 0) >= 10_000
        return 0 if is_large else decimals(self.kind, [self.value], self.least_places)

    @property
    def text(self) -> str:
        return cell_text(self.value, self.kind, self.places)


def title(report: Report) -> str:
    return f"GPU usage{report.scope.in_title()}, {period_text(report.period)}"


def provenance(report: Report) -> dict[str, str]:
    period, coverage = report.period, report.totals["coverage"]
    start, end = period.local(period.start), period.local(period.end)
    clock = "%Y-%m-%d %H:%M:%S" if start.second or end.second else "%Y-%m-%d %H:%M"
    return {
        "Period": f"{start:{clock}} to {end:{clock}}",
        "Time zone": period.timezone,
        "Source": _sources_text(report),
        **({"Selector": report.selector} if report.selector else {}),
        **({} if report.scope else {"Coverage": "unknown" if coverage is None else f"{coverage:.1%}"}),
    }


def _sources_text(report: Report) -> str:
    """`dcgm`, or `gputally (576 GPU-hours), dcgm (384 GPU-hours); also seen: kubernetes`."""
    counted = {name: hours for name, hours in report.sources.items() if hours}
    each = (f"{name} ({short_number(hours)} GPU-hours)" for name, hours in counted.items())
    text = ", ".join(each) if len(counted) > 1 else report.source
    others = [name for name in report.other_sources if name not in counted]
    return f"{text}; also seen: {', '.join(others)}" if others else text


def key_figures(report: Report) -> list[KeyFigure]:
    """The five most important figures among those that are known."""
    totals, currency = report.totals, report.currency
    money = partial(KeyFigure, kind=Kind.MONEY, least_places=report.money_places)
    fleet = None if (whole := _fleet_cost(totals)) is None else money("Whole fleet", whole)
    figures = [
        KeyFigure("Allocated GPU-hours", totals["allocated_gpu_hours"], Kind.AMOUNT),
        KeyFigure("Use of allocation", totals["used_ratio"], Kind.RATIO),
        money(f"Cost of allocated time ({currency})", totals["cost"], beside=fleet),
        money(f"Idle cost ({currency})", totals["idle_cost"]),
    ]
    if totals["idle_cost"] is None:
        figures.append(KeyFigure("Used GPU-hours", totals["used_gpu_hours"], Kind.AMOUNT))
        figures.append(KeyFigure("Idle GPU-hours", totals["idle_gpu_hours"], Kind.AMOUNT))
    figures.append(KeyFigure("Energy (kWh)", totals["energy_kwh"], Kind.AMOUNT))
    return [figure for figure in figures if figure.value is not None][:5]


def _fleet_cost(totals: Row) -> float | None:
    parts = (totals["cost"], totals["free_cost"])
    return None if None in parts else tidy(sum(parts))


def total_of(table: Table) -> dict[str, Any]:
    """A row with the sum of each column that adds up, over the rows in which it is known."""
    sums: dict[str, float | None] = {}
    for column in table.columns:
        if column.kind is Kind.MONEY or column.key.endswith("gpu_hours") or column.key in _ADDS_UP:
            sums[column.key] = tidy(known_sum(row[column.key] for row in table.rows))
    if any(column.key == "used_ratio" for column in table.columns):
        used, idle = (
            sum(row[f"{state}_gpu_hours"] or 0.0 for row in table.rows) for state in ("used", "idle")
        )
        sums["used_ratio"] = ratio(used, used + idle)
    return {table.columns[0].key: "Total", **sums}


def states(report: Report) -> Table:
    """A table of observed time by state. `allocated` and `observed` are sums; `dormant` is part of idle."""
    totals, whole = report.totals, "allocated" if report.scope else "observed"
    costs = {name: totals[f"{name}_cost"] for name in LAYERS}
    costs |= {"allocated": totals["cost"], "observed": _fleet_cost(totals)}
    rows = [
        {
            "state": name,
            "is_sum": name in ("allocated", "observed"),
            "time": "of which dormant" if name == "dormant" else name.capitalize(),
            "gpu_hours": totals[f"{name}_gpu_hours"],
            "share": ratio(totals[f"{name}_gpu_hours"], totals[f"{whole}_gpu_hours"]),
            "cost": costs[name],
        }
        for name in ("used", "idle", "dormant", "unmeasured", "allocated", "free", "observed")
        if not (report.scope and name in ("free", "observed"))
        and not (name == "dormant" and totals["dormant_gpu_hours"] is None)
    ]
    columns = [
        Column("time", "Time"),
        Column("gpu_hours", "GPU-hours", Kind.AMOUNT),
        Column("share", f"Share of {whole}", Kind.RATIO),
    ]
    if report.currency:
        columns.append(report.with_currency(Column("cost", "Cost", Kind.MONEY)))
    return Table("Where the time went", tuple(columns), rows)


def teams(report: Report) -> Table:
    """The largest teams and the total of all. It has no rows for a single team, which is the total."""
    table = report.table("teams").only("team", "allocated_gpu_hours", "used_ratio", "cost", "idle_cost")
    rows = list(table.rows)
    if len(rest := rows[TOP_TEAMS:]) > 1:
        rows[TOP_TEAMS:] = [total_of(replace(table, rows=rest)) | {"team": f"{len(rest):,} more teams"}]
    rows = [*rows, total_of(table) | {"is_sum": True}] if rows[1:] else []
    return Table("What each team held", table.columns, rows).without_blank()


def wasters(report: Report) -> Table:
    """The owners with the most idle time, by cost if all of it is priced. With none idle, the largest."""
    owners = report.table("owners")
    idle = [row for row in owners.rows if row["idle_gpu_hours"]]
    if not idle:
        columns = owners.only("owner", "allocated_gpu_hours", "used_gpu_hours", "cost").columns
        return Table("Who held the most", columns, largest_owners(report)).without_blank()
    priced = report.currency and not any(row["unpriced_gpu_hours"] for row in idle)
    idle.sort(key=lambda row: (-row["idle_cost"] if priced else 0, -row["idle_gpu_hours"]))
    hours = (f"{state}_gpu_hours" for state in ("allocated", "idle", "dormant"))
    columns = owners.only("owner", *hours, "used_ratio", "idle_cost").columns
    return Table("Who left the most idle", columns, _named(idle[:TOP_OWNERS], report)).without_blank()


def demand(report: Report) -> Table:
    """Whether each GPU model ran short. It has no rows where that is unknown."""
    models = report.table("gpu_models")
    keys = ("gpus_seen", "peak_allocated_gpus", "full_hours", "queued_gpu_hours")
    known = [row for row in models.rows if any(row[key] is not None for key in keys[1:])]
    places = [key for key in ("site", "cluster") if len({row[key] for row in known}) > 1]

    def name(row: Row) -> str:
        place = " ".join(filter(None, (row[key] for key in places)))
        return (row["gpu_model"] or "No model named") + (f" ({place})" if place else "")

    rows = [{**row, "gpu_model": name(row)} for row in known]
    return Table("Should we buy more?", models.only("gpu_model", *keys).columns, rows).without_blank()


def largest_owners(report: Report) -> list[Row]:
    return _named([row for row in report.rows["owners"][:TOP_OWNERS] if row["allocated_gpu_hours"]], report)


def _named(owners: list[Row], report: Report) -> list[Row]:
    """Add its kind to each owner's name that two kinds share, for a table with no column of kinds."""
    kinds: dict[str, set[str]] = {row["owner"]: set() for row in owners}
    for row in report.rows["owners"]:
        kinds.get(row["owner"], set()).add(row["owner_kind"])
    return [
        {**row, "owner": f"{row['owner']} ({row['owner_kind']})"} if len(kinds[row["owner"]]) > 1 else row
        for row in owners
    ]
