"""Finds a vLLM, SGLang or TGI server that answers at both a configured address and a discovered one.

These engines have no reliable restart marker, so a pair is found when both show the same signature. Under
traffic the signature may change between their two polls, so a pair is remembered until it is proved wrong.
"""

import threading
from collections.abc import Container
from typing import NamedTuple

from gputally.ledger.store import MetricStore

_CURSOR = "llm/twins"


class _SeenSignature(NamedTuple):
    discovered: bool
    signature: str
    first: int  # the numbers of the first poll that gave this signature, and of the last
    last: int


class SignatureDuplicates:
    """Decides which backend of such a pair counts the server. Thread-safe."""

    def __init__(self, store: MetricStore) -> None:
        self._store = store
        # From each duplicate to the backend that counts.
        self._rivals = store.cursor(_CURSOR, dict[str, str]) or {}
        self._seen: dict[str, _SeenSignature] = {}
        self._polls = 0
        self._lock = threading.Lock()

    def rival(self, backend: str, signature: str | None, *, discovered: bool) -> str | None:
        """The other backend that counts this one's server, if any.

        `signature` is None after a failed poll.
        """
        with self._lock:
            before = self._seen.pop(backend, None)
            rival = self._rivals.get(backend)
            if signature is None:
                return rival
            self._polls += 1
            first = before.first if before and before.signature == signature else self._polls
            self._seen[backend] = seen = _SeenSignature(discovered, signature, first, self._polls)
            if rival is None and backend not in self._rivals.values() and (rival := self._same_as(seen)):
                self._save(self._rivals | {backend: rival})
            elif rival in self._seen and _are_different_servers(seen, self._seen[rival]):
                self._save({name: other for name, other in self._rivals.items() if name != backend})
            return self._rivals.get(backend)

    def keep(self, backends: Container[str]) -> None:
        """Forget all backends but these, so that others can count their servers."""
        with self._lock:
            self._seen = {name: seen for name, seen in self._seen.items() if name in backends}
            pairs = self._rivals.items()
            self._save({name: rival for name, rival in pairs if name in backends and rival in backends})

    def _same_as(self, seen: _SeenSignature) -> str | None:
        for name, other in self._seen.items() if seen.signature else ():
            if other.signature == seen.signature and other.discovered != seen.discovered:
                return self._rivals.get(name, name)
        return None

    def _save(self, rivals: dict[str, str]) -> None:
        self._rivals = rivals
        with self._store.transaction() as transaction:
            transaction.set_cursor(_CURSOR, rivals or None)


def _are_different_servers(one: _SeenSignature, other: _SeenSignature) -> bool:
    """Different signatures at overlapping times mean different servers."""
    return one.signature != other.signature and max(one.first, other.first) < min(one.last, other.last)
