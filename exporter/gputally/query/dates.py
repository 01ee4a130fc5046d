"""Parses days, months and times as people type them. An ambiguous one is refused.

Each parser raises ValueError with the end of a sentence, like those in `gputally.common.values`.
"""

import calendar
import datetime
import math
import re
from zoneinfo import ZoneInfo

from gputally.common.values import parse_duration, quoted
from gputally.query.period import ONE_DAY, date_at, midnight

YEARS = range(1971, 3000)

_MONTHS = {
    name.lower(): number
    for names in (calendar.month_name, calendar.month_abbr)
    for number, name in enumerate(names)
    if name
} | {"sept": 9}
_DAY_FORMS = (
    r"(?P<year>\d{4})([-/.])(?P<month>\d\d?|[a-z]+)\2(?P<day>\d\d?)",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- ](?P<month>[a-z]+),?[- ](?P<year>\d{4})",
    r"(?P<month>[a-z]+) (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})",
)
_MONTH_FORMS = (
    r"(?P<year>\d{4})[-/. ](?P<month>\d\d?|[a-z]+)",
    r"(?P<month>\d\d?|[a-z]+)[-/. ](?P<year>\d{4})",
)
_CLOCK = re.compile(
    r"(?:(?P<day>.+?)[t ])??(?P<hour>\d\d?)(?P<rest>(?::\d\d){0,2}|\d\d|\d{4})(?:(?<=\d\d:\d\d:\d\d)[.,]\d+)?"
    r" ?(?P<half>am|pm)? ?(?P<zone>z|utc|[-+]\d\d(?::?\d\d)?)?",
    re.ASCII,
)


def parse_step(text: str) -> int:
    seconds = parse_duration(text)
    if abs(seconds - round(seconds)) > 1e-6 or seconds < 1:
        raise ValueError(f"{quoted(text)} is not a whole number of seconds, so give a step such as 15m")
    return round(seconds)


def parse_day(text: str, today: datetime.date) -> datetime.date:
    if day := _day(text, today):
        return day
    raise ValueError(f"{quoted(text)} is not a day, so write it like {today}, or today or yesterday")


def parse_month(text: str, today: datetime.date) -> tuple[datetime.date, datetime.date]:
    """Parse a month into its first and last days."""
    words, this = _plain(text), today.replace(day=1)
    relative = {"this": this, "last": (this - ONE_DAY).replace(day=1)}
    first = relative.get(re.sub("[- ]month$", "", words)) or _by_form(words, _MONTH_FORMS, text)
    if not first:
        raise ValueError(f"{quoted(text)} is not a month, so write it like {today:%Y-%m}, or this or last")
    return first, first.replace(day=calendar.monthrange(first.year, first.month)[1])


def parse_week(text: str, today: datetime.date) -> tuple[datetime.date, datetime.date]:
    """Its Monday and Sunday. Weeks are numbered as in ISO 8601."""
    words, monday = re.sub("[- ]week$", "", _plain(text)), today - today.weekday() * ONE_DAY
    first = {"this": monday, "last": monday - 7 * ONE_DAY}.get(words)
    if (found := re.fullmatch(r"(\d{4})[- ]?w(\d\d?)", words, re.ASCII)) and int(found[1]) in YEARS:
        try:
            first = datetime.date.fromisocalendar(int(found[1]), int(found[2]), 1)
        except ValueError:
            raise ValueError(f"{quoted(text)} is not in the calendar, so check its number") from None
    if not first:
        raise ValueError(f"{quoted(text)} is not a week, so write it like {today:%G-W%V}, or this or last")
    return first, first + 6 * ONE_DAY


def parse_year(text: str, today: datetime.date) -> tuple[datetime.date, datetime.date]:
    """Its first and last days."""
    words = re.sub("[- ]year$", "", _plain(text))
    typed = int(words) if re.fullmatch(r"\d{4}", words, re.ASCII) else 0
    year = {"this": today.year, "last": today.year - 1}.get(words, typed)
    if year not in YEARS:
        raise ValueError(f"{quoted(text)} is not a year, so write it like {today.year}, or this or last")
    return datetime.date(year, 1, 1), datetime.date(year, 12, 31)


