"""Makes one day's files from Prometheus."""

import datetime
import itertools
from contextlib import ExitStack
from dataclasses import replace

import msgspec

from gputally.archive.detail_rows import encode_details, without_details
from gputally.archive.layout import DETAILS, Day
from gputally.archive.store import Store
from gputally.archive.usage_rows import STEP, encode_usage
from gputally.common.errors import Failure, UsageFailure
from gputally.common.values import quoted
from gputally.config import Config
from gputally.query.client import Client
from gputally.query.period import ONE_DAY, Period
from gputally.reports.accounts import Accounts
from gputally.reports.build import build_report
from gputally.reports.coverage import day_coverage
from gputally.reports.output import write_report, write_table
from gputally.reports.snapshot import bundled_queries, fetched, snapshot_table
from gputally.usage.kubernetes_labels import LabelKeys
from gputally.usage.measure import NoData, measure
from gputally.usage.tables import DayUsage, OwnerRow, Record, WorkloadRow, sort_tables

_COMPLETE = 0.9999


class DayMaker:
    def __init__(self, config: Config, store: Store, client: Client) -> None:
        self._config, self._store, self._client = config, store, client
        self._accounts = Accounts(config.report.slurm_jobs)
        self._sacct_failure: Failure | None = None

    def measure(self, date: datetime.date) -> DayUsage | None:
        """Measure a day, or return None if Prometheus has no data for it."""
        source, selector = self._config.archive.source, self._config.archive.selector
        period = self._period(date)
        try:
            [usage] = measure(
                self._client,
                period,
                step=STEP,
                source=source,
                selector=selector,
                why=False,
                records=True,
                dormant_after=self._config.report.dormant_after,
                labels=LabelKeys.of(self._config.report),
            )
        except NoData:
            return None
        demo = any(row.cluster == "simulated" for row in usage.totals)
        if demo and "simulated" not in self._config.report.notice.casefold():
            raise Failure(
                f"{self._client.address} holds the demo's simulated GPUs, which would stay in the archive for"
                " ever",
                "stop the demo, or set prometheus.url to your own server",
            )
        return msgspec.structs.replace(usage, site=self._store.site) if usage.has_data else None

    def write(self, usage: DayUsage) -> list[Failure]:
        """Write a day's files, and return a failure for each part that had to be left out.

        The usage file is written last, since it marks the day as complete.
        """
        day, period = Day(usage.day, usage.site), Period(usage.start, usage.end, usage.timezone)
        usage = self._with_accounts(usage)
        failures = [*self._write_snapshot(day, period, usage.records), *filter(None, [self._sacct_failure])]
        for extension in ("xlsx", "xls"):
            # A workbook in a format that is no longer asked for must not keep the old figures.
            path = day.report(extension)
            if extension in self._config.archive.formats or (self._store.root / path).exists():
                # Workbooks go wherever usage/ goes, so they must not name what the details do.
                failures += self._write_workbook(_nameless(usage), period, path)
        for folder in DETAILS:
            self._write_details(day.rows_in(folder), encode_details(usage, folder))
        self._store.write(day.usage, encode_usage(usage))
        return failures

    def _with_accounts(self, usage: DayUsage) -> DayUsage:
        """sacct's files must not keep a day out of the archive: its jobs can be looked up later."""
        try:
            usage = usage if self._sacct_failure else self._accounts.add_to(usage)
        except UsageFailure as failure:
            self._sacct_failure = failure
        sort_tables(usage)
        return usage

    def _period(self, date: datetime.date) -> Period:
        """A day's period, less the hours that a neighbouring day has after a change of time zone."""
        period = Period.of_days(date, date, self._config.report.timezone)
        before, after = (self._store.usage(Day(date + way * ONE_DAY, self._store.site)) for way in (-1, 1))
        start = max(period.start, before.end) if before else period.start
        end = min(period.end, after.start) if after else period.end
        return Period(start, end, period.timezone) if start < end else period

    def _write_details(self, path: str, rows: bytes) -> None:
        """A file with no rows would stop `datasets` from loading its folder."""
        if rows:
            self._store.write(path, rows)
        elif (self._store.root / path).exists():
            with self._store.writing(path) as target:
                target.unlink()

    def _write_workbook(self, usage: DayUsage, period: Period, path: str) -> list[Failure]:
        with self._store.writing(path) as target:
            try:
                write_report(
                    build_report([usage], period, STEP, self._config.report, accounts=Accounts(None)), target
                )
            except Failure as failure:
                if isinstance(failure.__cause__, OSError):  # the next run finishes the day
                    raise
                target.unlink(missing_ok=True)
                return [Failure(f"{path} is left out. {failure.cause}", failure.fix)]
        return []

    def _write_snapshot(self, day: Day, period: Period, records: list[Record]) -> list[Failure]:
        """Write the day's snapshot. A query that fails costs only its own rows."""
        archive = self._config.archive
        queries, failures = archive.queries, list[Failure]()
        try:
            queries = bundled_queries(self._client, period, archive.source, archive.selector) | queries
        except Failure as failure:
            failures.append(
                Failure(f"The bundle's queries are left out of the snapshot. {failure.cause}", failure.fix)
            )
        with self._store.writing(day.snapshot) as target, ExitStack() as stack:
            parts = []
            for name, query in queries.items():
                table = snapshot_table(self._client, period, STEP, {name: query}, site=day.site)
                try:
                    parts.append(stack.enter_context(fetched(table))[0].rows)
                except Failure as failure:
                    kind = UsageFailure if isinstance(failure, UsageFailure) else Failure
                    failures.append(
                        kind(
                            f"The query {quoted(name)} is left out of the snapshot. {failure.cause}",
                            failure.fix,
                        )
                    )
                    if not answers(self._client, period.end):
                        break
            of_gpus = snapshot_table(self._client, period, STEP, {}, site=day.site, records=records)
            write_table(replace(of_gpus, rows=itertools.chain(of_gpus.rows, *parts)), target)
        return failures


def answers(client: Client, now: float) -> bool:
    """Whether the server answers at all, to tell an outage from one failing query."""
    try:
        client.instant("1", now)
    except Failure:
        return False
    return True


def _nameless(usage: DayUsage) -> DayUsage:
    """The day without its details, except what decides the workloads' teams and prices."""
    kept = [*OwnerRow.__struct_fields__, "host", "labels", "account"]
    rows = [
        WorkloadRow(workload="", **{name: getattr(row, name) for name in kept}) for row in usage.workloads
    ]
    return msgspec.structs.replace(without_details(usage), workloads=rows)


def is_complete(usage: DayUsage) -> bool:
    """Whether a day has full coverage and data up to its end.

    Without expected hours, a server that is behind shows only as an early end.
    """
    reaches_its_end = all(piece.covered_seconds > piece.seconds - 1 for piece in usage.timeline[-1:])
    return reaches_its_end and (day_coverage(usage) or 0) >= _COMPLETE
