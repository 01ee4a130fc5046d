"""The one piece of arithmetic from the merged model to a day's tables. It knows no exporter."""

import re
from collections.abc import Iterator, Mapping, Sequence

import msgspec
import numpy as np

from gputally.common.known import known_sum
from gputally.usage.grid import HOUR, Array, Grid, added, grouped, positive
from gputally.usage.model import ALLOCATED, UNMEASURED, USED, Card, Fleet, Holding, Serving, largest, observed
from gputally.usage.tables import (
    DayUsage,
    FleetHours,
    GpuRow,
    ModelRow,
    OwnerRow,
    Slice,
    TotalRow,
    WorkloadRow,
    summed_columns,
)

NEGLIGIBLE_HOURS = 1e-7  # what floats leave over
_NEGLIGIBLE_SECONDS = 1e-3
_NEGLIGIBLE_GPUS = 0.05  # less than any part of a card that is handed out
_COUNTERS_BLUR_MINUTES = 11  # our counters are read each five minutes, and a new one shows 0 once


def account(fleet: Fleet, usage: DayUsage) -> None:
    """Fill in the tables, and the slices of the timeline that `usage` already has."""
    grid, cards = fleet.grid, [card for card in fleet.cards if card.observed.any()]
    totals = {
        key: _total_row(grid, own) for key, own in grouped(cards, lambda card: card.place.fleet).items()
    }
    usage.totals = list(totals.values())
    usage.gpus = [_gpu_row(grid, card) for card in cards if card.listed]
    usage.unlisted_gpus = [_gpu_row(grid, card) for card in cards if not card.listed]
    told = {key for key, row in totals.items() if row.allocated_gpu_hours is not None}
    holdings = (holding for holding in fleet.holdings if holding.place.fleet in told)
    for own in grouped(holdings, lambda holding: (holding.holder, holding.place.cluster)).values():
        usage.workloads += _workload_rows(grid, own, totals)
    owners = grouped(usage.workloads, lambda row: (row.fleet, row.owner_kind, row.owner))
    usage.owners = [_owner_row(workloads) for workloads in owners.values()]
    by_model = grouped(usage.owners, lambda row: row.fleet)
    for key in told:
        for column in "dormant_gpu_hours", "unused_gpu_hours":
            hours = [getattr(row, column) for row in by_model[key]] if key in by_model else [0.0]
            setattr(totals[key], column, known_sum(hours))
    usage.models = _model_rows(grid, fleet.serving)
    _fill_timeline(grid, cards, usage.timeline)


def add_queue(usage: DayUsage, queued: Mapping[tuple[str, str], float]) -> None:
    """Add the hours that pods waited to the totals. Pods name a model with dashes for spaces."""
    rows = {(row.cluster, _letters(row.gpu_model)): row for row in usage.totals}
    for (cluster, gpu_model), hours in queued.items():
        for row in usage.totals:
            if row.cluster == cluster and row.queued_gpu_hours is None:
                row.queued_gpu_hours = 0.0
        if hours > NEGLIGIBLE_HOURS:
            if (key := (cluster, _letters(gpu_model))) not in rows:
                rows[key] = TotalRow(cluster=cluster, gpu_model=gpu_model)
                usage.totals.append(rows[key])
            rows[key].queued_gpu_hours = hours + (rows[key].queued_gpu_hours or 0.0)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def _total_row(grid: Grid, cards: Sequence[Card]) -> TotalRow:
    row = TotalRow(cluster=cards[0].place.cluster, gpu_model=cards[0].place.gpu_model)
    _fill_hours(row, grid, cards)
    # A card that moved is one, and a scheduler's count of a node stands for that many.
    counts = (card.observed.max() for card in cards if card.counted and not card.is_one_gpu)
    known = {card.identity.key for card in cards if card.is_one_gpu}
    row.gpus_seen = len(known) + round(float(sum(counts)), 9)
    row.memory_bytes = largest(card.memory_bytes for card in cards)
    if row.allocated_gpu_hours is not None:
        seen = observed(grid, cards)
        allocated = sum((card.times[ALLOCATED] for card in cards), grid.zeros())
        row.peak_allocated_gpus = _most(allocated)
        if row.observed_gpu_hours is not None:
            row.full_hours = grid.hours((seen > 0) & (seen - allocated < _NEGLIGIBLE_GPUS))
    return row


