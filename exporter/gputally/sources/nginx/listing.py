"""Lists the files of the configured logs: those that a path or glob matches, and their rotated copies."""

import errno
import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

MAX_FILES = 2000  # for one path or glob

FileId = tuple[int, int]  # device and inode

_DATE = r"\d{4}[._-]?\d\d[._-]?\d\d[\d._:TZ-]*"
_ROTATION = rf"(?:\.\d{{1,3}}|[._-]{_DATE})"
_ROTATED = re.compile(rf"(.+?)(?:{_ROTATION}|\.old|)(?:\.gz|)")
_ROTATED_INSIDE = re.compile(rf"(.+?){_ROTATION}(\.[a-z]+)(?:\.gz|)")
_UNREADABLE_PACKING = (".bz2", ".xz", ".zst", ".zip", ".lz4", ".br", ".Z", ".tar", ".tgz", ".tar.gz")


class FoundFile(NamedTuple):
    path: str
    log: str  # the real path that nginx writes to; the same as `path` unless this is a rotated copy
    pattern: str  # the configured path or glob that it counts for
    status: os.stat_result


@dataclass
class LogListing:
    """The files found in one listing, and what went wrong."""

    files: dict[FileId, FoundFile] = field(default_factory=dict)
    errors: dict[tuple[str, str], OSError] = field(default_factory=dict)  # by pattern and path
    empty: list[str] = field(default_factory=list)  # patterns that match nothing
    shadowed: dict[str, str] = field(default_factory=dict)  # a pattern, and the one that has its files

    def add(self, path: str, log: str, pattern: str) -> None:
        readable = os.fsencode(path).decode(errors="replace")
        if readable != path:  # such a name could not be saved with the cursor
            self.errors[pattern, readable] = OSError(errno.EILSEQ, "Its name is not UTF-8")
            return
        try:
            status = os.stat(path)
        except FileNotFoundError:  # rotated just now
            return
        except OSError as error:
            self.errors[pattern, path] = error
            return
        if stat.S_ISREG(status.st_mode):
            self.files.setdefault((status.st_dev, status.st_ino), FoundFile(path, log, pattern, status))


def list_files(patterns: Sequence[str], known_logs: Mapping[str, str]) -> LogListing:
    """List the patterns' files.

    `known_logs` has the pattern of each log seen before, which may be missing now.

    A file that several patterns match counts for a plain path before a glob, and then for the first.
    """
    listing = LogListing()
    matched: dict[str, str] = {}
    named: dict[str, str] = {}
    for pattern in sorted(patterns, key=_is_glob):
        try:
            paths = _matches(pattern)
        except OSError as error:
            listing.errors[pattern, pattern] = error
            continue
        if not _is_glob(pattern):
            named.setdefault(paths[0] if paths else os.path.realpath(pattern), pattern)
        if not paths:
            listing.empty.append(pattern)
        elif all(path in matched for path in paths):
            listing.shadowed[pattern] = matched[paths[0]]
        matched = dict.fromkeys(paths, pattern) | matched

    candidates = {**known_logs, **matched, **named}
    origins = {path: _origin(path, candidates) for path in candidates if path not in named}
    logs = {path: pattern for path, pattern in candidates.items() if not origins.get(path)}
    for log, pattern in logs.items():
        listing.add(log, log, pattern)
    copies = {path: log for path, log in origins.items() if log in logs} | dict(_rotated_copies(logs))
    for path, log in sorted(copies.items()):
        listing.add(path, str(log), logs[str(log)])
    return listing


def find_by_inode(folder: str, inode: int) -> str | None:
    """The path of the file in `folder` with this inode, for a log that was renamed beyond recognition."""
    try:
        with os.scandir(folder) as entries:
            return next((entry.path for entry in entries if entry.inode() == inode), None)
    except OSError:
        return None


def _is_glob(pattern: str) -> bool:
    return glob.has_magic(pattern) and not os.path.lexists(pattern)


def _matches(pattern: str) -> list[str]:
    """The real paths that a pattern matches. Raises OSError if that cannot be told."""
    try:
        if not _is_glob(pattern):
            if not stat.S_ISREG(os.stat(pattern).st_mode) or os.path.realpath(pattern).startswith("/proc/"):
                raise OSError(errno.ESPIPE, "It is a folder, a pipe or a device")
            return [os.path.realpath(pattern)]
        # Glob would silently skip a folder that it cannot read, so raise for that here.
        os.scandir(os.path.dirname(re.split(r"[*?\[]", pattern)[0])).close()
    except FileNotFoundError:
        return []
    paths = list(islice(glob.iglob(pattern, recursive=True), MAX_FILES + 1))
    if len(paths) > MAX_FILES:
        raise OSError(errno.E2BIG, f"It matches more than the limit of {MAX_FILES:,} files")
    return [os.path.realpath(path) for path in sorted(paths) if not path.endswith(_UNREADABLE_PACKING)]


def _origin(path: str, logs: Mapping[str, str]) -> str | None:
    """The log that a matched file is a copy of: access.log.1, access.log.bak or access-20260101.log."""
    folder, name = os.path.split(path)
    names = [name[: cut.start()] for cut in re.finditer("[._~-]", name) if "." in name[: cut.start()]]
    if rotated := _ROTATED.fullmatch(name):
        names.append(rotated[1])
    if inside := _ROTATED_INSIDE.fullmatch(name):
        names.append(inside[1] + inside[2])
    paths = (os.path.join(folder, shorter) for shorter in names if shorter != name)
    return next((log for log in paths if log in logs), None)


def _rotated_copies(logs: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each rotated copy beside the logs, with its log.

    No pattern names these, so only rotation's endings count.
    """
    folders: dict[str, set[str]] = {}
    for log in logs:
        folder, name = os.path.split(log)
        folders.setdefault(folder, set()).add(name)
    for folder, names in folders.items():
        try:
            others = os.listdir(folder)
        except OSError:
            continue
        starts = tuple(names)
        for other in [other for other in others if other.startswith(starts) and other not in names]:
            rotated = _ROTATED.fullmatch(other)
            for name in (other.removesuffix(".gz"), rotated[1] if rotated else ""):
                if name in names:
                    yield os.path.join(folder, other), os.path.join(folder, name)
                    break
