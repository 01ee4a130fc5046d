"""Shows the daily export's status as series, from the journal that the export keeps in the archive."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from gputally.collectors import Context
from gputally.common.errors import Failure, reason
from gputally.common.export_journal import Journal, journal_path, read_journal
from gputally.common.findings import Finding, Level
from gputally.config import Config


class ArchiveCollector:
    interval = 15.0
    deadline = 30.0

    def __init__(self, context: Context) -> None:
        self._store = context.store
        self._path = journal_path(context.config.archive)

    def collect(self) -> Sequence[Finding]:
        journal = Journal()
        finding = Finding(Level.ABSENT, "export", "none has run on this host")
        try:
            journal = read_journal(self._path)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, ValueError, Failure) as error:
            fix = "set archive.directory to the export's folder, and let this user read it"
            finding = Finding(Level.WARNING, "export", f"cannot read {self._path} ({reason(error)})", fix)
        if journal.succeeded is not None:
            finding = Finding(Level.OK, "export", _last_run(journal, self._path.parent))
        self._store.set_gauges("archive", journal.samples(), seconds=self.interval + self.deadline)
        return [finding]

    def close(self) -> None:
        pass


def _last_run(journal: Journal, folder: Path) -> str:
    if not journal.succeeded:
        return f"the last export to {folder} failed"
    day = (
        f" on {time.strftime('%Y-%m-%d', time.localtime(journal.last_success))}"
        if journal.last_success
        else ""
    )
    return f"the last export to {folder} succeeded{day}"


def create(context: Context) -> ArchiveCollector:
    return ArchiveCollector(context)


def check(config: Config) -> Iterable[Finding]:
    """Nothing to check here: `gputally.archive.check` covers the journal with the rest of the archive."""
    return ()
