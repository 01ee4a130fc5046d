"""Remembers the request counters of the last few minutes, since their totals say nothing of now."""

import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import cast

from gputally.collectors import Context
from gputally.common.findings import Finding
from gputally.expose.status.view import RequestsView
from gputally.series.http import REQUESTS

RECENT_SECONDS = 300


class RecentRequests:
    """Notes the counters on a timer, as a collector. Any thread may call `views`."""

    interval = 15.0
    deadline = 30.0

    def __init__(self, context: Context, clock: Callable[[], float] = time.monotonic) -> None:
        self._context, self._clock = context, clock
        self._past: deque[tuple[float, Counter[tuple[str, str]]]]
        self._past = deque(maxlen=round(RECENT_SECONDS / self.interval) + 1)

    def collect(self) -> Sequence[Finding]:
        # What was logged while we were stopped is not recent.
        if "nginx" in self._context.warmed_up or not self._context.config.nginx:
            self._past.append((self._clock(), self._counts()))
        return ()

    def close(self) -> None:
        pass

    def views(self) -> list[RequestsView]:
        if not self._past:
            return []
        since, before = self._past[0]
        pools: dict[str, RequestsView] = {}
        for (pool, status), count in sorted(self._counts().items()):
            view = pools.setdefault(pool, RequestsView(pool=pool, seconds=self._clock() - since))
            view.add(status, max(0, count - before[pool, status]))
        return list(pools.values())

    def _counts(self) -> Counter[tuple[str, str]]:
        counts: Counter[tuple[str, str]] = Counter()
        for (pool, _, _, status), count in self._context.store.values(REQUESTS).items():
            counts[pool, status] += round(cast(float, count))
        return counts
