"""The pages that go with the reports: the choice of one, the wait for it, and why there is none."""

import datetime
import functools
from pathlib import Path

import jinja2

from gputally.common.pages import page_templates
from gputally.config import Config
from gputally.expose.web.server import HttpResponse
from gputally.query.period import ONE_DAY, date_at
from gputally.stack.report_pages.archived import bill_links, day_links
from gputally.stack.report_pages.maker import Result
from gputally.stack.report_pages.order import ENDINGS, Order, Parameters, last_seven_days

HTML = "text/html; charset=utf-8"
POLICY = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; base-uri 'none'"
    )
}
_MONTHS_TO_CHOOSE = 24


def index_page(config: Config, now: float) -> HttpResponse:
    report, archive = config.report, config.archive.directory
    periods = _usual_periods(report.timezone, now)
    page = _render(
        "index.html",
        config,
        usual={text: Order("usage", "html", period, ()) for text, period in periods.items()},
        months=_months(date_at(now, report.timezone)),
        teams=sorted({*report.teams, *report.budgets}),
        teams_from_data=bool(report.team_label or report.slurm_jobs),
        has_prices=report.is_billed,
        timezone=report.timezone,
        bills=bill_links(archive),
        days=day_links(archive),
    )
    return HttpResponse(page.encode(), HTML, headers=POLICY)


def navigation(config: Config, order: Order, now: float) -> str:
    """The bar above a report. Its links keep the team, and it names no other."""
    return _render("navigation.html", config, order=order, usual=_usual_periods(config.report.timezone, now))


def message_page(config: Config, result: Result, bar: str = "") -> HttpResponse:
    page = _render("message.html", config, result=result, bar=bar)
    headers = POLICY | ({"Retry-After": str(result.again)} if result.again else {})
    return HttpResponse(page.encode(errors="replace"), HTML, result.status, headers)


def _usual_periods(timezone: str, now: float) -> dict[str, Parameters]:
    return {
        "Today": (("date", "today"),),
        "Yesterday": (("date", "yesterday"),),
        "Last 7 days": last_seven_days(timezone, now),
        "This month": (("month", "this"),),
        "Last month": (("month", "last"),),
        "This year": (("year", "this"),),
    }


def _months(today: datetime.date) -> dict[str, str]:
    """Each month's value and text, the newest first."""
    first, months = today.replace(day=1), {}
    for index in range(_MONTHS_TO_CHOOSE):
        value = ("this", "last")[index] if index < 2 else f"{first:%Y-%m}"
        months[value] = f"{value.title()} month, {first:%B %Y}" if index < 2 else f"{first:%B %Y}"
        first = (first - ONE_DAY).replace(day=1)
    return months


def _render(template: str, config: Config, **values: object) -> str:
    return _templates().get_template(template).render(notice=config.report.notice, endings=ENDINGS, **values)


@functools.cache
def _templates() -> jinja2.Environment:
    here = Path(__file__).parent
    return page_templates(here, here.parents[1] / "reports/page")  # the latter for the reports' style
