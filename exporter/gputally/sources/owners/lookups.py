"""Caches lookups that can hang: in a name service, on a network disk or in a stuck process's memory."""

import logging
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, TypeVarTuple, cast

from gputally.common.blocking import BlockingCall, run_together

log = logging.getLogger(__name__)

MAX_ANSWERS = 4096
MAX_RUNNING = 4  # for each function, so that one kind that hangs leaves the others working
WAIT_SECONDS = 0.25  # the most that the caller is held up in any second
PENDING_SECONDS = 5.0
RETRY_SECONDS = 10.0

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Pending(Exception):
    """A lookup's first answer has not arrived yet.

    Using a fallback name now would give one owner two names.
    """


@dataclass(slots=True)
class _CachedLookup:
    first_asked: float
    started: float | None = None
    answered: bool = False
    value: object = None


class Lookups:
    """Runs lookups in the background and caches their answers. Not thread-safe.

    An answer of None means not found, and is looked up again later.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._entries: dict[Hashable, _CachedLookup] = {}
        self._running: dict[Hashable, dict[Hashable, BlockingCall[None]]] = {}
        self._second_began = self._waited = 0.0

    def get(self, function: Callable[[*Arguments], T | None], *arguments: *Arguments) -> T | None:
        """The cached answer of `function(*arguments)`, starting the lookup if need be. Raises Pending."""
        now = self._clock()
        entry = self._entries.pop((function, arguments), None) or _CachedLookup(now)
        self._entries[function, arguments] = entry  # the most recently used comes last
        if len(self._entries) > MAX_ANSWERS:
            del self._entries[next(iter(self._entries))]
        if entry.value is None and (entry.started is None or now - entry.started >= RETRY_SECONDS):
            self._start(entry, function, arguments)
        if not entry.answered and now - entry.first_asked < PENDING_SECONDS:
            raise Pending
        return cast(T | None, entry.value)

    def _start(
        self, entry: _CachedLookup, function: Callable[..., object], arguments: tuple[Any, ...]
    ) -> None:
        running = {key: call for key, call in self._running.get(function, {}).items() if call.running}
        self._running[function] = running
        if arguments in running or len(running) >= MAX_RUNNING:
            return
        entry.started = self._clock()
        running[arguments] = call = BlockingCall(partial(_answer, entry, function, arguments))
        began = time.monotonic()
        if began - self._second_began >= 1:
            self._second_began, self._waited = began, 0.0
        run_together([call], WAIT_SECONDS - self._waited)
        self._waited += time.monotonic() - began


def _answer(entry: _CachedLookup, function: Callable[..., object], arguments: tuple[Any, ...]) -> None:
    try:
        entry.value = function(*arguments)
    except Exception:  # it counts as not found, for which the caller has a fallback
        log.debug("a lookup failed", exc_info=True)
    entry.answered = True