def parse_moment(text: str, timezone: str, now: float) -> int:
    """Parse ISO 8601, Unix seconds, a day, `now` or `2h ago` into Unix time.

    `timezone` is the default zone.
    """
    words, today = _plain(text), date_at(now, timezone)
    moment: float | None
    if words == "now":
        moment = now
    elif ago := re.fullmatch(r"(?:now ?)?- ?(.+)|(.+) ago", " ".join(text.split()), re.IGNORECASE):
        moment = now - parse_duration(ago[1] or ago[2])
    elif re.fullmatch(r"\d{13}", words, re.ASCII):
        raise ValueError(f"{quoted(text)} looks like milliseconds, so write the seconds, {words[:10]}")
    elif re.fullmatch(r"\d{9,10}(\.\d+)?", words, re.ASCII):
        moment = float(words)
    elif day := _day(text, today):
        moment = midnight(day, timezone)
    else:
        moment = _clock_time(text, timezone, today)
    if moment is None or moment < 0:
        raise ValueError(
            f"{quoted(text)} is not a time, so write it like {today}T09:30, or as Unix seconds or '2h ago'"
        )
    return math.floor(moment)


def _plain(text: str) -> str:
    return " ".join(text[:200].lower().split())


def _day(text: str, today: datetime.date) -> datetime.date | None:
    words = _plain(text)
    if loose := re.fullmatch(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})", words, re.ASCII):
        low, high = sorted((int(loose[1]), int(loose[3])))
        if low != high <= 12:
            ways = f"{loose[4]}-{low:02}-{high:02} or {loose[4]}-{high:02}-{low:02}"
            raise ValueError(f"{quoted(text)} could be read two ways, so write {ways}")
        words = f"{loose[4]}-{low}-{high}"
    return {"today": today, "yesterday": today - ONE_DAY}.get(words) or _by_form(words, _DAY_FORMS, text)


def _by_form(words: str, forms: tuple[str, ...], text: str) -> datetime.date | None:
    found = next(filter(None, (re.fullmatch(form, words, re.ASCII) for form in forms)), None)
    if not found or not (found["month"].isdigit() or found["month"] in _MONTHS):
        return None
    year, month = int(found["year"]), _MONTHS.get(found["month"]) or int(found["month"])
    if year not in YEARS:
        raise ValueError(f"{quoted(text)} is not between the years {YEARS[0]} and {YEARS[-1]}, so check it")
    try:
        return datetime.date(year, month, int(found.groupdict().get("day", 1)))
    except ValueError:
        raise ValueError(f"{quoted(text)} is not in the calendar, so check its month and day") from None


def _clock_time(text: str, timezone: str, today: datetime.date) -> float | None:
    found = _CLOCK.fullmatch(_plain(text))
    # A bare number is refused, since it may be a year, or a day with a digit missing.
    if not found or not (found["day"] or found["half"] or ":" in found["rest"]):
        return None
    if not (day := _day(found["day"] or "today", today)):
        return None
    hour, digits = int(found["hour"]), found["rest"].replace(":", "").ljust(4, "0")
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] == "pm") if 1 <= hour <= 12 else 99
    if (hour, digits) == (24, "0000"):
        day, hour = day + ONE_DAY, 0
    zone = (found["zone"] or "").replace("utc", "z").upper()
    try:
        typed = datetime.datetime.fromisoformat(f"{day}T{hour:02}:{digits[:2]}:{digits[2:]}{zone}")
    except ValueError:
        return None
    return typed.timestamp() if zone else _in_zone(typed, timezone, text)


def _in_zone(typed: datetime.datetime, timezone: str, text: str) -> float:
    """A local time as Unix time. One that a change of clocks repeated or skipped is refused."""
    earlier, later = (typed.replace(tzinfo=ZoneInfo(timezone), fold=fold) for fold in (0, 1))
    if earlier.timestamp() == later.timestamp() or typed.time() == datetime.time():
        return earlier.timestamp()
    fault = "came twice" if earlier.timestamp() < later.timestamp() else "was skipped"
    ways = f"{earlier.isoformat()} or {later.isoformat()}"
    raise ValueError(f"{quoted(text)} {fault} when the clocks changed in {timezone}, so write {ways}")
