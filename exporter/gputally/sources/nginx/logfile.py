"""Reads one log file, plain or gzipped, from a bookmark."""

import errno
import os
import zlib

import msgspec

CHUNK_BYTES = 1 << 17
MAX_LINE_BYTES = 1 << 20
_FIRST_BYTES = 1024
_TAIL_BYTES = 1024
_GZIP_SIZE_MODULUS = 1 << 32


class Bookmark(msgspec.Struct, frozen=True, omit_defaults=True):
    """A position in a log's text.

    It is checked by content, because rotation renames, copies and reuses files.
    """

    pattern: str
    log: str
    inode: int
    first: int | None = None  # the checksum of the first line, once there is one
    offset: int = 0
    tail: int | None = None  # the checksum of the bytes before the offset
    in_long_line: bool = False


class LogFile:
    """An open plain log. Every method raises OSError."""

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)

    def close(self) -> None:
        os.close(self._descriptor)

    def status(self) -> os.stat_result:
        return os.fstat(self._descriptor)

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, offset)

    def first(self) -> int | None:
        """The checksum of the first line, or None until there is one."""
        line, end, _ = self.read(0, _FIRST_BYTES).partition(b"\n")
        return zlib.crc32(line) if end or len(line) == _FIRST_BYTES else None

    def holds(self, mark: Bookmark) -> bool:
        """Whether this file has the text that a bookmark was made in."""
        if mark.first is not None and self.first() != mark.first:
            return False
        return mark.tail is None or self._tail(mark.offset) == mark.tail

    def at_end(self, mark: Bookmark) -> Bookmark:
        """The bookmark moved to after the last whole line."""
        size = self.status().st_size
        start = max(0, size - MAX_LINE_BYTES)
        if size and self.read(size - 1, 1) != b"\n":
            size = start + self.read(start, size - start).rfind(b"\n") + 1
        return msgspec.structs.replace(mark, offset=size, tail=self._tail(size))

    def next_lines(self, mark: Bookmark) -> tuple[bytes, Bookmark]:
        """The next whole lines, and the bookmark after them. A line that is too long is skipped."""
        data = self.read(mark.offset, CHUNK_BYTES)
        if len(data) == CHUNK_BYTES and b"\n" not in data:
            data = self.read(mark.offset, MAX_LINE_BYTES)
        if len(data) == MAX_LINE_BYTES and b"\n" not in data:
            lines, length, in_long_line = b"", len(data), True
        else:
            length = (data.find(b"\n") if mark.in_long_line else data.rfind(b"\n")) + 1
            if not length:
                return b"", mark
            lines, in_long_line = b"" if mark.in_long_line else data[:length], False
        offset = mark.offset + length
        first = self.first() if mark.first is None else mark.first
        return lines, Bookmark(
            mark.pattern, mark.log, mark.inode, first, offset, self._tail(offset), in_long_line
        )

    def _tail(self, offset: int) -> int:
        start = max(0, offset - _TAIL_BYTES)
        return zlib.crc32(self.read(start, offset - start))


class GzipLogFile(LogFile):
    """A gzipped log.

    It is decompressed only as far as needed, since most were fully read before compression.
    """

    def __init__(self, path: str) -> None:
        import gzip

        super().__init__(path)
        self._stream = gzip.GzipFile(fileobj=open(self._descriptor, "rb", closefd=False))  # noqa: SIM115
        # The text just decompressed is kept, since seeking backwards would start the stream again.
        self._start, self._text = 0, b""
        self._first: int | None = None

    def read(self, offset: int, size: int) -> bytes:
        try:
            if not self._start <= offset <= self._start + len(self._text):
                self._start, self._text = self._stream.seek(offset), b""
            if (lacking := offset + size - self._start - len(self._text)) > 0:
                spent = max(0, offset - self._start - 2 * _TAIL_BYTES)
                self._start, self._text = self._start + spent, self._text[spent:] + self._stream.read(lacking)
        except (EOFError, zlib.error) as error:
            raise OSError(errno.EBADMSG, "It is damaged or not yet whole") from error
        return self._text[offset - self._start :][:size]

    def first(self) -> int | None:
        if self._first is None:
            self._first = super().first()
        return self._first

    def holds(self, mark: Bookmark) -> bool:
        return self.first() == mark.first if self._ends_at(mark) else super().holds(mark)

    def at_end(self, mark: Bookmark) -> Bookmark:
        return msgspec.structs.replace(mark, offset=self._size(), tail=None)

    def next_lines(self, mark: Bookmark) -> tuple[bytes, Bookmark]:
        return (b"", mark) if self._ends_at(mark) else super().next_lines(mark)

    def _ends_at(self, mark: Bookmark) -> bool:
        return self._size() == mark.offset % _GZIP_SIZE_MODULUS

    def _size(self) -> int:
        return int.from_bytes(super().read(max(0, self.status().st_size - 4), 4), "little")


def open_log(path: str) -> LogFile:
    return GzipLogFile(path) if path.endswith(".gz") else LogFile(path)
