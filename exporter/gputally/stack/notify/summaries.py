"""Sends the summaries that are due, after an export. Whatever happens here, the archive has its days."""

import datetime
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gputally.archive.closed_bills import bill_path
from gputally.archive.due import LATE_DATA_DAYS, last_finished
from gputally.archive.layout import dates_on_disk
from gputally.archive.store import Say
from gputally.common.errors import Failure, as_failure, reason
from gputally.common.files import LockBusy, exclusive, write_whole
from gputally.common.notify_journal import NotifyJournal, read_notify_journal, summaries_journal_path
from gputally.common.textfile import as_gauges
from gputally.config import Config
from gputally.query.period import ONE_DAY
from gputally.stack.notify.delivery import Parcel, deliver
from gputally.stack.notify.destinations import Destinations, destinations_of, register
from gputally.stack.notify.summary_maker import SummaryMaker
from gputally.stack.notify.summary_periods import TOPICS, SummaryPeriod, latest_period, periods_after


def send_summaries(config: Config, now: float, say: Say, *, exported: bool, dry_run: bool = False) -> None:
    """Send each destination the summaries that it is owed. Raises Failure if any is not sent.

    `exported` says that the export succeeded, so the archive has every day that it can get.
    """
    destinations, path = destinations_of(config.notify, TOPICS), summaries_journal_path(config.archive)
    if not any(destinations):
        return
    if dry_run:
        _Summaries(config, destinations, now, say, exported=exported).say_what_is_due()
        return
    busy = LockBusy("Another export is sending the summaries")
    with ExitStack() as stack:
        try:
            stack.enter_context(exclusive(path.with_suffix(".lock"), busy=busy))
        except LockBusy:  # no failure: whatever the other leaves stays owed, and goes at the next export
            say(f"{busy.cause}.")
            return
        failures = [f"notify {entry}: {failure}" for entry, failure in destinations.broken.items()]
        failures += _Summaries(config, destinations, now, say, exported=exported).send()
    for line in failures:
        say(line)
    if failures:
        raise Failure("Not every summary was delivered", "see why above; the next export tries again")


class _Summaries:
    def __init__(
        self, config: Config, destinations: Destinations, now: float, say: Say, *, exported: bool
    ) -> None:
        self._config, self._now, self._say, self._exported = config, now, say, exported
        self._path = summaries_journal_path(config.archive)
        self._journal = read_notify_journal(self._path, NotifyJournal)
        self._destinations = register(destinations, self._journal)
        self._site = config.archive.site
        self._dates = dates_on_disk(config.archive.directory, self._site)
        self._owed = {key: list(self._owed_to(key)) for key in self._destinations}
        self._failures: list[str] = []
        self._failed: set[str] = set()

    def say_what_is_due(self) -> None:
        for key, periods in self._owed.items():
            for period in periods:
                self._say(f"Would send the summary of {period} to {self._destinations[key]}.")

    def send(self) -> list[str]:
        """Send in rounds of one message for each destination, to keep their order. Returns what failed."""
        self._save()  # fail now if it cannot be saved, or every run would send the same messages
        self._write_textfile()
        with tempfile.TemporaryDirectory(prefix="gputally-") as folder:
            maker = SummaryMaker(self._config, Path(folder))
            while keys := [key for key, periods in self._owed.items() if periods]:
                parcels = {key: parcel for key in keys if (parcel := self._parcel(key, maker))}
                with _stop_deferred():
                    for receipt in deliver(list(parcels.values())):
                        key = list(parcels)[receipt.number]
                        self._record(key, receipt.failure, settled=receipt.settled)
        self._write_textfile()
        return self._failures

    def _owed_to(self, key: str) -> Iterator[SummaryPeriod]:
        status, topics = self._journal.statuses[key], self._destinations[key].topics
        status.sent_to = {topic: day for topic, day in status.sent_to.items() if topic in topics}
        status.backlog = 0
        for topic in (topic for topic in TOPICS if topic in topics):
            late = LATE_DATA_DAYS * self._is_a_bill(topic)  # it waits as the month's closing does
            latest = latest_period(topic, last_finished(self._config, self._now) - late * ONE_DAY)
            # Whoever is new starts with the latest one, however many days the archive has.
            for period in periods_after(status.sent_to.setdefault(topic, latest.first - ONE_DAY), latest):
                if period.has_any(self._dates) and self._is_ready(period):
                    status.backlog += 1
                    yield period

    def _is_a_bill(self, topic: str) -> bool:
        return topic == "monthly" and self._config.report.is_billed

    def _is_ready(self, period: SummaryPeriod) -> bool:
        """Whether the archive has the whole period. After a failed export it may lack the last days."""
        if self._is_a_bill(period.topic):
            closed = self._config.archive.directory / bill_path(period.first, self._site)
            return self._exported or closed.exists()
        return self._exported or max(self._dates, default=datetime.date.min) >= period.last

    def _parcel(self, key: str, maker: SummaryMaker) -> Parcel | None:
        destination, period = self._destinations[key], self._owed[key][0]
        try:
            message = maker.message(period, destination.team)
        except Exception as error:  # noqa: BLE001 - it must show on the page, and cost only this message
            self._record(key, as_failure("notify", error), settled=False)
            return None
        if message:
            return Parcel(destination.url, message)
        self._say(f"No summary of {period} for {destination}: its team held no GPU.")
        self._settle(key)
        self._save()
        return None

    def _record(self, key: str, failure: Failure | None, *, settled: bool) -> None:
        period, destination = self._owed[key][0], self._destinations[key]
        if failure or key not in self._failed:  # a later success must not hide what is still owed
            self._journal.statuses[key].note(failure, self._now)
        if settled:
            self._settle(key)
        else:
            self._owed[key] = [other for other in self._owed[key] if other.topic != period.topic]
        self._save()
        if failure:
            self._failed.add(key)
            self._failures.append(f"The summary of {period} failed for {destination}: {failure}")
        else:
            self._say(f"Sent the summary of {period} to {destination}.")

    def _settle(self, key: str) -> None:
        period, status = self._owed[key].pop(0), self._journal.statuses[key]
        status.sent_to[period.topic] = period.last
        status.backlog -= 1

    def _save(self) -> None:
        self._journal.save(self._path)

    def _write_textfile(self) -> None:
        """Add the deliveries' series to the textfile, in which the export has just written its own."""
        if not (path := self._config.archive.textfile):
            return
        try:
            lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
            others = b"".join(line for line in lines if b"gputally_notify_" not in line)
            write_whole(path, others + as_gauges(self._journal.samples("summaries")))
        except OSError as error:
            self._say(f"Cannot write {path} ({reason(error)}): make its folder writable.")


@contextmanager
def _stop_deferred() -> Iterator[None]:
    """Let SIGTERM wait until the messages that have left are recorded, or they would be sent again."""
    asked: list[int] = []
    before = signal.signal(signal.SIGTERM, lambda number, frame: asked.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
        if asked:
            signal.raise_signal(signal.SIGTERM)
