"""Calls that may never return, made so that one which hangs holds up no other.

One worker makes them all in turn, since a thread for each would double the CPU time. When it is late it is
left to its call, and the others get threads of their own. A call is never made again while it is under
way, so stuck threads cannot outnumber the calls.
"""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec

T = TypeVar("T")

WORKER_PATIENCE_SECONDS = 0.3


class Outcome(msgspec.Struct, Generic[T], frozen=True):
    value: T | None
    error: Exception | None
    began: float  # on the monotonic clock
    seconds: float


class Call(Generic[T]):
    """A call that is made again and again."""

    def __init__(self, function: Callable[[], T]) -> None:
        self.function = function
        self.asked_at: float | None = None  # None unless it is under way or its outcome waits
        self._outcome: Outcome[T] | None = None

    def take(self) -> Outcome[T] | None:
        """Once for each time that it was made. None while it is under way."""
        outcome = self._outcome
        if outcome:
            self._outcome = self.asked_at = None
        return outcome

    def waited(self) -> float:
        return 0.0 if self.asked_at is None else time.monotonic() - self.asked_at

    def make(self) -> None:
        value, error, began = None, None, time.monotonic()
        try:
            value = self.function()
        except Exception as caught:  # noqa: BLE001 - it is handed to the caller
            error = caught
        self._outcome = Outcome(value, error, began, time.monotonic() - began)


class _Worker:
    def __init__(self) -> None:
        self.batches: queue.SimpleQueue[deque[Call[Any]] | None] = queue.SimpleQueue()
        self.finished: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.thread = threading.Thread(target=self._run, name="gpu reads", daemon=True)
        self.thread.start()

    def _run(self) -> None:
        while (batch := self.batches.get()) is not None:
            for call in _drain(batch):
                call.make()
            self.finished.put(None)


class Watchdog:
    """For one calling thread."""

    def __init__(self) -> None:
        self._worker: _Worker | None = None

    def run(self, calls: Iterable[Call[Any]], timeout: float) -> None:
        """Make each call that is not under way. Those that hang add `timeout` seconds at most, together."""
        batch = deque([call for call in calls if call.asked_at is None])
        if not batch:
            return
        now = time.monotonic()
        for call in batch:
            call.asked_at = now
        worker = self._worker = self._worker or _Worker()
        worker.batches.put(batch)
        with suppress(queue.Empty):
            worker.finished.get(timeout=WORKER_PATIENCE_SECONDS)
            return
        self.close()
        threads = [threading.Thread(target=call.make, name="gpu read", daemon=True) for call in _drain(batch)]
        for thread in threads:
            thread.start()
        until = time.monotonic() + timeout
        for thread in (*threads, worker.thread):
            thread.join(max(0.0, until - time.monotonic()))

    def close(self) -> None:
        if self._worker:
            self._worker.batches.put(None)
            self._worker = None


def _drain(batch: deque[Call[Any]]) -> Iterator[Call[Any]]:
    """Two threads may drain one batch, and each call goes to one of them."""
    while batch:
        try:
            yield batch.popleft()
        except IndexError:
            return
