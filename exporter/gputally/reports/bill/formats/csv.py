"""A bill's lines, as Excel opens them."""

from typing import BinaryIO

from gputally.reports.bill import tables
from gputally.reports.bill.model import Bill
from gputally.reports.formats.csv import write_table


def write_bill(bill: Bill, file: BinaryIO) -> None:
    write_table(tables.lines(bill), file)
