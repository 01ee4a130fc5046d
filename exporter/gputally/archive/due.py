"""Decides which days an export must measure. With nothing to do, it asks Prometheus only for a few counts."""

import datetime
import math
from functools import cached_property

from gputally.archive.day import is_complete
from gputally.archive.layout import Day
from gputally.archive.store import Store
from gputally.common.errors import Failure
from gputally.config import Config
from gputally.config.archive import WAIT_AFTER_MIDNIGHT
from gputally.query.client import Client
from gputally.query.period import ONE_DAY, Period, date_at
from gputally.query.selectors import in_short_groups
from gputally.usage.measure import oldest_data, signs_of_gpus

# For this many days after its end, a day is measured again if more of its samples arrive.
LATE_DATA_DAYS = 3

Dates = set[datetime.date]


def last_finished(config: Config, now: float) -> datetime.date:
    return date_at(now - WAIT_AFTER_MIDNIGHT, config.report.timezone) - ONE_DAY


def question(address: str, source: str, selector: str) -> str:
    """The server, source and selector of an export as one text, so that the journal can notice a change."""
    return " ".join((address, source, selector))


class DueDays:
    """Works out the days that are missing, or whose data has grown since they were measured."""

    def __init__(self, config: Config, store: Store, client: Client, now: float) -> None:
        self._config, self._store, self._client, self._now = config, store, client, now
        self._journal = journal = store.journal
        self.last = last_finished(config, now)
        self.recent = {self.last - back * ONE_DAY for back in range(LATE_DATA_DAYS)}
        self._counts: dict[datetime.date, float] | None = None
        asked = question(client.address, config.archive.source, config.archive.selector)
        if journal.asked != asked:
            journal.asked, journal.first_day, journal.searched_to = asked, None, None
            journal.skipped, journal.empty, journal.measured, journal.counts = set(), set(), set(), {}

    def due(self, on_disk: Dates, *, force: bool) -> Dates:
        journal = self._journal
        again = journal.writing | journal.redo
        incomplete = {date for date in self.recent - journal.skipped if self.is_incomplete(date)}
        if force or journal.searched_to != self.last or self._has_news({self.last} | incomplete):
            self._counts = self._count(self.recent)
            self._find_first_day()
            # A node that lags looks like one that has left, so a day that seemed complete counts too.
            again |= incomplete & (on_disk | journal.empty)
            again |= {date for date, count in self._counts.items() if count > journal.counts.get(date, count)}
        first = journal.first_day or self.last + ONE_DAY
        held = {self.last - back * ONE_DAY for back in range((self.last - first).days + 1)}
        if force:
            return held | journal.writing
        waiting = journal.empty & self.recent if self._counts is None else set()
        missing = held - (on_disk - journal.restored) - waiting
        return ((missing | again) - journal.skipped) | journal.writing

    def is_incomplete(self, date: datetime.date) -> bool:
        usage = self._store.usage(Day(date, self._store.site))
        return usage is None or not is_complete(usage)

    def settle(self) -> None:
        """Record that every due day has been measured."""
        if self._counts is not None:
            self._journal.counts, self._journal.searched_to = self._counts, self.last

    def _find_first_day(self) -> None:
        archive, journal = self._config.archive, self._journal
        oldest = oldest_data(self._client, before=self._now, source=archive.source, selector=archive.selector)
        if oldest is not None or journal.first_day is None:
            journal.first_day = date_at(self._now if oldest is None else oldest, self._config.report.timezone)

    def _has_news(self, dates: Dates) -> bool:
        counts = self._count(dates)
        return any(counts.get(date, math.inf) > self._journal.counts.get(date, -1) for date in dates)

    def _count(self, dates: Dates) -> dict[datetime.date, float]:
        """A count for each day that rises when more of its data arrives. Empty if the server refuses."""
        try:
            return {date: self._count_of(date) for date in sorted(dates)}
        except (Failure, ValueError):  # measuring will name a bad source or selector
            self._client.instant("1", self._now)  # raises if the server is gone
            return {}

    def _count_of(self, date: datetime.date) -> float:
        """Count a day's samples, plus its counters that were seen again after it, which closes a gap."""
        day = Period.of_days(date, date, self._config.report.timezone)
        since = math.floor(self._now - day.end)
        window = f"[{day.seconds:.0f}s] offset {since}s"
        terms = []
        for marker in self._markers:
            terms.append(f"sum(count_over_time({marker}{window}))")
            if marker.startswith("gputally_"):
                terms.append(
                    f"count(count_over_time({marker}{window}) and count_over_time({marker}[{since}s]))"
                )
        queries = (" + ".join(group) for group in in_short_groups(f"({term} or vector(0))" for term in terms))
        return sum(one.values[0] for query in queries for one in self._client.instant(query, day.end + since))

    @cached_property
    def _markers(self) -> list[str]:
        archive, span = self._config.archive, (self._now - (LATE_DATA_DAYS + 2) * 86400, self._now)
        return signs_of_gpus(self._client, archive.source, archive.selector, span)
