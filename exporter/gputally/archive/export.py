"""`gputally export`: archives each finished day that the archive lacks, then pushes."""

import datetime
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from gputally.archive.closing import Closer
from gputally.archive.compare import has_grown, has_same_gpus, may_be_same_fleet, same_fleet
from gputally.archive.day import DayMaker, answers, is_complete
from gputally.archive.due import DueDays, last_finished
from gputally.archive.layout import Day, archived, dates_of, days_on_disk, lone_files
from gputally.archive.push import PushPlan, hub_card, push, refuse_public
from gputally.archive.restore import fetch
from gputally.archive.sharing import days_to_rename, differs, hub_usage, is_ours, take_new_name
from gputally.archive.status import record_outcome
from gputally.archive.store import Say, Store, opened, opened_read_only, short_checksum
from gputally.archive.usage_rows import observed_hours
from gputally.common.errors import Failure, UsageFailure
from gputally.common.text import counted
from gputally.common.values import format_duration
from gputally.config import Config
from gputally.config.archive import WAIT_AFTER_MIDNIGHT
from gputally.hub.dataset import Dataset, HubFailure
from gputally.hub.messages import Listing
from gputally.query.client import Client
from gputally.query.period import ONE_DAY
from gputally.reports.coverage import day_coverage
from gputally.reports.wording import day_ranges
from gputally.usage.tables import DayUsage

_NOISE = 0.001  # by this fraction, two measurements of a whole day may differ


@dataclass(frozen=True, kw_only=True)
class ExportRequest:
    now: float
    date: datetime.date | None = None
    month: datetime.date | None = None  # to close, whenever it ended
    force: bool = False
    dry_run: bool = False


def export(config: Config, request: ExportRequest, say: Say) -> list[str]:
    """Run an export and return its warnings.

    Each step runs even if another failed, and the first failure is raised last.
    """
    if request.date and request.date > last_finished(config, request.now):
        raise UsageFailure(
            f"{request.date} can be archived {format_duration(WAIT_AFTER_MIDNIGHT)} after it ends",
            "until then, use `gputally report`",
        )
    with ExitStack() as stack:
        client = stack.enter_context(Client(config.prometheus))
        store = stack.enter_context((opened_read_only if request.dry_run else opened)(config.archive, say))
        repo = config.archive.repo
        hub = stack.enter_context(Dataset(repo, config.archive.timeout)) if repo else None
        run = _Export(config, request, store, client, hub, say)
        failures = run.run()
    if not failures:
        return run.warnings
    for line in (*run.warnings, *failures[1:]):
        say(str(line))
    raise failures[0]


