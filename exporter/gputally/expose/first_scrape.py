"""Shows a new counter as 0 until every Prometheus has scraped it once.

Prometheus counts only the growth after a series' first sample. If just the first client saw the 0, a second
Prometheus or somebody's curl would cost the others that counter's first growth.
"""

from gputally.ledger.store import CounterSnapshot, Families, zero_like
from gputally.series import LabelValues, Metric

SERVER_GONE_SECONDS = 150.0  # a server that has not scraped for this long is no longer waited for
MAX_SERVERS = 16


class FirstScrapeZeros:
    """Remembers which Prometheus servers scrape us, and which of them have yet to see each new counter."""

    def __init__(self) -> None:
        self._last_seen: dict[str, float] = {}
        # New counters, and the servers that must still see their 0.
        self._held: list[tuple[list[tuple[Metric, LabelValues]], set[str]]] = []

    def view(self, snapshot: CounterSnapshot, server: str | None, now: float) -> Families:
        """The counters to serve. `server` is a Prometheus' address, or None for any other client.

        The 0 is held for all servers alike, so that one which comes from several addresses sees no fall.
        """
        self._last_seen = {name: at for name, at in self._last_seen.items() if now - at < SERVER_GONE_SECONDS}
        if server and (server in self._last_seen or len(self._last_seen) < MAX_SERVERS):
            self._last_seen[server] = now
        if snapshot.new:
            self._held.append((snapshot.new, set(self._last_seen)))
        for new, waiting in self._held:
            waiting.intersection_update(self._last_seen)
            if server and waiting:
                waiting.discard(server)
                for metric, labels in new:
                    if labels in snapshot.counters[metric]:
                        snapshot.counters[metric][labels] = zero_like(snapshot.counters[metric][labels])
        self._held = [(new, waiting) for new, waiting in self._held if waiting]
        return snapshot.counters
