"""Keeps a copy of the day files on the Hub. Each day is merged with the Hub's copy before it is pushed."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from gputally.common.errors import Failure, reason
from gputally.common.files import remove_partials
from gputally.common.findings import Finding, Level
from gputally.common.monotonic_event import MonotonicEvent
from gputally.hub.dataset import Commit, Dataset
from gputally.hub.messages import Listing
from gputally.outputs.live_files.dataset_card import CARD, MAX_CARD_BYTES, card_text, columns_of
from gputally.outputs.live_files.day_files import NAME, Columns, DayFiles

log = logging.getLogger(__name__)

FOLDER = "metrics"
PUSH_SECONDS = 600.0
LAST_PUSH_SECONDS = 15.0  # within the 20 that the exporter allows for stopping
FIRST_RETRY_SECONDS = 15.0  # doubled after each failure, up to the interval
MAX_PULLED_DAYS = 400
MAX_DAY_BYTES = 200 << 20
_DAYS_A_COMMIT = 20
_TRIES = 3


class HubMirror:
    """Pushes on its own thread, so that a slow Hub delays no file."""

    def __init__(self, days: DayFiles, repo: str, interval: float, scratch: Path) -> None:
        self.findings: Sequence[Finding] = ()
        self._days, self._repo, self._interval, self._scratch = days, repo, interval, scratch
        self._pulled = False
        self._pull_paused = False  # the last push left old days to pull, to get back to today's
        # For each day as it was last merged: its file's size and time.
        self._merged: dict[str, tuple[int, int]] = {}
        self._too_large: set[str] = set()
        self._hub: Dataset | None = None
        self._wanted, self._stopping = MonotonicEvent(), MonotonicEvent()
        self._thread = threading.Thread(target=self._run, name="mirror", daemon=True)

    def push_soon(self) -> None:
        """Ask for a push now. The first call starts the thread."""
        self._wanted.set()
        if not self._thread.ident:
            self._thread.start()

    def close(self) -> None:
        """Stop the thread, and make one last short push."""
        self._stopping.set()
        self._wanted.set()
        if self._hub:
            self._hub.cancel()
        if self._thread.ident:
            self._thread.join()
        self._pulled = True  # skip pulling old days, for lack of time
        if not self.push(Dataset(self._repo, LAST_PUSH_SECONDS)):
            log.error("%s", self.findings[0])

    def push(self, hub: Dataset) -> bool:
        """Merge and push the days that differ, and update `findings`. Returns whether it worked."""
        subject = f"rows for {self._repo}"
        merged: dict[str, tuple[int, int]] = {}
        try:
            with hub:
                hub.push(lambda listing: self._plan(hub, listing, merged))
            self._merged |= merged
            self._tidy()
        except (Failure, OSError) as error:
            fix = f"they are kept in {self._days.directory} for the next try"
            self.findings = [Finding(Level.FAILED, subject, reason(error), fix)]
            return False
        self._pulled = self._pulled or not self._pull_paused
        limit = f"is larger than the limit of {MAX_DAY_BYTES >> 20} MiB, so it is left as it is"
        self.findings = [
            Finding(Level.OK, subject, f"pushed to {FOLDER}/"),
            *(Finding(Level.WARNING, subject, f"{name} {limit}") for name in sorted(self._too_large)),
        ]
        return True

    def _run(self) -> None:
        retry = FIRST_RETRY_SECONDS
        while True:
            self._wanted.clear()
            self._hub = Dataset(self._repo, PUSH_SECONDS, tries=_TRIES)
            if self._stopping.is_set():  # checked after `_hub` is set, so that `close` cannot miss a push
                return
            if self.push(self._hub):
                pause, retry = 0 if self._pull_paused else self._interval, FIRST_RETRY_SECONDS
            else:
                pause = min(retry, self._interval)
                retry = 2 * pause
            if not self._stopping.is_set():
                self._wanted.wait(pause)

    def _plan(self, hub: Dataset, listing: Listing, merged: dict[str, tuple[int, int]]) -> Iterator[Commit]:
        """The commits to make: today's file alone, then the other local days, which a wiped disk would lose.

        Old days are pulled last, and only until today's file is due again.
        """
        pull_until = time.monotonic() + min(self._interval, PUSH_SECONDS / 2)
        self._scratch.mkdir(parents=True, exist_ok=True)
        columns = self._declared_columns(hub, listing)
        # A new card must know every day's columns.
        ours = [name for name in self._days.names() if columns == {} or self._differs(name, listing)]
        remote = (path.removeprefix(f"{FOLDER}/") for path in listing.files if path.startswith(f"{FOLDER}/"))
        theirs = sorted(filter(NAME.fullmatch, remote))[-MAX_PULLED_DAYS:] if not self._pulled else []
        missing = sorted(set(theirs).difference(self._days.names(), self._too_large), reverse=True)
        newest, *older = ours[::-1] or [""]
        batches = (older[first : first + _DAYS_A_COMMIT] for first in range(0, len(older), _DAYS_A_COMMIT))
        for names in ([newest], *batches) if newest else ():
            yield self._commit(hub, listing, names, columns, merged)
        self._pull_paused = False
        for name in missing:
            yield self._commit(hub, listing, [name], columns, merged)
            if name != missing[-1] and (self._wanted.is_set() or time.monotonic() > pull_until):
                self._pull_paused = True
                return

    def _commit(
        self,
        hub: Dataset,
        listing: Listing,
        names: Sequence[str],
        columns: Columns | None,
        merged: dict[str, tuple[int, int]],
    ) -> Commit:
        """Merge some days with the Hub's copies, and add what they hold to `columns` and `merged`."""
        files = {}
        for name in names:
            if self._fetch(hub, listing, name):
                status = self._days.merge(name, self._scratch / name, {} if columns is None else columns)
                merged[name] = status.st_size, status.st_mtime_ns
                files[f"{FOLDER}/{name}"] = self._scratch / name
        if columns:
            files[CARD] = self._scratch / CARD
            files[CARD].write_text(card_text(columns, FOLDER))
        return Commit("Add metrics", files)

    def _declared_columns(self, hub: Dataset, listing: Listing) -> Columns | None:
        """The columns in the repo's card. None if somebody else wrote it, so that it is left alone."""
        if CARD not in listing.files:
            return {}
        if listing.files[CARD].size > MAX_CARD_BYTES:
            return None
        hub.download(listing, {CARD: self._scratch / CARD}, self._scratch)
        return columns_of((self._scratch / CARD).read_text(errors="replace"), FOLDER)

    def _differs(self, name: str, listing: Listing) -> bool:
        """Whether a day's file differs from the Hub's copy."""
        path, remote = self._days.directory / name, listing.files.get(f"{FOLDER}/{name}")
        status = path.stat()
        if not remote or remote.size != status.st_size:
            return True
        return self._merged.get(name) != (status.st_size, status.st_mtime_ns) and not remote.equals(path)

    def _fetch(self, hub: Dataset, listing: Listing, name: str) -> bool:
        """Download the Hub's copy of a day, if any, to the scratch folder.

        Returns False if it is too large.
        """
        if self._stopping.is_set() and hub is self._hub:
            raise Failure("The exporter is stopping")
        remote = listing.files.get(f"{FOLDER}/{name}")
        if remote is None:
            (self._scratch / name).unlink(missing_ok=True)
        elif remote.size > MAX_DAY_BYTES:
            self._too_large.add(name)
            return False
        else:
            hub.download(listing, {f"{FOLDER}/{name}": self._scratch / name}, self._scratch)
        return True

    def _tidy(self) -> None:
        """Empty the scratch folder, but for the card and the latest day, which the next push needs again."""
        remove_partials(self._scratch)
        kept = (CARD, max(self._merged, default=""))
        for path in self._scratch.iterdir():
            if path.name not in kept:
                path.unlink()
