"""Range queries as rows. Every row has the same keys and types, so that files of any day load together."""

import contextlib
import datetime
import itertools
import json
import math
import operator
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import BinaryIO, TypedDict

import msgspec

from gputally.common.errors import Failure, UsageFailure
from gputally.common.values import quoted
from gputally.query.client import BadQuery, Client, Series
from gputally.query.period import Period
from gputally.query.progress import shown
from gputally.query.selectors import parse_selector, series
from gputally.reports.table import Column, Kind, Row, Table
from gputally.reports.timeline import row_count
from gputally.reports.wording import notice_of
from gputally.rule_files import serving_queries
from gputally.series import http, llm
from gputally.usage.grid import HOUR
from gputally.usage.sources import AUTO, OWN_SOURCE
from gputally.usage.tables import Record

MAX_SNAPSHOT_ROWS = 20_000_000
_POINTS_AT_ONCE = 500
_SERVING_SERIES = (llm.POOL_GENERATED_TOKENS.name, http.REQUESTS.name)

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
    records: Iterable[Record] = (),
) -> Table:
    """A table of the queries' points, each `step` from the period's start up to before its end.

    They are fetched lazily. The `records` of GPUs, from the accounting, come first.
    """
    recorded = ((one.name, [Series(one.labels, one.times, one.values)]) for one in records)
    parts = itertools.chain(recorded, _answers(client, period, step, queries))
    return Table("Snapshot", COLUMNS, _rows(parts, site), notice)


def bundled_queries(client: Client, period: Period, source: str, selector: str) -> dict[str, str]:
    """The queries of serving.yml, with longer windows if scrapes are over a minute apart."""
    if source not in (AUTO, OWN_SOURCE):
        return {}
    selector = parse_selector(selector)
    counts = " or ".join(
        f"max by (cluster, job) (count_over_time({series(name, selector)}[10m]))" for name in _SERVING_SERIES
    )
    # The hours before a short period tell of it too, and the two with the fewest may be an outage's edges.
    found = client.range(counts, min(period.start + HOUR, period.end - 5 * HOUR), period.end, HOUR)
    scrapes = min((sorted(one.values)[2] for one in found if len(one.values) > 2), default=math.inf)
    return serving_queries(selector, 1 if scrapes >= 9 else 2 if scrapes >= 5 else 5)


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


def _answers(
    client: Client, period: Period, step: float, queries: Mapping[str, str]
) -> Iterator[tuple[str, list[Series]]]:
    last = period.start + (row_count(period, step) - 1) * step
    for name, promql in shown(queries.items(), total=len(queries), label="Querying"):
        try:
            for part in client.range_parts(promql, period.start, last, step, points=_POINTS_AT_ONCE):
                yield name, part
        except BadQuery as error:
            raise UsageFailure(f"In the query {quoted(name)}: {error.cause}", error.fix) from error


def _rows(parts: Iterable[tuple[str, list[Series]]], site: str) -> Iterator[Row]:
    count = 0
    for name, part in parts:
        count += sum(len(each.times) for each in part)
        if count > MAX_SNAPSHOT_ROWS:
            raise Failure(
                f"The snapshot passes the limit of {MAX_SNAPSHOT_ROWS:,} rows at {quoted(name)}",
                "give a larger --step, a shorter period or a narrower query",
            )
        yield from _points(part, name, site)


def _points(part: list[Series], name: str, site: str) -> Iterator[Row]:
    labelled = ((json.dumps(each.labels, sort_keys=True, ensure_ascii=False), each) for each in part)
    for labels, each in sorted(labelled, key=lambda pair: pair[0]):
        for moment, value in zip(each.times, each.values, strict=True):
            yield {
                "ts": datetime.datetime.fromtimestamp(moment, datetime.UTC),
                "site": site,
                "query": name,
                "labels": labels,
                "value": value if math.isfinite(value) else None,
            }
