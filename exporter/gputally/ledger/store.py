"""The exporter's series in memory: counters, gauges, and cursors that say how far each source was read.

A counter and its cursor change in one transaction and are saved in one file. So after any restart the counter
goes on from exactly where its source was last read.
"""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import msgspec

from gputally.common.monotonic_event import MonotonicEvent
from gputally.series import DECLARED, LabelValues, Metric

T = TypeVar("T")

Sample = tuple[Metric, LabelValues, float]
Value = float | tuple[float, ...]  # a histogram's is each bucket's own count, that of +Inf, then the sum
Families = dict[Metric, dict[LabelValues, Value]]

# If the very first scrape comes later than this, counters are served as they are. Starting them from 0 would
# put days of use into one scrape interval.
NEW_FOR_SECONDS = 600
RETIRED_SECONDS = 120.0  # after a retired counter's last value is first scraped, for a second Prometheus


class StoredCounter(msgspec.Struct, array_like=True, gc=False):
    """One counter or histogram series."""

    labels: LabelValues
    value: Value
    touched: float  # the store's age when it was last added to
    shown: bool = False


class SavedState(msgspec.Struct):
    """The part of the store that is saved between runs. Its field names are the keys of `state.json`."""

    age: float = (
        0.0  # seconds of running time, so that neither a jump of the clock nor down time expires anything
    )
    scraped: bool = False
    counters: dict[str, list[StoredCounter]] = {}
    cursors: dict[str, Any] = {}


class CounterSnapshot(NamedTuple):
    """The counters at one instant. `state` must be saved before `counters` are served."""

    state: SavedState
    counters: Families
    new: list[tuple[Metric, LabelValues]]  # the counters that read 0 because they were never served


class _GaugeGroup(msgspec.Struct, frozen=True):
    samples: Callable[[], Iterable[Sample]]
    until: float


class Transaction:
    """Changes to counters and cursors that are applied and saved together, or not at all."""

    def __init__(self) -> None:
        self.amounts: list[tuple[Metric, LabelValues, Value]] = []
        self.cursors: dict[str, object] = {}

    def add(self, metric: Metric, labels: LabelValues, amount: float) -> None:
        """Add to a counter. Adding 0 creates it, or keeps it from expiring."""
        if not 0 <= amount < math.inf:
            raise ValueError(f"{metric.name} cannot grow by {amount}")
        self.amounts.append((metric, labels, amount))

    def observe(self, metric: Metric, labels: LabelValues, counts: Sequence[float], total: float) -> None:
        """Add to a histogram. `counts` has one for each bucket and one for +Inf, and is not cumulative."""
        amounts = (*counts, total)
        if len(counts) != len(metric.buckets) + 1 or not all(0 <= amount < math.inf for amount in amounts):
            raise ValueError(f"{metric.name} cannot grow by {amounts}")
        self.amounts.append((metric, labels, amounts))

    def set_cursor(self, key: str, cursor: object) -> None:
        """Set a cursor, or remove it with None.

        It must be encodable by msgspec, and never be changed afterwards.
        """
        self.cursors[key] = cursor


