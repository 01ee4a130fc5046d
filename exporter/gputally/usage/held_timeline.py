"""The parts of the timeline that come from holdings and not from cards."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec

from gputally.usage.account import dormant_gpus, edges_of
from gputally.usage.grid import Array, Grid
from gputally.usage.model import ALLOCATED, ROW_OF, UNMEASURED, Fleet, Holding
from gputally.usage.tables import DayUsage, Slice, WorkloadRow

Follow = Callable[[WorkloadRow], bool]


def fill_dormant(fleet: Fleet, usage: DayUsage) -> None:
    _fill_dormant(fleet.grid, list(_rows_holdings(fleet, usage.workloads)), usage.timeline)


def timeline_of(fleet: Fleet, usage: DayUsage, follow: Follow) -> list[Slice]:
    """The day's timeline for some of its workloads alone. They observe nothing."""
    held, times = list(_rows_holdings(fleet, filter(follow, usage.workloads))), fleet.grid.zeros(3)
    for row, holding in held:
        if row.used_gpu_hours is None:
            times[(ALLOCATED, UNMEASURED), holding.span] += holding.times[ALLOCATED]
        else:
            times[:, holding.span] += holding.times
    timeline = [
        msgspec.structs.replace(piece, observed_gpu_seconds=None, dormant_gpu_seconds=None)
        for piece in usage.timeline
    ]
    for state, part in ROW_OF.items():
        for piece, seconds in _in_slices(fleet.grid, times[part], timeline):
            if getattr(piece, f"{state}_gpu_seconds") is not None:
                setattr(piece, f"{state}_gpu_seconds", seconds)
    _fill_dormant(fleet.grid, held, timeline)
    return timeline


def _rows_holdings(fleet: Fleet, rows: Iterable[WorkloadRow]) -> Iterator[tuple[WorkloadRow, Holding]]:
    by_key = {
        (row.owner_kind, row.owner, row.workload, row.cluster, row.host, row.gpu_model): row for row in rows
    }
    for holding in fleet.holdings:
        if row := by_key.get((*holding.holder, *holding.place)):
            yield row, holding


def _fill_dormant(grid: Grid, held: Sequence[tuple[WorkloadRow, Holding]], timeline: Sequence[Slice]) -> None:
    if held and all(row.dormant_gpu_hours is None for row, _ in held):
        return
    gpus = grid.zeros()
    for row, holding in held:
        if row.dormant_gpu_hours:
            gpus[holding.span] += dormant_gpus(holding)
    for piece, seconds in _in_slices(grid, gpus, timeline):
        if piece.allocated_gpu_seconds is not None and piece.used_gpu_seconds is not None:
            piece.dormant_gpu_seconds = seconds


def _in_slices(grid: Grid, gpus: Array, timeline: Sequence[Slice]) -> Iterator[tuple[Slice, float]]:
    return zip(timeline, grid.seconds_between(edges_of(timeline), gpus).clip(0).tolist(), strict=True)
