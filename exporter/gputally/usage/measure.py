"""A period's usage from Prometheus, a few days at a time."""

import datetime
import time
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice, pairwise

from gputally.common.blocking import BlockingCall
from gputally.common.errors import Failure
from gputally.query.asked import read
from gputally.query.client import Client
from gputally.query.period import Period
from gputally.query.selectors import in_short_groups, parse_selector
from gputally.usage import sources
from gputally.usage.day import DORMANT_AFTER, fill_day, without_holders
from gputally.usage.expected import FORGET_AFTER_SECONDS, LOOK_BACK_SECONDS
from gputally.usage.fetch import Fetcher, Index, any_samples, listed, selectors_of
from gputally.usage.grid import DAY, Grid
from gputally.usage.held_timeline import Follow
from gputally.usage.kubernetes_labels import NO_LABELS, LabelKeys
from gputally.usage.tables import DayUsage, Slice

MAX_HISTORY_SECONDS = 5 * 366 * DAY  # how far back `oldest_data` looks
DAYS_AT_ONCE = 3
_MAX_GPUS_AT_ONCE = 2000  # over all those days, since each holds its arrays in memory


class NoData(Failure):
    """The period holds none of the series that were looked for."""


def measure(
    client: Client,
    period: Period,
    *,
    step: float,
    source: str = sources.AUTO,
    selector: str = "",
    why: bool = True,
    records: bool = False,
    dormant_after: float = DORMANT_AFTER,
    follow: Follow | None = None,
    labels: LabelKeys = NO_LABELS,
) -> Iterator[DayUsage]:
    """Each day of the period, empty ones too. It ends in `NoData` if all were empty.

    The timeline's steps count from the period's start, and so do the snapshot `records`.
    With `why`, `NoData` looks for its cause. Idle time is dormant after `dormant_after` seconds without work.
    The workloads that `follow` picks get a timeline of their own.
    """
    selector = _checked(selector)
    index = index_of(
        client, source, selector, period.start - FORGET_AFTER_SECONDS, period.end + LOOK_BACK_SECONDS
    )

    def one_day(day: datetime.date, part: Period) -> DayUsage:
        edges = part.edges(period.start, step)
        usage = DayUsage(day=day, timezone=period.timezone, start=part.start, end=part.end, source=source)
        if (end := min(part.end, time.time())) > part.start:
            usage.timeline = [
                Slice(start=at, seconds=to - at, covered_seconds=0.0) for at, to in pairwise(edges)
            ]
            moments = [at for at in edges[:-1] if records and round(at - period.start, 3) % step == 0]
            with client.another() as own:
                feed = Fetcher(own, Grid(part.start, end, step), selector, index)
                fill_day(feed, source, usage, moments, dormant_after, follow, labels)
                usage.warnings += own.take_warnings()
        return usage

    found = False
    for usage in _ahead(deque(BlockingCall(partial(one_day, *day)) for day in period.days())):
        found = found or usage.has_data
        yield usage
    if not found:
        raise _no_data(client, period, source, selector, why)


def _ahead(days: deque[BlockingCall[DayUsage]]) -> Iterator[DayUsage]:
    """Each day in turn, while the next few are fetched. An interrupt does not wait for those."""
    at_once = 1
    while days:
        for day in islice(days, at_once):
            day.start()
        day = days.popleft()
        while not (outcome := day.take()):
            day.wait(1)
        if outcome.error:
            raise outcome.error
        assert outcome.value
        gpus = sum(row.gpus_seen for row in outcome.value.totals)
        at_once = max(1, min(DAYS_AT_ONCE, int(_MAX_GPUS_AT_ONCE // max(1, gpus))))
        yield outcome.value


def oldest_data(
    client: Client, before: float | None = None, *, source: str = sources.AUTO, selector: str = ""
) -> float | None:
    """The time of the first sample that the server still has, if that is before `before`."""
    end = time.time() if before is None else before
    start = max(0.0, end - MAX_HISTORY_SECONDS)
    index = Index(listed(client, "__name__", [], (start, end)))
    selector = without_holders(_checked(selector))
    anchors = [one for own in _anchors(client, source, selector, index).values() for one in own]
    for month in _spans(start, end, 30 * DAY):
        # Asking a month for its samples is cheap where it has none, and its days are where it has.
        likely = bool(index.names) and any(
            listed(client, "__name__", group, month) for group in in_short_groups(anchors)
        )
        if not likely and not any(any_samples(client, anchors, month)):
            continue
        for day in _spans(*month, DAY):
            if found := [one for group in any_samples(client, anchors, day) for one in group]:
                return _first_sample(client, found, day)
    return None


def signs_of_gpus(client: Client, source: str, selector: str, span: tuple[float, float]) -> list[str]:
    """The selectors of the series that show a source's GPUs, without those that the server does not list."""
    index = Index(listed(client, "__name__", [], span))
    anchors = _anchors(client, source, without_holders(_checked(selector)), index)
    return [one for name, own in anchors.items() if name in index.names or not index.names for one in own]


def _first_sample(client: Client, selectors: list[str], day: tuple[float, float]) -> float | None:
    counts = (
        one
        for group in in_short_groups(f"count(count_over_time({selector}[10m]))" for selector in selectors)
        for one in client.range(" or ".join(group), day[0] + 599.999, day[1] + 600, 600)
    )
    until = min((one.times[0] for one in counts), default=day[1])
    found = (one.times[0] for selector in selectors for one in client.samples(selector, until - 601, until))
    return min(found, default=None)


def index_of(client: Client, source: str, selector: str, start: float, end: float) -> Index:
    span = (start, min(end, time.time()))
    index = Index(listed(client, "__name__", [], span) if span[0] < span[1] else frozenset())
    anchors = [
        one
        for name, own in _anchors(client, source, selector, index).items()
        if name in index.names
        for one in own
    ]
    jobs = (listed(client, "job", group, span) for group in in_short_groups(anchors))
    return index._replace(jobs=frozenset().union(*jobs))


def _anchors(client: Client, source: str, selector: str, index: Index) -> dict[str, list[str]]:
    """The selectors of the series that show that a source is there, by metric."""
    feed = Fetcher(client, Grid(0, 1), selector, index)
    return {
        name: selectors_of(name, where, selector)
        for own, adapter in sources.adapters(source).items()
        if source in (own, sources.AUTO)
        for name, where in adapter.anchors(feed).items()
    }


def _spans(start: float, end: float, seconds: float) -> Iterator[tuple[float, float]]:
    while start < end:
        yield start, min(start + seconds, end)
        start += seconds


def _checked(selector: str) -> str:
    return read("--selector", parse_selector, selector)


def _no_data(client: Client, period: Period, source: str, selector: str, why: bool) -> NoData:
    def shown(moment: float) -> str:
        return f"{period.local(moment):%Y-%m-%d %H:%M}"

    series = "" if source == sources.AUTO else f" such as {next(iter(_anchors(client, source, '', Index())))}"
    fix = "run `gputally check prometheus`"
    if why and (oldest := oldest_data(client, source=source, selector=selector)) and oldest >= period.end:
        fix = f"its retention or its scraping starts at {shown(oldest)}, so ask for a later period"
    return NoData(
        f"Prometheus at {client.address} has no GPU data{series}{f' with {selector}' if selector else ''}"
        f" from {shown(period.start)} to {shown(period.end)}: {fix}."
    )
