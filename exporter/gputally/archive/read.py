"""Reports from the archive's usage rows, with no Prometheus. One day is in memory at a time."""

import datetime
import itertools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from gputally.archive.compare import has_same_gpus, uuids
from gputally.archive.detail_rows import DetailReader
from gputally.archive.layout import CARD, Day, days_on_disk
from gputally.archive.store import read_card, read_if_whole
from gputally.archive.usage_rows import STEP, Damaged, observed_hours, read_usage
from gputally.common.errors import UsageFailure
from gputally.common.values import format_duration
from gputally.config import Config
from gputally.query.period import ONE_DAY, Period, midnight
from gputally.reports.build import FLEET_DOUBTS, EmptyPeriod, build_report
from gputally.reports.narrow import EVERYONE, Scope
from gputally.reports.report import Report
from gputally.reports.timeline import DAY
from gputally.reports.wording import day_ranges
from gputally.usage.tables import DayUsage

_Dates = defaultdict[str, list[datetime.date]]


def report_from_archive(
    config: Config, period: Period, step: float, scope: Scope = EVERYONE, *, site: str | None = None
) -> Report:
    """Report on the whole days inside `period`, of every site or of one, at today's prices and teams."""
    if step % STEP:
        size = format_duration(STEP)
        raise UsageFailure(
            f"The archive's timeline has a step of {size}", "give a --step that is a multiple of it"
        )
    if scope and step % DAY:  # owners' hours are archived by the day
        step = DAY
    whole = whole_days(period)
    reader = ArchivedDays(config.archive.directory, whole, site=site, narrowed=bool(scope))
    cut = [f"The archive holds whole days, so this report covers {day_ranges(reader.dates)}."]
    warnings = itertools.chain(cut if period != whole else (), reader.warnings())
    return build_report(
        reader.days(), whole, step, config.report, warnings=warnings, explained=reader.lacked, scope=scope
    )


def whole_days(period: Period) -> Period:
    dates = [date for date, part in period.days() if part == Period.of_days(date, date, period.timezone)]
    if not dates:
        raise UsageFailure(
            "The archive holds whole, finished days", "name one or more, or leave out --from-archive"
        )
    return Period.of_days(dates[0], dates[-1], period.timezone)


