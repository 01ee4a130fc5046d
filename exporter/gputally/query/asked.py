"""Turns the period that someone named, in flags or in a page's address, into a checked one."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypedDict, TypeVar

from gputally.common.errors import Failure, UsageFailure
from gputally.query.dates import parse_day, parse_moment, parse_month, parse_week, parse_year
from gputally.query.period import Period, date_at

DEFAULT_STEP = 900
MAX_PERIOD_DAYS = 3660
# The flags that name several whole days, each with the parser that gives the first and the last.
_SPANS = {"week": parse_week, "month": parse_month, "year": parse_year}
PERIOD_FLAGS = ("date", *_SPANS, "start", "end")

T = TypeVar("T")


class NamedPeriod(TypedDict, total=False):
    date: str | None
    week: str | None
    month: str | None
    year: str | None
    start: str | None
    end: str | None


class Asked(NamedTuple):
    """The period that a command was asked for."""

    period: Period  # it ends no later than now
    planned: Period  # all of it, with any part that is still to come
    by_default: bool = False
    notes: tuple[str, ...] = ()  # for the person who runs the command, not for the file's readers

    @property
    def unfinished(self) -> bool:
        return self.planned.end > self.period.end

    @property
    def warnings(self) -> list[str]:
        if not self.unfinished:
            return []
        return [
            f"The period has not ended: these figures stop at {self.period.local(self.period.end):%F %R}."
        ]

    def with_hint(self, no_data: Failure) -> Failure:
        """Add advice for an installation's first day, on which the default period, yesterday, is empty."""
        if not self.by_default:
            return no_data
        hint = "if collecting began today, try --date today"
        if no_data.fix:
            return Failure(no_data.cause, f"{no_data.fix}; {hint}")
        return Failure(f"{no_data.cause.removesuffix('.')}; {hint}")


def ask(named: NamedPeriod, timezone: str, now: float, prefix: str = "--") -> Asked:
    """The period that the flags name, or else yesterday.

    Raises UsageFailure, which puts `prefix` before each flag's name.
    """
    date, start, end = named.get("date"), named.get("start"), named.get("end")
    spans = [name for name in _SPANS if named.get(name) is not None]
    ways = [way for way in (date, *spans, end if start is None else start) if way is not None]
    if len(ways) > 1:
        choices = "--date, --week, --month, --year and --start/--end".replace("--", prefix)
        raise UsageFailure("The period is named twice", f"give only one of {choices}")
    today = date_at(now, timezone)
    if start is not None:
        names = f"{prefix}start", f"{prefix}end"
        first = read(names[0], parse_moment, start, timezone, now)
        after = read(names[1], parse_moment, "now" if end is None else end, timezone, now)
        return asked_between(first, after, timezone, now, names)
    if end is not None:
        raise UsageFailure("The period has an end and no start", f"add {prefix}start")
    if spans:
        first_day, last_day = read(prefix + spans[0], _SPANS[spans[0]], named.get(spans[0]), today)
    else:
        first_day = last_day = read(f"{prefix}date", parse_day, "yesterday" if date is None else date, today)
    days = Period.of_days(first_day, last_day, timezone)
    return asked_between(days.start, days.end, timezone, now)._replace(by_default=not ways)


def asked_between(
    start: float, end: float, timezone: str, now: float, names: tuple[str, str] = ("--start", "--end")
) -> Asked:
    """Check a period, and cut it off at the present.

    `names` are the flags or variables that gave its ends.
    """
    present = math.floor(now)
    period = Period(start, min(end, present), timezone)
    opening = f"The period starts at {period.local(start):%F %T} {timezone}"
    if start >= present:
        raise UsageFailure(f"{opening}, which has not passed yet", "name an earlier one")
    if end <= start:
        raise UsageFailure(
            f"{opening} and ends no later", f"give a later {names[1]}, which is itself left out"
        )
    if period.seconds > MAX_PERIOD_DAYS * 86400:
        raise UsageFailure(
            f"{opening}, and is longer than the limit of ten years", f"give a later {names[0]}"
        )
    return Asked(period, planned=Period(start, end, timezone))


def read(origin: str, parse: Callable[..., T], *arguments: object) -> T:
    """Call a parser, and turn its ValueError into a UsageFailure that names `origin`."""
    try:
        return parse(*arguments)
    except ValueError as error:
        raise UsageFailure(f"{origin}: {error}") from None
