"""Serves /reports/ under `up`: any period's report or bill, made on request, and the archived ones."""

import re
import time
from datetime import timedelta
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from gputally.common.errors import UsageFailure
from gputally.config import Config
from gputally.expose.web.routes import Link
from gputally.expose.web.server import HttpRequest, HttpResponse
from gputally.query.asked import ask
from gputally.stack.report_pages import views
from gputally.stack.report_pages.archived import open_archived
from gputally.stack.report_pages.maker import ReportJob, ReportMaker, Result, TooBusy
from gputally.stack.report_pages.order import NAMES, TODAY, WEEK, Order, read_order

PAGE_WAIT_SECONDS = 3.0
_TOO_BUSY = Result(503, "Too many reports are asked for at once", "try again in a minute", again=60)
_NOT_IN_A_NAME = re.compile(r"[^\w-]+")
_TYPES = {
    ".html": views.HTML,
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".xls": "application/vnd.ms-excel",
    ".csv": "text/csv; charset=utf-8",
    ".json": "application/json",
}


class ReportPages:
    def __init__(self, config: Config, environment: dict[str, str]) -> None:
        """The children that make the reports get their configuration from `environment`."""
        self._config, self._maker = config, ReportMaker(environment)

    def close(self) -> None:
        self._maker.close()

    def links(self) -> list[Link]:
        return [
            Link("Today so far", f"reports/{TODAY}"),
            Link("The last 7 days", f"reports/{WEEK}"),
            Link("This month's bill", "reports/bill.html?month=this"),
            Link("Last month's bill", "reports/bill.html"),
        ]

    def answer(self, request: HttpRequest) -> HttpResponse:
        name, now = request.path.removeprefix("/reports/"), time.time()
        if not name:
            return views.index_page(self._config, now)
        if file := open_archived(self._config.archive.directory, name):
            return _file_response(file, Path(name).name)
        if name not in NAMES:
            return views.message_page(self._config, Result(404, "There is no such report or file"))
        try:
            order = read_order(name, request.query, self._config.report.timezone, now)
        except UsageFailure as failure:
            return views.message_page(self._config, _bad_address(failure))
        bar = views.navigation(self._config, order, now)
        try:
            with self._maker.job(order, bar) as job:
                # Only a browser asks again by itself, so any other client waits for its file.
                refreshes = order.ending == "html" and "text/html" in request.accept
                while not job.done.wait(PAGE_WAIT_SECONDS) and not refreshes:
                    if request.client_left():  # or its report would keep its turn, with nobody to take it
                        raise ConnectionAbortedError
                return self._outcome(job, bar, now)
        except TooBusy:
            return views.message_page(self._config, _TOO_BUSY, bar)

    def _outcome(self, job: ReportJob, bar: str, now: float) -> HttpResponse:
        if not job.done.is_set():
            state = "being made" if job.running else "waiting for its turn"
            waited = timedelta(seconds=round(time.monotonic() - job.ordered_at))
            wait = Result(
                202, f"This report is {state}", f"it will show here by itself ({waited} so far)", again=1
            )
            return views.message_page(self._config, wait, bar)
        if job.result.status != 200:
            return views.message_page(self._config, job.result, bar)
        return _file_response(job.open(), _file_name(job.task.order, self._config.report.timezone, now))


def _bad_address(failure: UsageFailure) -> Result:
    if failure.fix:
        return Result(400, failure.cause, failure.fix)
    # An invalid value's cause starts with its name and ends with advice, which makes no heading.
    return Result(400, "The address has an invalid value", f"check its {failure.cause}")


def _file_name(order: Order, timezone: str, now: float) -> str:
    """A download's name, of any letters, such as gpu-bill-2026-11-01-to-2026-11-30-research.xlsx."""
    period = ask(order.named_period, timezone, now).period
    days = dict.fromkeys(f"{period.local(moment):%F}" for moment in (period.start, period.end - 1))
    name = "-".join(["gpu", order.kind, "-to-".join(days), *(name[:40] for _, name in order.scope)])
    return f"{_NOT_IN_A_NAME.sub('_', name)}.{order.ending}"


def _file_response(file: BinaryIO, name: str) -> HttpResponse:
    headers = dict(views.POLICY)
    if not name.endswith(".html"):
        plain = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)  # for curl, which reads only this one
        headers["Content-Disposition"] = f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name)}"
    return HttpResponse(b"", _TYPES[Path(name).suffix], headers=headers, file=file)
