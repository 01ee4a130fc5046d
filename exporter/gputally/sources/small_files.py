"""The kernel's files and other programs' records, which may vanish or be anything at any time."""

import errno
import os
from itertools import islice
from typing import TypeVar

import msgspec

T = TypeVar("T")
AnyPath = str | os.PathLike[str]

MAX_FILE_BYTES = 1 << 16
MAX_FOLDER_ENTRIES = 1 << 17


def read_start(path: AnyPath, limit: int = MAX_FILE_BYTES) -> bytes:
    """Up to `limit` bytes. A pipe in the file's place does not make it wait. Raises OSError."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except ValueError as error:  # a NUL in a name that came from outside
        raise OSError(errno.ENOENT, "No such file") from error
    try:
        data = b""
        while len(data) < limit and (more := os.read(descriptor, limit - len(data))):
            data += more
        return data
    finally:
        os.close(descriptor)


def read_users_file(path: AnyPath, limit: int = MAX_FILE_BYTES) -> bytes:
    """For a path that another user controls: merely opening a device can act on it. Raises OSError."""
    if not os.path.isfile(path):
        raise OSError(errno.ENOENT, "No such file")
    handle = os.open(path, os.O_PATH)
    try:
        pinned = f"/proc/self/fd/{handle}"  # so that it cannot be swapped after the check
        return read_start(pinned, limit) if os.path.isfile(pinned) else b""
    finally:
        os.close(handle)


def text_of(path: AnyPath, limit: int = MAX_FILE_BYTES) -> str:
    """Stripped, and empty where it cannot be read."""
    try:
        return read_start(path, limit).decode(errors="replace").strip()
    except OSError:
        return ""


def integer_of(path: AnyPath) -> int | None:
    return whole_number(text_of(path, 64))


def whole_number(text: str) -> int | None:
    """Plain digits that fit 64 bits or so, with no sign."""
    return int(text) if text.isascii() and text.isdigit() and len(text) <= 20 else None


def parse_json(data: bytes | str, kind: type[T]) -> T | None:
    """None for anything that is not a `kind`."""
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.MsgspecError, ValueError, RecursionError):
        return None


def list_folder(folder: AnyPath) -> list[str]:
    """Raises OSError."""
    with os.scandir(folder) as entries:
        return [entry.name for entry in islice(entries, MAX_FOLDER_ENTRIES)]


def names_in(folder: AnyPath) -> list[str]:
    """Sorted, and empty where it cannot be listed."""
    try:
        return sorted(list_folder(folder))
    except OSError:
        return []
