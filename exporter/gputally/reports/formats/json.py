"""All of a report as one JSON document."""

from collections.abc import Iterable, Mapping
from typing import BinaryIO

import msgspec

from gputally.query.period import Period
from gputally.reports.report import Report
from gputally.reports.table import Row


def write_report(report: Report, file: BinaryIO) -> None:
    head = {
        **period_fields(report.period),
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
    write_document(head, {**report.rows, "timeline": report.timeline}, file)


def period_fields(period: Period) -> Row:
    return {"start": period.local(period.start), "end": period.local(period.end), "timezone": period.timezone}


def write_document(head: Row, tables: Mapping[str, Iterable[Row]], file: BinaryIO) -> None:
    """Write one row to a line, so that a long timeline is never held whole and the file can be compared."""
    encode = msgspec.json.Encoder(decimal_format="number").encode
    file.write(msgspec.json.format(encode(head)).removesuffix(b"\n}"))
    for name, rows in tables.items():
        file.write(f',\n  "{name}": ['.encode())
        file.writelines((b",\n    " if index else b"\n    ") + encode(row) for index, row in enumerate(rows))
        file.write(b"\n  ]")
    file.write(b"\n}\n")
