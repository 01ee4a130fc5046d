"""One file with no script and nothing to fetch, fit to mail or print."""

from typing import BinaryIO

import jinja2

from gputally import __version__
from gputally.common.palette import HEAT, HEAT_ON_DARK, STATES_ON_DARK
from gputally.common.text import printable
from gputally.reports import heat_map, summary
from gputally.reports.actions import actions_of
from gputally.reports.layers import LAYERS, label
from gputally.reports.page.chart import chart_of
from gputally.reports.page.details import details_of, grouped
from gputally.reports.page.grid import page_table
from gputally.reports.report import Report
from gputally.reports.wording import short_number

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
        teams=page_table(summary.teams(report)),
        wasters=page_table(grouped(summary.wasters(report), report)),
        chart=chart_of(report),
        details=list(details_of(report, savings_shown=_MOST_ACTIONS)),
        definitions=summary.DEFINITIONS,
        colours=LAYERS,
        heat=HEAT,
        dark_heat=HEAT_ON_DARK,
        heat_title=heat_map.TITLE,
        dark_colours=STATES_ON_DARK,
        version=__version__,
    )
    file.write(page.encode())
