"""The lines of `check prometheus` that come from a report of the last hour: sources, prices and warnings."""

import math
from collections.abc import Iterator

from gputally.common.findings import Finding, Level
from gputally.config.report import DEFAULT_PRICE, ReportConfig
from gputally.query.client import Client
from gputally.query.period import Period, date_at, midnight
from gputally.reports.build import build_report
from gputally.reports.check_matches import Matches, check_sacct
from gputally.reports.report import Report
from gputally.reports.table import Kind, Row
from gputally.reports.wording import cell_text, decimals
from gputally.usage.grid import HOUR
from gputally.usage.kubernetes_labels import LabelKeys
from gputally.usage.measure import NoData, measure
from gputally.usage.tables import DayUsage

_SHORTEST = 300  # seconds; a day that is younger may not have had two scrapes


def check_report(client: Client, config: ReportConfig, now: float) -> Iterator[Finding]:
    period = _last_hour(math.floor(now), config.timezone)
    yield from check_sacct(config)
    if not (days := _days(client, config, period, "auto")):
        text = (
            f"has no GPU series from {period.local(period.start):%H:%M} to {period.local(period.end):%H:%M}"
        )
        yield Finding(Level.WARNING, "prometheus", text, "have it scrape gputally or another GPU exporter")
        return
    report, matches = build_report(days, period, HOUR, config), Matches(config, days[0])
    for source, hours in report.sources.items():
        own = _days(client, config, period, source) if report.other_sources else days
        alone = build_report(own, period, HOUR, config) if own else None
        shown = _gpus(alone, alone.totals["observed_gpu_hours"]) if alone else "no GPUs by itself"
        counted = f", and a report takes {_gpus(report, hours)} from it" if report.other_sources else ""
        yield Finding(Level.OK, f"source {source}", f"shows {shown}{counted}")
    for row in report.rows["gpu_models"]:
        subject = (row["gpu_model"] or "unknown model") + (f" in {row['cluster']}" if row["cluster"] else "")
        level = Level.ABSENT if row["price_per_hour"] is None else Level.OK
        gpus = _gpus(report, row["observed_gpu_hours"])
        yield Finding(level, f"price of {subject}", f"{_price(row, report, config, matches)}, for {gpus}")
    yield from matches.findings()
    for warning in report.warnings:
        yield Finding(Level.WARNING, "report of the last hour", warning.removesuffix("."))


def _last_hour(now: float, timezone: str) -> Period:
    """The last hour, kept within one day so that minutes across midnight do not look like an empty day."""
    began = midnight(date_at(now, timezone), timezone)
    if now - began < _SHORTEST:
        return Period(began - HOUR, began, timezone)
    return Period(max(began, now - HOUR), now, timezone)


def _days(client: Client, config: ReportConfig, period: Period, source: str) -> list[DayUsage]:
    after, labels = config.dormant_after, LabelKeys.of(config)
    try:
        return [
            *measure(client, period, step=HOUR, source=source, why=False, dormant_after=after, labels=labels)
        ]
    except NoData:
        return []


def _gpus(report: Report, gpu_hours: float | None) -> str:
    """GPU-hours as a mean number of GPUs over the time that has data, in words."""
    [row] = report.timeline
    hours = row["share_with_data"] * report.period.seconds / HOUR
    if gpu_hours is None or not hours:
        return "an unknown number of GPUs"
    count = f"{gpu_hours / hours:,.1f}".removesuffix(".0")
    seen = sum(model["gpus_seen"] or 0 for model in report.rows["gpu_models"])
    some_came_or_went = "." in count or round((report.totals["observed_gpu_hours"] or 0) / hours, 1) < seen
    return f"{count} {'GPU' if count == '1' else 'GPUs'}{' on average' if some_came_or_went else ''}"


def _price(row: Row, report: Report, config: ReportConfig, matches: Matches) -> str:
    if (price := row["price_per_hour"]) is None:
        return "none in report.prices"
    key = config.price_key(row["gpu_model"])
    published = key == DEFAULT_PRICE and key not in config.prices
    origin = "as its exporter publishes" if published else f"by `{key}` in report.prices"
    if matches.has_rate(row["cluster"], row["gpu_model"], price):
        origin = "by report.rates"
    return (
        f"{cell_text(price, Kind.PRICE, decimals(Kind.PRICE, [price]))} {report.currency} an hour, {origin}"
    )
