"""The usage file: a day's tables as JSON lines. Columns may be added, and never renamed or removed."""

import datetime
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from gputally.archive.layout import Day
from gputally.errors import reason
from gputally.export_journal import FORMAT, newer_format
from gputally.reports.tally import free_of, split_allocated
from gputally.usage.tables import DayUsage, GpuRow, Hours, ModelRow, OwnerRow, Slice, TotalRow

STEP = 900.0  # of the timeline
MAX_USAGE_BYTES = 128 << 20

# Each with its type in the dataset card. A row holds those of its own table.
COLUMNS = {
    "format": "int64",
    "day": "date32",
    **dict.fromkeys(("timezone", "site", "source", "cluster", "table", "gpu_model"), "string"),
    **dict.fromkeys(("owner_kind", "owner", "host", "gpu", "uuid", "pool", "engine", "model"), "string"),
    **{
        f"{part}_gpu_hours": "float64"
        for part in ("observed", "allocated", "used", "idle", "unmeasured", "free")
    },
    **dict.fromkeys(("energy_kwh", "gpus_seen", "prompt_tokens", "generated_tokens"), "float64"),
    "timestamp": "timestamp[ms, tz=UTC]",
    **dict.fromkeys(("seconds", "covered_seconds"), "float64"),
    **dict.fromkeys(("gpu_count", "allocated_gpus", "used_gpus", "unmeasured_gpus"), "float64"),
    "file_rows": "int64",
    "warnings": "string",
}


class Damaged(Exception):
    """The text says which file, and why."""


class _Version(msgspec.Struct):
    format: int


class _FirstRow(msgspec.Struct):
    day: datetime.date
    timezone: str
    site: str
    source: str
    file_rows: int  # so that a file cut at the end of a line does not pass for a smaller day
    warnings: str = ""


class _AnyRow(msgspec.Struct, gc=False):
    table: Literal["totals", "owners", "gpus", "models", "timeline"]


class _TimelineRow(msgspec.Struct, gc=False):
    """Means over the covered seconds."""

    timestamp: Annotated[datetime.datetime, msgspec.Meta(tz=True)]
    seconds: Annotated[float, msgspec.Meta(gt=0, le=2 * 86400)]
    covered_seconds: Annotated[float, msgspec.Meta(ge=0)]
    gpu_count: float | None
    allocated_gpus: float | None
    used_gpus: float | None
    unmeasured_gpus: float | None


_TABLES: dict[str, type] = {"totals": TotalRow, "owners": OwnerRow, "gpus": GpuRow, "models": ModelRow}
_DECODERS: dict[str, msgspec.json.Decoder[Any]] = {
    table: msgspec.json.Decoder(kind) for table, kind in (_TABLES | {"timeline": _TimelineRow}).items()
}


def encode_usage(usage: DayUsage) -> bytes:
    head = {"format": FORMAT, "day": usage.day, "timezone": usage.timezone, "site": usage.site}
    head |= {"source": usage.source, "cluster": ""}
    rows = [head | {"table": table} | fields for table, fields in _rows(usage)]
    rows[0] |= {"file_rows": len(rows), "warnings": "\n".join(usage.warnings)}
    return msgspec.json.Encoder().encode_lines(rows)  # which writes null for what is not finite


def read_usage(path: Path, day: Day) -> DayUsage:
    """Raises Damaged, or Failure for a newer format."""
    try:
        with path.open("rb") as file:
            if path.stat().st_size > MAX_USAGE_BYTES:
                raise ValueError(f"it is over the limit of {MAX_USAGE_BYTES >> 20} MiB")
            return _decode([line for line in file if not line.isspace()], path, day)
    except (OSError, ValueError, RecursionError) as error:
        raise Damaged(f"{day.usage} is damaged ({reason(error)[:200]})") from None


def observed_hours(usage: DayUsage) -> float:
    return sum(row.observed_gpu_hours or 0 for row in usage.totals)


def same_gpus(one: DayUsage, other: DayUsage) -> bool:
    """Whether two sites' days describe the same cards, as they do after a site is renamed."""
    uuids = [{row.uuid for row in usage.gpus} for usage in (one, other)]
    return uuids[0] == uuids[1] and bool(uuids[0]) and "" not in uuids[0]


def _rows(usage: DayUsage) -> Iterator[tuple[str, dict[str, Any]]]:
    for table in _TABLES:
        for row in getattr(usage, table):
            fields = {name: value for name, value in msgspec.structs.asdict(row).items() if name in COLUMNS}
            yield table, fields | _remainders(row)
    for piece in usage.timeline or [
        Slice(start=usage.start, seconds=usage.end - usage.start, covered_seconds=0)
    ]:
        amounts = (
            piece.observed_gpu_seconds,
            piece.allocated_gpu_seconds,
            piece.used_gpu_seconds,
            piece.unmeasured_gpu_seconds,
        )
        covered = piece.covered_seconds
        means = [amount / covered if amount is not None and covered else None for amount in amounts]
        start = datetime.datetime.fromtimestamp(piece.start, datetime.UTC)
        yield "timeline", msgspec.structs.asdict(_TimelineRow(start, piece.seconds, covered, *means))


def _remainders(row: Hours) -> dict[str, float | None]:
    """For those who read the rows themselves. Reports work these out again."""
    idle, _ = split_allocated(row.allocated_gpu_hours, row.used_gpu_hours, row.unmeasured_gpu_hours)
    remainders = {"idle_gpu_hours": idle}
    if isinstance(row, TotalRow | GpuRow):
        remainders["free_gpu_hours"] = free_of(row.observed_gpu_hours, row.allocated_gpu_hours)
    return remainders


def _decode(lines: list[bytes], path: Path, day: Day) -> DayUsage:
    if not lines:
        raise ValueError("it is empty")
    if (version := msgspec.json.decode(lines[0], type=_Version).format) > FORMAT:
        raise newer_format(path, version)
    first = msgspec.json.decode(lines[0], type=_FirstRow)
    if first.file_rows != len(lines):
        raise ValueError(f"it has {len(lines)} of its {first.file_rows} rows")
    if Day(first.day, first.site) != day:
        raise ValueError("its rows are of another day or site")
    tables: dict[str, Any] = {table: [] for table in _DECODERS}
    table_of = msgspec.json.Decoder(_AnyRow).decode
    for line in lines:
        table = table_of(line).table
        tables[table].append(_DECODERS[table].decode(line))
    timeline = [_slice(row) for row in tables.pop("timeline")]
    if not timeline:
        raise ValueError("it has no timeline")
    return DayUsage(
        day=first.day,
        timezone=first.timezone,
        site=first.site,
        source=first.source,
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
    )
