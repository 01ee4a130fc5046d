"""A report or a bill from Prometheus, with the archive standing in for days that it no longer has."""

import itertools
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from gputally.archive.billing import make_bill
from gputally.archive.retention import LongPeriod
from gputally.config import Config
from gputally.query.asked import DEFAULT_STEP, Asked
from gputally.query.client import Client
from gputally.query.progress import shown_by_day
from gputally.query.selectors import parse_selector
from gputally.reports.bill.model import Bill
from gputally.reports.build import build_report
from gputally.reports.narrow import Scope
from gputally.reports.report import Report
from gputally.usage.measure import NoData


class Live(NamedTuple):
    """What to read. `of_export` is the configuration as `export` sees it, whose server may differ."""

    config: Config
    of_export: Config
    source: str
    selector: str

    def report(self, asked: Asked, step: int, scope: Scope) -> Report:
        period, settings = asked.period, self.config.report
        with Client(self.config.prometheus) as client:
            reader = LongPeriod(self.of_export, client, period, step, self.source, self.selector)
            days = shown_by_day(reader.days(scope.picker(settings) if scope else None), period)
            warnings = itertools.chain(asked.warnings, reader.warnings())
            try:
                report = build_report(
                    days, period, step, settings, warnings=warnings, explained=reader.lacked, scope=scope
                )
            except NoData as error:
                raise asked.with_hint(error) from None
        return replace(report, selector=self.selector)

    def bill(self, asked: Asked, scope: Scope) -> Bill:
        config, source, selector = self.config, self.source, self.selector
        as_archived = (source, selector) == (config.archive.source, parse_selector(config.archive.selector))
        with Client(config.prometheus) as client:
            read = partial(
                LongPeriod, self.of_export, client, step=DEFAULT_STEP, source=source, selector=selector
            )
            bill = make_bill(
                config, asked.period, read, planned=asked.planned, scope=scope, compare=as_archived
            )
        if selector:
            bill.warnings.insert(0, f"This bill holds only the series that match {selector}.")
        return bill
