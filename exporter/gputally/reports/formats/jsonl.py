"""A table as JSON Lines: one object for each row."""

from typing import BinaryIO

import msgspec

from gputally.reports.report import Report
from gputally.reports.table import Table


def write_report(report: Report, file: BinaryIO) -> None:
    write_table(report.timeline_table(), file)


def write_table(table: Table, file: BinaryIO) -> None:
    encode = msgspec.json.Encoder().encode
    file.writelines(encode(row) + b"\n" for row in table.flat().rows)
