"""Makes sure that a server which answers at two addresses is counted by one backend only.

A configured proxy or tunnel may lead to a server that is also discovered. llama.cpp reveals that by its
restart marker, which is its start time to the microsecond. The backend that sees a marker first counts that
process until it ends.
"""

import threading
from collections.abc import Container, Mapping
from typing import NamedTuple

from gputally.ledger.llm.duplicates_by_signature import SignatureDuplicates
from gputally.ledger.llm.tokens import ModelCursor
from gputally.ledger.store import MetricStore

_CURSOR = "llm/claims"


class _Claim(NamedTuple):
    """The processes that one backend counts."""

    discovered: bool
    markers: dict[str, str]  # by model


class Duplicates:
    """Decides which backend counts each llama.cpp process. Thread-safe."""

    def __init__(self, store: MetricStore) -> None:
        self.by_signature = SignatureDuplicates(store)  # for the other engines
        self._store = store
        self._claims = store.cursor(_CURSOR, dict[str, _Claim]) or {}  # by backend
        self._lock = threading.Lock()

    def settle(self, backend: str, meters: Mapping[str, ModelCursor], *, discovered: bool) -> dict[str, str]:
        """Claim a backend's unclaimed processes. Returns, for each of its other models, who counts it."""
        markers = {model: meter.marker for model, meter in meters.items() if meter.marker}
        with self._lock:
            held = self._claims.get(backend, _Claim(discovered, {}))
            rivals = {
                model: name
                for model, marker in markers.items() - held.markers.items()
                for name, claim in self._claims.items()
                if claim.discovered != discovered and claim.markers.get(model) == marker
            }
            claim = _Claim(discovered, {model: markers[model] for model in markers.keys() - rivals.keys()})
            if claim != held:
                self._save(self._claims | {backend: claim})
        return rivals

    def keep(self, backends: Container[str]) -> None:
        """Forget all backends but these, so that others can count their servers."""
        self.by_signature.keep(backends)
        with self._lock:
            self._save({name: claim for name, claim in self._claims.items() if name in backends})

    def _save(self, claims: dict[str, _Claim]) -> None:
        self._claims = claims
        with self._store.transaction() as transaction:
            transaction.set_cursor(_CURSOR, claims or None)
