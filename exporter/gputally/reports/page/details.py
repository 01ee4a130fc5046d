"""A table as the page shows it: the row's name first, the columns that fit, and a total."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gputally.reports.advice import GIB
from gputally.reports.page.grid import PageTable, page_table
from gputally.reports.report import Report
from gputally.reports.summary import total_of
from gputally.reports.table import Column, Kind, Row, Table
from gputally.reports.wording import cell_text, decimals

_HOURS = ("observed", "allocated", "used", "idle", "dormant", "unmeasured", "free", "unpriced")
_COSTS = {
    "cost": "Allocated",
    "idle_cost": "Idle",
    "dormant_cost": "Dormant",
    "free_cost": "Free",
    "energy_cost": "Energy",
}
_PLACES = ("site", "cluster")
_MONTH = 31


class Detail(NamedTuple):
    grid: PageTable
    note: str


class _Layout(NamedTuple):
    name: str  # the column that names a row, which stays in view as the rest scrolls
    left_out: tuple[str, ...] = ()  # the workbook has them
    shown: Callable[[Row], Row] = lambda row: row
    added: tuple[Column, ...] = ()  # for what `shown` makes


def _gpu(row: Row) -> Row:
    name = f"#{row['gpu']}" if row["gpu"] else row["uuid"]
    return {**row, "gpu": " ".join(filter(None, (row["host"], name)))}


def _named(row: Row) -> Row:
    return {**row, "workload": row["workload"] or row["owner"]}


def _workload(row: Row) -> Row:
    times = {key: row[key] and f"{row[key]:%Y-%m-%d %H:%M}" for key in ("last_active", "last_seen")}
    memory = row["peak_memory_bytes"]
    return {**_named(row), **times, "peak_memory_gib": memory and memory / GIB}


_OF_WORKLOADS = (
    *("owner_kind", "team", "first_seen", "last_seen", "last_active", "peak_memory_bytes"),
    *("used_gpu_hours", "idle_gpu_hours", "unmeasured_gpu_hours", "idle_cost", "energy_kwh", "energy_cost"),
)
_WORKLOADS_END = (
    Column("last_active", "Last active"),
    Column("last_seen", "Last seen"),
    Column("peak_memory_gib", "Peak memory (GiB)", Kind.AMOUNT),
)

# By the keys of `columns.TABLES`, in the page's order. Any other follows, as it is.
_LAYOUTS = {
    "savings": _Layout("workload", ("owner_kind",), _named),
    "teams": _Layout("team"),
    "owners": _Layout("owner", ("energy_cost",)),
    "workloads": _Layout("workload", _OF_WORKLOADS, _workload, _WORKLOADS_END),
    "gpus": _Layout("gpu", ("host", "uuid"), _gpu),
    "gpu_models": _Layout(
        "gpu_model", ("gpus_seen", "peak_allocated_gpus", "full_hours", "queued_gpu_hours", "energy_cost")
    ),
    "months": _Layout("month", ("hours", "gpus_seen", "energy_cost")),
    "days": _Layout("day", ("hours", "gpus_seen", "energy_cost")),
    "models": _Layout("model"),
    "requests": _Layout("route"),
    "clients": _Layout("client"),
}


def details_of(report: Report, *, savings_shown: int) -> Iterator[Detail]:
    """The tables below the summary, less those that would repeat it: one day, or the savings it shows."""
    for name in dict.fromkeys((*_LAYOUTS, *report.rows)):
        rows = report.rows[name]
        if report.says_something(name) and len(rows) > {"days": 1, "savings": savings_shown}.get(name, 0):
            table = report.table(name)
            if name == "days" and len(rows) > _MONTH:  # a warning names those with no data
                table = replace(table, rows=[row for row in rows if _has_hours(row)])
            table = _laid_out(table, _LAYOUTS.get(name, _Layout(table.columns[0].key)))
            total = total_of(table) | (
                {"coverage": report.totals["coverage"]} if "coverage" in rows[0] else {}
            )
            grid = page_table(with_column_groups(table, report), total=total if rows[1:] else None)
            yield Detail(grid, _energy_note(total, report) if name in ("teams", "owners") else "")


def with_column_groups(table: Table, report: Report) -> Table:
    """The table with its GPU-hours side by side under one heading, and its costs under another."""
    table = table.without_unused().without_blank()
    hours = {f"{state}_gpu_hours": state.capitalize() for state in _HOURS}
    columns = _under("GPU-hours", hours, table.columns)
    return replace(table, columns=_under(f"Cost ({report.currency})", _COSTS, columns))


def _under(group: str, titles: dict[str, str], columns: Sequence[Column]) -> tuple[Column, ...]:
    members = [
        replace(column, title=title, group=group)
        for key, title in titles.items()
        for column in columns
        if column.key == key
    ]
    if len(members) < 2:
        return tuple(columns)
    first = next(index for index, column in enumerate(columns) if column.key in titles)
    return (*columns[:first], *members, *(column for column in columns[first:] if column.key not in titles))


def _laid_out(table: Table, layout: _Layout) -> Table:
    rows = list(map(layout.shown, table.rows))
    alike = [key for key in _PLACES if len({row.get(key) for row in rows}) == 1]
    kept = (each for each in table.columns if each.key not in (*layout.left_out, *alike))
    columns = (*sorted(kept, key=lambda each: each.key != layout.name), *layout.added)
    return replace(table, columns=columns, rows=rows)


def _has_hours(row: Row) -> bool:
    return any(row[f"{state}_gpu_hours"] is not None for state in _HOURS)


def _energy_note(total: Row, report: Report) -> str:
    held, whole = total.get("energy_kwh"), report.totals["energy_kwh"]
    if held is None or whole is None or held >= whole * 0.9999:
        return ""
    headline = cell_text(whole, Kind.AMOUNT, decimals(Kind.AMOUNT, [whole]))
    return (
        f"This energy is that of allocated time. The fleet's {headline} kWh also has what GPUs drew while "
        "they were free, which belongs to nobody."
    )
