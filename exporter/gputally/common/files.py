"""File helpers: atomic writes, locks, and reading the small text files that users write."""

import fcntl
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from gputally.common.errors import Failure, UsageFailure, reason

MAX_TEXT_BYTES = 1 << 20
PARTIAL_SUFFIX = ".partial"


class LockBusy(Failure):
    """Another process holds the lock."""


@contextmanager
def replacing(path: Path, *, durable: bool = True, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Yield a file that atomically replaces `path` if the block succeeds. Raises OSError.

    A kill can leave the hidden partial file behind: see `remove_partials`.
    """
    partial = path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}{PARTIAL_SUFFIX}")
    try:
        with open(os.open(partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode), "w+b") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, path)
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise


def write_whole(path: Path, data: bytes, *, durable: bool = True, mode: int = 0o666) -> None:
    """Replace a file's content atomically. `durable` also waits until it is on the disk. Raises OSError."""
    with replacing(path, durable=durable, mode=mode) as file:
        file.write(data)


def memory_file() -> BinaryIO:
    """A temporary file that has no name and is on no disk. Raises OSError."""
    return tempfile.TemporaryFile(dir="/dev/shm", buffering=0)


@contextmanager
def pem_file(text: str) -> Iterator[str]:
    """Yield a path from which OpenSSL can read PEM text, even indented text. Raises OSError.

    OpenSSL takes a key only from a file, and not from one in UTF-16, so the user's own file will not do.
    """
    with memory_file() as file:
        file.write("".join(f"{line.strip()}\n" for line in text.splitlines() if line.strip()).encode())
        yield f"/proc/self/fd/{file.fileno()}"


def can_write_in(folder: Path) -> bool:
    """Whether the folder, or its nearest existing parent, is writable."""
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    return existing.is_dir() and os.access(existing, os.R_OK | os.W_OK | os.X_OK)


def remove_partials(directory: Path) -> None:
    """Remove what killed writes left in a directory. Hold its lock, or a live writer's file would go too."""
    for partial in directory.glob(f".*{PARTIAL_SUFFIX}"):
        with suppress(OSError):
            if partial.is_dir():
                shutil.rmtree(partial)
            else:
                partial.unlink()


@contextmanager
def exclusive(lock_file: Path, *, busy: LockBusy) -> Iterator[None]:
    """Hold a lock that the kernel releases if we die. Raises `busy` if another process has it."""
    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        file = lock_file.open("ab")
    except OSError as error:
        raise Failure(
            f"Cannot write in {lock_file.parent} ({reason(error)})", "make it writable or name another folder"
        ) from error
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise busy from None
        yield


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, and make every line end a newline. Raises UnicodeDecodeError."""
    return data.decode(json.detect_encoding(data)).replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    """Read a small text file that a user wrote. Raises UsageFailure."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise UsageFailure(
            f"Cannot read {path} ({reason(error)})", "check its path and permissions"
        ) from error
    if len(data) > MAX_TEXT_BYTES:
        raise UsageFailure(f"{path} is larger than the limit of 1 MiB", "check that it is the right file")
    try:
        return decode_text(data)
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise UsageFailure(f"{path}, line {line}: this is not Unicode text, so save it as UTF-8") from None


def read_secret(path: Path) -> str:
    """Read a key, token or password. No error quotes the content."""
    secret = read_text(path).strip()
    if not secret:
        raise UsageFailure(f"{path} is empty", "put the secret in it")
    if not secret.isprintable():
        raise UsageFailure(f"{path} has several lines or a control character", "leave only the secret in it")
    return secret


def bundled(name: str) -> Path:
    """The path of `rules`, `grafana`, `deploy` or `docker-compose.yml`, installed or in a checkout."""
    package = Path(__file__).parents[1]
    installed = package / "bundled" / name
    return installed if installed.exists() else package.parents[1] / name
