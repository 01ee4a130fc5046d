"""The workbook through XlsxWriter, with native charts."""

import contextlib
import datetime
import io
import tempfile
from collections.abc import Iterator
from functools import cache
from typing import Any, BinaryIO

import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from gputally.query.period import Period
from gputally.reports import summary
from gputally.reports.report import Report
from gputally.reports.table import Table
from gputally.reports.workbook import charts
from gputally.reports.workbook.cells import RULE, Style, Value
from gputally.reports.workbook.layout import CHART_COLUMN, CHART_WIDTH, SUMMARY, add_later_sheets, lay_out
from gputally.reports.workbook.tables import add_table

_A4 = 9
_CHART_GAP = 10  # pixels


def write_report(report: Report, file: BinaryIO) -> None:
    with new_workbook(file) as book:
        book.describe(summary.title(report), report.period)
        chart_row = lay_out(book, report, charts=True)
        _add_charts(book, report, chart_row)
        add_later_sheets(book, report)
        # The timeline must stay the first sheet. With an empty print area, printing starts at Summary.
        timeline = report.timeline_table()
        empty = (1, len(timeline.columns) + 1)
        book.sheets[timeline.title].worksheet.print_area(*empty, *empty)
        book.sheets[SUMMARY].worksheet.activate()


def write_table(table: Table, file: BinaryIO) -> None:
    with new_workbook(file) as book:
        add_table(book, table, table.title)


def _add_charts(book: "_XlsxBook", report: Report, first_row: int) -> None:
    front, plots = book.sheets[SUMMARY], charts.plots(report)
    if not plots:
        return
    data = book.add_sheet(charts.DATA_SHEET, header="", landscape=False)
    data.worksheet.hide()
    on_first_page = range(first_row, min(front.page_breaks, default=len(front.heights)))
    room = sum(front.heights[row] for row in on_first_page) * 4 / 3
    height = int(min(max(room, 560), 780) - _CHART_GAP) // 2
    header_row = 0
    for place, plot in enumerate(plots):
        lines = zip(plot.labels, *plot.series.values(), strict=True)
        for row, line in enumerate([(plot.title, *plot.series), *lines], header_row):
            for column, value in enumerate(line):
                data.write(row, column, value, Style())
        chart = charts.draw(book.workbook, plot, header_row, {"width": CHART_WIDTH * 7, "height": height})
        placing = {"y_offset": place * (height + _CHART_GAP), "description": plot.title, "object_position": 2}
        front.worksheet.insert_chart(first_row, CHART_COLUMN, chart, placing)
        header_row += len(plot.labels) + 2


@contextlib.contextmanager
def new_workbook(file: BinaryIO) -> Iterator["_XlsxBook"]:
    with tempfile.TemporaryDirectory(prefix="gputally-") as scratch:
        packed = io.BytesIO()  # after a failed write, the zip would print a traceback when it is collected
        workbook = xlsxwriter.Workbook(packed, {"constant_memory": True, "tmpdir": scratch})
        try:
            yield _XlsxBook(workbook)
            workbook.close()
            file.write(packed.getbuffer())
        except FileCreateError as error:
            raise error.args[0] from None
        finally:
            for worksheet in workbook.worksheets():
                with contextlib.suppress(OSError):
                    worksheet.row_data_fh.close()


class _XlsxBook:
    format = "xlsx"

    def __init__(self, workbook: Any) -> None:
        self.workbook = workbook
        self.sheets: dict[str, _XlsxSheet] = {}
        self._formats = cache(self._add_format)
        workbook.set_size(2400, 1500)

    def describe(self, title: str, period: Period) -> None:
        """Set the file's title, and date it by its period so that the same data gives the same bytes."""
        made = datetime.datetime.fromtimestamp(period.end, datetime.UTC)
        self.workbook.set_properties({"title": title, "created": made})

    def add_sheet(self, name: str, *, header: str, landscape: bool) -> "_XlsxSheet":
        worksheet = self.workbook.add_worksheet(name)
        worksheet.set_paper(_A4)
        worksheet.set_margins(left=0.5, right=0.5, top=0.75, bottom=0.65)
        worksheet.fit_to_pages(1, 0)
        worksheet.set_header(header)
        worksheet.set_footer("&L&A&RPage &P of &N")
        worksheet.hide_gridlines(2)
        # GPU indexes and numeric user names are text on purpose.
        worksheet.ignore_errors({"number_stored_as_text": "A1:Z1048576"})
        if landscape:
            worksheet.set_landscape()
        self.sheets[name] = _XlsxSheet(worksheet, self._formats)
        return self.sheets[name]

    def _add_format(self, style: Style) -> Any:
        properties = {
            "font_size": style.size,
            "bold": style.bold,
            "font_color": style.colour,
            "align": style.align,
            "indent": style.indent,
            "valign": style.valign.replace("center", "vcenter"),
            "text_wrap": style.wrap,
            "num_format": style.number_format,
        }
        if style.fill:
            properties["bg_color"] = style.fill
        if style.ruled:
            properties |= {"bottom": 1, "bottom_color": RULE}
        return self.workbook.add_format(properties)


class _XlsxSheet:
    def __init__(self, worksheet: Any, formats: Any) -> None:
        self.worksheet, self._formats = worksheet, formats
        self.heights: dict[int, float] = {}
        self.page_breaks: list[int] = []

    def write(self, row: int, column: int, value: Value, style: Style, span: int = 1) -> None:
        worksheet, look = self.worksheet, self._formats(style)
        if span > 1:
            worksheet.merge_range(row, column, row, column + span - 1, "", look)
        if value is None:
            worksheet.write_blank(row, column, None, look)
        elif isinstance(value, datetime.date):
            worksheet.write_datetime(row, column, value, look)
        elif not isinstance(value, str):
            worksheet.write_number(row, column, value, look)
        elif value.startswith("<r>") and value.endswith("</r>"):
            # XlsxWriter takes such a string for its own markup, and would copy it in unescaped.
            worksheet.write_rich_string(row, column, value[0], value[1], value[2:], look)
        else:
            worksheet.write_string(row, column, value, look)

    def set_width(self, column: int, characters: float) -> None:
        self.worksheet.set_column(column, column, characters)

    def set_height(self, row: int, points: float) -> None:
        self.heights[row] = points
        self.worksheet.set_row(row, points)
        # A row with no cell would be left out, and lose its height.
        self.worksheet.write_blank(row, 0, None, self._formats(Style()))

    def break_page(self, row: int) -> None:
        self.page_breaks.append(row)
        self.worksheet.set_h_pagebreaks(self.page_breaks)

    def make_table(self, rows: int, columns: int, frozen_columns: int) -> None:
        self.worksheet.freeze_panes(1, frozen_columns)
        self.worksheet.autofilter(0, 0, rows, columns - 1)
        self.worksheet.repeat_rows(0)
