"""A day's rows added up in other groups, or cut into parts."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import msgspec

from gputally.common.known import known_sum
from gputally.reports.tally import split_allocated
from gputally.usage.grid import grouped
from gputally.usage.tables import DayUsage, Hours, OwnerRow, WorkloadRow, summed_columns

AnyHours = TypeVar("AnyHours", bound=Hours)

_OF_AN_OWNER = ("cluster", "gpu_model", "owner_kind", "owner", "team", "price")


def workloads_of(day: DayUsage) -> list[WorkloadRow]:
    """A day's workloads. If it was archived without them, each owner is one workload with no name."""
    return day.workloads or [
        WorkloadRow(workload="", host="", **msgspec.structs.asdict(row)) for row in day.owners
    ]


def owners_of(workloads: Iterable[WorkloadRow]) -> list[OwnerRow]:
    """Add workloads up by owner. An owner has a row for each of its teams and prices."""
    groups = grouped(workloads, lambda row: tuple(getattr(row, name) for name in _OF_AN_OWNER))
    return [
        with_sums(OwnerRow(**dict(zip(_OF_AN_OWNER, key, strict=True))), rows) for key, rows in groups.items()
    ]


def with_sums(row: AnyHours, parts: Sequence[Hours]) -> AnyHours:
    for column in summed_columns(OwnerRow):
        setattr(row, column, known_sum([getattr(part, column) for part in parts]))
    # A part with no reading of use must not turn idle beside one that has.
    splits = (
        split_allocated(part.allocated_gpu_hours, part.used_gpu_hours, part.unmeasured_gpu_hours)
        for part in parts
    )
    row.unmeasured_gpu_hours = known_sum([unmeasured for _, unmeasured in splits])
    return row


def scaled(row: AnyHours, share: float) -> AnyHours:
    sums = ((name, getattr(row, name)) for name in summed_columns(type(row)))
    return msgspec.structs.replace(row, **{name: whole * share for name, whole in sums if whole})
