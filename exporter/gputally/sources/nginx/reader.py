"""Reads and parses the configured logs, in batches short enough not to starve the other threads."""

import functools
import time
from collections.abc import Iterator, Sequence

from gputally.common.findings import Finding
from gputally.config.nginx import LogConfig
from gputally.sources.nginx.findings import findings
from gputally.sources.nginx.follower import Follower, LogCursor
from gputally.sources.nginx.parser import ParsedLines, Parser

BATCH_LINES = 20_000
_BATCH_BYTES = 4 << 20
_BATCH_SECONDS = 0.5
# A waiting thread gets the GIL only if we release it for long enough for that thread to wake.
_PAUSE_SECONDS = 0.0002
_TURN_SECONDS = 0.005  # between pauses. A pause after each chunk would cost a tenth more CPU


class LogReader:
    def __init__(self, logs: Sequence[LogConfig], cursor: LogCursor | None, *, history: bool = False) -> None:
        """With `history`, also read each request's time, and the lines from before our first look."""
        self.logs = {str(log.path): log for log in logs[::-1]}  # of two with one path, the first
        self.behind = False  # the last batch left lines unread
        self.unrepeatable = False  # some of the last batch could not be read again
        self._configured = logs
        self._follower = Follower([str(log.path) for log in logs], cursor, from_start=history)
        parser = functools.cache(lambda name, client: Parser(name, times=history, client=client))
        self._parsers = {pattern: parser(log.format, log.client) for pattern, log in self.logs.items()}
        self._unparsed_paths: set[str] = set()

    def batch(self) -> Iterator[tuple[str, ParsedLines]]:
        """Read the next new lines, by configured path. Save `cursor()` together with what they counted."""
        self._follower.look()
        self.behind = self.unrepeatable = False
        lines = size = 0
        began = paused = time.monotonic()
        for chunk in self._follower.read():
            parsed = self._parsers[chunk.pattern].parse(chunk.data)
            parsed.lines += chunk.too_long
            parsed.unparsed += chunk.too_long
            if parsed.unparsed:
                self._unparsed_paths.add(chunk.pattern)
            self.unrepeatable |= chunk.unrepeatable
            yield chunk.pattern, parsed
            lines, size = lines + parsed.lines, size + len(chunk.data)
            now = time.monotonic()
            if lines >= BATCH_LINES or size >= _BATCH_BYTES or now - began > _BATCH_SECONDS:
                self.behind = True
                return
            if now - paused >= _TURN_SECONDS:
                time.sleep(_PAUSE_SECONDS)
                paused = now

    def cursor(self) -> LogCursor:
        return self._follower.cursor()

    def findings(self) -> list[Finding]:
        return list(findings(self._configured, self._follower.listing, self._unparsed_paths))

    def close(self) -> None:
        self._follower.close()
