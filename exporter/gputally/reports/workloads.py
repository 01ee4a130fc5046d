"""Adding up each workload over a period, with a limit on how many keep a row of their own."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from gputally.query.period import Period
from gputally.reports.sums import OTHER_OWNERS
from gputally.reports.table import Row
from gputally.reports.tally import Tally, split_allocated, tidy
from gputally.usage.tables import WorkloadRow

MAX_WORKLOADS = 10_000
OTHER_WORKLOADS = "(other workloads)"


class WorkloadKey(NamedTuple):
    owner_kind: str
    owner: str
    team: str | None
    workload: str
    gpu_model: str


class Workload:
    """One workload on one GPU model. Times are Unix seconds."""

    __slots__ = (
        *("awake_cost", "awake_hours", "awake_used_hours", "first_seen", "gpus", "last_active", "last_day"),
        *("last_seen", "peak_memory_bytes", "tally"),
    )

    def __init__(self) -> None:
        self.tally = Tally()
        self.gpus: float | None = None
        self.first_seen: float | None = None
        self.last_seen: float | None = None
        self.last_active: float | None = None
        self.peak_memory_bytes: float | None = None
        self.last_day = 0.0  # the start of the latest day that had it
        # Its priced time that is known to be measured and not dormant.
        self.awake_hours = self.awake_used_hours = self.awake_cost = 0.0

    def add(self, row: WorkloadRow, day_start: float) -> None:
        price = row.price
        self.tally.add(row, price)
        self.last_day = max(self.last_day, day_start)
        self.first_seen = _pick(min, self.first_seen, row.first_seen)
        self.last_seen = _pick(max, self.last_seen, row.last_seen)
        self.last_active = _pick(max, self.last_active, row.last_active)
        self.gpus = _pick(max, self.gpus, row.gpus)
        self.peak_memory_bytes = _pick(max, self.peak_memory_bytes, row.peak_memory_bytes)
        used, dormant = row.used_gpu_hours, row.dormant_gpu_hours
        idle, _ = split_allocated(row.allocated_gpu_hours, used, row.unmeasured_gpu_hours)
        if price is not None and used is not None and idle is not None and dormant is not None:
            awake = used + max(idle - dormant, 0.0)
            self.awake_hours += awake
            self.awake_used_hours += used
            self.awake_cost += awake * price


class Workloads:
    def __init__(self, period: Period, on_done: Callable[[WorkloadKey, Workload], None]) -> None:
        """`on_done` gets each workload before it is folded into its owner, or else at `finish`."""
        self._period, self._on_done = period, on_done
        self._named: dict[WorkloadKey, Workload] = {}
        self._folded: dict[WorkloadKey, Workload] = {}

    def add(self, row: WorkloadRow, day_start: float) -> None:
        key = WorkloadKey(row.owner_kind, row.owner, row.team, row.workload, row.gpu_model)
        if (workload := self._named.get(key)) is None:
            workload = self._named[key] = Workload()
        workload.add(row, day_start)

    def keep_to_the_limit(self, day_start: float) -> None:
        """Fold the smallest workloads into their owners.

        Those of this day or the one before stay, since a small one may only just have begun.
        """
        if len(self._named) > 2 * MAX_WORKLOADS:
            ended = [key for key, each in self._named.items() if each.last_day < day_start - 1.5 * 86400]
            self._fold_smallest(ended, keep=MAX_WORKLOADS)

    def finish(self) -> None:
        if self._folded or len(self._named) > MAX_WORKLOADS:
            # A tenth of the rows is room for the owners that the others are folded into.
            self._fold_smallest(list(self._named), keep=MAX_WORKLOADS - MAX_WORKLOADS // 10)
        for key, workload in self._named.items():
            self._on_done(key, workload)

    def rows(self) -> Iterator[Row]:
        """The largest first."""
        for key, workload in sorted((self._named | self._folded).items(), key=_largest_first):
            times = {name: getattr(workload, name) for name in ("first_seen", "last_seen", "last_active")}
            yield {
                **key._asdict(),
                **workload.tally.figures(),
                **{name: None if at is None else self._period.local(round(at)) for name, at in times.items()},
                "gpus": tidy(workload.gpus),
                "peak_memory_bytes": workload.peak_memory_bytes,
            }

    def _fold_smallest(self, keys: list[WorkloadKey], *, keep: int) -> None:
        keys.sort(key=lambda key: _worth_naming(self._named[key]), reverse=True)
        for key in keys[keep:]:
            workload = self._named.pop(key)
            self._on_done(key, workload)
            into = key._replace(workload=OTHER_WORKLOADS)
            # Where each job is an owner of its own, there are as many owners as workloads.
            if into not in self._folded and len(self._folded) >= MAX_WORKLOADS // 11:
                into = into._replace(owner=OTHER_OWNERS)
            if into not in self._folded:
                self._folded[into] = Workload()
            self._folded[into].tally.absorb(workload.tally)


def _worth_naming(workload: Workload) -> float:
    """A workload's rank. Dormant hours count for more, so that one with advice can be looked up."""
    return workload.tally.allocated + 10 * workload.tally.sum("dormant_gpu_hours")


def _largest_first(item: tuple[WorkloadKey, Workload]) -> tuple[float, list[str]]:
    return -round(item[1].tally.allocated, 6), [part or "" for part in item[0]]


def _pick(choose: Callable[[float, float], float], one: float | None, other: float | None) -> float | None:
    return other if one is None else one if other is None else choose(one, other)
