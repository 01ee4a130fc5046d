"""Makes one report's file. It runs in a child process, which keeps numpy out of the exporter."""

import time
from pathlib import Path

from gputally.archive.live import Live
from gputally.config import Config
from gputally.config.load import load_config
from gputally.query.asked import Asked, ask
from gputally.query.client import Client
from gputally.query.selectors import parse_selector
from gputally.reports.bill.build import NoPrices
from gputally.reports.bill.formats import write_bill
from gputally.reports.build import EmptyPeriod, NoSuchHolder
from gputally.reports.narrow import Scope
from gputally.reports.output import write_report
from gputally.reports.wording import period_text
from gputally.stack.report_pages.maker import Result, Task
from gputally.usage.measure import NoData, oldest_data


def make(task: Task) -> Result:
    config, order, path = load_config(), task.order, Path(task.path)
    asked, scope = ask(order.named_period, config.report.timezone, time.time()), Scope(**dict(order.scope))
    # The export's series, so that the archive can stand in for days past the retention.
    live = Live(config, config, config.archive.source, parse_selector(config.archive.selector))
    try:
        if order.kind == "bill":
            write_bill(live.bill(asked, scope), path)
        else:
            write_report(live.report(asked, order.step, scope), path)
    except (NoData, EmptyPeriod):
        return _empty(config, live, asked)
    except (NoSuchHolder, NoPrices) as failure:
        return Result(404, failure.cause, failure.fix)
    if order.ending == "html":
        path.write_bytes(path.read_bytes().replace(b"<body>", b"<body>" + task.navigation.encode(), 1))
    return Result(200)


def _empty(config: Config, live: Live, asked: Asked) -> Result:
    """Say when there is data, or when there will be."""
    with Client(config.prometheus) as client:
        oldest = oldest_data(client, source=live.source, selector=live.selector)
    cause = f"There are no figures for {period_text(asked.planned)}"
    if oldest is None or (asked.unfinished and oldest > asked.period.end - 300):
        fix = (
            "today's come about a minute after Prometheus first scrapes a GPU, and the status page says "
            "whether it has one"
        )
        return Result(404, "No GPU has been counted yet", fix, again=15 if asked.unfinished else 0)
    if oldest >= asked.period.end:
        began = f"{asked.period.local(oldest):%F %R}"
        return Result(404, cause, f"the first ones are from {began}, so choose a later period")
    return Result(404, cause, "no GPU was scraped in that time, so choose another period")
