"""A pool's history as ClearML's reply, as a table, and in the terminal."""

import datetime
import statistics
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gputally.palette import USED
from gputally.query.history import History, Values
from gputally.query.history_metrics import METRIC_TYPES
from gputally.reports.table import Column, Kind, Row, Table
from gputally.reports.wording import clock_format, period_text
from gputally.values import format_duration

if TYPE_CHECKING:
    from rich.console import Console

TOTAL = "total"

_COLUMNS = (
    Column("timestamp", "Timestamp", Kind.TIME),
    Column("local_time", "Local Time", Kind.LOCAL_TIME),
    Column("pool", "Pool"),
    Column("metric", "Metric"),
    Column("instance", "Instance"),
    Column("value", "Value", Kind.AMOUNT),
)


def reply(history: History, notice: str) -> dict[str, object]:
    """The `data` of ClearML's `serving.get_endpoint_metrics_history`."""
    dates = [start * 1000 for start in history.bins.starts]

    def chart(title: str, values: Values) -> dict[str, object]:
        known = any(value is not None for value in values)
        return {"title": title, "dates": dates if known else [], "values": values if known else []}

    return {
        "computed_interval": history.bins.interval,
        "total": chart(history.title, history.total),
        "instances": {name: chart(name, values) for name, values in history.instances.items()},
        **({"notice": notice} if notice else {}),
    }


def history_table(history: History, notice: str) -> Table:
    return Table("History", _COLUMNS, _Rows(history), notice)


class _Rows:
    def __init__(self, history: History) -> None:
        self._history = history

    def __iter__(self) -> Iterator[Row]:
        history = self._history
        for instance, values in ((TOTAL, history.total), *history.instances.items()):
            for start, value in zip(history.bins.starts, values, strict=True):
                yield {
                    "timestamp": datetime.datetime.fromtimestamp(start, datetime.UTC),
                    "local_time": history.bins.period.local(start),
                    "pool": history.pool,
                    "metric": history.metric,
                    "instance": instance,
                    "value": value,
                }


def print_history(history: History, notice: str, console: "Console") -> None:
    from gputally.reports.plot import Layer, plot
    from gputally.reports.terminal import print_heading, print_table, print_warnings

    bins, period = history.bins, history.bins.period
    print_heading(f"{history.title}, pool {history.pool}, {period_text(period)}", notice, console)
    console.print(f"Time zone: {period.timezone}   Step: {format_duration(bins.interval)}\n", style="dim")
    merged = -(-len(bins.starts) // max(min(console.width - 14, 100), 10))
    firsts = range(0, len(bins.starts), merged)
    means = [_figures(history.total[first : first + merged])["mean"] for first in firsts]
    clock = clock_format(period, bins.interval)
    labels = [f"{period.local(bins.starts[first]):{clock}}" for first in firsts]
    console.print(plot([Layer(TOTAL, USED, means)], labels, history.metric, console), crop=True)

    kind = Kind.COUNT if METRIC_TYPES[history.metric].cumulative else Kind.AMOUNT
    columns = (Column("instance", "Instance"), *(Column(key, key.capitalize(), kind) for key in _figures([])))
    rows = [{"instance": name, **_figures(values)} for name, values in history.instances.items()]
    rows.append({"instance": "Total", "is_sum": True, **_figures(history.total)})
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
