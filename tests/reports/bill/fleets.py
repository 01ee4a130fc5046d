"""Bills of days whose truth is known."""

from gputally.config.report import ReportConfig
from gputally.reports.bill.build import BillMaker
from gputally.reports.narrow import EVERYONE
from tests.rigs.usage import days, days_of


def bill_of(usages, period, scope=EVERYONE, **settings):
    maker = BillMaker(period, ReportConfig(**settings), scope)
    for usage in usages:
        maker.add(usage)
    return maker.bill()


def bill_for(cards, period=None, scope=EVERYONE, **settings):
    period = period or days("2025-11-03")
    return bill_of(days_of(period, cards, step=21600), period, scope, **settings)
