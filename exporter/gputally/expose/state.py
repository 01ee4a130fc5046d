"""Reads and writes `state.json`, which holds the counters and cursors between runs."""

import logging
import os
import time
import zlib
from pathlib import Path

import msgspec

from gputally.common.errors import Failure, reason
from gputally.common.files import remove_partials, write_whole
from gputally.common.this_user import this_user
from gputally.ledger.store import SavedState

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


class _FormatHeader(msgspec.Struct):
    format_version: int


class _File(_FormatHeader):
    """The file's top level. `book` is the released format's key for the SavedState."""

    crc32: int  # of `book` as written: one changed digit could make a counter count twice
    book: msgspec.Raw


class StateFile:
    """The state file in one directory. The caller must hold the directory's lock."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / "state.json"

    def load(self) -> SavedState:
        """The saved state, or an empty one if the file is missing or damaged. Raises Failure."""
        remove_partials(self.path.parent)
        try:
            data = self.path.read_bytes()
        except FileNotFoundError:
            return SavedState()
        except OSError as error:
            raise Failure(
                f"Cannot read {self.path} ({reason(error)})", f"give {this_user()} read access to it"
            ) from error
        try:
            return self._decode(data)
        except (msgspec.MsgspecError, ValueError, RecursionError):
            # Counters that start from 0 are a true reset to Prometheus, so nothing counts twice.
            aside = self.path.with_name(f"state.damaged-{int(time.time())}.json")
            self.path.rename(aside)
            log.warning(
                "state: %s is damaged and was set aside as %s; counters start from 0", self.path, aside.name
            )
            return SavedState()

    def _decode(self, data: bytes) -> SavedState:
        version = msgspec.json.decode(data, type=_FormatHeader).format_version
        if version > FORMAT_VERSION:
            raise Failure(
                f"{self.path} is in format {version}, which is newer than this release knows",
                "upgrade gputally or set another state_dir",
            )
        file = msgspec.json.decode(data, type=_File)
        if zlib.crc32(file.book) != file.crc32:
            raise ValueError("the checksum differs")
        return msgspec.json.decode(file.book, type=SavedState)

    def save(self, state: SavedState) -> None:
        """Replace the file atomically. That survives a kill at once, and a power cut after `flush`."""
        book = msgspec.json.encode(state)
        data = msgspec.json.encode(_File(FORMAT_VERSION, zlib.crc32(book), msgspec.Raw(book)))
        write_whole(self.path, data, durable=False, mode=0o600)

    def flush(self) -> None:
        for path in (self.path, self.path.parent):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
