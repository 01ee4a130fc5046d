"""The workbook in Excel's older format, through xlwt. It has no charts."""

from functools import cache
from typing import Any, BinaryIO

import xlwt

from gputally.reports.report import Report
from gputally.reports.table import Table
from gputally.reports.workbook.cells import MAX_CELL_LENGTH, RULE, Style, Value
from gputally.reports.workbook.layout import SUMMARY, add_later_sheets, lay_out
from gputally.reports.workbook.tables import add_table

_FIRST_FREE_COLOUR = 16  # the format has a palette of 64, whose start is the plain colours
_ROWS_HELD = 1000


def write_report(report: Report, file: BinaryIO) -> None:
    book = _XlsBook()
    lay_out(book, report, charts=False)
    add_later_sheets(book, report)
    book.workbook.active_sheet = book.workbook.sheet_index(SUMMARY)
    front = book.workbook.get_sheet(SUMMARY)
    front.selected = front.sheet_visible = True
    book.workbook.save(file)


def write_table(table: Table, file: BinaryIO) -> None:
    book = _XlsBook()
    add_table(book, table, table.title)
    book.workbook.save(file)


class _XlsBook:
    format = "xls"

    def __init__(self) -> None:
        self.workbook = xlwt.Workbook(encoding="utf-8")
        self._formats = cache(self._add_format)
        self._colours: dict[str, int] = {}

    def add_sheet(self, name: str, *, header: str, landscape: bool) -> "_XlsSheet":
        worksheet = self.workbook.add_sheet(name)
        worksheet.portrait, worksheet.show_grid = not landscape, False
        # The public setter takes only bytes, which xlwt then reads as ASCII.
        worksheet._Worksheet__header_str = header
        worksheet.footer_str = b"&L&A"
        worksheet.fit_num_pages, worksheet.fit_width_to_pages, worksheet.fit_height_to_pages = 1, 1, 0
        worksheet.top_margin = worksheet.bottom_margin = 0.75
        worksheet.header_margin = worksheet.footer_margin = 0.3
        return _XlsSheet(worksheet, self._formats)

    def _add_format(self, style: Style) -> Any:
        look = xlwt.XFStyle()
        look.num_format_str = style.number_format
        look.font.name, look.font.height, look.font.bold = "Calibri", style.size * 20, style.bold
        look.font.colour_index = self._colour(style.colour)
        look.alignment.horz = getattr(xlwt.Alignment, f"HORZ_{style.align.upper()}")
        look.alignment.vert = getattr(xlwt.Alignment, f"VERT_{style.valign.upper()}")
        look.alignment.inde, look.alignment.wrap = style.indent, int(style.wrap)
        if style.fill:
            look.pattern.pattern = xlwt.Pattern.SOLID_PATTERN
            look.pattern.pattern_fore_colour = self._colour(style.fill)
        if style.ruled:
            look.borders.bottom, look.borders.bottom_colour = xlwt.Borders.THIN, self._colour(RULE)
        return look

    def _colour(self, code: str) -> int:
        if code not in self._colours:
            self._colours[code] = _FIRST_FREE_COLOUR + len(self._colours)
            self.workbook.set_colour_RGB(self._colours[code], *bytes.fromhex(code[1:]))
        return self._colours[code]


class _XlsSheet:
    def __init__(self, worksheet: Any, formats: Any) -> None:
        self._worksheet, self._formats = worksheet, formats
        self._first_held = 0

    def write(self, row: int, column: int, value: Value, style: Style, span: int = 1) -> None:
        if row >= self._first_held + _ROWS_HELD:
            self._worksheet.flush_row_data()
            self._first_held = row
        if isinstance(value, str):  # the format's limit counts UTF-16 units
            value = value.encode("utf-16-le")[: 2 * MAX_CELL_LENGTH].decode("utf-16-le", "ignore")
        if span > 1:
            self._worksheet.write_merge(row, row, column, column + span - 1, value, self._formats(style))
        else:
            self._worksheet.write(row, column, value, self._formats(style))

    def set_width(self, column: int, characters: float) -> None:
        self._worksheet.col(column).width = round((characters + 0.7) * 256)

    def set_height(self, row: int, points: float) -> None:
        line = self._worksheet.row(row)
        line.height, line.height_mismatch = round(points * 20), True

    def break_page(self, row: int) -> None:
        self._worksheet.horz_page_breaks = [*self._worksheet.horz_page_breaks, (row, 0, 255)]

    def make_table(self, rows: int, columns: int, frozen_columns: int) -> None:
        """Freeze the header. xlwt has no filters."""
        sheet = self._worksheet
        sheet.panes_frozen = sheet.remove_splits = True
        sheet.horz_split_pos = 1
        if frozen_columns:
            sheet.vert_split_pos = frozen_columns
