"""Remembers when each holder last worked on its GPU, across restarts."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from gputally.ledger.gpu.workloads import WorkloadPart
from gputally.ledger.store import MetricStore, Sample, Transaction
from gputally.series import LabelValues, gpus

# Work is a minute in which a holder used over 1% of what it held, as it is in reports.
WORK_SECONDS, WORK_RATIO = 60.0, 0.01
# After a restart, holders' names and their use can take a while to be known again.
RESTART_GRACE_SECONDS = 120.0
_CURSOR = "last active "


class LastActive(NamedTuple):
    at: float  # Unix time
    worked: bool  # else that is when it took the GPU


_Saved = list[tuple[LabelValues, LastActive]]


class _Watch(msgspec.Struct, gc=False):
    last: LastActive
    held_seconds: float = 0.0
    minute_seconds: float = 0.0  # of the minute that began with its latest use
    minute_used: float = 0.0

    def add(self, allocated: float, used: float, seconds: float, now: float) -> None:
        self.held_seconds += seconds
        if not self.minute_used or self.minute_seconds >= WORK_SECONDS:
            self.minute_seconds = self.minute_used = 0.0
        self.minute_seconds += seconds
        self.minute_used += used * seconds
        span = max(min(self.held_seconds, WORK_SECONDS), seconds)
        if used > WORK_RATIO * allocated and self.minute_used >= WORK_RATIO * allocated * span:
            self.last = LastActive(now, worked=True)


def saved_activity(store: MetricStore) -> dict[LabelValues, LastActive]:
    """By the labels of the holder gauges."""
    return {
        labels: last for key in store.cursor_keys(_CURSOR) for labels, last in store.cursor(key, _Saved) or ()
    }


class ActivityLedger:
    def __init__(self, store: MetricStore) -> None:
        self._restored = saved_activity(store)
        self._restored_keys = store.cursor_keys(_CURSOR)
        self._started_at: float | None = None
        self._watches: dict[str, dict[LabelValues, _Watch]] = {}  # by uuid
        self._saved: dict[str, _Saved] = {}

    def end_grace(self, transaction: Transaction, at: float) -> None:
        """Forget the holders and cards from before a restart that have not come back. `at` is monotonic."""
        self._started_at = at if self._started_at is None else self._started_at
        if self._restored_keys and at - self._started_at > RESTART_GRACE_SECONDS:
            for key in self._restored_keys:
                transaction.set_cursor(key, None)
            self._restored, self._restored_keys, self._saved = {}, [], {}

    def record(
        self,
        transaction: Transaction,
        uuid: str,
        shown: Sequence[Sample],
        parts: Sequence[WorkloadPart],
        *,
        seconds: float,
        now: float,
    ) -> list[Sample]:
        """Add one reading of a card. Returns a gauge for each holder whose use is in the `shown` gauges."""
        before, allocated = self._watches.get(uuid, {}), {part.labels: part.allocated for part in parts}
        watches = self._watches[uuid] = {}
        for metric, labels, used in shown:
            if metric is gpus.HOLDER_UTILIZATION:
                watch = watches[labels] = before.get(labels) or self._new_watch(labels, now)
                watch.add(allocated.get(labels, 1.0), used, seconds, now)
        current = [(labels, watch.last) for labels, watch in watches.items()]
        saved = current + [(labels, last) for labels, last in self._restored.items() if labels[1] == uuid]
        if saved != self._saved.get(uuid):
            self._saved[uuid] = saved
            transaction.set_cursor(_CURSOR + uuid, saved or None)
        return [(gpus.HOLDER_LAST_ACTIVE, labels, last.at) for labels, last in current]

    def _new_watch(self, labels: LabelValues, now: float) -> _Watch:
        if last := self._restored.pop(labels, None):
            return _Watch(last, held_seconds=WORK_SECONDS)
        return _Watch(LastActive(now, worked=False))
