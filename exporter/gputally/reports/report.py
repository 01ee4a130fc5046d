"""A finished report, ready for any file format."""

from dataclasses import dataclass, replace

from gputally.query.period import Period
from gputally.reports import columns
from gputally.reports.bill.money import Currency
from gputally.reports.heat_map import HeatMap
from gputally.reports.narrow import EVERYONE, Scope
from gputally.reports.table import Column, Kind, Row, Table
from gputally.reports.timeline import Timeline


@dataclass(frozen=True, kw_only=True)
class Report:
    period: Period
    step: float
    sources: dict[str, float | None]  # the observed GPU-hours that each gave, the most first
    currency: str | None  # None when nothing has a price
    notice: str
    warnings: list[str]
    totals: Row
    rows: dict[str, list[Row]]  # by the keys of `columns.TABLES`
    timeline: Timeline
    small_savings: Row  # the number of `findings` that are left out of `savings`, and their sums
    unjudged_gpu_hours: float  # idle time of which it is unknown whether it was dormant
    heat_map: HeatMap | None
    selector: str = ""
    scope: Scope = EVERYONE

    @property
    def source(self) -> str:
        return next(iter(self.sources))

    @property
    def other_sources(self) -> tuple[str, ...]:
        return tuple(self.sources)[1:]

    @property
    def money_places(self) -> int:
        """The decimals of the currency's smallest unit, as in a bill."""
        return Currency(self.currency or "").places

    def table(self, name: str) -> Table:
        declared = columns.TABLES[name]
        shown = tuple(map(self.with_currency, declared.columns))
        return Table(declared.title, shown, self.rows[name], self.notice)

    def tables(self, *, later: bool) -> list[Table]:
        """The tables that have rows. `later` picks those that came after the first release, or the rest."""
        names = (name for name, table in columns.TABLES.items() if table.later == later)
        return [self.table(name) for name in names if self.says_something(name)]

    def says_something(self, name: str) -> bool:
        """Whether a table is worth showing: it has rows, and is not workloads with no names."""
        return any(name != "workloads" or row["workload"] for row in self.rows[name])

    def timeline_table(self) -> Table:
        # The name that readers of the Run:ai report look for.
        return Table("Sheet 1", columns.TIMELINE, self.timeline, self.notice)

    def with_currency(self, column: Column) -> Column:
        if column.kind not in (Kind.MONEY, Kind.PRICE):
            return column
        if self.currency is None:
            return replace(column, optional=True)
        least = self.money_places if column.kind is Kind.MONEY else column.least_places
        return replace(column, title=f"{column.title} ({self.currency})", least_places=least)
