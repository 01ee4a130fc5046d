"""All of a bill. Amounts are JSON numbers with their exact digits."""

from typing import BinaryIO

from gputally.reports.bill import tables
from gputally.reports.bill.model import Bill
from gputally.reports.formats.json import period_fields, write_document


def write_bill(bill: Bill, file: BinaryIO) -> None:
    head = {
        **period_fields(bill.period),
        "currency": bill.currency.name,
        "total": bill.total,
        "team": bill.scope.team,
        "owner": bill.scope.owner,
        "notice": bill.notice or None,
        "warnings": bill.warnings,
        "days_without_data": bill.empty_days,
        "missing_share": bill.missing_share,
        "missing_gpu_hours": bill.missing_gpu_hours,
        "unpriced_gpu_hours": bill.unpriced_gpu_hours,
        "no_team_gpu_hours": bill.no_team_gpu_hours,
        "unbilled_free_cost": bill.unbilled_free_cost,
    }
    rows = {
        "teams": tables.teams(bill).rows,
        "lines": tables.lines(bill).rows,
        "months": tables.month_rows(bill),
        "workloads": tables.workloads(bill).rows,
        "savings": bill.savings.rows if bill.savings else (),
    }
    write_document(head, rows, file)
