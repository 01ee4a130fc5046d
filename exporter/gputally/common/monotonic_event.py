"""An event whose timeouts follow the monotonic clock, for waits that are long or repeated.

Under conda's Python, `threading.Event` times out by the wall clock. Setting that back an hour adds an hour to
the wait.
"""

import os
import select
import weakref
from contextlib import suppress

_PIPE_BYTES = 1 << 16


class MonotonicEvent:
    """Like `threading.Event`, built on a pipe. It takes no lock, so a signal handler may set it."""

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
        """Wait until it is set or `seconds` pass, and return whether it is set.

        `poll` caps this at 24 days.
        """
        poll = select.poll()
        poll.register(self._reader, select.POLLIN)
        return bool(poll.poll(None if seconds is None else min(max(0, 1000 * seconds), 2**31 - 1)))
