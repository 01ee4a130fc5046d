"""How deliveries to each URL have gone, and which summaries it has had. No URL is kept here."""

import datetime
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec

from gputally.common.errors import Failure, reason
from gputally.common.files import write_whole
from gputally.common.findings import Finding, Level
from gputally.common.this_user import this_user
from gputally.series import LabelValues, Metric
from gputally.series import notify as series

if TYPE_CHECKING:
    from gputally.config.archive import ArchiveConfig

MAX_NOTIFY_JOURNAL_BYTES = 32 << 20


class DeliveryStatus(msgspec.Struct, kw_only=True):
    """How the delivery of alerts, or of summaries, to one URL has gone."""

    place: str = ""  # `2.1` for the second entry's first URL
    scheme: str = ""
    last_success: float | None = None
    cause: str = ""  # of the last delivery's failure
    fix: str = ""
    backlog: int = 0
    sent_to: dict[str, datetime.date] = {}  # for each kind of summary, the last day that it has had

    def note(self, failure: Failure | None, now: float) -> None:
        self.cause, self.fix = (failure.cause, failure.fix) if failure else ("", "")
        if not failure:
            self.last_success = now

    def samples(self, messages: str) -> Iterator[tuple[Metric, LabelValues, float]]:
        labels = self.place, self.scheme, messages
        yield series.BACKLOG, labels, self.backlog
        if self.cause or self.last_success is not None:
            yield series.UP, labels, float(not self.cause)
        if self.last_success is not None:
            yield series.LAST_SUCCESS, labels, self.last_success


class NotifyJournal(msgspec.Struct, kw_only=True):
    """The status of every URL. If its file is lost, the latest messages are sent once more."""

    salt: str = msgspec.field(default_factory=lambda: os.urandom(16).hex())
    statuses: dict[str, DeliveryStatus] = {}  # by a salted hash of the URL

    def samples(self, messages: str) -> list[tuple[Metric, LabelValues, float]]:
        return [sample for status in self.statuses.values() for sample in status.samples(messages)]

    def failures(self, messages: str) -> list[Finding]:
        return [
            Finding(
                Level.FAILED,
                f"notify {one.place} ({one.scheme})",
                f"{messages}: {one.cause}",
                one.fix,
                relayed=True,
            )
            for one in self.statuses.values()
            if one.cause
        ]

    def save(self, path: Path) -> None:
        """Replace the file atomically. Raises Failure."""
        try:
            write_whole(path, msgspec.json.encode(self))
        except OSError as error:
            raise Failure(
                f"Cannot write {path} ({reason(error)})", "check its folder's permissions and free space"
            ) from None


AnyJournal = TypeVar("AnyJournal", bound=NotifyJournal)


def summaries_journal_path(config: "ArchiveConfig") -> Path:
    """A file in the archive, the only folder that a scheduled export is sure to keep. It is not pushed."""
    return config.directory / (f".notify-{config.site}.json" if config.site else ".notify.json")


def read_notify_journal(path: Path, kind: type[AnyJournal]) -> AnyJournal:
    """Read a journal, or start one if the file is missing or damaged. Raises Failure if it is unreadable."""
    try:
        with path.open("rb") as file:
            return msgspec.json.decode(file.read(MAX_NOTIFY_JOURNAL_BYTES), type=kind)
    except (FileNotFoundError, NotADirectoryError, ValueError, RecursionError):
        return kind()
    except OSError as error:
        raise Failure(f"Cannot read {path} ({reason(error)})", f"let {this_user()} read it") from None
