"""Bounded reads of the kernel's files and other programs' records, which may vanish or be invalid."""

import errno
import os
from itertools import islice
from typing import TypeVar

import msgspec

T = TypeVar("T")
AnyPath = str | os.PathLike[str]

MAX_FILE_BYTES = 1 << 16
MAX_FOLDER_ENTRIES = 1 << 17
_PIECE_BYTES = 1 << 16  # each read first allocates all that it asks for, and most files are tiny


def read_start(path: AnyPath, limit: int = MAX_FILE_BYTES) -> bytes:
    """The first `limit` bytes of a file. It does not wait if the file is a pipe. Raises OSError."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except ValueError as error:  # a NUL in a name that came from outside
        raise OSError(errno.ENOENT, "No such file") from error
    try:
        pieces = []
        while limit and (piece := os.read(descriptor, min(limit, _PIECE_BYTES))):
            pieces.append(piece)
            limit -= len(piece)
        return b"".join(pieces)
    finally:
        os.close(descriptor)


def read_users_file(path: AnyPath, limit: int = MAX_FILE_BYTES) -> bytes:
    """Like `read_start`, for a path that another user controls. Raises OSError.

    Only a regular file is opened, since merely opening a device can act on it.
    """
    if not os.path.isfile(path):
        raise OSError(errno.ENOENT, "No such file")
    handle = os.open(path, os.O_PATH)
    try:
        pinned = f"/proc/self/fd/{handle}"  # so that it cannot be swapped after the check
        return read_start(pinned, limit) if os.path.isfile(pinned) else b""
    finally:
        os.close(handle)


def text_of(path: AnyPath, limit: int = MAX_FILE_BYTES) -> str:
    """A file's text, stripped, or "" if it cannot be read."""
    try:
        return read_start(path, limit).decode(errors="replace").strip()
    except OSError:
        return ""


def integer_of(path: AnyPath) -> int | None:
    """The number that a file holds, or None."""
    return whole_number(text_of(path, 64))


def whole_number(text: str) -> int | None:
    """Parse up to 20 plain digits with no sign, or return None."""
    return int(text) if text.isascii() and text.isdigit() and len(text) <= 20 else None


def parse_json(data: bytes | str, kind: type[T]) -> T | None:
    """Decode JSON as a `kind`, or return None."""
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.MsgspecError, ValueError, RecursionError):
        return None


def list_folder(folder: AnyPath) -> list[str]:
    """The names in a folder, up to MAX_FOLDER_ENTRIES. Raises OSError."""
    with os.scandir(folder) as entries:
        return [entry.name for entry in islice(entries, MAX_FOLDER_ENTRIES)]


def names_in(folder: AnyPath) -> list[str]:
    """The sorted names in a folder, or none if it cannot be listed."""
    try:
        return sorted(list_folder(folder))
    except OSError:
        return []
