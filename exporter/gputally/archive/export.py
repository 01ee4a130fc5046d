"""`gputally export`: each finished day that the archive lacks, then the push."""

import datetime
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gputally.archive.day import DayMaker, coverage
from gputally.archive.layout import Day, archived, counted, days_on_disk
from gputally.archive.push import Plan, hub_card, push, refuse_public
from gputally.archive.status import record_outcome
from gputally.archive.store import Say, Store, looked_at, opened
from gputally.archive.usage_rows import Damaged, observed_hours, read_usage, same_gpus
from gputally.config import Config
from gputally.config.archive import WAIT_AFTER_MIDNIGHT
from gputally.errors import Failure, UsageFailure
from gputally.hub.dataset import Dataset
from gputally.hub.messages import Listing
from gputally.query.client import Client
from gputally.query.period import ONE_DAY, date_at
from gputally.reports.wording import day_ranges
from gputally.usage.measure import oldest_data
from gputally.usage.tables import DayUsage
from gputally.values import format_duration, quoted

# An empty day is asked for again until it is this old, in case its samples are only late.
LATE_DATA_DAYS = 3


@dataclass(frozen=True, kw_only=True)
class Request:
    now: float
    date: datetime.date | None = None
    force: bool = False
    dry_run: bool = False


def export(config: Config, request: Request, say: Say) -> None:
    """Each step runs even if another failed, and the first failure is raised at the end."""
    if request.date and request.date > _last_finished(config, request.now):
        raise UsageFailure(
            f"{request.date} can be archived {format_duration(WAIT_AFTER_MIDNIGHT)} after it ends:"
            " until then, use `gputally report`."
        )
    with ExitStack() as stack:
        client = stack.enter_context(Client(config.prometheus))
        store = stack.enter_context((looked_at if request.dry_run else opened)(config.archive, say))
        repo = config.archive.repo
        hub = stack.enter_context(Dataset(repo, config.archive.timeout)) if repo else None
        failures = _Export(config, request, store, client, hub, say).run()
    for failure in failures[1:]:
        say(str(failure))
    if failures:
        raise failures[0]


def _last_finished(config: Config, now: float) -> datetime.date:
    return date_at(now - WAIT_AFTER_MIDNIGHT, config.report.timezone) - ONE_DAY


