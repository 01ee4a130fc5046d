"""Records an export's outcome in the journal and the textfile, from which Prometheus gets it."""

import datetime

from gputally.archive.store import Store
from gputally.common.errors import Failure, reason
from gputally.common.files import write_whole
from gputally.common.textfile import as_gauges
from gputally.config import Config
from gputally.query.period import ONE_DAY, midnight


def record_outcome(
    config: Config, store: Store, held: set[datetime.date], now: float, failure: Failure | None
) -> None:
    journal, failed = store.journal, failure is not None
    journal.succeeded = not failed
    journal.cause, journal.fix = (failure.cause, failure.fix) if failure else ("", "")
    if not failed:
        journal.last_success = now
    if held:
        # A run that could not ask the Hub must not forget the days that only the Hub has.
        known = (journal.newest_day_end or 0) if failed else 0
        journal.newest_day_end = max(known, midnight(max(held) + ONE_DAY, config.report.timezone))
    try:
        store.save_journal()
    except Failure:
        journal.succeeded = False
        raise
    finally:
        _write_textfile(store)


def _write_textfile(store: Store) -> None:
    if not (path := store.config.textfile):
        return
    try:
        write_whole(path, as_gauges(store.journal.samples()))
    except OSError as error:
        raise Failure(
            f"Cannot write {path} ({reason(error)})", "make its folder writable, or change archive.textfile"
        ) from None
