from collections.abc import Iterable
from typing import BinaryIO

import msgspec

from gputally.reports.report import Report
from gputally.reports.table import Row


def write_report(report: Report, file: BinaryIO) -> None:
    """Write one row to a line, so that a long timeline is never held whole and the file can be compared."""
    period = report.period
    head = {
        "start": period.local(period.start),
        "end": period.local(period.end),
        "timezone": period.timezone,
        "step_seconds": report.step,
        "source": report.source,
        "other_sources": report.other_sources,
        "sources": [{"source": name, "observed_gpu_hours": hours} for name, hours in report.sources.items()],
        "selector": report.selector or None,
        "team": report.scope.team,
        "owner": report.scope.owner,
        "currency": report.currency,
        "notice": report.notice or None,
        "warnings": report.warnings,
        "totals": report.totals,
        "small_savings": report.small_savings,
    }
    file.write(msgspec.json.format(msgspec.json.encode(head)).removesuffix(b"\n}"))
    tables: dict[str, Iterable[Row]] = {**report.rows, "timeline": report.timeline}
    for name, rows in tables.items():
        file.write(f',\n  "{name}": ['.encode())
        file.writelines(
            (b",\n    " if index else b"\n    ") + msgspec.json.encode(row) for index, row in enumerate(rows)
        )
        file.write(b"\n  ]")
    file.write(b"\n}\n")
