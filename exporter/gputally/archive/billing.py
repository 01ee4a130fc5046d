"""A whole bill, live or from the archive: beside its previous period, its budgets and its closed months."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Protocol

from gputally.archive.closed_bills import ClosedBills, Owed
from gputally.config import Config
from gputally.query.period import Period
from gputally.query.progress import shown_by_day
from gputally.reports import build
from gputally.reports.accounts import Accounts
from gputally.reports.bill.build import BillMaker, NoPrices
from gputally.reports.bill.calendar import exact_months, period_before
from gputally.reports.bill.model import Bill, by_team
from gputally.reports.narrow import EVERYONE, Scope
from gputally.reports.table import Table
from gputally.reports.timeline import DAY
from gputally.reports.wording import day_ranges
from gputally.usage import measure
from gputally.usage.tables import DayUsage


class Days(Protocol):
    def days(self) -> Iterable[DayUsage]: ...

    def warnings(self) -> Iterable[str]:
        """The warnings, which are known only once the days have been read."""


def make_bill(
    config: Config,
    period: Period,
    read: Callable[[Period], Days],
    *,
    planned: Period | None = None,
    scope: Scope = EVERYONE,
    compare: bool = True,
    closing: bool = False,
) -> Bill:
    """Make a period's bill from the days that `read` gives. Raises Failure if there is no data.

    `planned` is the whole of a period that is under way. `compare` checks the bill against the closed months,
    which makes sense only for the series that the export reads. `closing` says that this bill will replace
    its month's closed one, so a difference between them is no warning.
    """
    planned, accounts, reader = planned or period, Accounts(config.report.slurm_jobs), read(period)
    maker, savings = BillMaker(period, config.report, scope, accounts), None
    days = shown_by_day(reader.days(), period)
    if scope:
        savings = _savings(config, period, scope, accounts, _passed_through(maker, days))
    else:
        for day in days:
            maker.add(day)
    bill = maker.bill(reader.warnings())
    # Each site closes its own days, so several together have no closed bill.
    site = next(iter(bill.sites)) or config.archive.site
    closed = ClosedBills(config.archive.directory, site, bill) if compare and len(bill.sites) == 1 else None
    before = period_before(planned)
    previous = _as_closed(closed, before)
    if previous is None and (earlier := _bill_of(config, before, read, scope, accounts)):
        previous = Owed(earlier.amounts(), earlier.empty_days) if earlier.currency == bill.currency else None
    lacked = previous.empty_days if previous else []
    doubts = [f"The previous amounts leave out {day_ranges(lacked)}, with no data."] if lacked else []
    bill = replace(
        bill,
        warnings=[*(closed.warnings() if closed and not closing else ()), *bill.warnings, *doubts],
        under_way=planned if period.end < planned.end else None,
        budgets=_budgets(config, bill, planned),
        previous_period=before,
        previous_amounts=previous.amounts if previous else None,
        previous_empty_days=lacked,
        savings=savings,
    )
    if scope and not _knows_the_scope(config, bill):
        raise build.NoSuchHolder(scope, period, "bill", config.report)
    return bill


def _passed_through(maker: BillMaker, days: Iterable[DayUsage]) -> Iterator[DayUsage]:
    for day in days:
        maker.add(day)
        yield day


def _savings(
    config: Config, period: Period, scope: Scope, accounts: Accounts, days: Iterable[DayUsage]
) -> Table | None:
    """The table of savings from the report on the same team or owner."""
    try:
        report = build.build_report(days, period, DAY, config.report, scope=scope, accounts=accounts)
    except build.NoSuchHolder:  # the bill knows more names, and refuses the rest itself
        return None
    return report.table("savings").only("owner", "workload", "kind", "advice", "gpu_hours", "saving")


def _as_closed(closed: ClosedBills | None, period: Period) -> Owed | None:
    """What a period's closed bills came to. None unless it is whole months, and all of them are closed."""
    months = [closed.owed(month) for month in exact_months(period)] if closed else []
    known = list(filter(None, months))
    if not known or known != months:
        return None
    amounts = by_team(pair for month in known for pair in month.amounts.items())
    return Owed(amounts, [day for month in known for day in month.empty_days])


def _bill_of(
    config: Config, period: Period, read: Callable[[Period], Days], scope: Scope, accounts: Accounts
) -> Bill | None:
    maker = BillMaker(period, config.report, scope, accounts)
    with suppress(build.EmptyPeriod, measure.NoData, NoPrices):
        for day in shown_by_day(read(period).days(), period, "Reading the previous period"):
            maker.add(day)
        return maker.bill()
    return None


def _budgets(config: Config, bill: Bill, planned: Period) -> dict[str, Decimal]:
    """Each team's budget for the period. There is none for part of a month, or for one owner."""
    months = len(exact_months(planned))
    return {
        team: bill.currency.rounded(Decimal(repr(budget)) * months)
        for team, budget in config.report.budgets.items()
        if months and bill.scope.owner is None and bill.scope.holds("", team)
    }


def _knows_the_scope(config: Config, bill: Bill) -> bool:
    """Whether the team or owner held a GPU in this period or the one before, or is a configured team."""
    scope, report = bill.scope, config.report
    is_configured = scope.owner is None and scope.team in {*report.teams, *report.budgets}
    return bool(is_configured or bill.lines or bill.unpriced_gpu_hours or bill.previous_amounts)