class MetricStore:
    """Holds every series. Thread-safe."""

    def __init__(self, clock: Callable[[], float], state: SavedState | None = None) -> None:
        """`clock` is monotonic."""
        state = state or SavedState()
        self._clock = clock
        self._started = clock() - state.age
        self._scraped = state.scraped
        self._cells = {name: {cell.labels: cell for cell in cells} for name, cells in state.counters.items()}
        self._cursors = dict(state.cursors)
        self._retired: set[tuple[Metric, LabelValues]] = set()
        self._gauges: dict[str, _GaugeGroup] = {}
        self._lock = threading.Lock()
        self.revision = 0
        self.save_requested = MonotonicEvent()

    @contextmanager
    def transaction(self, *, urgent: bool = False) -> Iterator[Transaction]:
        """Collect changes in a `with` block, and apply them at its end.

        `urgent` asks for a save at once, for what could not be read again after a crash.
        """
        transaction = Transaction()
        yield transaction
        with self._lock:
            self._add(transaction.amounts)
            for key, cursor in transaction.cursors.items():
                if cursor is None:
                    self._cursors.pop(key, None)
                else:
                    self._cursors[key] = cursor
            self.revision += bool(transaction.amounts or transaction.cursors)
        if urgent:
            self.save_requested.set()

    def cursor(self, key: str, kind: type[T]) -> T | None:
        """The cursor saved under `key`, or None if it is absent or is not a `kind`."""
        with self._lock:
            stored = self._cursors.get(key)
        try:
            return None if stored is None else msgspec.convert(msgspec.to_builtins(stored), kind)
        except msgspec.ValidationError:
            return None

    def cursor_keys(self, prefix: str) -> list[str]:
        with self._lock:
            return [key for key in self._cursors if key.startswith(prefix)]

    def set_gauges(self, group: str, samples: Iterable[Sample], *, seconds: float = math.inf) -> None:
        """Replace a group of gauges. They expire after `seconds`, so a stuck source leaves none stale."""
        if listed := list(samples):
            self.set_lazy_gauges(group, listed.__iter__, seconds=seconds)
        else:
            with self._lock:
                self._gauges.pop(group, None)

    def set_lazy_gauges(self, group: str, samples: Callable[[], Iterable[Sample]], *, seconds: float) -> None:
        """Like `set_gauges`, for gauges that are replaced more often than read.

        Any thread may call `samples`.
        """
        gauges = _GaugeGroup(samples, self._clock() + seconds)
        with self._lock:
            self._gauges[group] = gauges

    def gauges(self) -> Families:
        """Every gauge that has not expired."""
        now = self._clock()
        with self._lock:
            groups = [group for group in self._gauges.values() if group.until > now]
        families: Families = {}
        for group in groups:
            for metric, labels, value in group.samples():
                if math.isfinite(value):
                    families.setdefault(metric, {})[labels] = value
        return families

    def values(self, metric: Metric) -> dict[LabelValues, Value]:
        """A counter's current values, for use in this process. Only `snapshot` may feed Prometheus."""
        with self._lock:
            return {labels: cell.value for labels, cell in self._cells.get(metric.name, {}).items()}

    def retire(self, is_over: Callable[[Metric, LabelValues], bool]) -> None:
        """Have the counters that will never grow again expire soon after their last values are scraped.

        Each call replaces the previous one's choice.
        """
        with self._lock:
            self._retired = {
                (metric, labels)
                for name, cells in self._cells.items()
                if (metric := DECLARED.get(name))
                for labels in cells
                if is_over(metric, labels)
            }

    def saved_state(self) -> SavedState:
        """A copy of everything that is to be saved."""
        with self._lock:
            return self._copy()

    def snapshot(self) -> CounterSnapshot:
        """The counters for a scrape.

        One never served before reads 0, so that Prometheus sees all its growth.
        """
        with self._lock:
            zero_first = self._scraped or self._age() < NEW_FOR_SECONDS
            state = self._copy()
        state.scraped = True
        snapshot = CounterSnapshot(state, {}, [])
        for name, cells in state.counters.items():
            # The counters of a collector that is not running stay saved, and are not shown.
            if metric := DECLARED.get(name):
                values = snapshot.counters[metric] = {}
                for cell in cells:
                    if not _fits(metric, cell):
                        continue
                    values[cell.labels] = cell.value
                    if zero_first and not cell.shown:
                        values[cell.labels] = zero_like(cell.value)
                        snapshot.new.append((metric, cell.labels))
                    cell.shown = True
        return snapshot

    def mark_served(self, snapshot: CounterSnapshot) -> None:
        """Record that a snapshot was served, so that its new counters no longer read 0."""
        with self._lock:
            self._scraped = True
            for metric, values in snapshot.counters.items():
                cells = self._cells[metric.name]
                for labels in values.keys() & cells.keys():
                    cells[labels].shown = True
            for metric, labels in self._retired.difference(snapshot.new) if self._retired else ():
                if cell := self._cells[metric.name].get(labels):
                    cell.touched = min(cell.touched, self._age() + RETIRED_SECONDS - metric.linger)

    def _age(self) -> float:
        return self._clock() - self._started

    def _add(self, amounts: Iterable[tuple[Metric, LabelValues, Value]]) -> None:
        age, families = self._age(), self._cells
        for metric, labels, amount in amounts:
            cells = families.get(metric.name) or families.setdefault(metric.name, {})
            cell = cells.get(labels)
            if cell is None:
                cells[labels] = StoredCounter(labels, amount, age)
                continue
            cell.touched = age
            if not isinstance(amount, tuple):
                cell.value += amount  # type: ignore[operator]
            elif isinstance(cell.value, tuple) and len(cell.value) == len(amount):
                cell.value = tuple(map(sum, zip(cell.value, amount, strict=True)))
            else:  # saved by a release with other buckets
                cells[labels] = StoredCounter(labels, amount, age)

    def _copy(self) -> SavedState:
        """Drop the expired counters, and copy the rest. The caller holds the lock."""
        age = self._age()
        counters = {}
        for name, cells in self._cells.items():
            if metric := DECLARED.get(name):
                for labels in [
                    labels for labels, cell in cells.items() if cell.touched + metric.linger < age
                ]:
                    del cells[labels]
            counters[name] = [
                StoredCounter(cell.labels, cell.value, cell.touched, cell.shown) for cell in cells.values()
            ]
        return SavedState(age, self._scraped, counters, dict(self._cursors))


def zero_like(value: Value) -> Value:
    return (0.0,) * len(value) if isinstance(value, tuple) else 0.0


def _fits(metric: Metric, cell: StoredCounter) -> bool:
    """Whether a saved counter has the labels and buckets that this release declares for it."""
    size = len(cell.value) if isinstance(cell.value, tuple) else 0
    return len(cell.labels) == len(metric.labels) and size == (
        len(metric.buckets) + 2 if metric.buckets else 0
    )
