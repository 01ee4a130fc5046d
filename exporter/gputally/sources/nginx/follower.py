"""Follows logs through every kind of rotation, whether or not we were running when it happened.

Each file that nginx wrote has one bookmark, or mark. When a mark's file is gone or no longer holds its text,
the mark is lost until a file turns up that does: the renamed file, its copy or its gzip. A file that no mark
accounts for is new, and is read from its start.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from gputally.sources.nginx.listing import FileId, FoundFile, LogListing, find_by_inode, list_files
from gputally.sources.nginx.logfile import Bookmark, LogFile, open_log

MAX_OPEN_FILES = 200
MAX_LOST_MARKS = 100
DRAIN_SECONDS = 600.0  # how long a quiet file that was rotated stays open, in case nginx still has it
_CLOCK_SLACK_SECONDS = 2.0  # a file's times are coarser than the clock


class LogCursor(msgspec.Struct, frozen=True):
    """How far every log has been read. It is saved with the counters."""

    first_looks: dict[str, float] = {}  # when each pattern was first listed
    unread: frozenset[str] = frozenset()  # files that could not be opened at that first listing
    marks: tuple[Bookmark, ...] = ()


class Lines(NamedTuple):
    """A chunk of whole lines from one file."""

    pattern: str
    data: bytes
    too_long: int  # lines that were passed over
    unrepeatable: bool  # the file is deleted, so these lines could not be read again


@dataclass(slots=True)
class _Followed:
    mark: Bookmark
    file: LogFile | None
    grew_at: float
    live_at: float  # when it was last known as the file that nginx writes to
    read_at: tuple[int, int] | None = None  # the file's version when all of it had been read


class Follower:
    """Follows some logs.

    Call `look`, take what you can of `read`, then save `cursor` with what it counted.
    """

    def __init__(
        self,
        patterns: Sequence[str],
        cursor: LogCursor | None,
        *,
        from_start: bool = False,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`from_start` also reads what the logs held before we first looked."""
        cursor = cursor or LogCursor()
        self.listing = LogListing()
        self._patterns = list(dict.fromkeys(patterns))
        self._from_start, self._clock = from_start, clock
        self._first_looks = {name: when for name, when in cursor.first_looks.items() if name in patterns}
        self._unread = set(cursor.unread)
        self._followed: dict[FileId, _Followed] = {}
        self._lost = list(cursor.marks)  # the longest lost is first
        # Files whose text is read elsewhere, with their version and first line.
        self._copies: dict[FileId, tuple[tuple[int, int], int]] = {}
        self._restarted = True

    def cursor(self) -> LogCursor:
        marks = (*self._lost, *(followed.mark for followed in self._followed.values()))
        return LogCursor(dict(self._first_looks), frozenset(self._unread), marks)

    def close(self) -> None:
        for followed in self._followed.values():
            _close(followed)

    def look(self) -> None:
        """List the files, and match each to its mark."""
        logs = {mark.log: mark.pattern for mark in self.cursor().marks if mark.pattern in self._patterns}
        self.listing = listing = list_files(self._patterns, logs)
        if self._restarted:
            self._restarted = False
            self._list_renamed()
        for identity in list(self._followed):
            self._review(identity)
        # Place the files that have a mark's inode first, so that a copy does not take the mark.
        inodes = {mark.inode for mark in self._lost}
        new = [item for item in listing.files.items() if item[0] not in self._followed]
        for identity, found in sorted(new, key=lambda item: item[0][1] not in inodes):
            try:
                self._place(identity, found)
            except FileNotFoundError:
                continue
            except OSError as error:
                self._note(found, error)
        for pattern in self._patterns:
            if pattern not in self._first_looks:
                self._end_first_look(pattern)
        self._forget()

    def read(self) -> Iterator[Lines]:
        """A chunk from each file in turn, until all are read. The caller may stop at any point."""
        waiting = list(self._followed)
        while waiting:
            identity = waiting.pop(0)
            if lines := self._read(identity):
                waiting.append(identity)
                # So it also goes last in the next call.
                self._followed[identity] = self._followed.pop(identity)
                yield lines

    def _list_renamed(self) -> None:
        """After a restart, find by inode the files that were renamed to something that no pattern matches."""
        listed = {inode for _, inode in self.listing.files}
        for mark in self._lost:
            if mark.inode not in listed and mark.first is not None and mark.pattern in self._patterns:
                path = find_by_inode(os.path.dirname(mark.log), mark.inode)
                if path and (file := _open_if_it_holds(path, mark)):
                    status = file.status()
                    self._follow((status.st_dev, status.st_ino), mark, file)
        placed = {followed.mark for followed in self._followed.values()}
        self._lost = [mark for mark in self._lost if mark not in placed]

    def _review(self, identity: FileId) -> None:
        """Check that a followed file still holds its mark's text, and lose the mark if not."""
        followed, found = self._followed[identity], self.listing.files.get(identity)
        mark = followed.mark
        if found and (found.pattern, found.log) != (mark.pattern, mark.log):
            followed.mark = mark = msgspec.structs.replace(mark, pattern=found.pattern, log=found.log)
        try:
            if not (file := self._changed_file(identity)):
                if not found and not followed.file:
                    self._lose(identity)
            elif not file.holds(mark):
                self._lose(identity)
            elif mark.first is None:  # record its first line, by which a copy of it is recognised
                followed.mark = msgspec.structs.replace(mark, first=file.first())
        except OSError:
            self._lose(identity)  # `_place` will try it again, and report the error

    def _changed_file(self, identity: FileId) -> LogFile | None:
        """A followed file, opened, if it has changed since it was last read to its end."""
        followed, found = self._followed[identity], self.listing.files.get(identity)
        if followed.file:
            return None if _version(followed.file.status()) == followed.read_at else followed.file
        if found and _version(found.status) != followed.read_at:
            self._make_room()
            followed.file = _open(found)
        return followed.file

    def _place(self, identity: FileId, found: FoundFile) -> None:
        """Start following a newly listed file, unless it is a copy of one that is followed."""
        version, first = self._copies.get(identity, (None, None))
        if version == _version(found.status) and any(
            (mark.log, mark.first) == (found.log, first) for mark in self.cursor().marks
        ):
            return
        with ExitStack() as unless_followed:
            file = unless_followed.enter_context(closing(_open(found)))
            if mark := self._mark_for(identity, found, file):
                self._follow(identity, mark, file)
                self._unread.discard(found.path)
                unless_followed.pop_all()

    def _mark_for(self, identity: FileId, found: FoundFile, file: LogFile) -> Bookmark | None:
        """Where to read a new file from: a lost mark that it holds, its start or its end. None for a copy."""
        first, inode = file.first(), identity[1]
        alike = [mark for mark in reversed(self._lost) if mark.first == first]
        # Where lines repeat, several marks fit. So that no line counts twice, take the file's own mark,
        # or else the furthest.
        for mark in sorted(alike, key=lambda mark: (mark.inode != inode, -mark.offset)):
            if (mark.inode == inode or mark.log == found.log) and file.holds(mark):
                self._lost.remove(mark)
                return msgspec.structs.replace(mark, pattern=found.pattern, log=found.log, inode=inode)
        rotated = found.path != found.log
        if rotated and first is None:  # a copy that has only just begun
            return None
        if rotated and any((mark.log, mark.first) == (found.log, first) for mark in self.cursor().marks):
            self._copies[identity] = _version(found.status), first or 0
            return None
        mark = Bookmark(found.pattern, found.log, inode, first)
        first_look = self._first_looks.get(found.pattern)
        predates_us = (
            first_look is None
            or found.path in self._unread
            or (rotated and found.status.st_mtime < first_look - _CLOCK_SLACK_SECONDS)
        )
        return file.at_end(mark) if predates_us and not self._from_start else mark

    def _follow(self, identity: FileId, mark: Bookmark, file: LogFile) -> None:
        self._make_room()
        self._followed[identity] = _Followed(mark, file, self._clock(), self._clock())

    def _read(self, identity: FileId) -> Lines | None:
        followed = self._followed[identity]
        before = followed.mark
        try:
            if not (file := self._changed_file(identity)):
                return None
            version = _version(file.status())
            data, after = file.next_lines(before)
            # Checked after the read, so that a truncation in between is seen too.
            if after is not before and not file.holds(before):
                self._lose(identity)
                return None
        except OSError as error:
            if found := self.listing.files.get(identity):
                self._note(found, error)
            self._lose(identity)
            return None
        if after is before:
            followed.read_at = version
            return None
        followed.mark, followed.grew_at = after, self._clock()
        too_long = after.in_long_line and not before.in_long_line
        return Lines(after.pattern, data, too_long, identity not in self.listing.files)

    def _lose(self, identity: FileId) -> None:
        """Stop following a file, and keep its mark for a copy that may turn up."""
        followed = self._followed.pop(identity)
        _close(followed)
        if followed.mark.first is not None:
            self._lost.append(followed.mark)
            self._copies.clear()  # a copy may now be the only file with its text

    def _note(self, found: FoundFile, error: OSError) -> None:
        # Only the live log's errors are reported: an old copy may be root's, and a gzip may be half written.
        if found.path == found.log:
            self.listing.errors[found.pattern, found.path] = error

    def _end_first_look(self, pattern: str) -> None:
        unread = {path for owner, path in self.listing.errors if owner == pattern}
        if pattern not in unread:
            self._first_looks[pattern] = time.time()
            self._unread |= unread

    def _make_room(self) -> None:
        """Close the longest quiet file, if MAX_OPEN_FILES are open."""
        held = [followed for followed in self._followed.values() if followed.file]
        if len(held) >= MAX_OPEN_FILES:
            _close(min(held, key=lambda followed: followed.grew_at))

    def _forget(self) -> None:
        """Close the rotated files that have gone quiet, and drop the oldest lost marks."""
        files = self.listing.files
        now = self._clock()
        for identity, followed in self._followed.items():
            found = files.get(identity)
            # While nothing has taken a deleted log's place, nginx goes on writing to it.
            if found.path == found.log if found else followed.mark.pattern in self.listing.empty:
                followed.live_at = now
            elif now - max(followed.live_at, followed.grew_at) > DRAIN_SECONDS:
                _close(followed)
        self._copies = {identity: copy for identity, copy in self._copies.items() if identity in files}
        copied = {first for _, first in self._copies.values()}
        spare = [mark for mark in self._lost if mark.first not in copied]
        if not self.listing.errors:  # after an error, a lost mark's file may still exist
            for mark in spare[:-MAX_LOST_MARKS]:
                self._lost.remove(mark)


def _version(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


def _open(found: FoundFile) -> LogFile:
    file = open_log(found.path)
    if not os.path.samestat(file.status(), found.status):
        file.close()
        raise FileNotFoundError(found.path)  # rotated since it was listed
    return file


def _open_if_it_holds(path: str, mark: Bookmark) -> LogFile | None:
    with suppress(OSError), ExitStack() as unless_it_holds:
        file = unless_it_holds.enter_context(closing(open_log(path)))
        if file.holds(mark):
            unless_it_holds.pop_all()
            return file
    return None


def _close(followed: _Followed) -> None:
    if followed.file:
        followed.file.close()
        followed.file = None