def _most(gpus: Array) -> float:
    """The peak, rounded: our counters move once a second, so a minute's rate can miss a whole number."""
    most = float(gpus.max())
    return float(round(most)) if abs(most - round(most)) < 0.02 * most else round(most, 3)


def _gpu_row(grid: Grid, card: Card) -> GpuRow:
    (cluster, host, gpu_model), gpu, uuid = card.identity
    row = GpuRow(cluster=cluster, gpu_model=gpu_model, host=host, gpu=gpu, uuid=uuid)
    _fill_hours(row, grid, [card])
    return row


def _fill_hours(row: FleetHours, grid: Grid, cards: Sequence[Card]) -> None:
    seconds = sum((card.times @ grid.seconds for card in cards), np.zeros(3))
    allocated, used, unmeasured = (positive(seconds) / HOUR).tolist()
    if any(card.counted for card in cards):
        row.observed_gpu_hours = sum(grid.hours(card.observed) for card in cards)
    if any(card.holders_known.any() for card in cards):
        row.allocated_gpu_hours, row.unmeasured_gpu_hours = allocated, unmeasured
    if any(card.readable.any() for card in cards):
        row.used_gpu_hours = used
    row.energy_kwh = known_sum(_kwh(grid, card.observed, card.watts) for card in cards)


def _kwh(grid: Grid, gpus: Array, watts: Array | None, first: int = 0) -> float | None:
    if watts is None or (unknown := np.isnan(drawn := gpus * watts[first : first + len(gpus)])).all():
        return None
    return grid.hours(np.where(unknown, 0, drawn), first) / 1000


def _workload_rows(
    grid: Grid, holdings: Sequence[Holding], totals: Mapping[tuple[str, str], TotalRow]
) -> Iterator[WorkloadRow]:
    """One workload's row for each host and GPU model."""
    _, held = added([(one.first, one.times[ALLOCATED]) for one in holdings])
    gpus, (kind, owner, name) = _most(held), holdings[0].holder
    for (cluster, host, gpu_model), own in grouped(holdings, lambda holding: holding.place).items():
        since, times = added([(one.first, one.times) for one in own])
        allocated, used, unmeasured = (times @ grid.seconds[since : since + times.shape[1]] / HOUR).tolist()
        if allocated <= NEGLIGIBLE_HOURS:
            continue
        row = WorkloadRow(
            cluster=cluster, gpu_model=gpu_model, owner_kind=kind, owner=owner, workload=name, host=host
        )
        row.allocated_gpu_hours, row.unmeasured_gpu_hours, row.gpus = allocated, unmeasured, gpus
        if totals[cluster, gpu_model].used_gpu_hours is not None and any(one.use_known for one in own):
            row.used_gpu_hours = used
        row.energy_kwh = known_sum(_kwh(grid, one.times[ALLOCATED], one.gpu_watts, one.first) for one in own)
        row.peak_memory_bytes = largest(one.peak_memory_bytes for one in own)
        blur = grid.per_minute * (_COUNTERS_BLUR_MINUTES if own[0].last_work is not None else 1)
        row.first_seen, row.last_seen = _life(grid, since, times[ALLOCATED], blur)
        if (tied := [one for one in own if one.activity]) and row.used_gpu_hours is not None:
            dormant, unused = _dormant_hours(grid, tied, holdings)
            row.dormant_gpu_hours = min(dormant, max(0.0, allocated - used - unmeasured))
            row.unused_gpu_hours = min(unused, row.dormant_gpu_hours)
            row.last_active = largest(one.activity.last_active for one in tied if one.activity)
        yield row


