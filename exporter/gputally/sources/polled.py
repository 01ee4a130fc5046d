"""The last answer of a slow source, for a caller that must not wait for the next one."""

import math
import threading
import time
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from gputally.sources.failures import unexpected

T = TypeVar("T")

IDLE_SECONDS = 15.0  # a thread is kept this long for the next fetch, which often costs less than its start


class SourceFailed(Exception):
    """The cause reads well after the source's name, and holds no moving figure."""

    def __init__(self, cause: str, mend: str = "") -> None:
        super().__init__(cause)
        self.mend = mend


class PollResult(NamedTuple, Generic[T]):
    value: T | None = None  # the last good one
    taken: float = -math.inf  # when that arrived
    failure: SourceFailed | None = None
    failing_since: float = 0.0


class Polled(Generic[T]):
    """Fetches on a thread that `latest` starts. Never two at once, so a stuck source costs one thread."""

    def __init__(
        self,
        fetch: Callable[[], T],
        *,
        pause: Callable[[], float],
        deadline: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._fetch, self._pause, self._deadline, self._clock = fetch, pause, deadline, clock
        self._answer: PollResult[T] = PollResult()
        self._changed = threading.Condition()
        self._fetching = self._has_thread = False
        self._started = 0.0
        self._due = clock()

    def latest(self, *, wait: float = 0.0) -> PollResult[T]:
        """`wait` is the most to spend on a fetch that is due or under way."""
        with self._changed:
            now = self._clock()
            if not self._fetching and now >= self._due:
                if not self._has_thread:
                    threading.Thread(target=self._run, name="poll", daemon=True).start()
                self._started, self._fetching, self._has_thread = now, True, True
                self._changed.notify_all()
            elif self._fetching and now - self._started > self._deadline and not self._answer.failure:
                self._fail(SourceFailed("does not answer in time"))
            if wait > 0:
                self._changed.wait_for(lambda: not self._fetching, wait)
            return self._answer

    def _run(self) -> None:
        while True:
            with self._changed:
                if not self._changed.wait_for(lambda: self._fetching, IDLE_SECONDS):
                    self._has_thread = False
                    return
            self._fetch_once()

    def _fetch_once(self) -> None:
        failure = None
        try:
            value = self._fetch()
        except SourceFailed as error:
            failure = SourceFailed(str(error), error.mend)  # a copy holds no traceback, and so no reply
        except Exception as error:  # noqa: BLE001 - a thread has nobody to raise to
            failure = SourceFailed(*unexpected("a source", error))
        with self._changed:
            if failure:
                self._fail(failure)
            else:
                self._answer = PollResult(value, self._clock())
            self._due = self._started + self._pause()
            self._fetching = False
            self._changed.notify_all()

    def _fail(self, failure: SourceFailed) -> None:
        since = self._answer.failing_since if self._answer.failure else self._clock()
        self._answer = self._answer._replace(failure=failure, failing_since=since)
