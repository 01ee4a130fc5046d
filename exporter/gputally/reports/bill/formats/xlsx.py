"""A workbook that opens on the teams, with the lines and the workloads behind them."""

from typing import BinaryIO

from gputally.common.text import printable
from gputally.reports.bill import tables
from gputally.reports.bill.model import Bill
from gputally.reports.formats.xlsx import new_workbook
from gputally.reports.table import Column, Table
from gputally.reports.workbook import cells
from gputally.reports.workbook.cells import SheetWriter, Style, page_header, style_of, wrapped_height
from gputally.reports.workbook.tables import add_table

_WIDTHS = (30, 20, 20, 18, 18, 16)


def write_bill(bill: Bill, file: BinaryIO) -> None:
    title = tables.title(bill)
    notes = [{"term": term, "meaning": meaning} for term, meaning in tables.NOTES.items()]
    lines = tables.lines(bill).without_unused()
    with new_workbook(file) as book:
        book.describe(title, bill.period)
        _front(book.add_sheet("Teams", header=page_header("", bill.notice), landscape=False), bill)
        for table in (
            lines.only(*(column.key for column in lines.columns if column.key not in ("kind", "currency"))),
            tables.by_month(bill),
            tables.workloads(bill),
            bill.savings,
            Table("Notes", (Column("term", "Term"), Column("meaning", "Meaning")), notes),
        ):
            if table and table.rows:
                add_table(book, table, title)


def _front(sheet: SheetWriter, bill: Bill) -> None:
    for column, width in enumerate(_WIDTHS):
        sheet.set_width(column, width)
    across, rows = len(_WIDTHS), iter(range(1 << 20))

    def next_row(points: float) -> int:
        sheet.set_height(row := next(rows), points)
        return row

    sheet.write(next_row(36), 0, tables.title(bill), Style(size=18, bold=True), span=across)
    if bill.notice:
        sheet.write(next_row(22), 0, printable(bill.notice), cells.NOTICE, span=across)
    for name, text in tables.facts(bill).items():
        sheet.write(row := next_row(18), 0, name, Style(colour=cells.MUTED))
        sheet.write(row, 1, printable(text), Style(), span=across - 1)
    for warning in bill.warnings:
        text = printable(warning)[: cells.MAX_WARNING_LENGTH]
        sheet.write(next_row(wrapped_height(text, sum(_WIDTHS))), 0, text, cells.WARNING, span=across)
    next_row(10)
    teams, row = tables.teams_with_total(bill), next_row(34)
    for index, heading in enumerate(teams.columns):
        sheet.write(row, index, heading.title, cells.NUMBER_HEADER if heading.numeric else cells.HEADER)
    for team in teams.rows:
        name, is_sum = printable(team["team"])[: cells.MAX_CELL_LENGTH], team.get("is_sum", False)
        base = Style(ruled=True, wrap=True, bold=is_sum, fill=cells.PAPER if is_sum else None)
        row = next_row(wrapped_height(name, _WIDTHS[0]))
        for index, heading in enumerate(teams.columns):
            style = style_of(heading.kind, heading.places or 0, base)
            if heading.key == "budget_spent" and (team[heading.key] or 0) > 1:
                style = style._replace(bold=True, colour=cells.NOTICE_PAPER)
            sheet.write(row, index, team[heading.key] if index else name, style)
