"""Save before you show.

A counter restored to just under a value that Prometheus has already scraped would read as a reset, and
all of it would count again. So no value is shown until it is on disk, and the file never goes back.
"""

import threading
import time
from contextlib import suppress

from gputally.errors import reason
from gputally.expose.first_scrape import Audience
from gputally.expose.runner import Health
from gputally.expose.state import StateFile
from gputally.findings import Finding, Level
from gputally.ledger.store import Book, Contents, Families

SAVE_SECONDS = 5.0  # the most GPU time that a `kill -9` can leave unobserved
DISK_PATIENCE_SECONDS = 3.0


class Keeper:
    def __init__(self, book: Book, file: StateFile) -> None:
        self.health = Health("state")
        self._book, self._file = book, file
        self._lock = threading.Lock()  # held from a snapshot until it is written, so that they land in order
        self._audience = Audience()
        self._saved_revision = -1
        self._saved_at = time.monotonic()
        self._flush_wanted = False
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="state", daemon=True)

    def start(self) -> None:
        self.save_changes()
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._book.wants_saving.set()
        self._thread.join(DISK_PATIENCE_SECONDS)

    def counters_to_show(self, server: str | None = None) -> Families:
        """Nothing while the disk fails: that is a gap, which the counters fill when they are back."""
        if not self._lock.acquire(timeout=DISK_PATIENCE_SECONDS):
            return {}
        try:
            revision = self._book.revision
            scrape = self._book.scrape()
            if not self._save(scrape.contents, revision):
                return {}
            self._book.mark_shown(scrape)
            return self._audience.view(scrape, server, time.monotonic())
        finally:
            self._lock.release()

    def flush_soon(self) -> None:
        """A busy disk can take seconds to flush, so the scrape does not wait for it."""
        self._flush_wanted = True
        self._book.wants_saving.set()

    def _run(self) -> None:
        while not self._stopping:
            self._book.wants_saving.wait(max(0.1, self._saved_at + SAVE_SECONDS - time.monotonic()))
            self._book.wants_saving.clear()
            self.save_changes()
            if self._flush_wanted:
                self._flush_wanted = False
                self._flush()
        self.save_changes()
        self._flush()

    def _flush(self) -> None:
        with suppress(OSError):  # a disk that fails here fails the next save too, which says so
            self._file.flush()

    def save_changes(self) -> None:
        with self._lock:
            self._saved_at = time.monotonic()
            if (revision := self._book.revision) != self._saved_revision:
                self._save(self._book.contents(), revision)

    def _save(self, contents: Contents, revision: int) -> bool:
        self.health.begin(DISK_PATIENCE_SECONDS)
        self._saved_at = time.monotonic()
        try:
            self._file.save(contents)
        except OSError as error:
            text = f"cannot write {self._file.path} ({reason(error)}), so counters are kept but not shown"
            self.health.report(
                [Finding(Level.FAILED, "state", text, "free some space or mend its permissions")]
            )
            return False
        self._saved_revision = revision
        self.health.report([Finding(Level.OK, "state", f"counters are saved in {self._file.path}")])
        return True
