"""Making figures from different exporters fit the ledger's two equations."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from gputally.query.gauges.cells import Cells, Run
from gputally.query.tables import NEGLIGIBLE_HOURS, TIMES, Group, add, balance_owners, total
from gputally.usage.tables import DayUsage, GpuRow, OwnerRow, TotalRow

ALLOCATED, USED, UNMEASURED = TIMES
# Exporters are scraped at different moments, so they are compared over a few minutes, not cell by cell.
_COMPARED_SECONDS = 300
# With more use than this outside its owners' allocations, the join of use to owners is not trusted.
MAX_STRAY_SHARE = 0.1


class Column:
    """GPUs in each cell, and whether anything is known there."""

    def __init__(self, cells: Cells) -> None:
        self.values, self.known = cells.column(), bytearray(cells.count)

    def take(self, run: Run) -> None:
        run.add_to(self.values)
        self.known[run.cells] = b"\1" * len(run.values)

    def know(self, cells: Sequence[int]) -> None:
        self.known = bytearray(map(max, self.known, cells))


class Columns:
    """One cluster's GPUs of one model."""

    def __init__(self, cells: Cells) -> None:
        self.observed = Column(cells)
        self.times = {column: Column(cells) for column in TIMES}
        self.gpus_seen = 0.0


def settle(usage: DayUsage, groups: dict[Group, Columns], cells: Cells, *, placed: bool) -> None:
    """Fill in the totals and the timeline. `placed` says that each allocation names its node or GPU."""
    owners: dict[Group, list[OwnerRow]] = defaultdict(list)
    for owner in usage.owners:
        owners[owner.cluster, owner.gpu_model].append(owner)
    gpus: dict[Group, list[GpuRow]] = defaultdict(list)
    for gpu in usage.gpus:
        gpus[gpu.cluster, gpu.gpu_model].append(gpu)
        _complete(gpu)
    for group, columns in groups.items():
        usage.warnings += _cautions(usage, group, columns, cells)
        if any(columns.times[ALLOCATED].known):
            _fit(columns, cells, placed)
            _join_use(owners[group], columns, cells, by_device=bool(gpus[group]))
        energies = [gpu.energy_kwh for gpu in gpus[group] if gpu.energy_kwh is not None]
        row = TotalRow(cluster=group[0], gpu_model=group[1], gpus_seen=columns.gpus_seen)
        row.energy_kwh = sum(energies) if energies else None
        usage.totals.append(row)
    _cover_allocation(groups)
    for row, columns in zip(usage.totals, groups.values(), strict=True):
        for name, column in {"observed_gpu_hours": columns.observed, **columns.times}.items():
            if any(column.known):
                setattr(row, name, cells.hours(column.values))
    balance_owners(usage)
    _fill_timeline(usage, list(groups.values()), cells)


def _complete(gpu: GpuRow) -> None:
    add(gpu, UNMEASURED, 0.0)
    gpu.allocated_gpu_hours = max(total([gpu], ALLOCATED), total([gpu], USED) + total([gpu], UNMEASURED))


def _cautions(usage: DayUsage, group: Group, columns: Columns, cells: Cells) -> list[str]:
    where = f" in cluster {group[0]}" if group[0] else ""
    known = columns.times[ALLOCATED].known
    blind = cells.hours([seen > told for seen, told in zip(columns.observed.known, known, strict=True)])
    if not any(known):
        return [
            f"The scheduler's series are missing{where}, so allocation is blank: check that it is scraped."
        ]
    if blind * 3600 > _COMPARED_SECONDS:
        missing = f"On {usage.day} the scheduler's series are missing{where} for {blind:.1f} hours"
        return [f"{missing}: only the GPU time that was used then counts as allocated, to `unknown`."]
    return []


