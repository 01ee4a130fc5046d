"""Cards that a scheduler still counts while their exporter is silent."""

from collections.abc import Sequence

import numpy as np

from gputally.usage.grid import Array, Mask
from gputally.usage.merge.cards import room_left
from gputally.usage.model import Card


def wake(cards: Sequence[Card], amount: Array) -> Array:
    """Count known cards as observed where they are silent. Returns how much of the amount that took."""
    cards = [card for card in cards if card.is_one_gpu]
    if not cards or not amount.any():
        return 0 * amount
    rooms = np.array([room_left(card.observed + card.elsewhere) for card in cards])
    # Those that answered nearest in time come first: another may have been replaced.
    order = np.argsort([_cells_from(card.observed > 0) for card in cards], axis=0, kind="stable")
    ordered = np.take_along_axis(rooms, order, axis=0)
    woken = np.zeros_like(rooms)
    np.put_along_axis(woken, order, np.clip(amount - (ordered.cumsum(0) - ordered), 0, ordered), axis=0)
    for card, own in zip(cards, woken, strict=True):
        card.observed = card.observed + own
    return np.asarray(woken.sum(0))


def _cells_from(marked: Mask) -> Array:
    """How far each cell is from the nearest marked one."""
    cells = np.arange(len(marked), dtype=float)
    before = np.maximum.accumulate(np.where(marked, cells, -np.inf))
    after = np.minimum.accumulate(np.where(marked, cells, np.inf)[::-1])[::-1]
    return np.asarray(np.minimum(cells - before, after - cells))
