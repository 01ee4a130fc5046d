"""The heat map's sheet. Its cells are numbers with a fill, so that both workbook formats show it."""

from gputally.common.palette import HEAT
from gputally.common.text import printable
from gputally.reports.heat_map import HOURS, TITLE, HeatMap
from gputally.reports.report import Report
from gputally.reports.workbook.cells import HEADER, INK, MUTED, NOTICE, WHITE, Style, WorkbookWriter

_CENTRED = Style(size=10, align="center", indent=0)


def add_heat_map(book: WorkbookWriter, heat_map: HeatMap, header: str, report: Report) -> None:
    sheet = book.add_sheet("Heat map", header=header, landscape=True)
    sheet.set_width(0, 11)
    sheet.set_height(0, 24)
    sheet.write(0, 0, "Weekday", HEADER)
    for hour in HOURS:
        sheet.set_width(hour + 1, 6.5)
        sheet.write(0, hour + 1, f"{hour:02}:00", HEADER._replace(size=10, align="center", indent=0))
    number = _CENTRED._replace(number_format="0" if heat_map.highest >= 100 else "0.0")
    for row, (weekday, means) in enumerate(heat_map.weekdays.items(), 1):
        sheet.set_height(row, 26)
        sheet.write(row, 0, weekday, Style(bold=True))
        for column, mean in enumerate(means, 1):
            if mean is not None:
                level = heat_map.level(mean, len(HEAT))
                sheet.write(
                    row, column, mean, number._replace(fill=HEAT[level], colour=WHITE if level > 2 else INK)
                )
    row = len(heat_map.weekdays) + 2
    caption = f"{TITLE} ({report.period.timezone}): the mean of each. A blank has no data."
    sheet.write(row, 0, caption, Style(colour=MUTED), span=len(HOURS) + 1)
    if report.notice:
        sheet.write(row + 1, 0, printable(report.notice), NOTICE, span=len(HOURS) + 1)