class _Export:
    def __init__(
        self, config: Config, request: Request, store: Store, client: Client, hub: Dataset | None, say: Say
    ) -> None:
        self._config, self._request, self._store, self._say = config, request, store, say
        self._client, self._hub = client, hub
        self._maker = DayMaker(config, store, client)
        self._journal = store.journal
        self._listing: Listing | None = None
        self._on_disk = days_on_disk(store.root)
        self._on_hub: set[Day] = set()
        self._failures: list[Failure] = []
        asked = " ".join((client.address, config.archive.source, config.archive.selector))
        if self._journal.asked != asked:
            self._journal.asked, self._journal.skipped = asked, set()

    def run(self) -> list[Failure]:
        with self._noting_failure():
            self._look_at_hub()
        hub_answers = not self._failures
        with self._noting_failure():
            self._archive_days()
        for name, refusal in self._maker.refused_queries.items():
            self._failures.append(
                UsageFailure(f"The query {quoted(name)} is left out of the snapshot. {refusal}")
            )
        with self._noting_failure():
            if self._hub and hub_answers:
                self._push(self._hub)
        if not self._request.dry_run:
            with self._noting_failure():
                held = self._own(days_on_disk(self._store.root) | self._on_hub)
                record_outcome(
                    self._config, self._store, held, self._request.now, failed=bool(self._failures)
                )
        return self._failures

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            self._note(failure)

    def _note(self, failure: Failure) -> None:
        if str(failure) not in map(str, self._failures):
            self._failures.append(failure)

    def _own(self, days: set[Day]) -> set[datetime.date]:
        return {day.date for day in days if day.site == self._store.site}

    def _look_at_hub(self) -> None:
        if not self._hub or not (listing := self._hub.listing()):
            return
        self._listing, self._on_hub = listing, archived(listing.files)
        refuse_public(self._config.archive, listing)
        if elsewhere := self._own(self._on_hub - self._on_disk):
            self._say(
                f"The Hub has {counted(len(elsewhere), 'day')} that this disk lacks: see `gputally restore`."
            )

    def _archive_days(self) -> None:
        if self._on_disk:  # refuses to add to an archive that a later release has written to
            _read(self._store.root, max(self._on_disk))
        dates, empty = self._due(), []
        for date in dates:
            try:
                if usage := self._maker.measure(date):
                    self._archive(usage)
                else:
                    empty.append(date)
            except Failure as failure:
                # One day that cannot be made must not hold up the rest, unless the server is gone.
                self._client.instant("1", self._request.now)
                self._note(failure)
        if empty and self._request.date:
            raise Failure(f"{self._client.address} has no GPU data for {empty[0]}: name another day.")
        if empty:
            self._say(f"Skipped {day_ranges(empty)}: no data.")
            settled = date_at(self._request.now, self._config.report.timezone) - LATE_DATA_DAYS * ONE_DAY
            self._journal.skipped |= {date for date in empty if date < settled}
            # What a killed run began cannot be made again now. Each of its files is whole.
            self._journal.writing -= set(empty)

    def _due(self) -> list[datetime.date]:
        request = self._request
        # A day that a killed run began is finished, unless the Hub has it and nobody asked to replace it.
        unfinished = {date for date in self._journal.writing if self._may_finish(Day(date, self._store.site))}
        done = set() if request.force else self._own(self._on_disk | self._on_hub) - unfinished
        self._journal.writing = unfinished
        if request.date:
            if request.date in done:
                self._say(f"{request.date} is already archived: --force writes it again.")
            return [] if request.date in done else [request.date]
        done |= set() if request.force else self._journal.skipped - unfinished
        last = _last_finished(self._config, request.now)
        archive = self._config.archive
        oldest = oldest_data(
            self._client, before=request.now, source=archive.source, selector=archive.selector
        )
        first = date_at(request.now if oldest is None else oldest, self._config.report.timezone)
        count = (last - first).days + 1
        dates = sorted(({last - back * ONE_DAY for back in range(count)} | unfinished) - done)
        if not dates:
            why = (
                "each finished day is archived" if count > 0 else "Prometheus has no finished day of GPU data"
            )
            self._say(f"Nothing to export: {why}.")
        return dates

    def _may_finish(self, day: Day) -> bool:
        return day not in self._on_hub or day.usage in self._journal.replace

    def _archive(self, usage: DayUsage) -> None:
        day, request = Day(usage.day, usage.site), self._request
        if not request.force and (twin := self._twin(usage)):
            self._say(f"Skipped {day.date}: {twin.usage} already holds these GPUs.")
            self._journal.skipped.add(day.date)
            return
        figures = "observed hours and coverage unknown"
        if (covered := coverage(usage)) is not None:
            figures = f"{observed_hours(usage):,.1f} GPU-hours observed, coverage {covered:.1%}"
        old = self._old(day) if request.force else None
        if old and observed_hours(usage) < observed_hours(old) * 0.999:
            figures += f", lower than the archived {observed_hours(old):,.1f}"
            figures += f" and {was:.1%}" if (was := coverage(old)) else ""
            if not request.date:  # the oldest day is always thinner, since retention eats into it
                self._say(f"Kept {day.date} as it is (now {figures}): --force --date {day.date} replaces it.")
                return
        if request.dry_run:
            self._say(f"Would archive {day.date}: {figures}.")
            return
        self._journal.writing.add(day.date)
        self._journal.unpushed.add(day.date)
        self._journal.replace |= {day.usage} if request.force else set()
        self._store.save_journal()
        self._maker.write(usage)
        self._journal.writing.discard(day.date)
        self._store.save_card(self._store.card.completed())
        self._store.save_journal()
        self._say(f"Archived {day.date}: {figures}.")

    def _twin(self, usage: DayUsage) -> Day | None:
        """The same day under the name that this site had before."""
        for day in sorted(day for day in self._on_disk if day.date == usage.day and day.site != usage.site):
            if (other := _read(self._store.root, day)) and same_gpus(usage, other):
                return day
        return None

    def _old(self, day: Day) -> DayUsage | None:
        """The fuller of the copies that --force would replace. Raises Failure for a newer format."""
        copies = [_read(self._store.root, day)]
        remote = self._listing.files.get(day.usage) if self._listing else None
        if self._hub and self._listing and remote and not remote.equals(self._store.root / day.usage):
            self._hub.download(self._listing, {day.usage: self._store.scratch})
            with suppress(Damaged):
                copies.append(read_usage(self._store.scratch, day))
        return max(filter(None, copies), key=observed_hours, default=None)

    def _push(self, hub: Dataset) -> None:
        if not self._request.dry_run:
            # A repo and its card come with the first day.
            if days_on_disk(self._store.root) or any(self._store.root.glob("queries/*")):
                push(self._store, hub, self._say)
            return
        if self._listing:
            hub_card(self._store, hub, self._listing)
        plan = Plan(self._store)
        plan.make(self._listing or Listing("", True, {}))
        waiting = (
            f", and {day_ranges(sorted({day.date for day in plan.days}))} from earlier runs,"
            if plan.days
            else ""
        )
        self._say(
            f"Would push what is new{waiting} to {hub.repo}"
            + ("." if self._listing else ", a new private repo.")
        )


def _read(root: Path, day: Day) -> DayUsage | None:
    try:
        return read_usage(root / day.usage, day)
    except Damaged:
        return None
