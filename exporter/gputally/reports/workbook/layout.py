"""The report's sheets, in order."""

from collections.abc import Sequence

from gputally import __version__
from gputally.common.text import printable
from gputally.reports import summary
from gputally.reports.actions import MOST_ACTIONS, Actions, actions_of
from gputally.reports.layers import LAYERS
from gputally.reports.report import Report
from gputally.reports.table import Kind, Table
from gputally.reports.wording import column_decimals
from gputally.reports.workbook.cells import (
    HEADER,
    MAX_WARNING_LENGTH,
    MUTED,
    NOTICE,
    NUMBER_HEADER,
    PAPER,
    WARNING,
    SheetWriter,
    Style,
    Value,
    WorkbookWriter,
    page_header,
    style_of,
    with_unit,
    wrapped_height,
)
from gputally.reports.workbook.heat_map import add_heat_map
from gputally.reports.workbook.tables import add_table

SUMMARY = "Summary"
LINE = 20  # points
# A margin, a strip of colour, a name, four figures, a gutter, and the room for charts.
_STRIP, _NAME, CHART_COLUMN = 1, 2, 8
_WIDTHS = (1.5, 1, 26, 21, 21, 21, 21, 2)
CHART_WIDTH = 84
# Points of rows: what an A4 page holds once the columns fit its width, and the least that the charts take.
_WIDE_PAGE, _TALL_PAGE, _BESIDE_CHARTS = 670, 850, 500
_MUTED = Style(colour=MUTED)


def lay_out(book: WorkbookWriter, report: Report, *, charts: bool) -> int:
    """Write the first release's sheets, and return the summary's row at which charts can start."""
    title = summary.title(report)
    add_table(
        book, report.timeline_table(), f"{title}: Timestamp is UTC, Local Time is {report.period.timezone}"
    )
    sheet = book.add_sheet(SUMMARY, header=page_header("", report.notice), landscape=charts)
    chart_row = _Summary(sheet, charts=charts).write(report)
    for table in report.tables(later=False):
        add_table(book, table.without_unused(), title)
    header = page_header(title, report.notice)
    _definitions(book.add_sheet("Definitions", header=header, landscape=False), report)
    return chart_row


def add_later_sheets(book: WorkbookWriter, report: Report) -> None:
    """Add the sheets that the first release lacked. They come last, for those who read sheets by position."""
    title = summary.title(report)
    for table in report.tables(later=True):
        add_table(book, table.without_unused(), title)
    if report.heat_map:
        add_heat_map(book, report.heat_map, page_header(title, report.notice), report)


