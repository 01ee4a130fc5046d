"""Turns a table into the text of its cells, for the page's template."""

import itertools
from typing import NamedTuple

from gputally.reports.layers import stack
from gputally.reports.table import Column, Kind, Row, Table
from gputally.reports.wording import cell_text, column_decimals

MAX_PAGE_ROWS = 1000
_LONG_TEXT = 24
_HOURS = " GPU-hours"


class Cell(NamedTuple):
    text: str
    style: str  # its classes


class Line(NamedTuple):
    row: Row
    cells: list[Cell]
    split: dict[str, float]  # its GPU-hours by state, as percentages of the longest line's


class PageTable(NamedTuple):
    title: str
    groups: list[tuple[str, int]]  # a heading over several columns, and how many
    heads: list[Cell]
    lines: list[Line]
    left_out: int


def page_table(table: Table, most: int = MAX_PAGE_ROWS) -> PageTable:
    rows, columns = list(table.rows), table.columns
    shown, places = rows[:most], column_decimals(columns, rows)
    runs = itertools.groupby(columns, lambda column: column.title.endswith(_HOURS) and not column.optional)
    hours = next((list(run) for is_hours, run in runs if is_hours), [])
    grouped = hours if len(hours) > 1 else []
    groups = itertools.groupby(_HOURS.strip() if column in grouped else "" for column in columns)
    titles = [column.title.removesuffix(_HOURS) if column in grouped else column.title for column in columns]
    splits = [{state: part or 0.0 for state, part in stack(row, "_gpu_hours").items()} for row in shown]
    longest = max((sum(split.values()) for split in splits), default=0.0)

    def line(row: Row, split: dict[str, float]) -> Line:
        texts = (cell_text(row[column.key], column.kind, places.get(column.key, 0)) for column in columns)
        widths = {state: 100 * part / longest for state, part in split.items() if part}
        return Line(row, list(map(_cell, texts, columns)), widths)

    return PageTable(
        title=table.title,
        groups=[(name, len(list(members))) for name, members in groups] if grouped else [],
        heads=list(map(_cell, titles, columns)),
        lines=list(map(line, shown, splits)),
        left_out=len(rows) - len(shown),
    )


def _cell(text: str, column: Column) -> Cell:
    if column.numeric:
        return Cell(text, "n ratio" if column.kind is Kind.RATIO else "n")
    return Cell(text, "long" if len(text) > _LONG_TEXT else "")
