"""Fills in a report's days from the archive where Prometheus' retention has dropped them."""

import datetime
import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from gputally.archive.compare import has_grown
from gputally.archive.detail_rows import DetailReader
from gputally.archive.due import question
from gputally.archive.layout import Day, dates_on_disk
from gputally.archive.usage_rows import STEP, read_usage
from gputally.common.errors import Failure, reason
from gputally.common.export_journal import journal_path, read_journal
from gputally.common.values import format_duration
from gputally.config import Config
from gputally.query.client import Client
from gputally.query.period import Period
from gputally.query.selectors import parse_selector
from gputally.reports.timeline import DAY
from gputally.reports.wording import day_ranges
from gputally.usage.held_timeline import Follow
from gputally.usage.kubernetes_labels import LabelKeys
from gputally.usage.measure import NoData, measure, oldest_data
from gputally.usage.tables import DayUsage

_A_SCRAPE = 120  # seconds; a first sample that comes no later than this has missed nothing


class LongPeriod:
    """Reads a period from Prometheus and the archive. `config` is the export's, whose server may differ."""

    def __init__(
        self, config: Config, client: Client, period: Period, step: float, source: str, selector: str
    ) -> None:
        self._archive, self._client = config.archive, client
        self._period, self._step, self._source, self._selector = period, step, source, selector
        self._site = config.archive.site
        dates = {date for date, _ in period.days()}
        self._held = dates_on_disk(config.archive.directory, self._site) & dates
        self._exported_from = (
            _server_exported(config, client.address, source, selector) if self._held else None
        )
        self._taken: list[datetime.date] = []
        self._passed_over: defaultdict[str, list[datetime.date]] = defaultdict(list)  # by reason
        self._starts_late = self._by_day = False
        self.lacked: set[datetime.date] = set()  # the days that the warnings name as too old
        self._dormant_after = config.report.dormant_after
        self._labels = LabelKeys.of(config.report)
        self._details = DetailReader(config.archive.directory)

    def days(self, follow: Follow | None = None) -> Iterator[DayUsage]:
        """Each day of the period, in order. Raises NoData where neither has any."""
        found, self._by_day = False, follow is not None
        try:
            for live in self._live_days(follow):
                usage = self._fuller(live)
                found = found or usage.has_data
                if live.start == self._period.start:
                    self._starts_late = usage is live and _starts_late(live)
                yield usage
        except NoData as error:
            if not found:
                raise NoData(" ".join([str(error), *self._reasons()])) from None

    def warnings(self) -> Iterator[str]:
        """The warnings, lazily, since they are known only once the days have been read."""
        if self._taken:
            sentence = f"The figures for {day_ranges(self._taken)} come from the archive"
            if self._exported_from != self._client.address:
                sentence += f", last exported from {self._exported_from}"
            sentence += ", since Prometheus no longer has all of that time."
            if self._step % (archived := DAY if self._by_day else STEP):
                sentence += f" Their timeline rows are means over {format_duration(archived)}."
            yield sentence
        if self._starts_late:
            oldest = oldest_data(self._client, self._period.end, source=self._source, selector=self._selector)
            if oldest is not None and oldest > self._period.start + _A_SCRAPE:
                self.lacked.update(date for date, part in self._period.days() if part.end <= oldest)
                yield (
                    f"Prometheus has nothing before {self._period.local(oldest):%F %R}: the period reaches"
                    " past its retention, or to before collecting began."
                )
        yield from self._reasons()
        yield from self._details.warnings()

    def _reasons(self) -> Iterator[str]:
        for why, dates in self._passed_over.items():
            lack = f"Prometheus lacks some or all of {day_ranges(dates)}"
            yield f"{lack}, and the archive cannot stand in, as {why}."

    def _live_days(self, follow: Follow | None) -> Iterator[DayUsage]:
        """Every day, empty where Prometheus has none of it, and then NoData if that was all."""
        period, start = self._period, self._first_live_moment()
        yield from _empty_days(Period(period.start, start, period.timezone))
        if start >= period.end:
            raise NoData(f"Prometheus at {self._client.address} has no data from as long ago as that.")
        # From a step's edge, so that the timeline is cut where the whole period's is.
        edge = period.start + math.floor((start - period.start) / self._step) * self._step
        rest = Period(edge, period.end, period.timezone)
        try:
            for usage in measure(
                self._client,
                rest,
                step=self._step,
                source=self._source,
                selector=self._selector,
                dormant_after=self._dormant_after,
                follow=follow,
                labels=self._labels,
            ):
                if usage.end > start:
                    start = usage.end
                    yield usage
        except NoData:
            yield from _empty_days(Period(start, period.end, period.timezone))
            raise

    def _first_live_moment(self) -> float:
        """Where to start querying, so as to skip the days that only the archive has.

        Without an archive none is skipped: a day with no GPU data may still show that none was expected.
        """
        period = self._period
        if not self._exported_from or len(self._held) < 2:
            return period.start
        oldest = oldest_data(self._client, source=self._source, selector=self._selector)
        for date, part in period.days():
            if date > max(self._held) or (oldest is not None and part.end > oldest):
                return part.start
        return period.end

    def _fuller(self, live: DayUsage) -> DayUsage:
        """The archived day if it has more than Prometheus' and can stand in for it, else Prometheus'."""
        if live.day not in self._held or not _starts_late(live):
            return live
        day = Day(live.day, self._site)
        try:
            kept = read_usage(self._archive.directory / day.usage, day)
        except Failure as damage:
            if self._exported_from:
                self._passed_over[reason(damage)].append(live.day)
            return live
        if not _has_more(kept, live):
            return live
        if why := self._objection(kept, live):
            self._passed_over[why].append(live.day)
            return live
        self._taken.append(live.day)
        return msgspec.structs.replace(self._details.add_to(kept), site="", timezone=live.timezone)

    def _objection(self, kept: DayUsage, live: DayUsage) -> str:
        """Why an archived day cannot stand in for the live one, or ""."""
        if not self._exported_from:
            return (
                "it was exported with another server, source or selector:"
                " `--from-archive` reports on it as it is"
            )
        whole = Period.of_days(live.day, live.day, live.timezone)
        if kept.start < whole.start or kept.end > whole.end:
            return f"its days run from midnight in {kept.timezone}: give that as --timezone"
        if kept.start < live.start or kept.end > live.end:
            return "it holds whole days only: start and end the period at midnight"
        return ""


