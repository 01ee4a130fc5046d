"""What device exporters say of a card beside its use: power and memory."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from gputally.common.values import plain_uuid
from gputally.query.replies import Labels
from gputally.usage.adapters.devices import MAX_MEMORY_BYTES, Cells, Identify, Key, by_card, key_on_host
from gputally.usage.feed import Feed, Field, Function
from gputally.usage.grid import HOUR, MINUTE, Array, Mask, grouped
from gputally.usage.model import MAX_WATTS, Card, HolderKey, Holding, largest
from gputally.usage.tracks import LONGEST_INTERVAL

_NONE: Field = {}
_UUID_LABELS: Sequence[str] = ("uuid", "UUID", "gpu_uuid", "serial_number")


def read_peak_memory(
    feed: Feed,
    holdings: Iterable[Holding],
    field: Field,
    by: Sequence[str],
    holder_of: Callable[[Labels], HolderKey],
) -> None:
    """The most that each named holder had in use on one GPU."""
    peaks: dict[HolderKey, float] = {}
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
    """Read the memory of one card of each GPU model.

    With no `capacity`, it is the most free plus the least used.
    """
    whole = [card for card in cards if card.parts == 1 and card.targets]
    hosts = grouped(whole, lambda card: card.place[:2]).values()
    # A host's series may all be taken where it has one model. Elsewhere the card's must be told apart.
    chosen = {card.place.gpu_model: (card, _UUID_LABELS) for card in whole if card.identity.unique}
    chosen |= {own[0].place.gpu_model: (own[0], ()) for own in hosts if len({one.place for one in own}) == 1}
    for card, by in chosen.values():
        most = partial(_most_memory, feed, card, by)
        card.memory_bytes = most("max", capacity)
        if not card.memory_bytes and (unused := most("max", free)):
            card.memory_bytes = unused + (most("min", used) or 0)


def _most_memory(feed: Feed, card: Card, by: Sequence[str], function: Function, field: Field) -> float | None:
    where = {"instance": frozenset(target.instance for target in card.targets)}
    sizes = [
        size / field[name]
        for name in feed.present(field)
        for labels, size in feed.summary(function, [name], ["instance", *by], where)
        if not by or card.identity.unique in map(plain_uuid, labels.values())
    ]
    return largest(size for size in sizes if 0 <= size < MAX_MEMORY_BYTES)


def read_watts(
    feed: Feed, cards: Mapping[Key, Card], identify: Identify, by: Sequence[str], energy: Field, power: Field
) -> None:
    """Read the cards' power: from the energy counter, the same under every holder, else from the gauge.

    `by` are the labels that `identify` needs.
    """
    grid = feed.grid
    # Reading the counter each minute would cost the server as much as all the rest of the day.
    step = LONGEST_INTERVAL if grid.end - grid.start > HOUR else MINUTE
    since = grid.start - LONGEST_INTERVAL
    steps = ((grid.edges[:-1] - since + 1e-3) // step).astype(int)  # each cell's
    joules: dict[Key, Array] = {}
    for name in feed.present(energy):
        for labels, starts, values in feed.peaks(name, {}, (since, grid.end), step, by):
            if (key := key_on_host(identify(labels))) in cards:
                own = joules.setdefault(key, np.full(math.ceil((grid.end - since) / step), np.nan))
                at = np.clip(np.round((starts - since) / step).astype(int), 0, len(own) - 1)
                own[at] = np.fmax(own[at], np.where(np.isfinite(values), values / energy[name], np.nan))
    for key, counted in joules.items():
        cut_short = (
            np.bincount(steps, (cards[key].observed == 0) | (grid.seconds < grid.cell), len(counted)) > 0
        )
        cut_short[-1] |= (grid.end - since) % step > 0
        cards[key].watts = _watts(counted, cut_short, step)[steps]

    def gaps(card: Card) -> Mask:
        return (card.observed > 0) & (True if card.watts is None else np.isnan(card.watts))

    if lacking := {key: card for key, card in cards.items() if gaps(card).any()}:
        instances = frozenset(target.instance for card in lacking.values() for target in card.targets)
        for key, tracks in by_card(feed.gauge(power, {"instance": instances}), identify).items():
            if card := lacking.get(key):
                read = Cells.of(tracks).mean(grid, MAX_WATTS)
                card.watts = read if card.watts is None else np.where(gaps(card), read, card.watts)


def _watts(joules: Array, cut_short: Mask, step: int) -> Array:
    """The power in each step, from the energy counter's last value in each step that has one."""
    read = np.flatnonzero(~np.isnan(joules))
    watts, ends = np.diff(joules[read]) / (np.diff(read) * step), read[1:]
    possible = (watts >= 0) & (watts <= MAX_WATTS) & (np.diff(read) * step <= LONGEST_INTERVAL)
    possible[:-1] &= watts[1:] >= 0  # it was reset within that step
    # The last value of a step in which the exporter stopped is not from its end.
    possible &= ~cut_short[ends]
    if not possible.any():
        return np.full(len(joules), np.nan)
    # The other steps take the rate of those beside them.
    rates = np.interp(np.arange(len(joules)), ends[possible], watts[possible])
    reach = np.ones(2 * LONGEST_INTERVAL // step - 1)
    return np.where(
        np.convolve(~np.isnan(joules), reach)[len(reach) // 2 :][: len(joules)] > 0, rates, np.nan
    )
