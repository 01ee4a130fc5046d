"""A bill in a terminal: the teams, or with a scope its lines and savings."""

from dataclasses import replace

from rich.console import Console
from rich.text import Text

from gputally.common.text import printable
from gputally.reports.bill import tables
from gputally.reports.bill.model import Bill
from gputally.reports.table import Table
from gputally.reports.terminal import print_heading, print_table, print_warnings

_MOST_ROWS, _MOST_SAVINGS = 50, 5


def print_bill(bill: Bill, console: Console) -> None:
    print_heading(f"{tables.title(bill)}: {bill.currency.text(bill.total)}", bill.notice, console)
    for name, text in tables.facts(bill).items():
        console.print(Text(printable(f"{name}: {text}"), "dim"))
    print_warnings(bill.warnings, console)
    if (teams := tables.teams_with_total(bill)).rows:
        print_table(teams, console, _MOST_ROWS)
    if bill.scope and bill.lines:
        print_table(_narrow(tables.statement(bill)), console, _MOST_ROWS)
    if bill.savings and bill.savings.rows:
        print_table(bill.savings.only("advice", "saving"), console, _MOST_SAVINGS)


def _narrow(lines: Table) -> Table:
    """Put a line's names in one column that wraps, so that its figures fit 80 characters."""
    names = ("description", "owner", "gpu_model", "days")
    rows = [{**row, "description": ", ".join(filter(None, map(row.get, names)))} for row in lines.rows]
    return replace(lines, rows=rows).only("description", "quantity", "unit", "unit_price", "amount")
