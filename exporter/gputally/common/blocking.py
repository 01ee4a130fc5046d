"""Runs calls that may never return, such as those into a driver or a name service, under a deadline.

Such a call cannot be cancelled, so it runs on a daemon thread that the caller may stop waiting for. It is not
started again while it runs, so stuck threads cannot pile up.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from queue import Empty, Full, Queue, SimpleQueue
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")

SHARED_THREAD_SECONDS = 0.3  # how long `run_in_turn` waits before it gives each call a thread

_Inbox = SimpleQueue[Callable[[], None]]
# One finished thread waits here for the next call: starting one each round is a tenth of the exporter's CPU.
_spare_thread: Queue[_Inbox] = Queue(maxsize=1)


class CallOutcome(NamedTuple, Generic[T]):
    """What one run of a call returned or raised."""

    value: T | None
    error: Exception | None
    began: float  # on the monotonic clock
    seconds: float


class BlockingCall(Generic[T]):
    """A function that is run in the background, as often as wanted: `start`, `wait`, then `take`.

    Any thread may `wait`. Only one at a time may call the other methods.
    """

    def __init__(self, function: Callable[[], T]) -> None:
        self._function = function
        self._started_at: float | None = None
        self._outcome: CallOutcome[T] | None = None
        self._held_while_running = threading.Lock()
        self.running = False

    def start(self) -> bool:
        """Run it on another thread. Returns False instead if the last run's outcome has not been taken."""
        if started := self._claim():
            self._spawn()
        return started

    def wait(self, seconds: float) -> bool:
        """Wait until it is not running, for `seconds` at most. Returns whether it has finished."""
        if self.running and self._held_while_running.acquire(timeout=max(0.0, seconds)):
            self._held_while_running.release()
        return not self.running

    def take(self) -> CallOutcome[T] | None:
        """The last run's outcome, once. None while it is running."""
        if self.running:
            return None
        outcome, self._outcome, self._started_at = self._outcome, None, None
        return outcome

    def seconds_pending(self) -> float:
        """The time since the start of a run whose outcome has not been taken, or 0."""
        return 0.0 if self._started_at is None else time.monotonic() - self._started_at

    def _claim(self) -> bool:
        if self._started_at is not None:
            return False
        self._held_while_running.acquire()
        self._started_at, self.running = time.monotonic(), True
        return True

    def _spawn(self) -> None:
        try:
            _free_thread().put(self._run)
        except RuntimeError as error:  # the process is at its limit of threads, which may pass
            self._finish(CallOutcome(None, error, time.monotonic(), 0.0))

    def _run(self) -> None:
        began = time.monotonic()
        try:
            self._finish(CallOutcome(self._function(), None, began, time.monotonic() - began))
        except Exception as error:  # noqa: BLE001 - it is handed to the caller
            self._finish(CallOutcome(None, error, began, time.monotonic() - began))

    def _finish(self, outcome: CallOutcome[T]) -> None:
        self._outcome, self.running = outcome, False
        self._held_while_running.release()


def wait_all(calls: Iterable[BlockingCall[Any]], seconds: float) -> None:
    """Wait for all the calls under one deadline."""
    until = time.monotonic() + seconds
    for call in calls:
        call.wait(until - time.monotonic())


def run_together(calls: Iterable[BlockingCall[Any]], seconds: float) -> None:
    """Start each call on its own thread, and wait for those that started under one deadline."""
    wait_all([call for call in calls if call.start()], seconds)


def run_in_turn(calls: Iterable[BlockingCall[Any]], seconds: float) -> None:
    """Like `run_together`, for calls that are frequent and nearly always quick.

    They share one thread, since a thread for each GPU would double the exporter's CPU time. If that thread is
    slow, the calls that it has not reached get their own, so one that hangs delays no other for long.
    """
    started = [call for call in calls if call._claim()]
    waiting = deque(started)

    def run_waiting() -> None:
        for call in _drain(waiting):
            call._run()

    shared = BlockingCall(run_waiting)
    if started:
        run_together([shared], SHARED_THREAD_SECONDS)
    for call in _drain(waiting):
        call._spawn()
    wait_all(started, seconds)


def _free_thread() -> _Inbox:
    """The inbox of the spare thread, or else of a new one. Raises RuntimeError if none can be started."""
    with suppress(Empty):
        return _spare_thread.get_nowait()
    inbox = _Inbox()
    threading.Thread(target=_work, args=(inbox,), daemon=True).start()
    return inbox


def _work(inbox: _Inbox) -> None:
    """Run the calls that arrive. After each, become the spare thread, or end if there is one."""
    with suppress(Full):
        while True:
            inbox.get()()
            _spare_thread.put_nowait(inbox)


def _drain(calls: deque[BlockingCall[Any]]) -> Iterator[BlockingCall[Any]]:
    """Pop every call. When two threads drain one queue, each call goes to one of them."""
    while True:
        try:
            yield calls.popleft()
        except IndexError:
            return
