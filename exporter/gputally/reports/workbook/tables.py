"""A table on a sheet of its own, with its header in the first row."""

import datetime

from gputally.common.text import printable
from gputally.reports.formats import FORMATS, too_many_rows
from gputally.reports.table import Column, Kind, Table
from gputally.reports.wording import cell_text, column_decimals
from gputally.reports.workbook.cells import (
    HEADER,
    MAX_CELL_LENGTH,
    NOTICE,
    NUMBER_HEADER,
    Style,
    WorkbookWriter,
    page_header,
    style_of,
    text_width,
    wrapped_height,
)

WIDEST_COLUMN = 70
_WRAPPED = Style(wrap=True, ruled=True)
_FIXED_WIDTHS = {Kind.TIME: 19, Kind.LOCAL_TIME: 19, Kind.DATE: 10, Kind.NUMBER: 13}


def add_table(book: WorkbookWriter, table: Table, heading: str) -> None:
    """Write a table as a new sheet.

    Rows that are not a list are read only once, since there may be a million.
    """
    columns, limit = table.columns, FORMATS[book.format].max_rows
    header = page_header(heading, table.notice)
    is_wide = len(columns) > 8 or any(column.key == "advice" for column in columns)
    sheet = book.add_sheet(table.title, header=header, landscape=is_wide)
    places = column_decimals(columns, table.rows if isinstance(table.rows, list) else [])
    styles = [style_of(column.kind, places.get(column.key, 0), Style(ruled=True)) for column in columns]

    sheet.set_height(0, 34)
    for index, column in enumerate(columns):
        sheet.write(0, index, column.title, NUMBER_HEADER if column.numeric else HEADER)
    if table.notice:
        sheet.write(0, len(columns), table.notice, NOTICE._replace(wrap=True))
        sheet.set_width(len(columns), _two_lines(table.notice) + 5)

    largest = [0.0] * len(columns)  # a number's size, or a text's width
    count, texts = 0, [column.key for column in columns if column.kind is Kind.TEXT]
    for count, row in enumerate(table.rows, 1):
        if count > (limit or count):
            raise too_many_rows(book.format)
        if len(longest := max((row[key] or "" for key in texts), key=len, default="")) > WIDEST_COLUMN:
            sheet.set_height(count, wrapped_height(longest, WIDEST_COLUMN))
        for index, column in enumerate(columns):
            value, style = row[column.key], styles[index]
            if value is None or value == "":
                value = None
            elif isinstance(value, str):
                value = printable(value[:MAX_CELL_LENGTH])
                width = text_width(value)
                largest[index] = max(largest[index], width)
                style = _WRAPPED if width > WIDEST_COLUMN else style
            elif isinstance(value, datetime.datetime):
                value = value.replace(tzinfo=None)
            elif column.numeric:
                largest[index] = max(largest[index], abs(value))
            sheet.write(count, index, value, style)

    for index, column in enumerate(columns):
        sheet.set_width(index, _width(column, largest[index], places.get(column.key, 0)))
    sheet.make_table(count, len(columns), frozen_columns=int(largest[0] < 40))


def _width(column: Column, largest: float, places: int) -> float:
    if column.kind is Kind.TEXT:
        content = min(largest, WIDEST_COLUMN)
    else:
        content = _FIXED_WIDTHS.get(column.kind) or len(cell_text(largest, column.kind, places))
    title = text_width(column.title) if len(column.title) < 15 else _two_lines(column.title)
    return max(content, title) + 4


def _two_lines(title: str) -> float:
    """The least width at which a title fits on two lines."""
    words = title.split()
    return min(
        max(text_width(" ".join(words[:cut])), text_width(" ".join(words[cut:]))) for cut in range(len(words))
    )
