"""One team's or one owner's part of a day, with nothing of anyone else's in it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec

from gputally.reports.tally import split_allocated
from gputally.reports.teams import NO_TEAM
from gputally.usage.tables import DayUsage, Hours, OwnerRow, Slice, TotalRow, WorkloadRow, summed_columns

AnyHours = TypeVar("AnyHours", bound=Hours)


class Scope(NamedTuple):
    """Whom a report is narrowed to. With both, it is that owner's part of that team."""

    team: str | None = None
    owner: str | None = None

    def __bool__(self) -> bool:
        return self.team is not None or self.owner is not None

    def __str__(self) -> str:
        return ", ".join(f"{kind} {name}" for kind, name in self._asdict().items() if name is not None)

    def holds(self, owner: str, team: str | None) -> bool:
        return self.owner in (None, owner) and self.team in (None, team or NO_TEAM)


EVERYONE = Scope()


def workloads_of(day: DayUsage) -> list[WorkloadRow]:
    """On a day that was archived without them, each owner is one workload with no name."""
    return day.workloads or [
        WorkloadRow(workload="", host="", **msgspec.structs.asdict(row)) for row in day.owners
    ]


def narrowed(day: DayUsage, keep: Callable[[WorkloadRow], bool]) -> DayUsage:
    """Made from the kept workloads alone, so that a table or column that is added later cannot leak.

    Each of the fleet's totals stays as a row, of 0 hours where they held none of it, to carry its price.
    """
    workloads = list(filter(keep, workloads_of(day)))
    by_owner, by_model = defaultdict[Any, list[WorkloadRow]](list), defaultdict[Any, list[WorkloadRow]](list)
    for row in workloads:
        by_owner[row.cluster, row.gpu_model, row.owner_kind, row.owner].append(row)
        by_model[row.cluster, row.gpu_model].append(row)
    owners = [
        _with_sums(OwnerRow(cluster=cluster, gpu_model=gpu_model, owner_kind=kind, owner=owner), rows)
        for (cluster, gpu_model, kind, owner), rows in by_owner.items()
    ]
    totals = [_part_of(whole, by_model[whole.cluster, whole.gpu_model]) for whole in day.totals]
    return DayUsage(
        day=day.day,
        timezone=day.timezone,
        start=day.start,
        end=day.end,
        source=day.source,
        site=day.site,
        sources=dict.fromkeys(day.sources, 0.0),
        totals=totals,
        owners=owners,
        workloads=workloads,
        timeline=[_whole_day(day, totals)],
    )


def _part_of(whole: TotalRow, rows: Sequence[WorkloadRow]) -> TotalRow:
    part = TotalRow(
        cluster=whole.cluster,
        gpu_model=whole.gpu_model,
        price_per_hour=whole.price_per_hour,
        currency=whole.currency,
    )
    if rows:
        return _with_sums(part, rows)
    if whole.allocated_gpu_hours is not None:
        part.allocated_gpu_hours = part.used_gpu_hours = part.unmeasured_gpu_hours = 0.0
        part.dormant_gpu_hours = None if whole.dormant_gpu_hours is None else 0.0
    return part


def _with_sums(row: AnyHours, parts: Sequence[Hours]) -> AnyHours:
    for column in summed_columns(OwnerRow):
        setattr(row, column, _known_sum([getattr(part, column) for part in parts]))
    # A part with no reading of use must not turn idle beside one that has.
    splits = (
        split_allocated(part.allocated_gpu_hours, part.used_gpu_hours, part.unmeasured_gpu_hours)
        for part in parts
    )
    row.unmeasured_gpu_hours = _known_sum([unmeasured for _, unmeasured in splits])
    return row


def _known_sum(amounts: Sequence[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def _whole_day(day: DayUsage, totals: Sequence[TotalRow]) -> Slice:
    covered = sum(piece.covered_seconds for piece in day.timeline)
    piece = Slice(start=day.start, seconds=day.end - day.start, covered_seconds=covered)
    hours = _with_sums(TotalRow(), totals)
    for state in ("allocated", "used", "unmeasured"):
        if (amount := getattr(hours, f"{state}_gpu_hours")) is not None:
            setattr(piece, f"{state}_gpu_seconds", amount * 3600)
    return piece
