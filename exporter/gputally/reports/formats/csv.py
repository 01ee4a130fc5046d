"""CSV as Excel opens it: a byte-order mark, CRLF, and no text that it would take for a formula."""

import codecs
import csv
from typing import Any, BinaryIO

from gputally.common.text import printable
from gputally.reports.report import Report
from gputally.reports.table import Kind, Table


def write_report(report: Report, file: BinaryIO) -> None:
    write_table(report.timeline_table(), file)


def write_table(table: Table, file: BinaryIO) -> None:
    table = table.flat()
    writer = csv.writer(codecs.getwriter("utf-8-sig")(file))
    writer.writerow(column.key for column in table.columns)
    writer.writerows([_cell(row[column.key], column.kind) for column in table.columns] for row in table.rows)


def text_cell(name: str) -> str:
    text = printable(name)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _cell(value: Any, kind: Kind) -> object:
    if value is None:
        return ""
    if kind is Kind.TEXT:
        return text_cell(value)
    if kind is Kind.TIME:
        return value.isoformat().replace("+00:00", "Z")
    if kind is Kind.LOCAL_TIME:  # with no zone, Excel reads it as a date
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return value
