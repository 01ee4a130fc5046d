"""The usage file: a day's tables as JSON lines. Columns may be added, and never renamed or removed."""

import datetime
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints

import msgspec

from gputally.archive.layout import Day
from gputally.common.errors import Failure, reason
from gputally.common.export_journal import FORMAT, newer_format
from gputally.reports.tally import all_unmeasured, free_of, split_allocated
from gputally.usage.tables import (
    TABLES,
    USAGE_FOLDER,
    DayUsage,
    FleetHours,
    GpuRow,
    Hours,
    Slice,
    archived_columns,
)

STEP = 900.0  # of the timeline
MAX_USAGE_BYTES = 128 << 20


_Amount = Annotated[float, msgspec.Meta(ge=0)]
_HEAD = ("format", "day", "timezone", "site", "source")
_DTYPES = {
    str: "string",
    int: "int64",
    float: "float64",
    datetime.date: "date32",
    datetime.datetime: "timestamp[ms, tz=UTC]",
}


class Damaged(Failure):
    """A usage file cannot be read. The fix depends on the command, so the caller gives it."""


class _Version(msgspec.Struct):
    format: int


class FileHead(_Version):
    """What the first row of each file says about it. In the details, every row starts so."""

    day: datetime.date
    timezone: str
    site: str
    file_rows: int  # so that a file cut at the end of a line does not pass for a smaller day


class _FirstRow(_Version):
    """What holds for the whole day. Only `_HEAD` is repeated on the other rows.

    It does not extend `FileHead`, since the columns keep their released order.
    """

    day: datetime.date
    timezone: str
    site: str
    source: str
    file_rows: int
    warnings: str = ""
    expected_gpu_hours: _Amount | None = None
    # These are JSON text, so that files with different hosts and sources load as one table.
    missing_gpu_hours: str = "{}"
    sources: str = "{}"
    host_labels: str = "{}"
    unlisted_gpus: str = "[]"


class AnyRow(msgspec.Struct, gc=False):
    table: str


class _TimelineRow(msgspec.Struct, gc=False):
    """Means over the covered seconds."""

    timestamp: Annotated[datetime.datetime, msgspec.Meta(tz=True)]
    seconds: Annotated[float, msgspec.Meta(gt=0, le=2 * 86400)]
    covered_seconds: _Amount
    gpu_count: float | None
    allocated_gpus: float | None
    used_gpus: float | None
    unmeasured_gpus: float | None
    dormant_gpus: float | None = None


_TABLES = {name: table.row for name, table in TABLES.items() if table.folder == USAGE_FOLDER}
_AMOUNTS = msgspec.json.Decoder(dict[str, _Amount])


def card_types(*parts: dict[str, Any]) -> dict[str, str]:
    """Each column's type in the dataset card, from its type in Python."""
    return {name: _DTYPES[next(iter(get_args(kind)), kind)] for part in parts for name, kind in part.items()}


# Every column of the file. A row has only those of its own table.
COLUMNS = card_types(
    get_type_hints(_FirstRow),
    get_type_hints(AnyRow),
    *map(archived_columns, _TABLES.values()),
    {"idle_gpu_hours": float, "free_gpu_hours": float},
    get_type_hints(_TimelineRow),
)


def encode_usage(usage: DayUsage) -> bytes:
    tables = list(_rows(usage))
    first = _FirstRow(
        format=FORMAT,
        day=usage.day,
        timezone=usage.timezone,
        site=usage.site,
        source=usage.source,
        file_rows=len(tables),
        warnings="\n".join(usage.warnings),
        expected_gpu_hours=usage.expected_gpu_hours,
        missing_gpu_hours=msgspec.json.encode(usage.missing_gpu_hours, order="sorted").decode(),
        sources=msgspec.json.encode(usage.sources, order="sorted").decode(),
        host_labels=msgspec.json.encode(usage.host_labels, order="sorted").decode(),
        unlisted_gpus=msgspec.json.encode([_archived(row) for row in usage.unlisted_gpus]).decode(),
    )
    head = {name: getattr(first, name) for name in _HEAD} | {"cluster": ""}
    rows = [head | {"table": table} | fields for table, fields in tables]
    rows[0] |= msgspec.structs.asdict(first)
    # It writes null for what is not finite, and needs the hook for numpy's numbers.
    return msgspec.json.Encoder(enc_hook=float).encode_lines(rows)


def read_usage(path: Path, day: Day) -> DayUsage:
    """Read a usage file. Raises Damaged, or Failure for a newer format."""
    with lines_of(path, day.usage) as lines:
        return _decode(lines, day)


