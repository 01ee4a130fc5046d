"""From days of usage to a bill, with the hours that it cannot charge to a team stated beside it."""

import datetime
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal

from gputally.common.errors import UsageFailure
from gputally.common.text import listed
from gputally.config.report import ReportConfig
from gputally.query.period import Period
from gputally.reports.accounts import Accounts
from gputally.reports.attribution import Attribution
from gputally.reports.bill.charges import Charges
from gputally.reports.bill.model import Bill
from gputally.reports.bill.money import Currency, quantity_of
from gputally.reports.build import FLEET_DOUBTS, EmptyPeriod, at_most
from gputally.reports.coverage import Coverage
from gputally.reports.day_warnings import DayWarnings
from gputally.reports.narrow import EVERYONE, Scope, narrowed
from gputally.reports.wording import LEAST_HOURS_SHOWN, day_ranges, notice_of
from gputally.usage.tables import DayUsage


class NoPrices(UsageFailure):
    def __init__(self) -> None:
        super().__init__(
            "A bill needs prices, and there are none",
            "set report.prices, such as {H100: 2.50, default: 1.00}, or report.rates",
        )


class BillMaker:
    """Adds days up into a bill. They may come in any order, one for each site."""

    def __init__(
        self, period: Period, config: ReportConfig, scope: Scope = EVERYONE, accounts: Accounts | None = None
    ) -> None:
        self._period, self._config, self._scope = period, config, scope
        self._attribution = Attribution(config, accounts)
        self._charges = Charges(scope, config.electricity_price)
        self._coverage = Coverage()
        self._observed: defaultdict[datetime.date, float] = defaultdict(float)  # for the days with data
        self._sites: set[str] = set()
        self._places: set[str] = set()
        self._warnings = DayWarnings()
        self._teamless: defaultdict[str, float] = defaultdict(float)  # by owner
        self._unpriced = self._unmetered = self._unassigned = 0.0

    def add(self, day: DayUsage) -> None:
        self._warnings.add(day)
        self._coverage.add(day)
        if not day.totals:
            return
        self._sites.add(day.site)
        self._observed[day.day] += sum(row.observed_gpu_hours or 0.0 for row in day.totals)
        self._places.update(name for row in day.totals for name in (row.cluster, row.gpu_model))
        self._unassigned += sum(
            row.observed_gpu_hours or 0.0 for row in day.totals if row.allocated_gpu_hours is None
        )
        day = self._attribution.of(day)
        self._charges.add(day)
        if self._scope:
            day = narrowed(day, lambda row: self._scope.holds(row.owner, row.team))
        self._attribution.count(day)
        for row in day.owners:
            hours = row.allocated_gpu_hours or 0.0
            self._unpriced += hours * (row.price is None)
            self._unmetered += hours * (row.energy_kwh is None)
            if row.team is None:
                self._teamless[row.owner] += hours

    def bill(self, further_warnings: Iterable[str] = ()) -> Bill:
        """The bill of the days added so far. Raises EmptyPeriod and NoPrices."""
        config, prices, is_whole = self._config, self._attribution.prices, not self._scope
        if not self._observed:
            raise EmptyPeriod.of(self._period)
        if not prices.in_use and config.electricity_price is None:
            raise NoPrices
        currency = Currency(prices.currency)
        days = dict(self._period.days())
        empty = [day for day in days if day not in self._observed and not self._coverage.had_no_gpus(day)]
        missing = sum(
            max(0.0, self._coverage.expected(day, part.seconds / 3600) - self._observed.get(day, 0.0))
            for day, part in days.items()
        )
        expected = missing + sum(self._observed.values())
        free_cost = self._charges.free_cost(currency) if not config.spread_free_cost else Decimal()
        return Bill(
            period=self._period,
            currency=currency,
            scope=self._scope,
            notice=notice_of(config.notice, self._places),
            lines=self._charges.lines(currency, spread=config.spread_free_cost),
            sites=frozenset(self._sites),
            empty_days=empty,
            warnings=at_most([*further_warnings, *self._own_warnings(empty)]),
            missing_share=round(missing / expected, 6) if expected else 0.0,
            missing_gpu_hours=quantity_of(missing) if is_whole else None,
            unpriced_gpu_hours=quantity_of(self._unpriced),
            no_team_gpu_hours=quantity_of(sum(self._teamless.values())),
            unbilled_free_cost=currency.rounded(free_cost) if is_whole else None,
        )

    def _own_warnings(self, empty: list[datetime.date]) -> Iterator[str]:
        if empty:
            yield f"There is no GPU data for {day_ranges(empty)}, so the bill leaves that time out."
        yield from self._attribution.prices.warnings()
        if (teamless := sum(self._teamless.values())) >= LEAST_HOURS_SHOWN:
            owners = [owner for owner, _ in Counter(self._teamless).most_common()]
            yield (
                f"{teamless:,.2f} allocated GPU-hours have no team: those of {listed(owners, 3)}. "
                "Give them one with report.teams, report.team_label or report.slurm_jobs."
            )
        if self._config.electricity_price is not None and self._unmetered >= LEAST_HOURS_SHOWN:
            yield (
                f"{self._unmetered:,.2f} allocated GPU-hours have no reading of power of their own, so "
                "their owners pay no electricity for them. Whatever their cards drew counts as that of "
                "free time."
            )
        if not self._scope:
            yield from (*self._data_warnings(), *self._attribution.warnings())
        elif any(self._data_warnings()):
            yield FLEET_DOUBTS

    def _data_warnings(self) -> Iterator[str]:
        yield from self._coverage.warnings()
        if self._unassigned >= LEAST_HOURS_SHOWN:
            yield f"{self._unassigned:,.2f} observed GPU-hours are on no line, as no source names holders."
        yield from self._warnings
