"""Builds a report from days of usage, one at a time, so that memory does not grow with the period."""

import datetime
import itertools
from collections.abc import Container, Iterable, Iterator

from gputally.common.errors import Failure
from gputally.common.known import known_sum
from gputally.common.text import printable
from gputally.config.report import ReportConfig
from gputally.query.period import Period
from gputally.reports import columns
from gputally.reports.accounts import Accounts
from gputally.reports.attribution import Attribution
from gputally.reports.bill.money import Currency
from gputally.reports.coverage import Coverage, covered
from gputally.reports.day_warnings import DayWarnings
from gputally.reports.fleet import Catalogue, Demand
from gputally.reports.heat_map import HeatMapSums
from gputally.reports.narrow import EVERYONE, Scope, narrowed
from gputally.reports.regroup import workloads_of
from gputally.reports.report import Report
from gputally.reports.savings import Savings
from gputally.reports.serving import Traffic, ratio_warnings
from gputally.reports.sums import Sums
from gputally.reports.table import Column, Row
from gputally.reports.tally import Tally, split_allocated, sum_of, tidy
from gputally.reports.teams import NO_TEAM
from gputally.reports.timeline import Timeline
from gputally.reports.wording import day_ranges, notice_of, period_text
from gputally.reports.workloads import Workloads
from gputally.usage.sources import NAMES
from gputally.usage.tables import DayUsage

MAX_WARNINGS = 50
FLEET_DOUBTS = (
    "The fleet's data for this period has gaps or doubts, which may touch these figures too: the "
    "whole report's warnings name them."
)


class EmptyPeriod(Failure):
    """The whole period is empty."""

    @classmethod
    def of(cls, period: Period) -> "EmptyPeriod":
        return cls(f"There is no GPU data for {period_text(period)}", "name another period")


class NoSuchHolder(Failure):
    """The team or owner that was asked for held nothing. A mistyped name must not pass for a row of zeros."""

    def __init__(self, scope: Scope, period: Period, document: str, config: ReportConfig) -> None:
        fix = f"check the name in the whole {document}, or name another period"
        if scope.team not in (None, NO_TEAM) and not config.has_teams:
            fix = "no teams are configured, so set report.teams, report.team_label or report.slurm_jobs"
        super().__init__(f"No GPU was held by {printable(str(scope))} in {period_text(period)}", fix)


def build_report(
    days: Iterable[DayUsage],
    period: Period,
    step: float,
    config: ReportConfig,
    *,
    warnings: Iterable[str] = (),
    explained: Container[datetime.date] = (),
    scope: Scope = EVERYONE,
    accounts: Accounts | None = None,
) -> Report:
    """Build a report from days in any order, one for each site. Raises EmptyPeriod.

    `warnings` is read after `days`, so it may be lazy. `accounts` saves reading sacct's files again.
    """
    fold = _Fold(period, step, config, scope, accounts)
    for day in days:
        fold.add(day)
    return fold.report(warnings, explained)


