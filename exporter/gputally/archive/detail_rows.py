"""The details: a day's tables that are kept beside usage/, as one file of JSON lines in each folder."""

import datetime
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_type_hints

import msgspec

from gputally.archive.layout import DETAILS, Day
from gputally.archive.usage_rows import (
    AnyRow,
    Damaged,
    FileHead,
    card_types,
    decode_tables,
    lines_of,
    read_usage,
)
from gputally.common.export_journal import FORMAT
from gputally.common.text import listed
from gputally.reports.wording import day_ranges
from gputally.usage.tables import TABLES, DayUsage, archived_columns


def detail_columns(folder: str) -> dict[str, str]:
    """The columns of a folder's rows, each with its type in the dataset card."""
    own = map(archived_columns, _tables_in(folder).values())
    return card_types(get_type_hints(FileHead), get_type_hints(AnyRow), *own)


def encode_details(usage: DayUsage, folder: str) -> bytes:
    rows = [
        {"table": table} | {name: getattr(row, name) for name in archived_columns(kind)}
        for table, kind in _tables_in(folder).items()
        for row in getattr(usage, table)
    ]
    head = msgspec.structs.asdict(FileHead(FORMAT, usage.day, usage.timezone, usage.site, len(rows)))
    # The hook is for numpy's numbers.
    return msgspec.json.Encoder(enc_hook=float).encode_lines(head | row for row in rows)


def without_details(usage: DayUsage) -> DayUsage:
    return msgspec.structs.replace(usage, **{table: [] for folder in DETAILS for table in _tables_in(folder)})


def read_day(root: Path, day: Day) -> DayUsage:
    """Read a day with all the details that it has. Raises Damaged for any of its files."""
    usage = read_usage(root / day.usage, day)
    for folder in DETAILS:
        usage = _with_details(usage, root, folder)
    return usage


class DetailReader:
    """Adds the details to a report's days. A file that is damaged or missing costs only its own tables."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._damage: list[str] = []
        self._unnamed: set[datetime.date] = set()
        self._any_named = False

    def add_to(self, usage: DayUsage) -> DayUsage:
        for folder in DETAILS:
            try:
                usage = _with_details(usage, self._root, folder)
            except Damaged as damage:
                self._damage.append(damage.cause)
        self._any_named |= bool(usage.workloads)
        if usage.owners and not usage.workloads:
            self._unnamed.add(usage.day)
        return usage

    def warnings(self) -> Iterator[str]:
        if self._damage:
            yield f"{listed(self._damage, 3, longest=300)}: the rest of the day still counts."
        if self._unnamed and self._any_named:
            yield (
                f"The archive names no workloads for {day_ranges(sorted(self._unnamed))}, so each owner's "
                "hours of that time stand under no workload's name."
            )


def _tables_in(folder: str) -> dict[str, Any]:
    return {name: table.row for name, table in TABLES.items() if table.folder == folder}


def _with_details(usage: DayUsage, root: Path, folder: str) -> DayUsage:
    day = Day(usage.day, usage.site)
    path = day.rows_in(folder)
    if not (root / path).exists():
        return usage
    with lines_of(root / path, path) as lines:
        tables = decode_tables(lines, day, _tables_in(folder))
        if "workloads" in tables and not _add_up(tables["workloads"], usage.owners):
            raise ValueError("its workloads do not add up to the day's owners")
    return msgspec.structs.replace(usage, **tables)


def _add_up(*tables: list[Any]) -> bool:
    """Whether two tables have the same hours. An older release may rewrite a day and leave its details."""
    one, other = (sum(row.allocated_gpu_hours or 0.0 for row in rows) for rows in tables)
    return math.isclose(one, other, rel_tol=1e-6, abs_tol=1e-6)
