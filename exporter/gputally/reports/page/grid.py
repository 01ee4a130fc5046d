"""Turns a table into the text of its cells, for the page's template."""

import itertools
from typing import NamedTuple

from gputally.reports.layers import stack
from gputally.reports.table import Column, Kind, Row, Table
from gputally.reports.wording import cell_text, column_decimals

MAX_PAGE_ROWS = 1000
_LONG_TEXT = 24


class Cell(NamedTuple):
    text: str
    style: str  # its classes


class GridRow(NamedTuple):
    row: Row
    cells: list[Cell]
    split: dict[str, float]  # its GPU-hours by state, as percentages of the longest line's


class PageTable(NamedTuple):
    title: str
    groups: list[tuple[str, int]]  # a heading over several columns, and how many
    heads: list[Cell]
    lines: list[GridRow]
    left_out: int
    total: list[Cell]  # empty where it has none


def page_table(table: Table, most: int | None = None, *, total: Row | None = None) -> PageTable:
    """A table's first `most` rows as text.

    `total` has only the columns that add up. Its other cells stay empty, since a dash means unknown.
    """
    rows, columns = list(table.rows), table.columns
    shown, places = rows[: MAX_PAGE_ROWS if most is None else most], column_decimals(columns, rows)
    groups = [(name, len(list(run))) for name, run in itertools.groupby(column.group for column in columns)]
    splits = [{state: part or 0.0 for state, part in stack(row, "_gpu_hours").items()} for row in shown]
    longest = max((sum(split.values()) for split in splits), default=0.0)

    def cells(row: Row) -> list[Cell]:
        texts = (
            cell_text(row[each.key], each.kind, places.get(each.key, 0)) if each.key in row else ""
            for each in columns
        )
        return list(map(_cell, texts, columns))

    def line(row: Row, split: dict[str, float]) -> GridRow:
        return GridRow(
            row, cells(row), {state: 100 * part / longest for state, part in split.items() if part}
        )

    return PageTable(
        title=table.title,
        groups=groups if any(name for name, _ in groups) else [],
        heads=[_cell(column.title, column) for column in columns],
        lines=list(map(line, shown, splits)),
        left_out=len(rows) - len(shown),
        total=cells(total) if total else [],
    )


def _cell(text: str, column: Column) -> Cell:
    if column.numeric:
        return Cell(text, "n ratio" if column.kind is Kind.RATIO else "n")
    return Cell(text, "long" if len(text) > _LONG_TEXT else "")
