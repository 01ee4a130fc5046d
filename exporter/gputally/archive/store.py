"""Opens the archive on disk, under a lock so that only one process changes it."""

import hashlib
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from gputally.archive.card import ArchiveCard, BadCard
from gputally.archive.layout import CARD, FOLDERS, Day, dates_on_disk
from gputally.archive.usage_rows import Damaged, read_usage
from gputally.common.errors import Failure, reason
from gputally.common.export_journal import Journal, journal_path, read_journal
from gputally.common.files import MAX_TEXT_BYTES, LockBusy, exclusive, remove_partials, write_whole
from gputally.config.archive import ArchiveConfig
from gputally.usage.tables import DayUsage

Say = Callable[[str], None]

_LOCK_CHECK = 0.2


class Store:
    """The archive's folder, card and journal."""

    def __init__(self, config: ArchiveConfig, say: Say) -> None:
        """Read the card and the journal. Raises Failure for an archive from a later release."""
        self.config, self.root, self.site = config, config.directory, config.site
        self.card, self.bad_card = ArchiveCard(b"", CARD), None
        try:
            self.card = read_card(self.root / CARD, self.root / CARD)
        except BadCard as failure:
            self.bad_card = failure
        # For one downloaded file at a time. Like any partial file, it is gone after the next run.
        self.scratch = self.root / ".download.partial"
        self.journal = Journal()
        try:
            self.journal = read_journal(journal_path(config))
        except (FileNotFoundError, NotADirectoryError):
            pass
        except ValueError:
            say(f"{journal_path(config)} is damaged, so it starts anew. No day is lost.")
        if self.journal.repo != config.repo:
            self.journal.repo, self.journal.card = config.repo, ""
            self.journal.unpushed = dates_on_disk(self.root, self.site)

    def save_journal(self) -> None:
        self.write(journal_path(self.config).name, msgspec.json.encode(self.journal))

    def save_card(self, data: bytes) -> None:
        if data != self.card.data and not self.bad_card:
            self.write(CARD, data)
            self.card = ArchiveCard(data, self.root / CARD)

    def card_is_edited(self) -> bool:
        """Whether the card may have edits by the user that the Hub has not seen."""
        plain = (b"", ArchiveCard(b"", CARD).completed())
        edited = self.card.data not in plain and checksum(self.card.data) != self.journal.card
        return edited or self.bad_card is not None

    def usage(self, day: Day) -> DayUsage | None:
        """A day's usage, or None if it is missing or damaged. Raises Failure for a newer format."""
        return read_if_whole(self.root / day.usage, day)

    def write(self, path: str, data: bytes) -> None:
        with self.writing(path) as target:
            write_whole(target, data)

    @contextmanager
    def writing(self, path: str) -> Iterator[Path]:
        """Yield a file's full path, with its folder made, and turn an OSError into a Failure."""
        target = self.root / path
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            yield target
        except OSError as error:
            fix = "check the disk's free space and the folder's permissions"
            raise Failure(f"Cannot write {target} ({reason(error)})", fix) from None


@contextmanager
def opened(config: ArchiveConfig, say: Say) -> Iterator[Store]:
    """Open the archive for writing: wait for any other run, and clear away what a killed one left."""
    with ExitStack() as stack:
        _wait_for_lock(stack, config, say)
        store = Store(config, say)
        for folder in FOLDERS:
            for place in (store.root / folder, *store.root.glob(f"{folder}/*/")):
                remove_partials(place)
        remove_partials(store.root)
        stack.callback(remove_partials, store.root)
        yield store


@contextmanager
def opened_read_only(config: ArchiveConfig, say: Say) -> Iterator[Store]:
    """Open the archive for a dry run, which leaves no trace in it."""
    with tempfile.TemporaryDirectory() as folder:
        store = Store(config, say)
        store.scratch = Path(folder, "download")
        yield store


def read_card(path: Path, origin: object) -> ArchiveCard:
    try:
        with path.open("rb") as file:
            return ArchiveCard(file.read(MAX_TEXT_BYTES + 1), origin)
    except (FileNotFoundError, NotADirectoryError):
        return ArchiveCard(b"", origin)


def read_if_whole(path: Path, day: Day) -> DayUsage | None:
    try:
        return read_usage(path, day)
    except Damaged:
        return None


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def short_checksum(path: Path) -> str:
    return checksum(path.read_bytes())[:16]


def _wait_for_lock(stack: ExitStack, config: ArchiveConfig, say: Say) -> None:
    until, told = time.monotonic() + config.timeout, False
    while True:
        busy = LockBusy(f"Another run is still working in {config.directory}", "try again when it has ended")
        try:
            return stack.enter_context(exclusive(config.directory / ".lock", busy=busy))
        except LockBusy:
            if time.monotonic() > until:
                raise
        if not told:
            say(f"Waiting for another run in {config.directory}.")
            told = True
        time.sleep(_LOCK_CHECK)
