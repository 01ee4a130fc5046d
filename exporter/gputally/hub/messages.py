"""The messages between a session and its worker process."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec

from gputally.common.errors import Failure


class Call(msgspec.Struct):
    function: str  # `module:name`, imported by the worker alone
    arguments: dict[str, Any]
    request_timeout: float  # seconds of silence after which one HTTP request is given up


class CallError(msgspec.Struct, frozen=True):
    """Why a call failed, as the worker sends it. Its text holds no token."""

    cause: str
    status: int | None = None
    transient: bool = False  # another try may succeed
    wait: float = 0.0  # the seconds that a rate limit asks us to wait
    fix: str = ""
    path: str = ""  # the one file that was refused


class Answer(msgspec.Struct):
    result: msgspec.Raw = msgspec.Raw(b"null")
    error: CallError | None = None


class Refused(Failure):
    """A call to the Hub failed. `error` has the details that decide whether to try again."""

    def __init__(self, error: CallError) -> None:
        super().__init__(error.cause, error.fix)
        self.error = error


class RemoteFile(msgspec.Struct, frozen=True, array_like=True):
    size: int
    digest: str  # SHA-256 of a file in LFS, else git's id of the blob

    def hasher(self) -> "hashlib._Hash":
        if len(self.digest) == 64:
            return hashlib.sha256()
        return hashlib.sha1(b"blob %d\0" % self.size, usedforsecurity=False)

    def equals(self, path: Path) -> bool:
        """Whether a local file has this size and checksum."""
        if not path.is_file() or path.stat().st_size != self.size:
            return False
        with path.open("rb") as file:
            return hashlib.file_digest(file, self.hasher).hexdigest() == self.digest


class Listing(msgspec.Struct):
    """A repo's files at one revision, by their paths from its root."""

    revision: str
    private: bool
    files: dict[str, RemoteFile]
