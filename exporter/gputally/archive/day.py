"""Makes one day's files from Prometheus."""

import datetime
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from gputally.archive.layout import Day
from gputally.archive.store import Store
from gputally.archive.usage_rows import STEP, Damaged, encode_usage, read_usage
from gputally.config import Config
from gputally.errors import Failure, UsageFailure
from gputally.query import bundle
from gputally.query.client import BadQuery, Client
from gputally.query.period import ONE_DAY, Period
from gputally.reports.build import build_report
from gputally.reports.coverage import day_coverage
from gputally.reports.output import write_report, write_table
from gputally.reports.snapshot import snapshot_table
from gputally.usage.measure import NoData, measure
from gputally.usage.tables import DayUsage


class DayMaker:
    def __init__(self, config: Config, store: Store, client: Client) -> None:
        self._config, self._store, self._client = config, store, client
        self.refused_queries: dict[str, BadQuery] = {}

    def measure(self, date: datetime.date) -> DayUsage | None:
        """None where Prometheus has no data for it."""
        source, selector = self._config.archive.source, self._config.archive.selector
        period = self._period(date)
        try:
            [usage] = measure(self._client, period, step=STEP, source=source, selector=selector, why=False)
        except NoData:
            return None
        demo = any(row.cluster == "simulated" for row in usage.totals)
        if demo and "simulated" not in self._config.report.notice.casefold():
            raise Failure(
                f"{self._client.address} holds the demo's simulated GPUs, which would stay in the archive for"
                " ever: stop the demo, or set prometheus.url to your own server."
            )
        return msgspec.structs.replace(usage, site=self._store.site) if usage.totals or usage.models else None

    def write(self, usage: DayUsage) -> None:
        """The usage file comes last, and marks the day as whole."""
        day, period = Day(usage.day, usage.site), Period(usage.start, usage.end, usage.timezone)
        self._write_snapshot(day, period, usage.source)
        report = build_report([usage], period, STEP, self._config.report)
        # A workbook in a format that is no longer asked for must not keep the old figures.
        for extension in ("xlsx", "xls"):
            if (
                extension in self._config.archive.formats
                or (self._store.root / day.report(extension)).exists()
            ):
                with self._store.writing(day.report(extension)) as target:
                    write_report(report, target)
        self._store.write(day.usage, encode_usage(usage))

    def _period(self, date: datetime.date) -> Period:
        """After a change of time zone, the hours that a neighbouring day already holds are left out."""
        period = Period.of_days(date, date, self._config.report.timezone)
        start = max([period.start, *(usage.end for usage in self._archived(date - ONE_DAY))])
        end = min([period.end, *(usage.start for usage in self._archived(date + ONE_DAY))])
        return Period(start, end, period.timezone) if start < end else period

    def _archived(self, date: datetime.date) -> Iterator[DayUsage]:
        day = Day(date, self._store.site)
        with suppress(Damaged):
            yield read_usage(self._store.root / day.usage, day)

    def _write_snapshot(self, day: Day, period: Period, source: str) -> None:
        bundled = bundle.snapshot_queries(self._client, period, source, self._config.archive.selector)

        def write(own: dict[str, str]) -> None:
            table = snapshot_table(self._client, period, STEP, bundled | own, site=day.site)
            with self._store.writing(day.snapshot) as target:
                write_table(table, target)

        own = self._config.archive.queries
        try:
            write(own)
        except UsageFailure:  # a slip in one of the user's queries must not cost the day
            write({name: query for name, query in own.items() if self._works(name, query, period)})

    def _works(self, name: str, query: str, period: Period) -> bool:
        try:
            self._client.range(query, period.start, period.end, STEP)
        except BadQuery as refusal:
            self.refused_queries[name] = refusal
            return False
        return True


def coverage(usage: DayUsage) -> float | None:
    """None where the source does not say how many GPUs there were."""
    return day_coverage(usage)
