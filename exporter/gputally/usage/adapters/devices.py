"""What the exporters with a series for each GPU and holder have in common.

A series' share of its GPU's samples in a minute is its share of that minute. So copies cancel, pods that
share a card add up to one, and no staleness markers are needed.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gputally.query.replies import Labels
from gputally.usage.adapters.labels import target_of
from gputally.usage.grid import Array, Grid, Mask, grouped, positive, ratio
from gputally.usage.model import (
    UNKNOWN,
    Card,
    HolderKey,
    Holding,
    Identity,
    Node,
    Readings,
    all_used,
    holdings_of,
)
from gputally.usage.tracks import FIRST_AT, LAST_AT, LOW, MEAN, PEAK, WEIGHT, Indexes, Track

# With no holder named, a GPU is held from this much work or memory. A desktop or a driver takes less.
WORKING_RATIO = 0.015
REAL_MEMORY_BYTES = 1 << 30
MAX_MEMORY_BYTES = 1e13  # drivers mark a missing reading with a huge number
_MAX_POD_RATIO = 1000.0  # a pod's reading adds up its processes, so it can pass 1

Identify = Callable[[Labels], Identity]
HolderOf = Callable[[Labels], HolderKey]
Tracer = Callable[[Labels], Readings]
Key = tuple[str, ...]


class Cells(NamedTuple):
    """The cells of several tracks in one row, without those that have no sample."""

    track: Indexes
    at: Indexes
    values: Array

    @classmethod
    def of(cls, tracks: Sequence[Track]) -> "Cells":
        values = np.concatenate([track.cells for track in tracks] or [np.zeros((6, 0))], axis=1)
        lengths = np.array([track.cells.shape[1] for track in tracks], np.int64)
        shifts = np.array([track.first for track in tracks], np.int64) - (np.cumsum(lengths) - lengths)
        track = np.repeat(np.arange(len(tracks)), lengths)
        kept = np.flatnonzero(values[WEIGHT])
        return cls(track[kept], kept + shifts[track[kept]], values[:, kept])

    def within(self, limit: float) -> Mask:
        """Where every sample is a possible reading. NaN is none."""
        return np.asarray((self.values[LOW] >= 0) & (self.values[PEAK] <= limit))

    def total(self, grid: Grid, amounts: Array | Mask) -> Array:
        return np.bincount(self.at, amounts, grid.size).astype(float)

    def mean(self, grid: Grid, limit: float) -> Array:
        """The mean of the possible readings in each cell, or NaN where there is none."""
        weights = self.values[WEIGHT] * self.within(limit)
        amounts = weights * np.where(weights > 0, self.values[MEAN], 0)
        return ratio(self.total(grid, amounts), self.total(grid, weights), np.nan)


def sampled(grid: Grid, tracks: Iterable[Track]) -> Mask:
    seen = grid.everywhere(False)
    for track in tracks:
        seen[track.span] |= track.cells[WEIGHT] > 0
    return seen


def by_card(tracks: Iterable[Track], identify: Identify) -> dict[Key, list[Track]]:
    """Group tracks by card. A card that moved is one on each of its hosts."""
    cards: dict[Key, list[Track]] = {}
    for identity, own in grouped(tracks, lambda track: identify(track.labels)).items():
        cards.setdefault(key_on_host(identity), []).extend(own)
    return cards


def key_on_host(identity: Identity) -> Key:
    return identity.place.cluster, identity.place.host, *identity.key


def new_card(grid: Grid, identity: Identity, tracks: Sequence[Track]) -> Card:
    """A card that is observed wherever these have a sample, and so far free."""
    card = Card.unseen(grid, identity)
    card.holders_known = sampled(grid, tracks)
    card.observed[card.holders_known] = 1
    card.targets = {target_of(track.labels) for track in tracks}
    return card


def hold(card: Card, holders: Mapping[HolderKey, Array]) -> list[Holding]:
    """Book these times on the card."""
    holdings = holdings_of(holders.items(), card.place, card)
    for holding in holdings:
        card.times[:, holding.span] += holding.times
    return holdings


def nodes_of(cards: Iterable[tuple[Card, list[Holding]]], *, source: str, vendor: str = "") -> list[Node]:
    nodes: dict[tuple[str, str], Node] = {}
    for card, holdings in cards:
        cluster, host, _ = card.place
        node = nodes.setdefault((cluster, host), Node(source, cluster, host, vendor))
        node.cards.append(card)
        node.holdings += holdings
    return list(nodes.values())


def holds_memory(grid: Grid, memory: Sequence[Track]) -> Mask:
    cells = Cells.of(memory)
    return cells.total(grid, (cells.values[LOW] > REAL_MEMORY_BYTES) & cells.within(MAX_MEMORY_BYTES)) > 0


def working_share(cells: Cells) -> Array:
    """The part of each cell in which the GPU worked: mean over peak, for a load that starts or stops."""
    values = np.where(cells.within(1), cells.values, 0)
    partly = np.where(values[PEAK] > WORKING_RATIO, ratio(values[MEAN], values[PEAK]), 0)
    return np.where(values[LOW] > WORKING_RATIO, 1, partly)


def share_out(
    card: Card,
    grid: Grid,
    tracks: Sequence[Track],
    holder_of: HolderOf,
    size: Array | Mask,
    *,
    memory: Sequence[Track] = (),
    measured: bool = True,
    tracer: Tracer | None = None,
) -> list[Holding]:
    """Give a card, or a part of it of this `size` in each cell, to the holders that its series name.

    The tracks are its use from 0 to 1, unless it is not `measured`. `memory` is of series that name nobody.
    """
    if not tracks or not size.any():
        return []
    numbers = {UNKNOWN: 0}
    rows = np.array([numbers.setdefault(holder_of(track.labels), len(numbers)) for track in tracks])
    cells = Cells.of(tracks)
    row, weight = rows[cells.track], cells.values[WEIGHT]
    read = cells.within(1) & measured

    def by_holder(amounts: Array) -> Array:
        flat = np.bincount(row * grid.size + cells.at, amounts, len(numbers) * grid.size)
        return flat.reshape(len(numbers), grid.size).astype(float, copy=False)

    share = weight / cells.total(grid, weight)[cells.at]
    busy = np.maximum(working_share(cells) * measured, holds_memory(grid, memory)[cells.at])
    held = share * np.where(row > 0, 1, busy)
    used = np.minimum(held, share * np.where(read, cells.values[MEAN], 0))
    times = np.stack([by_holder(amounts) for amounts in (held, used, held * ~read)], axis=1)
    readable = cells.total(grid, share * read)
    if (beside := _own_series_beside_holders(grid, cells, row > 0)).any():
        own = Cells(cells.track[row == 0], cells.at[row == 0], cells.values[:, row == 0])
        use = own.mean(grid, 1) if measured else np.full(grid.size, np.nan)
        told = weight * cells.within(_MAX_POD_RATIO)
        readings = ratio(by_holder(told * np.where(told > 0, cells.values[MEAN], 0)), by_holder(told), np.nan)
        slots = np.bincount(
            [n for n, _ in {(n, t.labels.get("vgpu")) for n, t in zip(rows, tracks, strict=True)}]
        )
        times[:, :, beside] = _by_own_readings(use, by_holder(weight), readings, slots)[:, :, beside]
        readable[beside] = ~np.isnan(use[beside])
    card.readable += readable * size
    holdings = hold(card, dict(zip(numbers, times * size, strict=True)))
    if tracer and measured:
        earliest = dict(reversed([*zip(rows.tolist(), tracks, strict=True)]))
        for holding in holdings:
            holding.readings = tracer(earliest[numbers[holding.holder]].labels)
    return holdings


def _own_series_beside_holders(grid: Grid, cells: Cells, named: Mask) -> Mask:
    """The cells in which a series with no holder was scraped together with a holder's.

    Only equal timestamps tell this from a holder that came or went within the minute.
    """
    beside = grid.everywhere(False)
    for stamps in cells.values[FIRST_AT], cells.values[LAST_AT]:
        of_named = np.full(grid.size, np.nan)
        of_named[cells.at[named]] = stamps[named]
        beside[cells.at[~named & (of_named[cells.at] == stamps)]] = True
    return beside


def _by_own_readings(use: Array, samples: Array, readings: Array, slots: Indexes) -> Array:
    """Row 0, the card's own series, gives its use. Pods split it by readings, and the rest by slots."""
    pods, readings = samples[1:], readings[1:]
    present = np.minimum(ratio((pods / slots[1:, None]).sum(0), samples[0]), 1)
    unread, use = np.isnan(use), np.nan_to_num(use)
    # Pods with no reading of their own did what the others do not account for.
    silent = (pods > 0) & np.isnan(readings)
    readings = np.nan_to_num(readings)
    weights = readings + silent * ratio(positive(use - readings.sum(0)), silent.sum(0))
    by_slots = ratio(pods, pods.sum(0))
    used = np.minimum(use, present) * np.where(weights.sum(0) > 0, ratio(weights, weights.sum(0)), by_slots)
    rest = positive(present - use) * by_slots
    stray = positive(use - present)
    of_pods = np.stack((used + rest, used, rest * unread), axis=1)
    return np.concatenate((all_used(stray)[None], of_pods))
