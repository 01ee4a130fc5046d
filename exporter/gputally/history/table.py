"""A pool's history as ClearML's reply, and as a table."""

import datetime
from collections.abc import Iterator

from gputally.history.read import PoolHistory
from gputally.history.totals import Values
from gputally.reports.table import Column, Kind, Row, Table

TOTAL = "total"

_COLUMNS = (
    Column("timestamp", "Timestamp", Kind.TIME),
    Column("local_time", "Local Time", Kind.LOCAL_TIME),
    Column("pool", "Pool"),
    Column("metric", "Metric"),
    Column("instance", "Instance"),
    Column("value", "Value", Kind.AMOUNT),
)


def reply(history: PoolHistory, notice: str) -> dict[str, object]:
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


def history_table(history: PoolHistory, notice: str) -> Table:
    return Table("History", _COLUMNS, _Rows(history), notice)


class _Rows:
    def __init__(self, history: PoolHistory) -> None:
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