def _server_exported(config: Config, address: str, source: str, selector: str) -> str | None:
    """The server of the last export, if the report asks what the export does."""
    with Client(config.prometheus) as configured:
        exported = question(configured.address, config.archive.source, config.archive.selector)
        servers = {configured.address}
    # The export's own flags and variables show only in its journal.
    with suppress(OSError, ValueError, Failure):
        exported = read_journal(journal_path(config.archive)).asked or exported
    with suppress(ValueError):
        server, its_source, its_selector = exported.split(" ", 2)
        same = (its_source, parse_selector(its_selector)) == (source, parse_selector(selector))
        return server if same and address in {server, *servers} else None
    return None


def _empty_days(period: Period) -> Iterator[DayUsage]:
    for date, part in period.days():
        yield DayUsage(day=date, timezone=part.timezone, start=part.start, end=part.end, source="")


def _starts_late(usage: DayUsage) -> bool:
    return not usage.timeline or usage.timeline[0].covered_seconds < usage.timeline[0].seconds - 1


def _has_more(kept: DayUsage, live: DayUsage) -> bool:
    """Whether the archived day covers more of `live`'s period than `live` does."""
    if not kept.totals:  # served models, and no GPU
        return not live.totals and has_grown(kept, live)
    covered = 0.0
    for piece in kept.timeline:
        overlap = min(piece.start + piece.seconds, live.end) - max(piece.start, live.start)
        covered += min(piece.covered_seconds, max(overlap, 0))
    return covered > sum(piece.covered_seconds for piece in live.timeline) + _A_SCRAPE
