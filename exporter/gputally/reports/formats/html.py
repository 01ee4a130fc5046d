"""One file with no script and nothing to fetch, fit to mail or print."""

from dataclasses import replace
from typing import BinaryIO

import jinja2

from gputally import __version__
from gputally.common.palette import STATES, STATES_ON_DARK
from gputally.reports import summary
from gputally.reports.page.chart import chart_of
from gputally.reports.page.grid import page_table
from gputally.reports.report import Report
from gputally.reports.table import Table
from gputally.reports.wording import printable


def write_report(report: Report, file: BinaryIO) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("gputally.reports.page", ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters["printable"] = printable
    # Inside a style sheet, only an escape is sure to stay text.
    pages.filters["css_text"] = lambda text: "".join(f"\\{ord(letter):x} " for letter in printable(text))
    page = pages.get_template("report.html").render(
        report=report,
        title=summary.title(report),
        provenance=summary.provenance(report),
        key_figures=summary.key_figures(report),
        states=page_table(summary.states(report)),
        wasters=page_table(summary.wasters(report)),
        chart=chart_of(report),
        grids=[page_table(_for_the_page(table)) for table in report.tables() if _says_more(table)],
        definitions=summary.DEFINITIONS,
        colours=STATES,
        dark_colours=STATES_ON_DARK,
        version=__version__,
    )
    file.write(page.encode())


def _says_more(table: Table) -> bool:
    """Whether a table is worth showing. The days table of a single day only repeats the summary."""
    return table.title != "Days" or len(list(table.rows)) > 1


def _for_the_page(table: Table) -> Table:
    table = table.without_unused().without_blank()
    keys = {column.key for column in table.columns}
    # A UUID takes a third of a printed line, so it is left to the workbook where a card has another name.
    named = {"host", "gpu"} <= keys
    return replace(table, columns=tuple(each for each in table.columns if not (named and each.key == "uuid")))
