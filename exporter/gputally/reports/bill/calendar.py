"""A bill's months, and the period that it is set beside."""

import datetime

from gputally.query.period import ONE_DAY, Period, date_at, midnight


def month_name(day: datetime.date) -> str:
    return f"{day.year:04}-{day.month:02}"


def months_later(day: datetime.date, months: int) -> datetime.date:
    """The first day of the month that is `months` after the day's own."""
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return datetime.date(year, month + 1, 1)


def month_of(day: datetime.date, timezone: str) -> Period:
    return Period.of_days(months_later(day, 0), months_later(day, 1) - ONE_DAY, timezone)


def whole_months(period: Period) -> list[datetime.date]:
    """The first days of the months that lie wholly inside."""
    firsts = (day for day, _ in period.days() if day.day == 1)
    months = ((day, month_of(day, period.timezone)) for day in firsts)
    return [day for day, month in months if period.start <= month.start and month.end <= period.end]


def exact_months(period: Period) -> list[datetime.date]:
    """The first days of the period's months, or none unless it is made of whole months."""
    months = whole_months(period)
    seconds = sum(month_of(day, period.timezone).seconds for day in months)
    return months if seconds == period.seconds else []


def period_before(period: Period) -> Period:
    """The period just before: as many months, or as many days, or else as long a time."""
    zone = period.timezone
    first, after = date_at(period.start, zone), date_at(period.end, zone)
    if months := exact_months(period):
        start = midnight(months_later(first, -len(months)), zone)
    elif period.is_whole_days:
        start = midnight(first - (after - first), zone)
    else:
        start = period.start - period.seconds
    return Period(start, period.start, zone)
