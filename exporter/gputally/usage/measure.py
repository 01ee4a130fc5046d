"""A period's usage, a day at a time, from the source that suits it."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

from gputally.errors import Failure, UsageFailure
from gputally.query import sources
from gputally.query.client import Client
from gputally.query.period import Period
from gputally.query.promql import Relabel, Scope, relabel
from gputally.query.selectors import parse_selector
from gputally.query.source import Request, Source
from gputally.usage.tables import DayUsage, Slice

MAX_HISTORY_SECONDS = 5 * 366 * 86400  # how far back `oldest_data` looks
_DAY = 86400
_PROBES = 24  # the moments at which `auto` counts each source's GPUs
_PROBE_WINDOW = 330
_WIDEST_PROBE = 3600
_TIE = 0.95  # two exporters of the same GPUs never agree to the scrape
_INDEX_MARGIN = 7 * _DAY  # counters fill a period that lies inside a gap


class NoData(Failure):
    """The period holds none of the series that were looked for."""


class Measurement(Iterator[DayUsage]):
    """Each day of the period, empty ones too. It ends in `NoData` if all were empty."""

    def __init__(self, days: Iterator[DayUsage], source: str, others: Sequence[str]) -> None:
        self._days, self.source, self.others = days, source, tuple(others)

    def __next__(self) -> DayUsage:
        return next(self._days)


def measure(
    client: Client, period: Period, *, step: float, source: str = "auto", selector: str = "", why: bool = True
) -> Measurement:
    """The timeline's steps count from the period's start. With `why`, `NoData` looks for its cause."""
    selector, asked = _checked(selector), _named(source)
    seen = sources_seen(client, period, selector) if source == "auto" else [source]
    if not seen:
        # Counters tell of a gap from its two sides.
        around = (period.start - _INDEX_MARGIN, period.end + _INDEX_MARGIN)
        if not client.label_sets(asked[0].markers(Scope(selector)), *around):
            raise _no_data(client, period, source, selector, why)
        seen = [asked[0].name]

    def days() -> Iterator[DayUsage]:
        found = False
        for usage in _days(client, sources.load(seen[0]), period, step, selector):
            found = found or bool(usage.totals or usage.models)
            yield usage
        if not found:
            raise _no_data(client, period, source, selector, why)

    return Measurement(days(), seen[0], seen[1:])


def sources_seen(client: Client, period: Period, selector: str = "") -> list[str]:
    """The sources with samples in the period. The first is the one that observed the most GPUs."""
    start, end = period.start, min(period.end, time.time())
    if end <= start:
        return []
    seen = _with_samples(client, Scope(selector), start, end)
    if len(seen) > 1:
        gpus = {source.name: _mean_gpus(client, source, start, end, selector) for source in seen}
        best = next(source for source in seen if gpus[source.name] >= _TIE * max(gpus.values()))
        seen.sort(key=lambda source: source is not best)
    return [source.name for source in seen]


def oldest_data(
    client: Client, before: float | None = None, *, source: str = "auto", selector: str = ""
) -> float | None:
    """The time of the first sample that the server still has, if that is before `before`."""
    end = time.time() if before is None else before
    markers = [marker for one in _named(source) for marker in one.markers(Scope(_checked(selector)))]
    for month in _spans(max(0.0, end - MAX_HISTORY_SECONDS), end, 30 * _DAY):
        if not client.label_sets(markers, *month):
            continue
        for start, stop in _spans(*month, _DAY):
            counts = " or ".join(f"count(count_over_time({marker}[10m]))" for marker in markers)
            for found in client.range(counts, start + 600, stop + 599, 600):
                pieces = (client.samples(one, found.times[0] - 601, found.times[0]) for one in markers)
                first = min((series.times[0] for piece in pieces for series in piece), default=end)
                return first if first < end else None
    return None


def _days(client: Client, source: Source, period: Period, step: float, selector: str) -> Iterator[DayUsage]:
    for day, part in period.days():
        edges = part.edges(period.start, step)
        usage = DayUsage(
            day=day, timezone=period.timezone, start=part.start, end=part.end, source=source.name
        )
        usage.timeline = [
            Slice(start=at, seconds=end - at, covered_seconds=0.0) for at, end in pairwise(edges)
        ]
        past = Period(part.start, min(part.end, time.time()), part.timezone)
        if past.seconds > 0:
            source.fill(Request(client, past, edges, step, selector), usage)
        if not usage.totals:
            usage.timeline = []
        usage.totals.sort(key=lambda row: (row.cluster, row.gpu_model))
        usage.owners.sort(key=lambda row: (row.cluster, row.gpu_model, row.owner_kind, row.owner))
        usage.gpus.sort(key=lambda row: (row.cluster, row.host, len(row.gpu), row.gpu, row.uuid))
        usage.models.sort(key=lambda row: (row.cluster, row.pool, row.engine, row.model, row.gpu_model))
        usage.warnings += client.take_warnings()
        yield usage


def _shown(period: Period, moment: float) -> str:
    return f"{period.local(moment):%Y-%m-%d %H:%M}"


def _with_samples(client: Client, scope: Scope, start: float, end: float) -> list[Source]:
    everything = _named("auto")
    unseen = {source.name: source.markers(scope) for source in everything}

    def look(names: Iterable[str], since: float, until: float) -> None:
        window = f"[{math.ceil(until - since)}s]"
        query = " or ".join(
            relabel(f"count(count_over_time({marker}{window}))", Relabel("source", name))
            for name in names
            for marker in unseen.get(name, ())
        )
        for series in client.instant(query, until) if query else ():
            unseen.pop(series.labels.get("source", ""), None)

    # Nearly always a few minutes settle it. The index is coarse, and a month of it can be large.
    look(unseen, start, min(end, start + _PROBE_WINDOW))
    look(unseen, max(start, end - _PROBE_WINDOW), end)
    if unseen and client.label_sets(chain(*unseen.values()), start, end):
        indexed = [name for name, markers in unseen.items() if client.label_sets(markers, start, end)]
        for span in _spans(start, end, _DAY / 4):
            look(indexed, *span)
    return [source for source in everything if source.name not in unseen]


def _mean_gpus(client: Client, source: Source, start: float, end: float, selector: str) -> float:
    probes = min(_PROBES, math.ceil((end - start) / _PROBE_WINDOW))
    # Counters observe the time between their scrapes too, however rare those are.
    wide = min(max(_PROBE_WINDOW, (end - start) // probes), _WIDEST_PROBE)
    query = source.expressions(Scope(selector, wide)).scraped
    query = query or source.expressions(Scope(selector, _PROBE_WINDOW)).observed
    # Single moments: VictoriaMetrics would read every sample between the points of a range.
    moments = (end - (end - start) * number / probes for number in range(probes))
    found = (client.instant(f"sum({query})", moment) for moment in moments)
    return sum(series.values[0] for some in found for series in some if series.values[0] < math.inf) / probes


def _spans(start: float, end: float, seconds: float) -> Iterator[tuple[float, float]]:
    while start < end:
        yield start, min(start + seconds, end)
        start += seconds


def _named(source: str) -> list[Source]:
    if source != "auto" and source not in sources.NAMES:
        raise UsageFailure(f"There is no source {source!r}: choose from auto, {', '.join(sources.NAMES)}.")
    return [sources.load(name) for name in sources.NAMES if source in ("auto", name)]


def _checked(selector: str) -> str:
    try:
        return parse_selector(selector)
    except ValueError as error:
        raise UsageFailure(f"--selector: {error}.") from None


def _no_data(client: Client, period: Period, source: str, selector: str, why: bool) -> NoData:
    names = ", ".join(name for one in _named(source) for name in one.series)
    mend = f"check the period{', the selector' if selector else ''} and that the exporter is scraped"
    if why and (oldest := oldest_data(client, source=source, selector=selector)) and oldest >= period.end:
        mend = f"its retention or its scraping starts at {_shown(period, oldest)}, so ask for a later period"
    return NoData(
        f"Prometheus at {client.address} has no data from {_shown(period, period.start)} to"
        f" {_shown(period, period.end)} {period.timezone}"
        f" (looked for {names}{f' with {selector}' if selector else ''}): {mend}."
    )
