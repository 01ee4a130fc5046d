"""A half-open span of time, and the calendar days in it."""

import datetime
import math
from collections.abc import Iterator
from dataclasses import dataclass
from zoneinfo import ZoneInfo

ONE_DAY = datetime.timedelta(days=1)


@dataclass(frozen=True)
class Period:
    start: float  # Unix time
    end: float
    timezone: str = "UTC"

    @classmethod
    def of_days(cls, first: datetime.date, last: datetime.date, timezone: str) -> "Period":
        return cls(midnight(first, timezone), midnight(last + ONE_DAY, timezone), timezone)

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def is_whole_days(self) -> bool:
        return all(at == midnight(date_at(at, self.timezone), self.timezone) for at in (self.start, self.end))

    def local(self, moment: float) -> datetime.datetime:
        return datetime.datetime.fromtimestamp(moment, ZoneInfo(self.timezone))

    def days(self) -> Iterator[tuple[datetime.date, "Period"]]:
        """Each calendar day that the period touches, with the part of it that is inside."""
        day, start = date_at(self.start, self.timezone), self.start
        while start < self.end:
            end = min(midnight(day + ONE_DAY, self.timezone), self.end)
            if end > start:  # a zone that moved across the date line skipped a day
                yield day, Period(start, end, self.timezone)
            day, start = day + ONE_DAY, max(start, end)

    def edges(self, origin: float, step: float) -> list[float]:
        """The start, each `origin + n * step` inside, and the end."""
        steps = range(math.floor((self.start - origin) / step), math.ceil((self.end - origin) / step) + 1)
        moments = (origin + number * step for number in steps)
        return [self.start, *(at for at in moments if self.start + 1e-4 < at < self.end - 1e-4), self.end]


def date_at(moment: float, timezone: str) -> datetime.date:
    return datetime.datetime.fromtimestamp(moment, ZoneInfo(timezone)).date()


def midnight(day: datetime.date, timezone: str) -> float:
    """A day's first instant, also where the clocks skip or repeat 00:00."""
    return datetime.datetime.combine(day, datetime.time(), ZoneInfo(timezone)).timestamp()
