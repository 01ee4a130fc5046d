"""The files metrics-YYYY-MM-DD.jsonl: appending a row, and merging two copies of a day."""

import hashlib
import json
import math
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from gputally.common.files import replacing, write_whole

NAME = re.compile(r"metrics-[0-9]{4}-[0-9]{2}-[0-9]{2}\.jsonl")
MAX_ROW_BYTES = 1 << 20
MAX_COLUMNS = 1000
_PAGE = 4096  # a reader sees a write whole only if it stays within one page of the file
_ROOM_TO_GROW = 64

_decode_row = msgspec.json.Decoder(dict[str, Any]).decode

Columns = dict[str, bool]  # by name: whether it has held only numbers


class DayFiles:
    """The day files in one directory. Thread-safe. Its methods raise OSError."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._lock = threading.Lock()

    def names(self) -> list[str]:
        with os.scandir(self.directory) as entries:
            files = (entry.name for entry in entries if entry.is_file(follow_symlinks=False))
            return sorted(filter(NAME.fullmatch, files))

    def append(self, row: dict[str, Any]) -> str:
        """Append a row to its day's file, and return the file's name."""
        path = self.directory / f"metrics-{row['ts'][:10]}.jsonl"
        line = msgspec.json.encode(row) + b"\n"
        with self._lock:
            try:
                with open(path, "r+b", buffering=0, opener=_no_link) as file:
                    _append(path, file.fileno(), line)
            except FileNotFoundError:
                write_whole(path, line, durable=False)
        return path.name

    def merge(self, name: str, other: Path, columns: Columns) -> os.stat_result:
        """Merge a day's file and `other`, so that both hold every row once, in order of time.

        It adds the rows' columns to `columns`, and returns the `stat` of the day's file after the merge.
        """
        path = self.directory / name
        places: list[tuple[float, int]] = []
        seen: set[bytes] = set()
        # The rows are spooled to disk, since a day of them would double the exporter's memory.
        with self._lock, tempfile.TemporaryFile(dir=other.parent) as spool:
            for source in (other, path):
                with suppress(FileNotFoundError), open(source, "rb", opener=_no_link) as file:
                    for line, row in _rows(file):
                        if (digest := hashlib.blake2b(line, digest_size=12).digest()) not in seen:
                            seen.add(digest)
                            places.append((_moment(row.get("ts")), spool.tell()))
                            spool.write(line)
                            _note_columns(row, columns)
            with replacing(path, durable=False) as ours, replacing(other, durable=False) as theirs:
                for _, offset in sorted(places):
                    spool.seek(offset)
                    ours.write(line := spool.readline())
                    theirs.write(line)
            return path.stat()


def _append(path: Path, descriptor: int, line: bytes) -> None:
    """Append a line so that no reader sees half of it: within one page, or else by replacing the file."""
    size = os.fstat(descriptor).st_size
    room = _PAGE - size % _PAGE
    ends_well = not size or os.pread(descriptor, 1, size - 1) == b"\n"
    if ends_well and len(line) <= room:
        if room < 2 * len(line) + _ROOM_TO_GROW:
            line = line[:-1].ljust(room - 1) + b"\n"  # pad the page, so that the next row fits in a new one
        os.pwrite(descriptor, line, size)
        return
    with replacing(path, durable=False) as copy, open(descriptor, "rb", closefd=False) as old:
        if ends_well:
            shutil.copyfileobj(old, copy)
        else:
            copy.writelines(text for text, _ in _rows(old))
        copy.write(line)


def _no_link(path: str, flags: int) -> int:
    """Open without following a link or waiting on a pipe.

    The directory may be /tmp, where anyone can plant one.
    """
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def _rows(file: BinaryIO) -> Iterator[tuple[bytes, dict[str, Any]]]:
    """Each row as a line of valid JSON, and decoded. A line that was cut short is skipped."""
    while line := file.readline(MAX_ROW_BYTES):
        line = line.strip()
        try:
            row = _decode_row(line)
        except (ValueError, RecursionError):
            try:  # Python's json writes NaN and Infinity, which other readers refuse
                line = msgspec.json.encode(json.loads(line))
                row = _decode_row(line)
            except (ValueError, RecursionError):
                continue
        yield line + b"\n", row


def _moment(stamp: object) -> float:
    """A row's `ts` as Unix time, for sorting. An invalid one sorts first."""
    try:
        if isinstance(stamp, int | float):
            return float(stamp)
        moment = datetime.fromisoformat(str(stamp))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return -math.inf


def _note_columns(row: dict[str, Any], columns: Columns) -> None:
    for name, value in row.items():
        if name in columns or len(columns) < MAX_COLUMNS:
            columns[name] = columns.get(name, True) and (value is None or type(value) in (int, float))
