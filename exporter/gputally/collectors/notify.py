"""Shows how the delivery of summaries has gone, from the journal that the export keeps in the archive."""

from collections.abc import Iterable, Sequence

from gputally.collectors import Context
from gputally.common.findings import Finding, Level
from gputally.common.notify_journal import NotifyJournal, read_notify_journal, summaries_journal_path
from gputally.config import Config


class SummariesCollector:
    interval = 5.0
    deadline = 30.0

    def __init__(self, context: Context) -> None:
        self._store = context.store
        self._path = summaries_journal_path(context.config.archive)

    def collect(self) -> Sequence[Finding]:
        journal = read_notify_journal(self._path, NotifyJournal)
        self._store.set_gauges("notify", journal.samples("summaries"), seconds=self.interval + self.deadline)
        if failures := journal.failures("summaries"):
            return failures
        if any(status.last_success for status in journal.statuses.values()):
            return [Finding(Level.OK, "notify", "the last summaries were delivered")]
        return [Finding(Level.ABSENT, "notify", "no summary has been due yet")]

    def close(self) -> None:
        pass


def create(context: Context) -> SummariesCollector:
    return SummariesCollector(context)


def check(config: Config) -> Iterable[Finding]:
    """Nothing to check here: `gputally.stack.notify.check` tries the URLs."""
    return ()