class _Fold:
    """The running sums of a report."""

    def __init__(
        self, period: Period, step: float, config: ReportConfig, scope: Scope, accounts: Accounts | None
    ) -> None:
        self._period, self._step, self._config, self._scope = period, step, config, scope
        self._attribution = Attribution(config, accounts)
        self._prices = self._attribution.prices
        self._coverage = Coverage()
        self._timeline = Timeline(period, step)
        self._sums = Sums()
        self._traffic = Traffic()
        self._sources: dict[str, float | None] = {}
        self._warnings = DayWarnings()
        self._catalogue, self._demand, self._heat = Catalogue(), Demand(), HeatMapSums(period)
        self._savings = Savings(period, self._catalogue, config.dormant_after)
        self._workloads = Workloads(period, self._savings.add)
        self._unjudged_hours = 0.0

    def add(self, day: DayUsage) -> None:
        self._warnings.add(day)
        self._coverage.add(day)
        if not day.has_data:
            return
        day = self._attribution.of(day)
        self._catalogue.add(day.totals)
        if self._scope:
            day = narrowed(day, lambda row: self._scope.holds(row.owner, row.team))
        for source, hours in _hours_by_source(day).items():
            self._sources[source] = known_sum((self._sources.get(source), hours))
        self._attribution.count(day)
        for total in day.totals:
            self._demand.add(day.site, total)
        self._timeline.add(day.site, day.timeline)
        self._heat.add(day.site, day.timeline)
        self._add_workloads(day)
        self._traffic.add(day)
        for source, names in columns.FED_BY.items():
            for row in getattr(day, source):
                known = {
                    "site": day.site,
                    "day": day.day,
                    "team": getattr(row, "team", None),
                    "price_per_hour": row.price,
                }
                for name in names:
                    self._sums.add(name, row, known)
        self._sums.keep_to_the_limit()

    def _add_workloads(self, day: DayUsage) -> None:
        self._savings.days_with_data.add(day.day)
        for row in workloads_of(day):
            self._workloads.add(row, day.start)
            if row.dormant_gpu_hours is None:
                hours = row.allocated_gpu_hours, row.used_gpu_hours, row.unmeasured_gpu_hours
                self._unjudged_hours += split_allocated(*hours)[0] or 0.0
        self._workloads.keep_to_the_limit(day.start)

    def report(self, further_warnings: Iterable[str], explained: Container[datetime.date]) -> Report:
        if not self._sources:
            raise EmptyPeriod.of(self._period)
        if self._scope and not self._knows_the_scope():
            raise NoSuchHolder(self._scope, self._period, "report", self._config)
        days = list(self._day_rows())
        totals = self._shaped(self._totals(days), columns.TOTALS)
        self._workloads.finish()
        savings, small_savings = self._savings.finish()
        rows: dict[str, Iterable[Row]] = {
            "days": days,
            "teams": self._team_rows(),
            "gpu_models": self._demand.added_to(self._sums.rows("gpu_models")),
            "savings": savings,
            "workloads": self._workloads.rows(),
            "months": self._month_rows(days),
            "requests": self._traffic.request_rows(),
            "clients": self._traffic.client_rows(),
        }
        tables = {
            name: [self._shaped(row, table.columns) for row in rows.get(name) or self._sums.rows(name)]
            for name, table in columns.TABLES.items()
        }
        warnings = [*further_warnings, *self._own_warnings(days, totals, explained)]
        places = [row[key] for row in tables["gpu_models"] for key in ("cluster", "gpu_model")]
        if self._scope:
            tables["gpu_models"] = [row for row in tables["gpu_models"] if row["allocated_gpu_hours"]]
        return Report(
            period=self._period,
            step=self._step,
            sources=self._ranked_sources(),
            currency=self._prices.currency if self._prices.in_use or self._config.electricity_price else None,
            notice=notice_of(self._config.notice, places),
            warnings=at_most(warnings),
            totals=totals,
            rows=tables,
            timeline=self._timeline,
            small_savings=small_savings,
            unjudged_gpu_hours=self._unjudged_hours,
            heat_map=self._heat.heat_map(),
            scope=self._scope,
        )

    def _knows_the_scope(self) -> bool:
        """Whether the team or owner held a GPU, or is a configured team."""
        is_configured = self._scope.owner is None and self._scope.team in self._config.teams
        return is_configured or bool(self._sums.tallies["owners"])

    def _shaped(self, row: Row, shape: Iterable[Column]) -> Row:
        shaped = {column.key: row.get(column.key) for column in shape}
        if "unpriced_gpu_hours" in shaped:
            priceable = self._prices.in_use and shaped["allocated_gpu_hours"] is not None
            shaped["unpriced_gpu_hours"] = (shaped["unpriced_gpu_hours"] or 0.0) if priceable else None
        if (kwh := shaped.get("energy_kwh")) is not None and self._config.electricity_price is not None:
            shaped["energy_cost"] = tidy(kwh * self._config.electricity_price)
        return shaped

    def _ranked_sources(self) -> dict[str, float | None]:
        hours = {name: tidy(self._sources[name]) for name in sorted(self._sources)}
        place = {name: number for number, name in enumerate(NAMES)}  # a later release's archive may have more
        ranked = sorted(hours, key=lambda name: (-(hours[name] or 0.0), place.get(name, len(place))))
        return {name: hours[name] for name in ranked}

    def _day_rows(self) -> Iterator[Row]:
        for day, part in self._period.days():
            figures, hours = self._sums.tallies["days"].get((day,), Tally()).figures(), part.seconds / 3600
            expected = 0.0 if self._scope else self._coverage.expected(day, hours)
            yield {
                "day": day,
                "hours": tidy(hours),
                "gpus_seen": None if self._scope else self._coverage.gpus_seen(day),
                "expected_gpu_hours": expected,
                "coverage": covered(figures.get("observed_gpu_hours"), expected),
                **figures,
            }

    def _totals(self, days: list[Row]) -> Row:
        tallies = self._sums.tallies["days"]
        figures = sum_of(tallies[key] for day in days if (key := (day["day"],)) in tallies).figures()
        expected = sum(day["expected_gpu_hours"] for day in days)
        return figures | {"coverage": covered(figures.get("observed_gpu_hours"), expected)}

    def _month_rows(self, days: list[Row]) -> Iterator[Row]:
        """A row for each month, unless the period lies within one."""
        months = {
            month: list(own) for month, own in itertools.groupby(days, lambda day: f"{day['day']:%Y-%m}")
        }
        for month, own in months.items() if len(months) > 1 else ():
            yield {
                **self._totals(own),
                "month": month,
                "hours": tidy(sum(day["hours"] for day in own)),
                "gpus_seen": max((day["gpus_seen"] for day in own if day["gpus_seen"]), default=None),
            }

    def _team_rows(self) -> Iterator[Row]:
        if self._config.has_teams:
            members = self._sums.owners_by_team()
            for row in self._sums.rows("teams"):
                yield {**row, "team": row["team"] or NO_TEAM, "owners": members[row["team"]]}

    def _own_warnings(
        self, days: list[Row], totals: Row, explained: Container[datetime.date]
    ) -> Iterator[str]:
        empty = (row["day"] for row in days if (row["day"],) not in self._sums.tallies["days"])
        if lost := [day for day in empty if day not in explained and not self._coverage.had_no_gpus(day)]:
            yield f"There is no GPU data for {day_ranges(lost)}, so the totals leave that time out."
        if not self._scope:
            yield from self._coverage.warnings()
        observed, allocated = totals.get("observed_gpu_hours"), totals.get("allocated_gpu_hours")
        if observed is not None and allocated is not None:
            parts = sum(
                totals[f"{state}_gpu_hours"] or 0.0 for state in ("used", "idle", "unmeasured", "free")
            )
            if abs(parts - observed) > 0.001 * observed:
                yield (
                    f"Used, idle, unmeasured and free time come to {parts:,.2f} GPU-hours and observed time "
                    f"to {observed:,.2f}: the source's series disagree, or some are missing for a while."
                )
        yield from self._prices.warnings()
        yield from self._sums.warnings()
        yield from self._traffic.warnings(Currency(self._prices.currency), priced=self._prices.in_use)
        yield from ratio_warnings(self._sums.rows("models"))
        if not self._scope:
            yield from (*self._attribution.warnings(), *self._warnings)
        elif any(self._warnings) or any(self._coverage.warnings()):
            yield FLEET_DOUBTS


def _hours_by_source(day: DayUsage) -> dict[str, float | None]:
    """Each source's observed hours. A day that was archived without `sources` has only one."""
    observed = [row.observed_gpu_hours for row in day.totals if row.observed_gpu_hours is not None]
    given = day.sources or {day.source: sum(observed)}
    return {source: hours if observed else None for source, hours in given.items()}


def at_most(warnings: list[str]) -> list[str]:
    """The warnings without repeats, and no more than MAX_WARNINGS of them."""
    warnings = list(dict.fromkeys(warnings))
    if len(warnings) <= MAX_WARNINGS:
        return warnings
    left = len(warnings) - MAX_WARNINGS
    return [*warnings[:MAX_WARNINGS], f"{left:,} more warnings are left out: a shorter period shows them."]
