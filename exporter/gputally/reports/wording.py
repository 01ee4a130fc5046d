"""Formats periods and figures for people to read."""

import datetime
import itertools
import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from gputally.common.text import printable
from gputally.query.period import ONE_DAY, Period
from gputally.reports.table import USUAL_PLACES, Column, Kind, Row

MAX_DAY_RANGES = 8
LEAST_HOURS_SHOWN = 0.005  # a warning would give fewer as 0.00
BLANK = "\N{EN DASH}"


def period_text(period: Period) -> str:
    """A period as `November 2026`, `2026-11-03`, or its two ends."""
    start, end = period.local(period.start), period.local(period.end)
    first, after = start.date(), end.date()
    if not period.is_whole_days:
        clock = "%H:%M:%S" if start.second or end.second else "%H:%M"
        return f"{first} {start:{clock}} to {'' if first == after else f'{after} '}{end:{clock}}"
    last = after - ONE_DAY
    if (first.month, first.day) == (1, 1) and after == first.replace(year=first.year + 1):
        return str(first.year)
    if first.day == after.day == 1 and last.replace(day=1) == first:
        return f"{first:%B %Y}"
    return str(first) if first == last else f"{first} to {last}"


def day_ranges(days: Sequence[datetime.date]) -> str:
    """Sorted days as `2026-11-03, 2026-11-07 to 2026-11-09`."""
    runs = [
        [day for _, day in run]
        for _, run in itertools.groupby(enumerate(days), lambda pair: pair[1].toordinal() - pair[0])
    ]
    named = ", ".join(f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs[:MAX_DAY_RANGES])
    left = sum(map(len, runs[MAX_DAY_RANGES:]))
    return f"{named} and {left} more" if left else named


def notice_of(configured: str, clusters_and_gpu_models: Iterable[str]) -> str:
    """The notice to show. Simulated data is always marked, whatever configuration it is read with."""
    simulated = any("simulated" in name.casefold() for name in clusters_and_gpu_models)
    if not simulated or "simulated" in configured.casefold():
        return configured
    return ". ".join(filter(None, (configured.rstrip("."), "Simulated data: not from real GPUs")))


def decimals(kind: Kind, values: Iterable[float | None], least: int = USUAL_PLACES) -> int:
    """How many decimals a column needs: `least`, or more so that even half a minute's figures show."""
    if kind is Kind.COUNT:
        return 0
    if kind is Kind.RATIO:
        return 1
    largest = max((abs(value) for value in values if value), default=0.0)
    if not largest:
        return least
    if kind is Kind.AMOUNT and largest >= 100:
        return 1
    if kind is Kind.PRICE and largest < 1:
        return min(3 - math.floor(math.log10(largest)), 6)
    return min(max(least, 1 - math.floor(math.log10(largest))), 6)


def column_decimals(columns: Iterable[Column], rows: Sequence[Row]) -> dict[str, int]:
    """Each column's decimals. Columns of one unit share them, so that a row's parts visibly add up."""

    def unit(column: Column) -> object:
        if column.kind is Kind.MONEY or column.key.endswith("gpu_hours"):
            return column.kind
        return column.key

    columns = list(columns)
    fixed = {column.key: column.places for column in columns if column.places is not None}
    numeric = [column for column in columns if column.numeric and column.key not in fixed]
    places = {
        shared: decimals(
            column.kind,
            (row[each.key] for each in numeric if unit(each) == shared for row in rows),
            column.least_places,
        )
        for shared, column in {unit(each): each for each in numeric}.items()
    }
    return {column.key: places[unit(column)] for column in numeric} | fixed


def cell_text(value: Any, kind: Kind, places: int = 1) -> str:
    if value is None:
        return "" if kind is Kind.TEXT else BLANK
    if kind in (Kind.TEXT, Kind.DATE):
        return printable(str(value))
    if kind in (Kind.TIME, Kind.LOCAL_TIME):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    if not isinstance(value, Decimal):
        value *= 1 + 1e-13  # a half rounds up, as it does in a spreadsheet
    return f"{value:.1%}" if kind is Kind.RATIO else f"{value:,.{places}f}"


def short_number(value: float) -> str:
    """A number for an axis, such as `0.25`, `64` or `1,200`."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def clock_format(period: Period, step: float) -> str:
    """The strftime format for an axis of this period."""
    if period.seconds <= 25 * 3600:
        return "%H:%M:%S" if step % 60 and period.seconds <= 3600 else "%H:%M"
    return "%a %H:%M" if period.seconds <= 4 * 86400 and step < 86400 else "%b %d"


def axis_labels(starts: Sequence[datetime.datetime], clock: str) -> dict[int, str]:
    """Up to eight labels that tend to be round, by their bar's place. A date is only at its first bar."""
    texts = [f"{start:{clock}}" for start in starts]
    firsts = [index for index, text in enumerate(texts) if not index or text != texts[index - 1]]
    if firsts[2:] and firsts[1] < 0.75 * (firsts[2] - firsts[1]):
        del firsts[0]  # a day that began before the period has no room for its label
    every = next(each for each in (1, 2, 3, 4, 8, 12, 16, 24, len(firsts)) if len(firsts) <= 8 * each)
    return {index: texts[index] for index in firsts[::every]}
