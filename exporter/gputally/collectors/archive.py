"""Shows the daily export's status as series, from the journal that the export keeps in the archive."""

import datetime
import time
from collections.abc import Callable, Iterable, Sequence
from zoneinfo import ZoneInfo

from gputally.collectors import Context
from gputally.common.errors import Failure, reason
from gputally.common.export_journal import FailedExport, Journal, journal_path, read_journal
from gputally.common.findings import Finding, Level
from gputally.common.this_user import this_user
from gputally.config import Config

OVERDUE_SECONDS = 50 * 3600  # as in the alert GputallyExportFailing
_MAX_TEXT = 1000


class ArchiveCollector:
    interval = 15.0
    deadline = 30.0

    def __init__(
        self, context: Context, failed_export: Callable[[], FailedExport | None] = lambda: None
    ) -> None:
        """`failed_export` gives the last export that `up` ran, if it failed."""
        self._store, self._failed_export = context.store, failed_export
        self._path = journal_path(context.config.archive)
        self._zone = ZoneInfo(context.config.report.timezone)

    def collect(self) -> Sequence[Finding]:
        journal = Journal()
        finding = Finding(Level.ABSENT, "export", "none has run on this host")
        try:
            journal = read_journal(self._path)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, ValueError, Failure) as error:
            fix = (
                f"let {this_user()} read it,"
                " or set archive.directory to the export's folder and restart gputally"
            )
            finding = Finding(Level.WARNING, "export", f"cannot read {self._path} ({reason(error)})", fix)
        if journal.succeeded is not None:
            finding = self._last_run(journal)
        failed = self._failed_export()
        if failed and failed.started > (journal.last_success or 0) and not _tells_of(journal, failed):
            text = f"the last export to {self._path.parent} failed. {failed.error[:_MAX_TEXT]}"
            fix = "it is tried again within an hour, or run `gputally export`"
            finding, journal.succeeded = Finding(Level.FAILED, "export", text, fix, relayed=True), False
        self._store.set_gauges("archive", journal.samples(), seconds=self.interval + self.deadline)
        return [finding]

    def close(self) -> None:
        pass

    def _last_run(self, journal: Journal) -> Finding:
        last, see_why = f"the last export to {self._path.parent}", "run `gputally export` to see why"
        if not journal.succeeded:
            text = f"{last} failed" + (f". {journal.cause[:_MAX_TEXT]}" if journal.cause else "")
            return Finding(Level.FAILED, "export", text, journal.fix[:_MAX_TEXT] or see_why, relayed=True)
        if not journal.last_success:
            return Finding(Level.OK, "export", f"{last} succeeded")
        day = datetime.datetime.fromtimestamp(journal.last_success, self._zone).date()
        if time.time() - journal.last_success > OVERDUE_SECONDS:
            fix = "see that `gputally up` or cron runs `gputally export` each day, and what it prints"
            return Finding(Level.WARNING, "export", f"{last} that came to its end was on {day}", fix)
        return Finding(Level.OK, "export", f"{last} succeeded on {day}")


def _tells_of(journal: Journal, failed: FailedExport) -> bool:
    return bool(journal.cause) and journal.cause in failed.error


def create(context: Context) -> ArchiveCollector:
    return ArchiveCollector(context)


def check(config: Config) -> Iterable[Finding]:
    """Nothing to check here: `gputally.archive.check` covers the journal with the rest of the archive."""
    return ()