def _fit(columns: Columns, cells: Cells, placed: bool) -> None:
    """Use beyond the whole allocation is allocated too, and what has no reading is not idle."""
    allocated, used, unmeasured = (columns.times[name].values for name in TIMES)
    columns.times[UNMEASURED].know(columns.times[ALLOCATED].known)
    if not placed:  # any allocation may be on the GPUs that have stopped answering
        for cell, observed in enumerate(columns.observed.values):
            unmeasured[cell] += min(allocated[cell], columns.gpus_seen - observed)
    size = max(1, _COMPARED_SECONDS // cells.seconds)
    for first in range(0, cells.count, size):
        block = range(first, min(first + size, cells.count))
        held, worked, blind = (
            sum(values[cell] for cell in block) for values in (allocated, used, unmeasured)
        )
        for cell in block:
            if worked > held:
                allocated[cell] = used[cell]
            if blind > max(0.0, held - worked):
                unmeasured[cell] *= max(0.0, held - worked) / blind


def _join_use(owners: list[OwnerRow], columns: Columns, cells: Cells, *, by_device: bool) -> None:
    """Leave each owner's use within what they held, or blank where it cannot be told."""
    allocated, used, unmeasured = (cells.hours(columns.times[name].values) for name in TIMES)
    stray = [max(0.0, total([row], USED) - total([row], ALLOCATED)) for row in owners]
    named = any(row.used_gpu_hours is not None and row.allocated_gpu_hours for row in owners)
    if not any(columns.times[USED].known):
        for row in owners:
            row.unmeasured_gpu_hours = row.allocated_gpu_hours
        return
    if not by_device and not (named and sum(stray) <= MAX_STRAY_SHARE * used):
        for row in owners:
            row.used_gpu_hours = row.unmeasured_gpu_hours = None
        return
    for row, hours in zip(owners, stray, strict=True):
        add(row, USED, -hours)  # it goes to `unknown` when the owners are balanced
    lacking = sum(stray) - (allocated - total(owners, ALLOCATED))
    if lacking > NEGLIGIBLE_HOURS:
        for cell, worked in enumerate(columns.times[USED].values):
            columns.times[ALLOCATED].values[cell] += worked * lacking / used
    _spread_unmeasured(owners, unmeasured)


def _spread_unmeasured(owners: list[OwnerRow], hours: float) -> None:
    """Unmeasured time that names no owner is taken from their idle time, in proportion."""
    idle = []
    for row in owners:
        unused = max(0.0, total([row], ALLOCATED) - total([row], USED))
        row.unmeasured_gpu_hours = min(unused, total([row], UNMEASURED))
        idle.append(unused - row.unmeasured_gpu_hours)
    left = min(hours - total(owners, UNMEASURED), sum(idle))
    if left > NEGLIGIBLE_HOURS:
        for row, own in zip(owners, idle, strict=True):
            add(row, UNMEASURED, left * own / sum(idle))


def _cover_allocation(groups: dict[Group, Columns]) -> None:
    """A GPU that a scheduler reports as held exists, so free time is never negative."""
    counted = {cluster for (cluster, _), columns in groups.items() if any(columns.observed.known)}
    for (cluster, _), columns in groups.items():
        if cluster in counted:
            observed, allocated = columns.observed, columns.times[ALLOCATED]
            if not any(observed.known):
                observed.know(allocated.known)
            for cell, held in enumerate(allocated.values):
                observed.values[cell] = max(observed.values[cell], held)
            columns.gpus_seen = max(columns.gpus_seen, *observed.values)


def _fill_timeline(usage: DayUsage, groups: list[Columns], cells: Cells) -> None:
    if not groups:
        return
    kinds = {"observed_gpu_hours": [group.observed for group in groups]}
    kinds |= {name: [group.times[name] for group in groups] for name in TIMES}
    covered = _anywhere(column for columns in kinds.values() for column in columns)
    for piece, seconds in zip(usage.timeline, cells.by_slice(covered), strict=True):
        piece.covered_seconds = seconds
    for name, columns in kinds.items():
        amounts = cells.by_slice(list(map(sum, zip(*(column.values for column in columns), strict=True))))
        for piece, amount, known in zip(
            usage.timeline, amounts, cells.by_slice(_anywhere(columns)), strict=True
        ):
            if known:
                setattr(piece, name.replace("hours", "seconds"), amount)


def _anywhere(columns: Iterable[Column]) -> list[bool]:
    return list(map(any, zip(*(column.known for column in columns), strict=True)))
