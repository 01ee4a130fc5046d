"""A pool's history in the terminal."""

import statistics

from rich.console import Console

from gputally.common.palette import USED
from gputally.common.values import format_duration
from gputally.history.metrics import METRIC_TYPES
from gputally.history.read import PoolHistory
from gputally.history.totals import Values
from gputally.reports.plot import Layer, plot
from gputally.reports.table import Column, Kind, Table
from gputally.reports.terminal import print_heading, print_table, print_warnings
from gputally.reports.wording import clock_format, period_text


def print_history(history: PoolHistory, notice: str, console: Console) -> None:

    bins, period = history.bins, history.bins.period
    print_heading(f"{history.title}, pool {history.pool}, {period_text(period)}", notice, console)
    console.print(f"Time zone: {period.timezone}   Step: {format_duration(bins.interval)}\n", style="dim")
    merged = -(-len(bins.starts) // max(min(console.width - 14, 100), 10))
    firsts = range(0, len(bins.starts), merged)
    means = [_figures(history.total[first : first + merged])["mean"] for first in firsts]
    clock = clock_format(period, bins.interval)
    labels = [f"{period.local(bins.starts[first]):{clock}}" for first in firsts]
    console.print(plot([Layer("total", USED, means)], labels, history.metric, console), crop=True)

    metric = METRIC_TYPES[history.metric]
    titles = {
        "min": "Min",
        "overall": "Whole period" if metric.percentile else "Mean",
        "max": "Max",
        "last": "Last",
    }
    if metric.cumulative:
        del titles["overall"]
    kind = Kind.COUNT if metric.cumulative else Kind.AMOUNT
    columns = (Column("instance", "Instance"), *(Column(key, title, kind) for key, title in titles.items()))
    rows = [
        {"instance": name, "overall": history.instances_overall[name], **_figures(values)}
        for name, values in history.instances.items()
    ]
    rows.append({"instance": "Total", "is_sum": True, "overall": history.overall, **_figures(history.total)})
    print_table(Table("", columns, rows), console, most=len(rows))
    print_warnings(history.warnings, console)


def _figures(values: Values) -> dict[str, float | None]:
    known = [value for value in values if value is not None]
    return {
        "min": min(known, default=None),
        "mean": statistics.fmean(known) if known else None,
        "max": max(known, default=None),
        "last": known[-1] if known else None,
    }
