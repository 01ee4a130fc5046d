"""How much of a card each of Kubernetes' resources is on a node."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gputally.usage.grid import Array, Grid, ratio
from gputally.usage.merge.cards import observed, usual_model
from gputally.usage.model import Machine, Offer
from gputally.usage.slices import partitions_of, slices_of


class Slots(NamedTuple):
    sizes: dict[str, Array]  # in cards, by resource; one whose size cannot be told is left out
    scaled: bool  # whether a plain GPU is less than a card
    time_sliced: Array


def slots_of(
    grid: Grid, machine: Machine, offers: Sequence[Offer], resources: Iterable[str], *, shared: bool
) -> Slots:
    """Slots are scaled by the cards that an exporter shows. With `shared`, they are surely not cards."""
    cards = [card for card in machine.cards if card.is_one_gpu]
    count = round(observed(grid, cards).max()) or len(cards)
    parts = count * np.mean([card.parts for card in cards]) if cards else 0
    whole = np.ones(grid.size)

    sizes = {name: whole * size for name in resources if (size := _size(name, usual_model(machine)))}
    in_parts = sum(
        (offer.amount * sizes[offer.resource] for offer in offers if offer.resource in sizes), grid.zeros()
    )
    if count and not machine.doubtful:  # parts of cards can be time-sliced too
        sizes = {
            name: size * np.where(in_parts >= 2 * count, ratio(count, in_parts), 1)
            for name, size in sizes.items()
        }
    plain = set(resources) - sizes.keys()
    slots = sum((offer.amount for offer in offers if offer.resource in plain), grid.zeros())
    slots = np.where(slots > 0, slots, slots.max())  # requests outlive a restart of the device plugin
    left = np.maximum(count - np.ceil(in_parts - 1e-6), 0)
    parts = np.where(in_parts > 0, left, parts)
    time_sliced = (left > 0) & (slots >= 2 * parts) & (not machine.doubtful)
    cut = time_sliced | (
        (parts > left) & (slots > left) & (np.isclose(slots, parts) | (not machine.doubtful))
    )
    of_plain = np.where(cut, ratio(left, slots), 1)
    known = {
        name for name in plain if (count and not machine.doubtful) or not (shared or name.endswith("_shared"))
    }
    return Slots(sizes | dict.fromkeys(known, of_plain) | {"": whole}, bool(cut.any()), time_sliced * 1.0)


def _size(resource: str, gpu_model: str) -> float | None:
    """Of a resource whose name says what part of a card it is."""
    if not resource:
        return 1.0
    if found := re.match(r"nvidia_com_mig_(?:\d+c_)?([1-7])g", resource):
        return min(1.0, int(found[1]) / slices_of(gpu_model))
    if found := re.match(r"amd_com_(\wpx)_nps", resource):
        return 1 / partitions_of(found[1], gpu_model)
    return None
