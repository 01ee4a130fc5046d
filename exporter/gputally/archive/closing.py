"""Closing finished months: each one's bill goes into the archive, from this site's archived days."""

import datetime
from collections.abc import Collection
from functools import partial

from gputally.archive.billing import make_bill
from gputally.archive.closed_bills import bill_path
from gputally.archive.due import LATE_DATA_DAYS, last_finished
from gputally.archive.layout import archived, dates_of, dates_on_disk
from gputally.archive.read import ArchivedDays
from gputally.archive.store import Say, Store
from gputally.common.errors import Failure, UsageFailure
from gputally.common.text import counted, printable
from gputally.config import Config
from gputally.query.period import ONE_DAY, date_at
from gputally.reports.bill.build import NoPrices
from gputally.reports.bill.calendar import month_of, months_later
from gputally.reports.bill.formats import focus, write_bill
from gputally.reports.wording import day_ranges


class Closer:
    def __init__(self, config: Config, store: Store, now: float, say: Say, *, dry_run: bool) -> None:
        self._config, self._store, self._say, self._dry_run = config, store, say, dry_run
        self._is_priced = config.report.is_billed
        # The first month whose late samples may still arrive.
        self._open = months_later(last_finished(config, now) - (LATE_DATA_DAYS - 1) * ONE_DAY, 0)
        if store.journal.closes_from is None:
            store.journal.closes_from = self._first_to_close(date_at(now, config.report.timezone))

    def due(self, on_hub: Collection[str]) -> list[datetime.date]:
        """The months that are ready to be closed. `on_hub` has the Hub's paths."""
        first = self._store.journal.closes_from or self._open
        months = {months_later(date, 0) for date in self._dates()} if self._is_priced else set()
        return [
            month
            for month in sorted(months)
            if first <= month < self._open and not self._is_closed(month, on_hub)
        ]

    def close_on_request(self, month: datetime.date, on_hub: Collection[str], *, force: bool) -> None:
        if not self._is_priced:
            raise NoPrices
        if month >= self._open:
            raise UsageFailure(
                f"{month:%B %Y} can be closed {LATE_DATA_DAYS} days after it ends",
                "until then, use `gputally bill`",
            )
        if force or not self._is_closed(month, on_hub):
            self.close(month, on_hub)
        else:
            self._say(f"{month:%B %Y} is already closed: --force writes its bill again.")

    def close(self, month: datetime.date, on_hub: Collection[str]) -> None:
        config, store = self._config, self._store
        there = dates_of(archived(on_hub), store.site)
        if lacking := sorted(date for date in there - self._dates() if months_later(date, 0) == month):
            raise Failure(
                f"{month:%B %Y} is not closed, since only the Hub has {day_ranges(lacking)}",
                "run `gputally restore`",
            )
        period = month_of(month, config.report.timezone)
        bill = make_bill(config, period, partial(ArchivedDays, store.root, site=store.site), closing=True)
        figures = printable(bill.currency.text(bill.total))
        if self._dry_run:
            self._say(f"Would close {month:%B %Y} at {figures}.")
            return
        endings = ["xlsx", "html", *(["focus.csv"] if focus.takes(bill.currency.name) else []), "json"]
        paths = [bill_path(month, store.site, ending) for ending in endings]
        store.journal.replace.update(paths)
        store.save_journal()
        for path in paths:
            with store.writing(path) as target:
                write_bill(bill, target)
        doubts = f", with {counted(len(bill.warnings), 'warning')}" if bill.warnings else ""
        self._say(f"Closed {month:%B %Y} at {figures}{doubts}: {store.root / paths[0]}")

    def _dates(self) -> set[datetime.date]:
        return dates_on_disk(self._store.root, self._store.site)

    def _is_closed(self, month: datetime.date, on_hub: Collection[str]) -> bool:
        path = bill_path(month, self._store.site)
        return path in on_hub or (self._store.root / path).exists()

    def _first_to_close(self, today: datetime.date) -> datetime.date:
        """Where closing starts with a new journal: after the last closed month, or else with this one."""
        months = {months_later(date, 0) for date in self._dates()}
        closed = [month for month in months if self._is_closed(month, ())]
        return months_later(max(closed), 1) if closed else months_later(today, 0)
