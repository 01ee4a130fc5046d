"""The export's state between runs, kept in a hidden file in the archive. The exporter shows it as series."""

import datetime
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from gputally.common.errors import Failure
from gputally.series import Metric
from gputally.series import archive as series

if TYPE_CHECKING:
    from gputally.config.archive import ArchiveConfig

FORMAT = 1
MAX_JOURNAL_BYTES = 4 << 20


class _JournalFormat(msgspec.Struct):
    format: int


class Journal(msgspec.Struct, kw_only=True):
    """One site's export state. It can be lost without losing a day."""

    format: int = FORMAT
    succeeded: bool | None = None
    cause: str = ""  # of the last run's failure, as its log has it
    fix: str = ""
    last_success: float | None = None
    newest_day_end: float | None = None
    # Days of a run that was cut short: their files may be of two different runs.
    writing: set[datetime.date] = set()
    # Days not to ask for again, which holds only for the server that was asked.
    skipped: set[datetime.date] = set()
    asked: str = ""
    # What that server had when it was last searched, for a run that has nothing to do.
    first_day: datetime.date | None = None
    searched_to: datetime.date | None = None
    counts: dict[datetime.date, float] = {}  # of each recent day, just before it was measured
    measured: set[datetime.date] = set()  # recent days that were archived from its answers
    empty: set[datetime.date] = set()  # recent days with no data yet
    redo: set[datetime.date] = set()  # days that lack some file or rows, for a cause that may pass
    repo: str | None = None
    unpushed: set[datetime.date] = set()
    replace: set[str] = set()  # paths whose copy on the Hub we were told to replace
    grown: set[datetime.date] = set()  # days measured again, which may replace a thinner copy of ours
    pushed: dict[datetime.date, str] = {}  # the start of each usage file's checksum, as we sent it
    restored: set[datetime.date] = set()  # from the Hub under our name, and not yet known to be ours
    closes_from: datetime.date | None = None  # the first month whose bill is closed unasked
    card: str = ""  # checksum of the card when it was last the same here and on the Hub

    def samples(self) -> Iterator[tuple[Metric, tuple[()], float]]:
        if self.succeeded is None:  # only a restore or a snapshot has run
            return
        values = {
            series.UP: self.succeeded,
            series.LAST_SUCCESS: self.last_success,
            series.NEWEST_DAY: self.newest_day_end,
            series.PUSH_BACKLOG: len(self.unpushed) if self.repo else None,
        }
        yield from ((metric, (), float(value)) for metric, value in values.items() if value is not None)


class FailedExport(NamedTuple):
    """What `up` saw of a run, which may have failed before it could write the journal."""

    started: float  # Unix time
    error: str


def journal_path(config: "ArchiveConfig", site: str | None = None) -> Path:
    """The journal's file: that of the configured site, unless another is named."""
    site = config.site if site is None else site
    return config.directory / (f".export-{site}.json" if site else ".export.json")


def read_journal(path: Path) -> Journal:
    """Read a journal.

    Raises OSError, ValueError if it is damaged, and Failure if it is from a later release.
    """
    with path.open("rb") as file:
        data = file.read(MAX_JOURNAL_BYTES)
    try:
        if (version := msgspec.json.decode(data, type=_JournalFormat).format) > FORMAT:
            raise newer_format(path, version)
        return msgspec.json.decode(data, type=Journal)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def newer_format(subject: object, version: int) -> Failure:
    return Failure(
        f"{subject} is in format {version}, and this release knows formats up to {FORMAT}", "upgrade gputally"
    )
