"""Makes a period's message and its file from this site's archived days, for everybody or for one team."""

import datetime
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache, partial
from pathlib import Path

import msgspec

from gputally.archive.billing import make_bill
from gputally.archive.read import ArchivedDays, report_from_archive
from gputally.config import Config
from gputally.query.period import ONE_DAY, Period
from gputally.reports.bill.build import BillMaker, NoPrices
from gputally.reports.bill.calendar import months_later
from gputally.reports.bill.formats import write_bill
from gputally.reports.build import EmptyPeriod, NoSuchHolder
from gputally.reports.narrow import Scope
from gputally.reports.output import write_report
from gputally.stack.notify.delivery import Message
from gputally.stack.notify.summary_periods import SummaryPeriod
from gputally.stack.notify.summary_text import PassedBudget, summary_message

MAX_ATTACHMENT_BYTES = 7 << 20  # encoded, it stays under the 10 MB that many mail servers take
_STEPS = {"daily": 900, "weekly": 3600, "monthly": 3600}


class SummaryMaker:
    """Each message is made once, however many destinations get it. Its file is put under `folder`."""

    def __init__(self, config: Config, folder: Path) -> None:
        self._config, self._folder, self._site = config, folder, config.archive.site
        self._read = partial(ArchivedDays, config.archive.directory, site=self._site)
        self.message = cache(self._message)
        self._passed_by = cache(self._find_passed_budgets)

    def _message(self, period: SummaryPeriod, team: str | None) -> Message | None:
        """A period's message, or None for a team that held nothing and is not configured. Raises Failure."""
        config, scope, bill = self._config, Scope(team), None
        days = Period.of_days(period.first, period.last, config.report.timezone)
        try:
            report = report_from_archive(config, days, _STEPS[period.topic], scope, site=self._site)
        except NoSuchHolder:
            return None
        if period.topic == "monthly" and config.report.is_billed:
            bill = make_bill(config, days, partial(self._read, narrowed=bool(scope)), scope=scope)
        passed = [one for one in self._passed_budgets(period) if team in (None, one.team)]
        message = summary_message(report, bill, passed, self._site)
        path = Path(tempfile.mkdtemp(dir=self._folder), self._file_name(period, team, is_bill=bool(bill)))
        if bill:
            write_bill(bill, path)
        else:
            write_report(report, path)
        if path.stat().st_size <= MAX_ATTACHMENT_BYTES:
            return msgspec.structs.replace(message, attachment=str(path))
        note = f"The workbook is too large to attach: `gputally {'bill' if bill else 'report'}` writes it."
        return msgspec.structs.replace(message, body=f"{message.body}\n\n{note}")

    def _passed_budgets(self, period: SummaryPeriod) -> Iterator[PassedBudget]:
        """The budgets that were passed by the period's end, in each month that it touches."""
        end_of_first_month = months_later(period.first, 1) - ONE_DAY
        for day in sorted({min(end_of_first_month, period.last), period.last}):
            yield from self._passed_by(day) if self._config.report.budgets else ()

    def _find_passed_budgets(self, day: datetime.date) -> list[PassedBudget]:
        config = self._config.report
        so_far = Period.of_days(months_later(day, 0), day, config.timezone)
        span = f"{day:%B %Y}" + ("" if (day + ONE_DAY).day == 1 else f" up to {day}")
        maker = BillMaker(so_far, config)
        with suppress(EmptyPeriod, NoPrices):
            for usage in self._read(so_far).days():
                maker.add(usage)
            bill = maker.bill()
            amounts, money = bill.amounts(), bill.currency
            budgets = {team: money.rounded(Decimal(repr(budget))) for team, budget in config.budgets.items()}
            passed = [team for team in budgets if amounts.get(team, 0) > budgets[team]]
            passed.sort(key=lambda team: budgets[team] - amounts[team])
            return [PassedBudget(team, span, amounts[team], budgets[team], money) for team in passed]
        return []

    def _file_name(self, period: SummaryPeriod, team: str | None, *, is_bill: bool) -> str:
        when = {"daily": "%Y-%m-%d", "weekly": "%G-W%V", "monthly": "%Y-%m"}[period.topic]
        parts = ("gpu-bill" if is_bill else "gpu-usage", f"{period.first:{when}}", self._site, team or "")
        return re.sub(r"[^A-Za-z0-9_]+", "-", "-".join(parts))[:100].strip("-") + ".xlsx"
