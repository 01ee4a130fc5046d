"""Which days, weeks and months a destination is owed a summary of."""

import datetime
from collections.abc import Collection, Iterator
from typing import NamedTuple

from gputally.query.period import ONE_DAY
from gputally.reports.bill.calendar import months_later

TOPICS = ("daily", "weekly", "monthly")
MOST_OWED = 3  # of each topic, after an outage: older ones are no longer news


class SummaryPeriod(NamedTuple):
    topic: str
    first: datetime.date
    last: datetime.date

    def __str__(self) -> str:
        if self.topic == "monthly":
            return f"{self.first:%B %Y}"
        return str(self.first) if self.first == self.last else f"{self.first} to {self.last}"

    def has_any(self, dates: Collection[datetime.date]) -> bool:
        return any(self.first <= date <= self.last for date in dates)


def latest_period(topic: str, finished: datetime.date) -> SummaryPeriod:
    """The last day, week or month that ends on or before `finished`. A week starts on Monday."""
    after = finished + ONE_DAY
    if topic == "weekly":
        monday = after - after.weekday() * ONE_DAY
        return SummaryPeriod(topic, monday - 7 * ONE_DAY, monday - ONE_DAY)
    if topic == "monthly":
        return SummaryPeriod(topic, months_later(after, -1), months_later(after, 0) - ONE_DAY)
    return SummaryPeriod(topic, finished, finished)


def periods_after(sent_to: datetime.date, latest: SummaryPeriod) -> Iterator[SummaryPeriod]:
    """The periods after `sent_to`, up to `latest`: the oldest first, and no more than `MOST_OWED`."""
    periods = [latest]
    while len(periods) < MOST_OWED:
        periods.append(latest_period(latest.topic, periods[-1].first - ONE_DAY))
    return (period for period in reversed(periods) if period.last > sent_to)
