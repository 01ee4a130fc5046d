"""One module for each file format, named after its ending and imported only when it is asked for.

Each has `write_report(report, file)` and, if it holds a lone table, `write_table(table, file)`.
"""

from typing import NamedTuple

from gputally.common.errors import UsageFailure


class Format(NamedTuple):
    holds_a_table: bool
    max_rows: int | None = None  # below the header


FORMATS = {
    "xlsx": Format(holds_a_table=True, max_rows=1_048_575),
    "xls": Format(holds_a_table=True, max_rows=65_535),
    "csv": Format(holds_a_table=True),
    "jsonl": Format(holds_a_table=True),
    "json": Format(holds_a_table=False),
    "html": Format(holds_a_table=False),
}


def too_many_rows(name: str) -> UsageFailure:
    roomier = "xlsx" if name == "xls" else "csv"
    return UsageFailure(
        f"An .{name} sheet holds {FORMATS[name].max_rows:,} rows, and this needs more",
        f"write .{roomier}, or give a larger --step or a shorter period",
    )