class _Summary:
    def __init__(self, sheet: SheetWriter, *, charts: bool) -> None:
        self._sheet, self._row = sheet, -1
        self._page, self._filled = _WIDE_PAGE if charts else _TALL_PAGE, 0.0
        self._widths = (*_WIDTHS, CHART_WIDTH) if charts else _WIDTHS[:-1]
        for column, width in enumerate(self._widths):
            sheet.set_width(column, width)

    def write(self, report: Report) -> int:
        self._next(8)
        self._across(summary.title(report), Style(size=20, bold=True, indent=0), height=32)
        if report.notice:
            self._across(report.notice, NOTICE, height=22)
        self._next(8)
        first_row = self._row + 1
        if actions := actions_of(report, MOST_ACTIONS):
            self._actions(actions)
        self._key_figures(summary.key_figures(report))
        self._next(8)
        self._provenance(report)
        if report.warnings:
            self._next(8)
            for warning in report.warnings:
                self._warning(printable(warning))
        self._table(summary.states(report))
        wasters = summary.wasters(report)
        fitting = (column.key for column in wasters.columns if column.key != "dormant_gpu_hours")
        for table in summary.teams(report), wasters.only(*fitting), summary.demand(report):
            if table.rows:
                self._table(table)
        return first_row

    def _next(self, height: float = LINE) -> None:
        self._row += 1
        self._filled += height
        self._sheet.set_height(self._row, height)

    def _across(self, text: str, style: Style, height: float) -> None:
        self._next(height)
        self._sheet.write(self._row, _STRIP, text, style, span=len(self._widths) - _STRIP)

    def _actions(self, actions: Actions) -> None:
        self._next(24)
        self._sheet.write(self._row, _STRIP, printable(actions.title), Style(13, True, indent=0), span=6)
        for action in actions.listed:
            text = action.advice + action.aside
            worth = Style(size=14, bold=True, ruled=True, number_format=with_unit(action.places, action.unit))
            self._next(max(wrapped_height(text, sum(_WIDTHS[_NAME + 1 : -1])) + 4, 26))
            self._sheet.write(self._row, _STRIP, None, Style(fill=LAYERS["dormant"], ruled=True))
            self._sheet.write(self._row, _NAME, action.amount, worth)
            self._sheet.write(self._row, _NAME + 1, text, Style(wrap=True, ruled=True), span=4)
        if actions.note:
            self._next(wrapped_height(actions.note, sum(_WIDTHS[_STRIP:-1])))
            note = _MUTED._replace(wrap=True, indent=0, size=10)
            self._sheet.write(self._row, _STRIP, printable(actions.note), note, span=6)
        self._next(10)

    def _key_figures(self, figures: list[summary.KeyFigure]) -> None:
        label = _MUTED._replace(size=10, fill=PAPER, valign="bottom", wrap=True)
        large = Style(18, True, fill=PAPER)
        labels = [(each.label, label) for each in figures]
        values = [
            (each.value, style_of(each.kind, each.places, large)._replace(align="left", indent=1))
            for each in figures
        ]
        if figures:
            self._figure_line(30, labels)
            self._figure_line(32, values)
        if any(besides := [each.beside for each in figures]):
            below = label._replace(valign="top", wrap=False)
            self._figure_line(
                20, [(f"{each.label}: {each.text}" if each else None, below) for each in besides]
            )

    def _figure_line(self, height: float, cells: Sequence[tuple[Value, Style]]) -> None:
        self._next(height)
        blank = (None, Style(fill=PAPER))
        for column, cell in enumerate([blank, *cells, *[blank] * (5 - len(cells))], _STRIP):
            self._sheet.write(self._row, column, *cell)

    def _provenance(self, report: Report) -> None:
        for label, text in summary.provenance(report).items():
            self._next(wrapped_height(text, sum(_WIDTHS[_NAME + 1 : -1])) - 3)
            self._sheet.write(self._row, _NAME, label, _MUTED)
            if label == "Coverage" and (coverage := report.totals["coverage"]) is not None:
                self._sheet.write(self._row, _NAME + 1, coverage, Style(number_format="0.0%"))
            else:
                self._sheet.write(self._row, _NAME + 1, printable(text), Style(wrap=True), span=4)

    def _warning(self, text: str) -> None:
        text = text[:MAX_WARNING_LENGTH]
        self._next(wrapped_height(text, sum(_WIDTHS[_STRIP:-1])))
        self._sheet.write(self._row, _STRIP, text, WARNING, span=6)

    def _table(self, table: Table) -> None:
        """Write a small table. Its first column takes the room that the figures leave."""
        rows, (name, *figures) = list(table.rows), table.columns
        places, span = column_decimals(figures, rows), 5 - len(figures)
        if self._filled > max(self._page - LINE * (len(rows) + 3.5), _BESIDE_CHARTS):
            self._sheet.break_page(self._row + 1)
            self._filled = 0.0
        self._next(10)
        self._next(24)
        self._sheet.write(self._row, _STRIP, table.title, Style(size=13, bold=True, indent=0), span=6)
        self._next(32 if any(len(column.title) > 19 for column in figures) else 22)
        self._sheet.write(self._row, _STRIP, None, HEADER)
        self._sheet.write(self._row, _NAME, name.title, HEADER, span=span)
        for index, column in enumerate(figures, _NAME + span):
            self._sheet.write(self._row, index, column.title, NUMBER_HEADER)
        for row in rows:
            text, is_sum = printable(row[name.key]), row.get("is_sum", False)
            base = Style(ruled=True, bold=is_sum, fill=PAPER if is_sum else None)
            self._next(wrapped_height(text, sum(_WIDTHS[_NAME : _NAME + span])))
            self._sheet.write(
                self._row, _STRIP, None, base._replace(fill=LAYERS.get(row.get("state", ""), base.fill))
            )
            self._sheet.write(
                self._row, _NAME, text, style_of(Kind.TEXT, 0, base._replace(wrap=True)), span=span
            )
            for index, column in enumerate(figures, _NAME + span):
                self._sheet.write(
                    self._row, index, row[column.key], style_of(column.kind, places[column.key], base)
                )


def _definitions(sheet: SheetWriter, report: Report) -> None:
    sheet.set_width(0, 22)
    sheet.set_width(1, 90)
    sheet.set_height(0, 24)
    sheet.write(0, 0, "Term", HEADER)
    sheet.write(0, 1, "Meaning", HEADER)
    entries = {**summary.DEFINITIONS, "Made by": f"gputally {__version__}, from the source {report.source}."}
    if report.notice:
        entries = {"Notice": report.notice, **entries}
    for row, (term, meaning) in enumerate(entries.items(), 1):
        sheet.set_height(row, wrapped_height(meaning, 90) + 6)
        sheet.write(row, 0, term, Style(bold=True, ruled=True))
        sheet.write(row, 1, printable(meaning), Style(wrap=True, ruled=True))
