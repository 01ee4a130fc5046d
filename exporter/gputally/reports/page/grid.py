"""A table as the text of its cells."""

import itertools
from typing import NamedTuple

from gputally.palette import STATES
from gputally.reports.table import Column, Row, Table
from gputally.reports.wording import cell_text, column_decimals

MAX_PAGE_ROWS = 1000
_HOURS = " GPU-hours"


class Cell(NamedTuple):
    text: str
    numeric: bool


class Line(NamedTuple):
    row: Row
    cells: list[Cell]
    split: dict[str, float]  # its GPU-hours by state, as percentages of the longest line's


class Grid(NamedTuple):
    title: str
    groups: list[tuple[str, int]]  # a heading over several columns, and how many
    heads: list[Cell]
    lines: list[Line]
    left_out: int


def grid_of(table: Table) -> Grid:
    rows, columns = list(table.rows), table.columns
    shown, places = rows[:MAX_PAGE_ROWS], column_decimals(columns, rows)
    grouped = sum(column.title.endswith(_HOURS) for column in columns) > 1
    groups = itertools.groupby(_HOURS.strip() if grouped and _in_group(column) else "" for column in columns)
    splits = [{state: row.get(f"{state}_gpu_hours") or 0.0 for state in STATES} for row in shown]
    longest = max((sum(split.values()) for split in splits), default=0.0)
    return Grid(
        title=table.title,
        groups=[(name, len(list(members))) for name, members in groups] if grouped else [],
        heads=[
            Cell(
                column.title.removesuffix(_HOURS) if grouped and _in_group(column) else column.title,
                column.numeric,
            )
            for column in columns
        ],
        lines=[
            Line(
                row,
                [
                    Cell(cell_text(row[each.key], each.kind, places.get(each.key, 0)), each.numeric)
                    for each in columns
                ],
                {state: 100 * hours / longest for state, hours in split.items() if hours},
            )
            for row, split in zip(shown, splits, strict=True)
        ],
        left_out=len(rows) - len(shown),
    )


def _in_group(column: Column) -> bool:
    return column.title.endswith(_HOURS) and not column.optional
