"""One team's or one owner's part of a day, with nothing of anyone else's in it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gputally.common.text import printable, shortened
from gputally.config.report import ReportConfig
from gputally.reports.accounts import Accounts
from gputally.reports.regroup import owners_of, with_sums, workloads_of
from gputally.reports.teams import NO_TEAM, Teams
from gputally.usage.grid import grouped
from gputally.usage.tables import DayUsage, Slice, TotalRow, WorkloadRow


class Scope(NamedTuple):
    """Whom a report is narrowed to. With both, it is that owner's part of that team."""

    team: str | None = None
    owner: str | None = None

    def __bool__(self) -> bool:
        return self.team is not None or self.owner is not None

    def __str__(self) -> str:
        return ", ".join(f"{kind} {name}" for kind, name in self._asdict().items() if name is not None)

    def in_title(self) -> str:
        """` of team a`, or nothing for everyone."""
        return f" of {shortened(printable(str(self)), 120)}" if self else ""

    def holds(self, owner: str, team: str | None) -> bool:
        return self.owner in (None, owner) and self.team in (None, team or NO_TEAM)

    def picker(self, config: ReportConfig) -> Callable[[WorkloadRow], bool]:
        """A test of whether a workload is theirs, for rows that have not been given a team yet."""
        accounts, teams = Accounts(config.slurm_jobs), Teams(config)

        def is_theirs(row: WorkloadRow) -> bool:
            row = accounts.looked_up(row)
            return self.holds(row.owner, teams.place(row))

        return is_theirs


EVERYONE = Scope()


def narrowed(day: DayUsage, keep: Callable[[WorkloadRow], bool]) -> DayUsage:
    """The part of an attributed day that the kept workloads make up.

    It is built anew from those workloads, so that a table or column added later cannot leak another's data.
    Each of the fleet's totals keeps a row, of 0 hours if need be, to carry its price.
    """
    workloads = list(filter(keep, workloads_of(day)))
    by_price = grouped(workloads, lambda row: (row.fleet, row.price))
    totals = [_part_of(row, by_price.get((row.fleet, row.price), [])) for row in day.totals]
    return DayUsage(
        day=day.day,
        timezone=day.timezone,
        start=day.start,
        end=day.end,
        source=day.source,
        site=day.site,
        sources=dict.fromkeys(day.sources, 0.0),
        totals=totals,
        owners=owners_of(workloads),
        host_labels=day.host_labels,
        workloads=workloads,
        timeline=day.followed or [_whole_day(day, totals)],
    )


def _part_of(whole: TotalRow, rows: Sequence[WorkloadRow]) -> TotalRow:
    part = TotalRow(cluster=whole.cluster, gpu_model=whole.gpu_model, price=whole.price)
    if rows:
        return with_sums(part, rows)
    if whole.allocated_gpu_hours is not None:
        part.allocated_gpu_hours = part.used_gpu_hours = part.unmeasured_gpu_hours = 0.0
        part.dormant_gpu_hours = None if whole.dormant_gpu_hours is None else 0.0
    return part


def _whole_day(day: DayUsage, totals: Sequence[TotalRow]) -> Slice:
    covered = sum(piece.covered_seconds for piece in day.timeline)
    piece = Slice(start=day.start, seconds=day.end - day.start, covered_seconds=covered)
    hours = with_sums(TotalRow(), totals)
    for state in ("allocated", "used", "unmeasured", "dormant"):
        if (amount := getattr(hours, f"{state}_gpu_hours")) is not None:
            setattr(piece, f"{state}_gpu_seconds", amount * 3600)
    return piece
