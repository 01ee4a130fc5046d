"""A statement in one file with no script and nothing to fetch, fit to mail or print."""

from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

from gputally.reports.bill import tables
from gputally.reports.bill.model import Bill
from gputally.reports.page.grid import MAX_PAGE_ROWS, PageTable, page_table
from gputally.reports.page.render import render
from gputally.usage.grid import grouped

_MAX_TEAMS = 200  # with their lines on the page
_MAX_WORKLOADS = 50
_MONTHS_ACROSS = 6  # what a printed page has room for


def write_bill(bill: Bill, file: BinaryIO) -> None:
    owed, lines = bill.amounts(), tables.statement(bill)
    teams = list(grouped(lines.rows, lambda row: row["team"]).items())
    most = MAX_PAGE_ROWS // max(1, min(len(teams), 10))
    page = render(
        "bill.html",
        bill=bill,
        title=tables.title(bill),
        notice=bill.notice,
        total=bill.currency.text(bill.total),
        facts=tables.facts(bill),
        teams=page_table(tables.teams_with_total(bill)),
        months=list(_months(bill)),
        statements=[
            (page_table(replace(lines, title=team, rows=rows), most), bill.currency.text(owed[team]))
            for team, rows in teams[:_MAX_TEAMS]
        ],
        teams_left_out=max(0, len(teams) - _MAX_TEAMS),
        savings=bill.savings
        and bill.savings.rows
        and page_table(bill.savings.only("advice", "saving"), _MAX_WORKLOADS),
        workloads=bill.scope and page_table(tables.largest_workloads(bill), _MAX_WORKLOADS),
        notes=tables.NOTES,
    )
    file.write(page.encode())


def _months(bill: Bill) -> Iterator[PageTable]:
    if table := tables.by_month(bill, with_total=True):
        months = tables.months_of(bill)
        for first in range(0, len(months), _MONTHS_ACROSS):
            own = table.only("team", *months[first : first + _MONTHS_ACROSS])
            yield page_table(replace(own, title=f"Months ({bill.currency.name})"))
