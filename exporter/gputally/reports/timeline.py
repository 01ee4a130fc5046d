"""GPUs over time. A row is the mean over the part of its step that has data."""

import bisect
import datetime
import itertools
import math
from array import array
from collections.abc import Iterable, Iterator, Sequence

from gputally.common.errors import UsageFailure
from gputally.common.values import format_duration
from gputally.query.period import Period, midnight
from gputally.reports.table import Row
from gputally.reports.tally import Figures, all_unmeasured, free_of, ratio, split_allocated, tidy
from gputally.usage.tables import Slice

MAX_ROWS = 1_000_000
DAY = 86400
_QUANTITIES = ("observed", "allocated", "used", "idle", "unmeasured", "free", "dormant")
_BAR_SIZES = (
    *(5, 15, 30, 60, 120, 300, 600, 900, 1800),
    *(hours * 3600 for hours in (1, 2, 3, 6, 12)),
    *(days * DAY for days in (1, 2, 7, 14, 28)),
)


def row_count(period: Period, step: float) -> int:
    count = math.ceil(period.seconds / step)
    if count > MAX_ROWS:
        raise UsageFailure(
            f"A step of {format_duration(step)} makes {count:,} rows, and the limit is {MAX_ROWS:,}",
            "give a larger --step or a shorter period",
        )
    return count


def row_starts(period: Period, step: float) -> Sequence[float]:
    """The start of each row.

    From a midnight, steps of whole days follow the calendar through a change of clocks.
    """
    count = row_count(period, step)
    if step % DAY == 0 and period.start == midnight(period.local(period.start).date(), period.timezone):
        return [part.start for _, part in period.days()][:: int(step // DAY)]
    return array("d", (period.start + index * step for index in range(count)))


class _Site:
    """For each row and quantity, its GPU-seconds and the seconds for which it is known."""

    def __init__(self, rows: int) -> None:
        def zeros() -> "array[float]":
            return array("d", bytes(8 * rows))

        self.covered = zeros()
        self.quantities = [(zeros(), zeros()) for _ in _QUANTITIES]


class Timeline:
    """The timeline's rows, made as they are read, since a year of minutes would not fit in memory."""

    def __init__(self, period: Period, step: float) -> None:
        self._period, self._step = period, step
        self._edges = array("d", [*row_starts(period, step), period.end])
        self._sites: dict[str, _Site] = {}

    def add(self, site: str, slices: Iterable[Slice]) -> None:
        for piece in slices:
            if piece.covered_seconds > 0:
                if site not in self._sites:
                    self._sites[site] = _Site(len(self))
                self._spread(piece, self._sites[site])

    def __len__(self) -> int:
        return len(self._edges) - 1

    def __iter__(self) -> Iterator[Row]:
        for index in range(len(self)):
            start, means = self._edges[index], self._means(index, index + 1)
            observed, used = means["observed"], means["used"]
            measured = None if observed is None else observed - (means["unmeasured"] or 0.0)
            yield {
                "timestamp": datetime.datetime.fromtimestamp(start, datetime.UTC),
                "allocated_gpus": means["allocated"],
                "used_gpus": used,
                "gpu_count": observed,
                "local_time": self._period.local(start),
                "utilization_percent": ratio(None if used is None else 100 * used, measured),
                "unmeasured_gpus": means["unmeasured"],
                "share_with_data": means["share_with_data"],
            }

    def bars(self, most: int = 125) -> list[Row]:
        """The rows, merged along the local clock into about `most` or fewer, for a chart.

        The default is enough for four bars a day through the longest month.
        """
        firsts = list(range(len(self)))
        if len(firsts) > most:
            least = max(self._period.seconds / most * 0.99, self._step)
            size = next((size for size in _BAR_SIZES if size >= least), least)
            origin = self._period.local(self._period.start).replace(hour=0, minute=0, second=0)

            def bar_of(index: int) -> float:
                # Two times in one zone subtract by the wall clock.
                return (self._period.local(self._edges[index]) - origin).total_seconds() // size

            firsts = [next(rows) for _, rows in itertools.groupby(firsts, bar_of)]
        return [
            {"start": self._period.local(self._edges[first]), **self._means(first, after)}
            for first, after in itertools.pairwise([*firsts, len(self)])
        ]

    def _spread(self, piece: Slice, site: _Site) -> None:
        """Add a slice to the rows that it overlaps, in proportion: the archive's have another step."""
        observed, allocated = piece.observed_gpu_seconds, piece.allocated_gpu_seconds
        idle, unmeasured = split_allocated(allocated, piece.used_gpu_seconds, piece.unmeasured_gpu_seconds)
        free = free_of(observed, allocated)
        values = (
            observed,
            allocated,
            piece.used_gpu_seconds,
            idle,
            unmeasured,
            free,
            piece.dormant_gpu_seconds,
        )
        edges, end = self._edges, piece.start + piece.seconds
        first = max(bisect.bisect(edges, piece.start) - 1, 0)
        for index in range(first, min(bisect.bisect_left(edges, end), len(self))):
            share = (min(end, edges[index + 1]) - max(piece.start, edges[index])) / piece.seconds
            site.covered[index] += piece.covered_seconds * share
            for value, (sums, seconds) in zip(values, site.quantities, strict=True):
                if value is not None:
                    sums[index] += value * share
                    seconds[index] += piece.covered_seconds * share

    def _means(self, first: int, after: int) -> Figures:
        means: dict[str, float] = {}
        covered = 0.0
        for site in self._sites.values():
            covered += sum(site.covered[first:after])
            for name, (sums, seconds) in zip(_QUANTITIES, site.quantities, strict=True):
                if known := sum(seconds[first:after]):
                    means[name] = means.get(name, 0.0) + sum(sums[first:after]) / known
        if all_unmeasured(means.get("allocated"), means.get("used"), means.get("unmeasured")):
            means = {name: mean for name, mean in means.items() if name not in ("used", "idle", "dormant")}
        length = (self._edges[after] - self._edges[first]) * max(len(self._sites), 1)
        share = tidy(min(covered / length, 1.0))
        return {name: tidy(means.get(name)) for name in _QUANTITIES} | {"share_with_data": share}
