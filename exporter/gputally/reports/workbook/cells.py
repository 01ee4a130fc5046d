"""The interface that each spreadsheet library is wrapped in, and the styles that the layout uses."""

import datetime
import math
import unicodedata
from typing import NamedTuple, Protocol

from gputally.common import palette
from gputally.common.palette import PAGE
from gputally.reports.table import Kind

MAX_CELL_LENGTH = 32_767
MAX_WARNING_LENGTH = 2500  # what a row at its greatest height shows
INK, MUTED, RULE, PAPER, WHITE = PAGE["ink"], PAGE["muted"], PAGE["rule"], PAGE["ground"], PAGE["paper"]
NOTICE_PAPER = palette.NOTICE

Value = str | float | datetime.date | None


class Style(NamedTuple):
    size: int = 11
    bold: bool = False
    colour: str = INK
    fill: str | None = None
    align: str = "left"
    indent: int = 1
    valign: str = "center"
    wrap: bool = False
    ruled: bool = False  # a line below
    number_format: str = "General"


HEADER = Style(bold=True, colour=WHITE, fill=INK, wrap=True)
NUMBER_HEADER = HEADER._replace(align="right", indent=2)  # clear of its filter button
NOTICE = Style(bold=True, colour=WHITE, fill=NOTICE_PAPER)
WARNING = Style(colour=PAGE["warning-ink"], fill=PAGE["warning-paper"], wrap=True)


class SheetWriter(Protocol):
    """One sheet. Write rows from the top down, and set a row's height before its cells."""

    def write(self, row: int, column: int, value: Value, style: Style, span: int = 1) -> None:
        """Write a cell. Text stays text, even if it looks like a formula or a number."""

    def set_width(self, column: int, characters: float) -> None: ...

    def set_height(self, row: int, points: float) -> None: ...

    def break_page(self, row: int) -> None:
        """Start a printed page at that row."""

    def make_table(self, rows: int, columns: int, frozen_columns: int) -> None:
        """Freeze, filter and repeat the header in the first row."""


class WorkbookWriter(Protocol):
    format: str

    def add_sheet(self, name: str, *, header: str, landscape: bool) -> SheetWriter:
        """Add a sheet. `header` goes on each printed page, in the spreadsheets' own notation."""


def style_of(kind: Kind, places: int, base: Style) -> Style:
    if kind is Kind.TEXT:
        return base._replace(number_format="@")
    if kind is Kind.DATE:
        return base._replace(number_format="YYYY-MM-DD")
    if kind in (Kind.TIME, Kind.LOCAL_TIME):
        return base._replace(number_format="YYYY-MM-DD HH:MM:SS")
    number_format = {Kind.RATIO: "0.0%", Kind.NUMBER: "General"}.get(kind, _plain(places))
    # The padding equals the header's indent. LibreOffice loses the indents of neighbouring numbers.
    return base._replace(align="right", indent=0, number_format=f"{number_format}_W_)")


def with_unit(places: int, unit: str) -> str:
    """The format of a number that is followed by text."""
    text = unit[:40].replace('"', "").replace("\\", "")
    return f'{_plain(places)}" {text}"'


def _plain(places: int) -> str:
    return "#,##0" + ("." + "0" * places if places else "")


def text_width(text: str) -> float:
    """A text's width in digits, erring on the wide side."""
    if text.isascii():
        return len(text) + 0.25 * sum(map(str.isupper, text)) + 0.6 * sum(map(text.count, "mwMW@%"))
    return sum(2.2 if unicodedata.east_asian_width(letter) in "WF" else 1.2 for letter in text)


def wrapped_height(text: str, width: float) -> float:
    """The row height that a wrapped text needs. Spreadsheets do not fit a merged cell's row themselves."""
    return min(5 + 15 * max(math.ceil(text_width(text) / (width - 1)), 1), 409)


def page_header(title: str, notice: str) -> str:
    def literal(text: str) -> str:
        return text[:100].replace("&", "&&")[:120].rstrip("&")

    return "".join(place + literal(text) for place, text in (("&L", title), ("&R&B", notice)) if text)
