"""Building a month's report and its workbook, beside XlsxWriter writing as many bare cells."""

import tempfile
import time
from pathlib import Path

import openpyxl
import xlsxwriter

from benchmarks.rig import is_large
from gputally.config.report import ReportConfig
from gputally.reports.build import build_report
from gputally.reports.output import write_report
from tests.rigs.usage import Card, days, days_of


def main():
    gpus = 10_000 if is_large(__doc__) else 1000
    month = days("2025-11-01", "2025-11-30")
    usage = list(days_of(month, [Card(f"owner-{gpu // 10}", 0.5) for gpu in range(gpus)], step=86400))
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        report = build_report(usage, month, 900, ReportConfig(prices={"H100": 2}))
        built = time.process_time()
        write_report(report, Path(folder, "ours.xlsx"))
        written = time.process_time()

        book = openpyxl.load_workbook(Path(folder, "ours.xlsx"), read_only=True)
        sheets = [list(sheet.values) for sheet in book]
        header, *owners = book["Owners"].values
        assert sum(row[header.index("Idle cost (USD)")] for row in owners) == gpus * 720
        bare = _bare_seconds(sheets, Path(folder, "bare.xlsx"))
    print(
        f"A month of {gpus:,} GPUs: built in {built - start:.2f} s, written in {written - built:.2f} s of CPU"
    )
    print(f"  {(written - built) / bare:.1f}x XlsxWriter's {bare:.2f} s for the same cells with no layout")


def _bare_seconds(sheets, path):
    start = time.process_time()
    with xlsxwriter.Workbook(path, {"constant_memory": True}) as workbook:
        for rows in sheets:
            sheet = workbook.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return time.process_time() - start


if __name__ == "__main__":
    main()
