"""The one piece of arithmetic from the merged model to a day's tables. It knows no exporter."""

from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

import msgspec
import numpy as np

from gputally.usage.grid import HOUR, Array, Grid, grouped
from gputally.usage.model import ALLOCATED, UNMEASURED, USED, Card, Fleet, Holding, Serving
from gputally.usage.tables import (
    DayUsage,
    FleetHours,
    GpuRow,
    Hours,
    ModelRow,
    OwnerRow,
    Slice,
    TotalRow,
    WorkloadRow,
    summed_columns,
)

NEGLIGIBLE_HOURS = 1e-7  # what floats leave over
_NEGLIGIBLE_SECONDS = 1e-3

Row = TypeVar("Row", bound=Hours)


def account(fleet: Fleet, usage: DayUsage) -> None:
    """Fill in the tables, and the slices of the timeline that `usage` already has."""
    grid, cards = fleet.grid, [card for card in fleet.cards if card.observed.any()]
    for (cluster, gpu_model), own in grouped(
        cards, lambda card: (card.place.cluster, card.place.gpu_model)
    ).items():
        row = TotalRow(cluster=cluster, gpu_model=gpu_model, gpus_seen=_gpus_seen(own))
        usage.totals.append(_with_hours(row, grid, own))
    usage.gpus = [_with_hours(_gpu_row(card), grid, [card]) for card in cards if card.listed]
    totals = {(row.cluster, row.gpu_model): row for row in usage.totals}
    for (_, place), held in grouped(fleet.holdings, lambda holding: (holding.holder, holding.place)).items():
        whole = totals.get((place.cluster, place.gpu_model))
        if whole and whole.allocated_gpu_hours is not None:
            usage.workloads += _workload_rows(grid, held, measured=whole.used_gpu_hours is not None)
    usage.owners = [_owner_row(own) for own in grouped(usage.workloads, _owner_key).values()]
    usage.models = _model_rows(grid, fleet.serving)
    _fill_timeline(grid, cards, usage.timeline)


def _gpus_seen(cards: Sequence[Card]) -> float:
    """A card that moved is one, and so is a scheduler's count of what its exporter shows at other times."""
    named = {card.identity.key for card in cards if card.is_one_gpu}
    counts = (card.observed.max() for card in cards if card.counted and not card.is_one_gpu)
    return len(named) + round(float(sum(counts)), 9)


def _gpu_row(card: Card) -> GpuRow:
    (cluster, host, gpu_model), index, uuid = card.identity
    return GpuRow(cluster=cluster, gpu_model=gpu_model, host=host, gpu=index, uuid=uuid)


FleetRow = TypeVar("FleetRow", bound=FleetHours)


def _with_hours(row: FleetRow, grid: Grid, cards: Sequence[Card]) -> FleetRow:
    allocated, used, unmeasured = (
        max(0.0, sum(grid.hours(card.times[part]) for card in cards)) for part in range(3)
    )
    if any(card.counted for card in cards):
        row.observed_gpu_hours = sum(grid.hours(card.observed) for card in cards)
    if any(card.holders_known.any() for card in cards):
        row.allocated_gpu_hours, row.unmeasured_gpu_hours = allocated, unmeasured
    if any(card.readable.any() for card in cards):
        row.used_gpu_hours = used
    row.energy_kwh = _known_sum(_kwh(grid, card.observed, card.watts) for card in cards)
    return row


def _kwh(grid: Grid, gpus: Array, watts: Array | None, first: int = 0) -> float | None:
    if watts is None or np.isnan(drawn := gpus * watts[first : first + len(gpus)]).all():
        return None
    return grid.hours(np.where(np.isnan(drawn), 0, drawn), first) / 1000


def _known_sum(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def _workload_rows(grid: Grid, holdings: Sequence[Holding], *, measured: bool) -> list[WorkloadRow]:
    """One row, unless it held nothing."""
    seconds = sum((one.times @ grid.seconds[one.span] for one in holdings), np.zeros(3))
    allocated, used, unmeasured = (seconds / HOUR).tolist()
    if allocated <= NEGLIGIBLE_HOURS:
        return []
    (kind, owner, workload), (cluster, host, gpu_model) = holdings[0].holder, holdings[0].place
    row = WorkloadRow(
        cluster=cluster, gpu_model=gpu_model, owner_kind=kind, owner=owner, workload=workload, host=host
    )
    row.allocated_gpu_hours, row.unmeasured_gpu_hours = allocated, unmeasured
    if measured and any(holding.use_known for holding in holdings):
        row.used_gpu_hours = used
    row.energy_kwh = _known_sum(
        _kwh(
            grid,
            one.times[ALLOCATED],
            one.card.watts if one.card and one.watts is None else one.watts,
            one.first,
        )
        for one in holdings
    )
    return [row]


def _owner_key(row: WorkloadRow) -> Hashable:
    return row.cluster, row.gpu_model, row.owner_kind, row.owner


def _owner_row(workloads: Sequence[WorkloadRow]) -> OwnerRow:
    first = workloads[0]
    row = OwnerRow(
        cluster=first.cluster, gpu_model=first.gpu_model, owner_kind=first.owner_kind, owner=first.owner
    )
    for column in summed_columns(OwnerRow):
        setattr(row, column, _known_sum(getattr(workload, column) for workload in workloads))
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


def _fill_timeline(grid: Grid, cards: Sequence[Card], timeline: Sequence[Slice]) -> None:
    covered, observed, times = grid.zeros(), grid.zeros(), grid.zeros(3)
    counted, read, told = (grid.everywhere(False) for _ in range(3))
    for card in cards:
        covered = np.maximum(covered, card.observed if card.is_one_gpu else card.observed > 0)
        observed += card.observed * card.counted
        times += card.times
        counted |= (card.observed > 0) & card.counted
        read |= card.readable > 0
        told |= card.holders_known
    edges = [timeline[0].start, *(piece.start + piece.seconds for piece in timeline)]
    for piece, seconds in zip(timeline, grid.seconds_between(edges, covered).tolist(), strict=True):
        piece.covered_seconds = (
            min(piece.seconds, round(seconds, 6)) if seconds > _NEGLIGIBLE_SECONDS else 0.0
        )
    for column, gpus, known in (
        ("observed_gpu_seconds", observed, counted),
        ("allocated_gpu_seconds", times[ALLOCATED], told),
        ("used_gpu_seconds", times[USED], read),
        ("unmeasured_gpu_seconds", times[UNMEASURED], told),
    ):
        amounts, knowns = (grid.seconds_between(edges, values).tolist() for values in (gpus, known))
        for piece, amount, seconds in zip(timeline, amounts, knowns, strict=True):
            if piece.covered_seconds and seconds > _NEGLIGIBLE_SECONDS:
                setattr(piece, column, max(0.0, amount))
