"""Stands in for `threading.Event` in waits that repeat or last.

conda's Python times its locks by the wall clock, so setting that back an hour adds an hour to such a wait.
"""

import os
import select
import weakref
from contextlib import suppress

_PIPE_BYTES = 1 << 16


class MonotonicEvent:
    """It is set while its pipe holds something. It takes no lock, so a signal handler may set it."""

    def __init__(self) -> None:
        self._reader, self._writer = os.pipe()
        for end in (self._reader, self._writer):
            os.set_blocking(end, False)
            # Not at exit, when a daemon thread may still be waiting.
            weakref.finalize(self, os.close, end).atexit = False

    def set(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._writer, b".")

    def clear(self) -> None:
        with suppress(BlockingIOError):
            while len(os.read(self._reader, _PIPE_BYTES)) == _PIPE_BYTES:
                pass

    def is_set(self) -> bool:
        return self.wait(0)

    def wait(self, seconds: float | None = None) -> bool:
        """Whether it is set. A wait of over 24 days, which `poll` cannot make, ends then."""
        poll = select.poll()
        poll.register(self._reader, select.POLLIN)
        return bool(poll.poll(None if seconds is None else min(max(0, 1000 * seconds), 2**31 - 1)))
