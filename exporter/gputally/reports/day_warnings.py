"""The days' warnings, with one sentence for each fact however many days have it."""

import datetime
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from gputally.reports.wording import day_ranges
from gputally.usage.tables import DayUsage

# They are compared as text, since that is how the archive keeps them.
_HOURS = re.compile(r"(?<!\S)\d[\d,]*(?:\.\d+)?(?= (?:\w+-)?hours)")
_EXAMPLE = re.compile(r"such as \S+")


@dataclass
class _Fact:
    first: str  # as its first day put it, without the date
    days: set[datetime.date] = field(default_factory=set)
    hours: list[float] = field(default_factory=list)  # the sum of each amount in it
    times: int = 0

    def __str__(self) -> str:
        if not self.days:
            return self.first
        sums = iter(self.hours)
        text = _HOURS.sub(lambda _: f"{next(sums):,.2f}", self.first) if self.times > 1 else self.first
        return f"On {day_ranges(sorted(self.days))} {text}"


class DayWarnings:
    def __init__(self) -> None:
        self._facts: dict[str, _Fact] = {}

    def __iter__(self) -> Iterator[str]:
        return map(str, self._facts.values())

    def add(self, day: DayUsage) -> None:
        for warning in day.warnings:
            text = warning.removeprefix(f"On {day.day} ")
            if text == warning:
                self._facts.setdefault(warning, _Fact(warning))
                continue
            hours = [float(amount.replace(",", "")) for amount in _HOURS.findall(text)]
            shape = _EXAMPLE.sub("such as", _HOURS.sub("", text))
            fact = self._facts.setdefault(f"{len(hours)} {shape}", _Fact(text, hours=[0.0] * len(hours)))
            fact.hours = [before + more for before, more in zip(fact.hours, hours, strict=True)]
            fact.days.add(day.day)
            fact.times += 1
