"""How much of a card each of Kubernetes' resources is on a node."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gputally.usage.grid import Array, Grid, Mask, carried, ratio
from gputally.usage.merge.cards import usual_model
from gputally.usage.model import Machine, Offer, observed
from gputally.usage.slices import part_of_card


class Slots(NamedTuple):
    sizes: dict[str, Array]  # in cards, by resource; one whose size cannot be told is left out
    scaled: bool  # whether a plain GPU is less than a card
    time_sliced: Mask


def slots_of(
    grid: Grid, machine: Machine, offers: Sequence[Offer], resources: Collection[str], *, shared: bool
) -> Slots:
    """Slots are scaled by the cards that an exporter shows. With `shared`, they are surely not cards."""
    known = [card for card in machine.cards if card.is_one_gpu]
    seen = np.round(observed(grid, known))
    cards = carried(np.where(seen > 0, seen, np.nan), seen.max() or len(known))
    trusted = bool(known) and not machine.doubtful

    def offered(sizes: Mapping[str, Array]) -> Array:
        return sum(
            (one.amount * sizes[one.resource] for one in offers if one.resource in sizes), grid.zeros()
        )

    def outnumber(slots: Array, parts: Array) -> Mask:
        """Where there are at least twice as many slots as cards, if that holds for the day's peaks too.

        A node whose exporter loses half its cards is not time-sliced.
        """
        return np.asarray((slots >= 2 * parts) & (parts > 0) & (slots.max() >= 2 * parts.max()) & trusted)

    whole = np.ones(grid.size)
    sizes = {name: whole * size for name in resources if (size := part_of_card(name, usual_model(machine)))}
    in_parts = offered(sizes)
    sizes = {
        name: own * np.where(outnumber(in_parts, cards), ratio(cards, in_parts), 1)
        for name, own in sizes.items()
    }

    # The cards that are left are offered under a plain name, which says nothing of a slot's size.
    plain = {name: whole for name in resources if name not in sizes}
    slots = offered(plain)
    slots = np.where(slots > 0, slots, slots.max())  # requests outlive a restart of the device plugin
    cards = np.maximum(cards - np.ceil(in_parts - 1e-6), 0)
    parts = cards * np.where(in_parts > 0, 1, np.mean([card.parts for card in known] or [1]))
    time_sliced = outnumber(slots, parts)
    cut = time_sliced | ((parts > cards) & (slots > cards) & (np.isclose(slots, parts) | trusted))
    for name in plain:
        if trusted or not (shared or name.endswith("_shared")):
            sizes[name] = np.where(cut, ratio(cards, slots), 1)
    return Slots(sizes | {"": whole}, bool(cut.any()), time_sliced)
