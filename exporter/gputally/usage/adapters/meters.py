"""What device exporters say of a card beside its use: power and memory."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from gputally.query.replies import Labels
from gputally.usage.adapters.devices import MAX_MEMORY_BYTES, Cells, Identify, Key, by_card
from gputally.usage.feed import Feed, Field, Function, Where
from gputally.usage.grid import Array, Grid, Mask, grouped
from gputally.usage.model import MAX_WATTS, Card, Holder, Holding, largest
from gputally.usage.tracks import LAST_AT, MARGIN, PEAK

_NONE: Field = {}


def read_peak_memory(
    feed: Feed,
    holdings: Iterable[Holding],
    field: Field,
    by: Sequence[str],
    holder_of: Callable[[Labels], Holder],
) -> None:
    """The most that each named holder had in use on one GPU."""
    peaks: dict[Holder, float] = {}
    for name in feed.present(field):
        for labels, reading in feed.summary("max", [name], by):
            if 0 <= (size := reading / field[name]) < MAX_MEMORY_BYTES:
                peaks[holder_of(labels)] = max(size, peaks.get(holder_of(labels), 0))
    for holding in holdings:
        if holding.holder.workload:
            holding.peak_memory_bytes = peaks.get(holding.holder)


def read_card_memory(
    feed: Feed, cards: Iterable[Card], capacity: Field, free: Field = _NONE, used: Field = _NONE
) -> None:
    """From one host for each GPU model. With no `capacity`, it is the most free plus the least used."""
    whole = (card for card in cards if card.parts == 1 and card.targets)
    alone = [
        own[0]
        for own in grouped(whole, lambda card: card.place[:2]).values()
        if len({card.place for card in own}) == 1
    ]
    for card in {card.place.gpu_model: card for card in reversed(alone)}.values():
        where = {"instance": frozenset(target.instance for target in card.targets)}

        def most(function: Function, field: Field, where: Where = where) -> float | None:
            sizes = [
                size / field[name]
                for name in feed.present(field)
                for _, size in feed.summary(function, [name], ["instance"], where)
            ]
            return largest(size for size in sizes if 0 <= size < MAX_MEMORY_BYTES)

        card.memory_bytes = most("max", capacity)
        if not card.memory_bytes and (unused := most("max", free)):
            card.memory_bytes = unused + (most("min", used) or 0)


def read_watts(
    feed: Feed, cards: Mapping[Key, Card], identify: Identify, energy: Field, power: Field
) -> None:
    """From the energy counter, which reads the same under every holder's labels, else from the gauge."""
    grid = feed.grid
    for key, tracks in by_card(feed.gauge(energy), identify).items():
        if key in cards:
            cards[key].watts = _watts_counted(grid, Cells.of(tracks))

    def gaps(card: Card) -> Mask:
        return (card.observed > 0) & (True if card.watts is None else np.isnan(card.watts))

    if lacking := {key: card for key, card in cards.items() if gaps(card).any()}:
        instances = frozenset(target.instance for card in lacking.values() for target in card.targets)
        for key, tracks in by_card(feed.gauge(power, {"instance": instances}), identify).items():
            if card := lacking.get(key):
                read = Cells.of(tracks).mean(grid, MAX_WATTS)
                card.watts = read if card.watts is None else np.where(gaps(card), read, card.watts)


def _watts_counted(grid: Grid, cells: Cells) -> Array | None:
    times, joules = np.full((2, grid.size), np.nan)
    np.fmax.at(times, cells.at, cells.values[LAST_AT])
    np.fmax.at(joules, cells.at, np.where(cells.within(1e300), cells.values[PEAK], np.nan))
    read = ~np.isnan(joules)
    times, kept = np.unique(times[read], return_index=True)
    watts = np.diff(joules[read][kept]) / np.diff(times)
    possible = (watts >= 0) & (watts <= MAX_WATTS) & (np.diff(times) <= MARGIN)
    if not possible.any():
        return None
    # A minute that holds a reset, or follows a gap, takes the rate of the next.
    after = np.searchsorted(times[1:][possible], grid.edges[:-1] - grid.start)
    return np.where(read, watts[possible][np.minimum(after, possible.sum() - 1)], np.nan)
