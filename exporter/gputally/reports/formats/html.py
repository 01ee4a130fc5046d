"""One file with no script and nothing to fetch, fit to mail or print."""

from dataclasses import replace
from typing import BinaryIO

import jinja2

from gputally import __version__
from gputally.common.palette import HEAT, STATES_ON_DARK
from gputally.reports import heat_map, summary
from gputally.reports.actions import actions_of
from gputally.reports.advice import GIB
from gputally.reports.layers import LAYERS, label
from gputally.reports.page.chart import chart_of
from gputally.reports.page.grid import page_table
from gputally.reports.report import Report
from gputally.reports.table import Column, Kind, Table
from gputally.reports.wording import printable, short_number

_MOST_ACTIONS = 5


def render(template: str, **values: object) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("gputally.reports.page", ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters["printable"] = printable
    pages.filters |= {"label": label, "short_number": short_number}
    # Inside a style sheet, only an escape is sure to stay text.
    pages.filters["css_text"] = lambda text: "".join(f"\\{ord(letter):x} " for letter in printable(text))
    return pages.get_template(template).render(**values)


def write_report(report: Report, file: BinaryIO) -> None:
    page = render(
        "report.html",
        report=report,
        title=summary.title(report),
        provenance=summary.provenance(report),
        actions=actions_of(report, _MOST_ACTIONS),
        demand=page_table(summary.demand(report)),
        key_figures=summary.key_figures(report),
        states=page_table(summary.states(report)),
        wasters=page_table(summary.wasters(report)),
        chart=chart_of(report),
        grids=[page_table(_for_the_page(table)) for table in report.tables() if _says_more(table)],
        definitions=summary.DEFINITIONS,
        colours=LAYERS,
        heat=HEAT,
        heat_title=heat_map.TITLE,
        dark_colours=STATES_ON_DARK,
        version=__version__,
    )
    file.write(page.encode())


def _says_more(table: Table) -> bool:
    """Whether a table is worth showing. A single day, or a few savings, would only repeat the summary."""
    return len(list(table.rows)) > {"Days": 1, "Savings": _MOST_ACTIONS}.get(table.title, 0)


def _workloads(table: Table) -> Table:
    """All of their columns would not fit a page."""
    left_out = ("owner_kind", "used_gpu_hours", "energy_kwh", "energy_cost", "idle_cost", "first_seen")
    memory = Column("peak_memory_gib", "Peak memory (GiB)", Kind.AMOUNT)
    columns = (memory if each.key == "peak_memory_bytes" else each for each in table.columns)
    rows = [
        {**row, memory.key: row["peak_memory_bytes"] and row["peak_memory_bytes"] / GIB} for row in table.rows
    ]
    return replace(table, columns=tuple(each for each in columns if each.key not in left_out), rows=rows)


def _for_the_page(table: Table) -> Table:
    table = table.without_unused().without_blank()
    keys = {column.key for column in table.columns}
    if table.title == "Workloads":
        table = _workloads(table)
    # A UUID takes a third of a printed line, so it is left to the workbook where a card has another name.
    named = {"host", "gpu"} <= keys
    return replace(table, columns=tuple(each for each in table.columns if not (named and each.key == "uuid")))
