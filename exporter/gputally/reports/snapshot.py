"""Range queries as rows. Every row has the same keys and types, so that files of any day load together."""

import contextlib
import datetime
import itertools
import json
import math
import operator
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import BinaryIO, TypedDict

import msgspec

from gputally.errors import Failure, UsageFailure
from gputally.query.client import BadQuery, Client, Series
from gputally.query.period import Period
from gputally.query.progress import shown
from gputally.reports.table import Column, Kind, Row, Table
from gputally.reports.timeline import row_count
from gputally.reports.wording import notice_of
from gputally.values import quoted

MAX_SNAPSHOT_ROWS = 20_000_000
_POINTS_AT_ONCE = 500

COLUMNS = (
    Column("ts", "ts", Kind.TIME),
    Column("site", "site"),
    Column("query", "query"),
    Column("labels", "labels"),
    Column("value", "value", Kind.NUMBER),
)


class _Point(TypedDict):
    ts: datetime.datetime
    site: str
    query: str
    labels: str
    value: float | None


def snapshot_table(
    client: Client,
    period: Period,
    step: float,
    queries: Mapping[str, str],
    *,
    site: str = "",
    notice: str = "",
) -> Table:
    """Points each `step` from the period's start, but none at its end. They are fetched as they are read."""
    return Table("Snapshot", COLUMNS, _rows(client, period, step, queries, site), notice)


@contextlib.contextmanager
def fetched(table: Table) -> Iterator[tuple[Table, Counter[str]]]:
    """Read the rows once, onto disk, so that several files get the same ones. Also counts them by query."""
    counts: Counter[str] = Counter()
    names: set[str] = set()
    with tempfile.TemporaryFile() as file:
        encode = msgspec.json.Encoder().encode
        for (query, labels), rows in itertools.groupby(table.rows, operator.itemgetter("query", "labels")):
            for row in rows:
                file.write(encode(row) + b"\n")
                counts[query] += 1
            names.update(json.loads(labels).get(label, "") for label in ("cluster", "gpu_model"))
        yield replace(table, rows=_Kept(file), notice=notice_of(table.notice, names)), counts


class _Kept:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def __iter__(self) -> Iterator[Row]:
        self._file.seek(0)
        return map(msgspec.json.Decoder(_Point).decode, self._file)


def _rows(
    client: Client, period: Period, step: float, queries: Mapping[str, str], site: str
) -> Iterator[Row]:
    last, count = period.start + (row_count(period, step) - 1) * step, 0
    for name, promql in shown(queries.items(), total=len(queries), label="Querying"):
        try:
            for part in client.range_parts(promql, period.start, last, step, points=_POINTS_AT_ONCE):
                count += sum(len(series.times) for series in part)
                if count > MAX_SNAPSHOT_ROWS:
                    raise Failure(
                        f"The snapshot passes the limit of {MAX_SNAPSHOT_ROWS:,} rows at {quoted(name)}: "
                        "give a larger --step, a shorter period or a narrower query."
                    )
                yield from _points(part, name, site)
        except BadQuery as error:
            raise UsageFailure(f"In the query {quoted(name)}: {error}") from error


def _points(part: list[Series], name: str, site: str) -> Iterator[Row]:
    labelled = ((json.dumps(each.labels, sort_keys=True, ensure_ascii=False), each) for each in part)
    for labels, series in sorted(labelled, key=lambda pair: pair[0]):
        for moment, value in zip(series.times, series.values, strict=True):
            yield {
                "ts": datetime.datetime.fromtimestamp(moment, datetime.UTC),
                "site": site,
                "query": name,
                "labels": labels,
                "value": value if math.isfinite(value) else None,
            }
