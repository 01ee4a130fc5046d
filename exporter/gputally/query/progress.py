"""A progress bar for long work, on a terminal only."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from gputally.query.period import Period

T = TypeVar("T")


def shown(items: Iterable[T], *, total: int, label: str) -> Iterator[T]:
    if not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import track

    yield from track(items, label, total=total, console=Console(stderr=True), transient=True)


def shown_by_day(days: Iterable[T], period: Period, label: str = "Reading days") -> Iterator[T]:
    return shown(days, total=sum(1 for _ in period.days()), label=label)
