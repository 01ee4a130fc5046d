"""Polls a slow source in the background, for a caller that needs its latest result without waiting."""

import math
import threading
import time
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from gputally.common.blocking import BlockingCall
from gputally.common.errors import Failure, as_failure

T = TypeVar("T")


class PollResult(NamedTuple, Generic[T]):
    value: T | None = None  # from the last fetch that worked
    taken: float = -math.inf  # when that fetch ended
    failure: Failure | None = None  # set while the source is failing
    failing_since: float = 0.0


class Polled(Generic[T]):
    """A source that is fetched in the background whenever `latest` finds a fetch due. Thread-safe."""

    def __init__(
        self,
        fetch: Callable[[], T],
        *,
        pause: Callable[[], float],
        deadline: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`pause` gives the seconds between two fetches' starts. A fetch longer than `deadline` is a failure.

        `fetch` raises Failure. Its cause follows the source's name in a finding, which is logged whenever it
        changes, so it must hold no figure that moves.
        """
        self._call = BlockingCall(lambda: PollResult(fetch(), clock()))
        self._pause, self._deadline, self._clock = pause, deadline, clock
        self._result: PollResult[T] = PollResult()
        self._lock = threading.Lock()
        self._started = 0.0
        self._due = clock()

    def latest(self, *, wait: float = 0.0) -> PollResult[T]:
        """The latest result, after waiting up to `wait` seconds for a fetch that is due or running."""
        with self._lock:
            self._take_outcome()
            now = self._clock()
            if now >= self._due and self._call.start():
                self._started = now
            elif self._call.running and now - self._started > self._deadline and not self._result.failure:
                self._fail(Failure("does not answer in time"))
        if wait > 0 and self._call.wait(wait):
            with self._lock:
                self._take_outcome()
        return self._result

    def _take_outcome(self) -> None:
        if outcome := self._call.take():
            if outcome.value:
                self._result = outcome.value
            elif outcome.error:
                self._fail(as_failure("a source", outcome.error))
            self._due = self._started + self._pause()

    def _fail(self, failure: Failure) -> None:
        since = self._result.failing_since if self._result.failure else self._clock()
        self._result = self._result._replace(failure=failure, failing_since=since)
