"""One file with no script and nothing to fetch, fit to mail or print."""

from typing import BinaryIO

from gputally import __version__
from gputally.reports import heat_map, summary
from gputally.reports.actions import MOST_ACTIONS, actions_of
from gputally.reports.layers import LAYERS
from gputally.reports.page.chart import chart_of
from gputally.reports.page.details import details_of, with_column_groups
from gputally.reports.page.grid import page_table
from gputally.reports.page.render import render
from gputally.reports.report import Report


def write_report(report: Report, file: BinaryIO) -> None:
    page = render(
        "report.html",
        report=report,
        title=summary.title(report),
        notice=report.notice,
        provenance=summary.provenance(report),
        actions=actions_of(report, MOST_ACTIONS),
        demand=page_table(summary.demand(report)),
        key_figures=summary.key_figures(report),
        states=page_table(summary.states(report)),
        teams=page_table(summary.teams(report)),
        wasters=page_table(with_column_groups(summary.wasters(report), report)),
        chart=chart_of(report),
        details=list(details_of(report, savings_shown=MOST_ACTIONS)),
        definitions=summary.DEFINITIONS,
        colours=LAYERS,
        heat_title=heat_map.TITLE,
        version=__version__,
    )
    file.write(page.encode())