class ArchivedDays:
    """Reads a period of whole days from the archive, of every site or of one."""

    def __init__(
        self, root: Path, period: Period, *, site: str | None = None, narrowed: bool = False
    ) -> None:
        """With `narrowed` the warnings name no site, since its name may be another team's."""
        read_card(root / CARD, root / CARD)  # refuses a newer format
        self._root, self._period, self._site = root, period, site
        self._narrowed, self._hides_sites = narrowed, False
        self.dates = [date for date, _ in period.days()]
        self.damage: list[str] = []
        self.lacked: set[datetime.date] = set()  # the days that the warnings name as missing
        self._details = DetailReader(root)
        self._missing: _Dates = defaultdict(list)  # by site
        self._doubts: _Dates = defaultdict(list)  # by sentence, with a place for the dates
        self._ends: dict[Day, float] = {}
        self._cards: dict[str, tuple[Day, set[str]]] = {}  # by site, of the day last looked at

    def days(self) -> Iterator[DayUsage]:
        """Each site's days, by date. Raises EmptyPeriod at its end if there was no data."""
        found = False
        for usage in self._days():
            found = found or usage.has_data
            yield usage
        if not found:
            cause = self.damage[0] if self.damage else f"{self._root} holds none of {day_ranges(self.dates)}"
            fix = "run `gputally restore` or `gputally export`, or name another period"
            raise EmptyPeriod(f"There is nothing to report, as {cause}", fix)

    def _days(self) -> Iterator[DayUsage]:
        dates, held = set(self.dates), _Dates(list)
        for day in sorted(day for day in days_on_disk(self._root) if day.date in dates):
            if self._site in (None, day.site):
                held[day.site].append(day.date)
        self._hides_sites = self._narrowed and any(held)
        for date, part in self._period.days():
            usages, absent = [], []
            for site in sorted(held):
                if date not in held[site]:
                    absent.append(site)
                    continue
                day = Day(date, site)
                try:
                    usages.append(self._details.add_to(read_usage(self._root / day.usage, day)))
                except Damaged as damage:
                    self.damage.append(damage.cause)
            for usage in self._each_gpu_once(usages):
                self._check_edges(usage)
                yield usage
            for site in absent:
                if self._is_among(usages, Day(min(held[site], key=lambda other: abs(other - date)), site)):
                    yield _nothing_expected(Day(date, site), part)
                else:
                    self._missing[site].append(date)
                    self.lacked.add(date)

    def warnings(self) -> Iterator[str]:
        """The warnings, lazily, since they are known only once the days have been read."""
        if self._hides_sites:
            if self.lacked:
                yield f"The archive lacks {day_ranges(sorted(self.lacked))} of one or more sites."
            if any(self._troubles()):
                yield FLEET_DOUBTS
            return
        for site, dates in self._missing.items():
            yield f"The archive lacks {day_ranges(dates)}" + (f" of the site {site}." if site else ".")
        yield from self._troubles()

    def _troubles(self) -> Iterator[str]:
        yield from (sentence.format(day_ranges(dates)) for sentence, dates in self._doubts.items())
        yield from (f"{damage}, and is left out." for damage in self.damage)
        yield from self._details.warnings()

    def _is_among(self, usages: list[DayUsage], day: Day) -> bool:
        """Whether one of these has that day's GPUs, as under a site's earlier or later name."""
        if not usages:
            return False
        if self._cards.get(day.site, (None,))[0] != day:
            usage = read_if_whole(self._root / day.usage, day)
            self._cards[day.site] = day, uuids(usage) if usage else set()
        _, cards = self._cards[day.site]
        return bool(cards) and any(cards <= uuids(usage) for usage in usages)

    def _each_gpu_once(self, usages: list[DayUsage]) -> list[DayUsage]:
        if len(usages) < 2:
            return usages
        kept: list[DayUsage] = []
        seen: dict[str, str] = {}  # site by GPU
        for usage in sorted(usages, key=observed_hours, reverse=True):
            if twin := next((other for other in kept if has_same_gpus(usage, other)), None):
                both = f"{_site(twin.site)} and {_site(usage.site)}"
                self._doubts[f"On {{}}, {both} hold the same GPUs: only the first counts."].append(usage.day)
                continue
            cards = uuids(usage)
            for site in sorted({seen[uuid] for uuid in cards & seen.keys()}):
                both = f"{_site(site)} and {_site(usage.site)}"
                self._doubts[f"On {{}}, some GPUs are in both {both}, and may count twice."].append(usage.day)
            seen |= dict.fromkeys(cards, usage.site)
            kept.append(usage)
        return kept

    def _check_edges(self, usage: DayUsage) -> None:
        zone, day = self._period.timezone, Day(usage.day, usage.site)
        if usage.timezone != zone and usage.start != midnight(usage.day, zone):
            name = usage.timezone.replace("{", "").replace("}", "")
            sentence = f"{{}} count as archived, from midnight to midnight in {name} and not in {zone}."
            self._doubts[sentence].append(usage.day)
        self._ends[day] = usage.end
        gap = usage.start - self._ends.get(day._replace(date=day.date - ONE_DAY), usage.start)
        if abs(gap) >= 1:
            effect = "are in no day" if gap > 0 else "count twice"
            sentence = f"The archive's time zone changed on {{}}, and {abs(gap) / 3600:g} h {effect}."
            self._doubts[sentence].append(usage.day)


def _nothing_expected(day: Day, part: Period) -> DayUsage:
    return DayUsage(
        day=day.date,
        site=day.site,
        timezone=part.timezone,
        start=part.start,
        end=part.end,
        source="",
        expected_gpu_hours=0,
    )


def _site(name: str) -> str:
    return f"the site {name}" if name else "the unnamed site"
