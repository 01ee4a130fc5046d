"""Saves the counters on a timer, and before every scrape.

A counter restored to just under a value that Prometheus has already scraped would read as a reset, and all of
it would count again. So no value is served until it is on disk.
"""

import threading
import time
from contextlib import suppress
from functools import partial

from gputally.common.blocking import BlockingCall, run_together
from gputally.common.errors import as_failure, reason
from gputally.common.findings import Finding, Level
from gputally.common.this_user import this_user
from gputally.expose.first_scrape import FirstScrapeZeros
from gputally.expose.runner import Health
from gputally.expose.state import StateFile
from gputally.ledger.store import Families, MetricStore, SavedState

SAVE_SECONDS = 5.0  # the most GPU time that a `kill -9` can leave unobserved
DISK_TIMEOUT_SECONDS = 3.0


class StateSaver:
    """Writes the store to the state file, on its own thread and for each scrape. Thread-safe."""

    def __init__(self, store: MetricStore, file: StateFile) -> None:
        self.health = Health("state")
        self._store, self._file = store, file
        self._lock = threading.Lock()  # held from a snapshot until it is written, so that saves stay in order
        self._write: BlockingCall[None] | None = None
        self._zeros = FirstScrapeZeros()
        self._saved_revision = -1
        self._saved_at = time.monotonic()
        self._flush_wanted = False
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="state", daemon=True)

    def start(self) -> None:
        self.save_changes()
        self._thread.start()

    @property
    def died(self) -> bool:
        return not self._stopping and not self._thread.is_alive()

    def stop(self) -> None:
        self._stopping = True
        self._store.save_requested.set()
        self._thread.join(DISK_TIMEOUT_SECONDS)

    def counters_to_serve(self, server: str | None = None) -> Families:
        """Save a snapshot and return its counters.

        It returns none while the disk fails. Prometheus sees a gap, and loses no growth once they are back.
        """
        if not self._lock.acquire(timeout=DISK_TIMEOUT_SECONDS):
            return {}
        try:
            revision = self._store.revision
            snapshot = self._store.snapshot()
            if not self._save(snapshot.state, revision):
                return {}
            self._store.mark_served(snapshot)
            return self._zeros.view(snapshot, server, time.monotonic())
        finally:
            self._lock.release()

    def flush_soon(self) -> None:
        """Have the saver's thread call fsync, which can take seconds on a busy disk."""
        self._flush_wanted = True
        self._store.save_requested.set()

    def _run(self) -> None:
        while not self._stopping:
            self._store.save_requested.wait(max(0.1, self._saved_at + SAVE_SECONDS - time.monotonic()))
            self._store.save_requested.clear()
            self.save_changes()
            if self._flush_wanted:
                self._flush_wanted = False
                self._flush()
        self.save_changes()
        self._flush()

    def _flush(self) -> None:
        with suppress(OSError):  # the next save will fail too, and report it
            self._file.flush()

    def save_changes(self) -> None:
        """Save now, if anything has changed since the last save."""
        with self._lock:
            self._saved_at = time.monotonic()
            if (revision := self._store.revision) != self._saved_revision:
                self._save(self._store.saved_state(), revision)

    def _save(self, state: SavedState, revision: int) -> bool:
        """Write the state on a thread of its own, so that a stalled disk holds up one caller, and briefly."""
        self._saved_at = time.monotonic()
        if self._write and self._write.running:
            return False
        self._write = BlockingCall(partial(self._file.save, state))
        run_together([self._write], DISK_TIMEOUT_SECONDS)
        outcome = self._write.take()
        if outcome is None or outcome.error:
            cause, fix = _explain(outcome.error if outcome else None)
            text = f"cannot write {self._file.path} ({cause}), so counters are kept but not served"
            self.health.report([Finding(Level.FAILED, "state", text, fix)])
            return False
        self._saved_revision = revision
        self.health.report([Finding(Level.OK, "state", f"counters are saved in {self._file.path}")])
        return True


def _explain(error: Exception | None) -> tuple[str, str]:
    """The cause and fix of a save that raised `error`, or with None of one that has not ended."""
    if error is None:
        return "its disk does not answer", "look for a hung disk or mount"
    if isinstance(error, OSError):
        return reason(error), f"free some space, or let {this_user()} write there"
    failure = as_failure("saving the state", error)
    return failure.cause, failure.fix
