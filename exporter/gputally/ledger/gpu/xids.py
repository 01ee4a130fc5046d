"""Counts XID errors, and keeps the time of the latest, so that an alert can fire on a card's first error."""

from collections.abc import Sequence

from gputally.ledger.gpu.gauges import gpu_labels
from gputally.ledger.store import MetricStore
from gputally.series import LINGER_SECONDS, LabelValues
from gputally.series.gpus import GPU_XID_ERRORS, GPU_XID_LAST_SEEN
from gputally.sources.gpu.readings import GpuIdentity

UNKNOWN_XID = 999  # the driver's code for an unknown error. Higher codes are counted as this one
_CURSOR = "gpu xids"


class XidLedger:
    def __init__(self, store: MetricStore) -> None:
        self._store = store
        self._last_seen = dict(store.cursor(_CURSOR, list[tuple[LabelValues, float]]) or ())
        self._show()

    def record(self, errors: Sequence[tuple[GpuIdentity, int]], unix_time: float) -> None:
        if not errors and all(seen > unix_time - LINGER_SECONDS for seen in self._last_seen.values()):
            return
        self._last_seen = {
            k: seen for k, seen in self._last_seen.items() if seen > unix_time - LINGER_SECONDS
        }
        # Urgent: the driver never repeats an event, and the host may be about to go down.
        with self._store.transaction(urgent=True) as transaction:
            for identity, code in errors:
                labels = (*gpu_labels(identity), str(min(code, UNKNOWN_XID)))
                transaction.add(GPU_XID_ERRORS, labels, 1)
                self._last_seen[labels] = unix_time
            transaction.set_cursor(_CURSOR, list(self._last_seen.items()) or None)
        self._show()

    def _show(self) -> None:
        self._store.set_gauges("xids", [(GPU_XID_LAST_SEEN, *each) for each in self._last_seen.items()])