def dormant_gpus(holding: Holding) -> Array:
    allocated, used, unmeasured = holding.times
    return positive(allocated - used - unmeasured) * (holding.activity.dormant if holding.activity else 0)


def _dormant_hours(
    grid: Grid, holdings: Sequence[Holding], of_workload: Sequence[Holding]
) -> tuple[float, float]:
    """The dormant hours, and those of them in which the workload was not dormant on another GPU."""
    dormant = [
        (one.first, dormant_gpus(one)) for one in holdings if one.activity and one.activity.dormant.any()
    ]
    if not dormant:
        return 0.0, 0.0
    awake = grid.zeros()
    for one in of_workload:
        awake[one.span] += one.times[ALLOCATED] * (1 - one.activity.dormant if one.activity else 1)
    first, gpus = added(dormant)
    unused = gpus * (awake[first : first + len(gpus)] > _NEGLIGIBLE_GPUS)
    return grid.hours(gpus, first), grid.hours(unused, first)


def _life(grid: Grid, first: int, held: Array, blur: int) -> tuple[float, float]:
    """When it came and left. Each is spread over up to `blur` cells, whose amounts tell when."""
    cells, ends = np.flatnonzero(held > 0), []
    for cell, inward in (cells[0], 1), (cells[-1], -1):
        ramp = held[cell::inward][: blur + 1]
        absent = (1 - ramp / ramp.max())[: ramp.argmax()].sum()
        ends.append(float(round(grid.edges[first + cell + (inward < 0)] + inward * grid.cell * absent)))
    return ends[0], max(ends)


def _owner_row(workloads: Sequence[WorkloadRow]) -> OwnerRow:
    first = workloads[0]
    row = OwnerRow(
        cluster=first.cluster, gpu_model=first.gpu_model, owner_kind=first.owner_kind, owner=first.owner
    )
    for column in summed_columns(OwnerRow):
        setattr(row, column, known_sum(getattr(workload, column) for workload in workloads))
    return row


def _model_rows(grid: Grid, serving: Sequence[Serving]) -> list[ModelRow]:
    rows = []
    for own in grouped(serving, lambda one: msgspec.structs.astuple(one.row)).values():
        amounts = {
            column: sum(grid.hours(one.rate) for one in parts)
            for column, parts in grouped(own, lambda one: one.column).items()
        }
        if any(amounts.values()):
            rows.append(msgspec.structs.replace(own[0].row, **amounts))
    return rows


def edges_of(timeline: Sequence[Slice]) -> list[float]:
    return [timeline[0].start, *(piece.start + piece.seconds for piece in timeline)]


def _fill_timeline(grid: Grid, cards: Sequence[Card], timeline: Sequence[Slice]) -> None:
    covered, seen, times = grid.zeros(), grid.zeros(), grid.zeros(3)
    counted, read, told = (grid.everywhere(False) for _ in range(3))
    for card in cards:
        covered = np.maximum(covered, card.observed if card.is_one_gpu else card.observed > 0)
        seen += card.observed * card.counted
        times += card.times
        counted |= (card.observed > 0) & card.counted
        read |= card.readable > 0
        told |= card.holders_known
    edges = edges_of(timeline)
    for piece, seconds in zip(timeline, grid.seconds_between(edges, covered).tolist(), strict=True):
        piece.covered_seconds = (
            min(piece.seconds, round(seconds, 6)) if seconds > _NEGLIGIBLE_SECONDS else 0.0
        )
    for column, gpus, known in (
        ("observed_gpu_seconds", seen, counted),
        ("allocated_gpu_seconds", times[ALLOCATED], told),
        ("used_gpu_seconds", times[USED], read),
        ("unmeasured_gpu_seconds", times[UNMEASURED], told),
    ):
        amounts, knowns = (grid.seconds_between(edges, values).tolist() for values in (gpus, known))
        for piece, amount, seconds in zip(timeline, amounts, knowns, strict=True):
            if piece.covered_seconds and seconds > _NEGLIGIBLE_SECONDS:
                setattr(piece, column, max(0.0, amount))
