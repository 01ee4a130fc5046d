"""The daily export's series, from the journal that it leaves in the archive."""

from collections.abc import Iterable, Sequence

from gputally.collectors import Context
from gputally.config import Config
from gputally.errors import Failure, reason
from gputally.export_journal import Journal, journal_path, read_journal
from gputally.findings import Finding, Level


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
            finding = Finding(Level.OK, "export", f"following {self._path.parent}")
        self._store.set_gauges("archive", journal.samples(), seconds=self.interval + self.deadline)
        return [finding]

    def close(self) -> None:
        pass


def create(context: Context) -> ArchiveCollector:
    return ArchiveCollector(context)


def check(config: Config) -> Iterable[Finding]:
    """`gputally.archive.check` covers the journal with the rest of the archive."""
    return ()
