"""Which backend counts a vLLM, SGLang or TGI that answers at a configured address and a discovered one.

Their pages have no lifelong marker that can be relied on, so a pair is found by a signature that both
show. Under traffic it may change between their polls, so a pair is remembered until it is proved wrong.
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
    """For any thread."""

    def __init__(self, store: MetricStore) -> None:
        self._store = store
        self._rivals = store.cursor(_CURSOR, dict[str, str]) or {}  # by the backend that does not count
        self._seen: dict[str, _SeenSignature] = {}
        self._polls = 0
        self._lock = threading.Lock()

    def rival(self, backend: str, signature: str | None, *, discovered: bool) -> str | None:
        """The backend that counts this one's server, if another does. `signature` is None without a reply."""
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
        """What the others had is free again."""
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
    """One server cannot keep two signatures over the same spell."""
    return one.signature != other.signature and max(one.first, other.first) < min(one.last, other.last)