@contextmanager
def lines_of(path: Path, name: str) -> Iterator[list[bytes]]:
    """Yield a file's lines, if we know its format. Whatever fails in reading them becomes Damaged."""
    try:
        with path.open("rb") as file:
            if path.stat().st_size > MAX_USAGE_BYTES:
                raise ValueError(f"it is over the limit of {MAX_USAGE_BYTES >> 20} MiB")
            lines = [line for line in file if not line.isspace()]
        if not lines:
            raise ValueError("it is empty")
        if (version := msgspec.json.decode(lines[0], type=_Version).format) > FORMAT:
            raise newer_format(path, version)
        yield lines
    except (OSError, ValueError, RecursionError) as error:
        raise Damaged(f"{name} is damaged ({reason(error)[:200]})") from None


def decode_tables(lines: list[bytes], day: Day, kinds: Mapping[str, Any]) -> dict[str, Any]:
    """The rows of each table that a file has, given their types. Raises ValueError if it is not that day."""
    head = msgspec.json.decode(lines[0], type=FileHead)
    if head.file_rows != len(lines):
        raise ValueError(f"it has {len(lines)} of its {head.file_rows} rows")
    if Day(head.day, head.site) != day:
        raise ValueError("its rows are of another day or site")
    decoders = {table: msgspec.json.Decoder(kind) for table, kind in kinds.items()}
    table_of, tables = msgspec.json.Decoder(AnyRow).decode, defaultdict(list)
    for line in lines:
        if (table := table_of(line).table) in decoders:  # a later release may have more
            tables[table].append(decoders[table].decode(line))
    return tables


def observed_hours(usage: DayUsage) -> float:
    return sum(row.observed_gpu_hours or 0 for row in usage.totals)


def _rows(usage: DayUsage) -> Iterator[tuple[str, dict[str, Any]]]:
    for table in _TABLES:
        for row in getattr(usage, table):
            yield table, _archived(row) | _remainders(row)
    uncovered = Slice(start=usage.start, seconds=usage.end - usage.start, covered_seconds=0)
    for piece in usage.timeline or [uncovered]:
        amounts = (
            piece.observed_gpu_seconds,
            piece.allocated_gpu_seconds,
            piece.used_gpu_seconds,
            piece.unmeasured_gpu_seconds,
            piece.dormant_gpu_seconds,
        )
        covered = piece.covered_seconds
        means = [amount / covered if amount is not None and covered else None for amount in amounts]
        start = datetime.datetime.fromtimestamp(piece.start, datetime.UTC)
        yield "timeline", msgspec.structs.asdict(_TimelineRow(start, piece.seconds, covered, *means))


def _archived(row: Hours) -> dict[str, Any]:
    return {name: getattr(row, name) for name in archived_columns(type(row))}


def _remainders(row: Hours) -> dict[str, float | None]:
    """Idle and free hours, stored for people who read the rows directly. Reports work them out again."""
    hours = row.allocated_gpu_hours, row.used_gpu_hours, row.unmeasured_gpu_hours
    remainders = {"idle_gpu_hours": None if all_unmeasured(*hours) else split_allocated(*hours)[0]}
    if isinstance(row, FleetHours):
        remainders["free_gpu_hours"] = free_of(row.observed_gpu_hours, row.allocated_gpu_hours)
    return remainders


def _decode(lines: list[bytes], day: Day) -> DayUsage:
    first = msgspec.json.decode(lines[0], type=_FirstRow)
    tables = decode_tables(lines, day, _TABLES | {"timeline": _TimelineRow})
    timeline = [_slice(row) for row in tables.pop("timeline", ())]
    if not timeline:
        raise ValueError("it has no timeline")
    return DayUsage(
        day=first.day,
        timezone=first.timezone,
        site=first.site,
        source=first.source,
        sources=_AMOUNTS.decode(first.sources),
        expected_gpu_hours=first.expected_gpu_hours,
        missing_gpu_hours=_AMOUNTS.decode(first.missing_gpu_hours),
        host_labels=msgspec.json.decode(first.host_labels, type=dict[str, dict[str, dict[str, str]]]),
        unlisted_gpus=msgspec.json.decode(first.unlisted_gpus, type=list[GpuRow]),
        start=timeline[0].start,
        end=timeline[-1].start + timeline[-1].seconds,
        timeline=timeline,
        warnings=first.warnings.splitlines(),
        **tables,
    )


def _slice(row: _TimelineRow) -> Slice:
    def amount(mean: float | None) -> float | None:
        return None if mean is None else mean * row.covered_seconds

    return Slice(
        start=row.timestamp.timestamp(),
        seconds=row.seconds,
        covered_seconds=row.covered_seconds,
        observed_gpu_seconds=amount(row.gpu_count),
        allocated_gpu_seconds=amount(row.allocated_gpus),
        used_gpu_seconds=amount(row.used_gpus),
        unmeasured_gpu_seconds=amount(row.unmeasured_gpus),
        dormant_gpu_seconds=amount(row.dormant_gpus),
    )