class _Export:
    def __init__(
        self,
        config: Config,
        request: ExportRequest,
        store: Store,
        client: Client,
        hub: Dataset | None,
        say: Say,
    ) -> None:
        self._config, self._request, self._store, self._say = config, request, store, say
        self._client, self._hub = client, hub
        self._maker = DayMaker(config, store, client)
        self._agenda = DueDays(config, store, client, request.now)
        self._closer = Closer(config, store, request.now, say, dry_run=request.dry_run)
        self._journal = store.journal
        self._listing: Listing | None = None
        self._on_disk: set[Day] = set()
        self._on_hub: set[Day] = set()
        self._failures: list[Failure] = []
        self.warnings: list[str] = []

    def run(self) -> list[Failure]:
        with self._noting_failure():
            self._look_at_hub()
        hub_answers = not self._failures
        with self._noting_failure():
            if not self._request.month:
                self._archive_days()
        self._close_months()
        if elsewhere := self._own(self._on_hub - days_on_disk(self._store.root)):
            self._say(
                f"The Hub has {counted(len(elsewhere), 'day')} that this disk lacks: see `gputally restore`."
            )
        with self._noting_failure():
            if self._hub and hub_answers:
                self._push(self._hub)
        if self._store.bad_card:
            self._note(self._store.bad_card)
        if not self._request.dry_run:
            with self._noting_failure():
                held = self._own(days_on_disk(self._store.root) | self._on_hub)
                first = next(iter(self._failures), None)
                record_outcome(self._config, self._store, held, self._request.now, first)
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
        return dates_of(days, self._store.site)

    def _close_months(self) -> None:
        """Close the months that are due. Not after a failure, which may have left one without some days."""
        request, on_hub = self._request, self._listing.files if self._listing else {}
        if self._failures or request.date:
            return
        if request.month:
            with self._noting_failure():
                self._closer.close_on_request(request.month, on_hub, force=request.force)
            return
        for month in self._closer.due(on_hub):
            with self._noting_failure():
                self._closer.close(month, on_hub)

    def _look_at_hub(self) -> None:
        if not self._hub or not (listing := self._hub.listing()):
            return
        self._listing, self._on_hub = listing, archived(listing.files)
        refuse_public(self._config.archive, listing)
        if not self._request.dry_run:
            take_new_name(self._store, self._hub, listing, self._say)
        elif days := days_to_rename(self._store, self._hub, listing):
            self._say(f"Would move {day_ranges(sorted({day.date for day in days}))} to this site's name.")

    def _archive_days(self) -> None:
        self._on_disk = days_on_disk(self._store.root)
        if self._on_disk:  # refuses to add to an archive that a later release has written to
            self._store.usage(max(self._on_disk))
        dates, empty, failed = self._due(), set(), False
        for date in dates:
            try:
                if usage := self._maker.measure(date):
                    self._journal.empty.discard(date)
                    self._consider(usage)
                else:
                    empty.add(date)
            except Failure as failure:
                self._note(failure)
                failed = True
                # One day that cannot be made must not hold up the rest, unless the server is gone.
                if not answers(self._client, self._request.now):
                    return
        if self._request.date:
            if empty:
                raise Failure(f"{self._client.address} has no GPU data for {dates[0]}", "name another day")
            return
        self._account_for(set(dates), empty)
        if not failed:
            self._agenda.settle()

    def _due(self) -> list[datetime.date]:
        request, journal = self._request, self._journal
        on_disk = self._own(self._on_disk)
        if not (date := request.date):
            return sorted(self._agenda.due(on_disk, force=request.force))
        may_grow = date in self._agenda.recent and self._agenda.is_incomplete(date)
        if request.force or may_grow or date not in on_disk - journal.writing - journal.restored:
            return [date]
        self._say(f"{date} is already archived: --force writes it again.")
        return []

    def _account_for(self, measured: set[datetime.date], empty: set[datetime.date]) -> None:
        """Record and report the days that had no data."""
        journal, recent = self._journal, self._agenda.recent
        held = self._own(self._on_disk | self._on_hub)
        # What a killed run began cannot be made again now. Each of its files is whole.
        journal.writing -= empty
        journal.skipped |= empty - recent
        journal.empty = (journal.empty | empty) & recent
        journal.redo -= empty
        first = journal.first_day or self._agenda.last + ONE_DAY
        if named := sorted((empty | journal.empty) - held):
            self._say(f"Skipped {day_ranges(named)}: no data.")
        elif not measured:
            why = "Prometheus has no finished day of GPU data"
            self._say(
                f"Nothing to export: {why if first > self._agenda.last else 'each finished day is archived'}."
            )
        with_data = held | (measured - empty) | (journal.skipped & recent)
        since = max(with_data) + ONE_DAY if with_data else first
        if since <= min(recent):
            count = (self._agenda.last - since).days + 1
            self.warnings.append(
                f"{self._client.address} has no GPU data for the {count} days from {since}, so nothing is"
                " being archived: check that the exporters run and are scraped, and that archive.source and"
                " archive.selector match them."
            )

    def _consider(self, usage: DayUsage) -> None:
        """Write a day that has been measured, unless the archive has it already."""
        day, journal = Day(usage.day, usage.site), self._journal
        old = self._store.usage(day)
        if old and day.date in journal.restored and not same_fleet(usage, old):
            self._write_over_a_copy(usage)
            return
        journal.restored.discard(day.date)
        if self._request.force:
            self._force(usage, old)
        elif day not in self._on_disk:
            self._add(usage)
        elif not old or day.date in journal.writing:
            self._write(usage)
        elif day.date in self._agenda.recent | journal.redo and self._improves(usage, old):
            journal.grown.add(day.date)
            self._write(usage, f", measured again and {observed_hours(old):,.1f} before")
        else:
            journal.redo.discard(day.date)
            self._say(f"{day.date} is already archived, and has not grown: --force writes it again.")

    def _improves(self, usage: DayUsage, old: DayUsage) -> bool:
        redo = usage.day in self._journal.redo and not has_grown(old, usage)
        # If we measured it with the same server, source and selector, it is ours however much it has changed.
        ours = usage.day in self._journal.measured or same_fleet(usage, old)
        return ours and (redo or has_grown(usage, old))

    def _add(self, usage: DayUsage) -> None:
        day = Day(usage.day, usage.site)
        if twin := self._twin(usage):
            self._say(f"Skipped {day.date}: {twin.usage} already holds these GPUs.")
            self._journal.skipped.add(day.date)
            return
        theirs = self._hubs_copy(day)
        if theirs and same_fleet(usage, theirs):
            if not has_grown(usage, theirs, margin=_NOISE) and self._take_hubs_copy(day):
                return
            if day.date in self._agenda.recent and not is_complete(theirs):
                self._journal.grown.add(day.date)
        self._write(usage)

    def _write_over_a_copy(self, usage: DayUsage) -> None:
        """Write our day in place of another machine's that `restore` put here."""
        day = Day(usage.day, usage.site)
        if day not in self._on_hub:
            raise Failure(
                f"{day.usage} was restored from another machine's archive, and the Hub does not show it now",
                "set archive.site to a name of this machine's own, so that both days are kept",
            )
        self._write(usage, ", in place of another machine's that was restored here")

    def _force(self, usage: DayUsage, on_disk: DayUsage | None) -> None:
        day, remark = Day(usage.day, usage.site), ""
        theirs = self._hubs_copy(day)
        copies = [on_disk, theirs if theirs and is_ours(self._store, theirs, usage) else None]
        old = max(filter(None, copies), key=observed_hours, default=None)
        if old and observed_hours(usage) < observed_hours(old) * (1 - _NOISE):
            remark = f", lower than the archived {observed_hours(old):,.1f}"
            remark += f" and {was:.1%}" if (was := day_coverage(old)) else ""
            if not self._request.date:  # the oldest day is always thinner, since retention eats into it
                now = _figures(usage) + remark
                self._say(f"Kept {day.date} as it is (now {now}): --force --date {day.date} replaces it.")
                return
        if on_disk and may_be_same_fleet(usage, on_disk):  # so the push knows the Hub's copy of it for ours
            self._journal.pushed.setdefault(day.date, short_checksum(self._store.root / day.usage))
        self._journal.replace.add(day.usage)
        self._write(usage, remark)

    def _write(self, usage: DayUsage, remark: str = "") -> None:
        date, journal = usage.day, self._journal
        if self._request.dry_run:
            self._say(f"Would archive {date}: {_figures(usage)}{remark}.")
            return
        journal.writing.add(date)
        journal.unpushed.add(date)
        self._store.save_journal()
        failures = self._maker.write(usage)
        may_retry = date in self._agenda.recent or date not in journal.redo
        for dates in (journal.writing, journal.restored, journal.redo):
            dates.discard(date)
        journal.measured = (journal.measured | {date}) & self._agenda.recent
        for failure in failures:
            self._note(failure)
            if may_retry and not isinstance(failure, UsageFailure):
                journal.redo.add(date)
        self._store.save_card(self._store.card.completed())
        self._store.save_journal()
        self._say(f"Archived {date}: {_figures(usage)}{remark}.")

    def _twin(self, usage: DayUsage) -> Day | None:
        """The same day, archived under an earlier name of this site."""
        for day in sorted(day for day in self._on_disk if day.date == usage.day and day.site != usage.site):
            if (other := self._store.usage(day)) and has_same_gpus(usage, other):
                return day
        return None

    def _hubs_copy(self, day: Day) -> DayUsage | None:
        """The Hub's copy of a day, if it differs from the disk's. A failure is only noted."""
        if self._hub and self._listing and differs(self._store, self._listing, day):
            with self._without_hub_on_failure():
                return hub_usage(self._store, self._hub, self._listing, day)
        return None

    def _take_hubs_copy(self, day: Day) -> bool:
        if self._request.dry_run:
            self._say(f"Would restore {day.date} from the Hub.")
            return True
        if self._hub and (listing := self._listing):
            with self._without_hub_on_failure():
                fetch(self._store, self._hub, listing, [path for path in day.paths if path in listing.files])
                self._journal.writing.discard(day.date)
                self._say(f"Restored {day.date} from the Hub, where it is already archived.")
                return True
        return False

    @contextmanager
    def _without_hub_on_failure(self) -> Iterator[None]:
        try:
            yield
        except HubFailure as failure:
            self._note(failure)
            self._listing = None

    def _push(self, hub: Dataset) -> None:
        if not self._request.dry_run:
            # A repo and its card come with the first day.
            if days_on_disk(self._store.root) or lone_files(self._store.root):
                push(self._store, hub, self._say)
            return
        if self._listing:
            hub_card(self._store, hub, self._listing)
        plan = PushPlan(self._store, hub)
        plan.make(self._listing or Listing("", True, {}))
        if plan.failures:
            raise plan.failures[0]
        waiting = (
            f", and {day_ranges(sorted({day.date for day in plan.days}))} from earlier runs,"
            if plan.days
            else ""
        )
        self._say(
            f"Would push what is new{waiting} to {hub.repo}"
            + ("." if self._listing else ", a new private repo.")
        )


def _figures(usage: DayUsage) -> str:
    if (covered := day_coverage(usage)) is None:
        return "observed hours and coverage unknown"
    return f"{observed_hours(usage):,.1f} GPU-hours observed, coverage {covered:.1%}"
