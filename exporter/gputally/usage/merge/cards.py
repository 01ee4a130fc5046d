"""Each GPU once: in each cell the best source keeps what it observed, and the next fills the rest."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np

from gputally.usage.grid import Array, Grid, grouped, positive, ratio
from gputally.usage.merge.nodes import has_comparable_uuid, uuids_of
from gputally.usage.merge.unknown import name_unknown
from gputally.usage.model import ALLOCATED, Card, Fleet, Holding, Machine, Node, Place, observed
from gputally.usage.sources import NAMES

# Our counters move once a second, so a whole minute's growth can read a little under a minute.
_WHOLE_CELL = 0.9
LEAST_HOURS_TO_WARN_OF = 0.05

_DOUBT_WARNING = (
    "On {day} `{source}` counts {hours} GPU-hours more than `{better}`, which are left out, since its nodes"
    " (such as {node}) may be the same machines under other names, or it may count slots, not cards: give the"
    " series of `{better}` the node's name as the label `node`."
)


def merge_cards(fleet: Fleet, day: str) -> None:
    """Fill each machine's cards and holdings from its members'."""
    merger = _Merger(fleet, day)
    for source in NAMES:
        for machine in fleet.machines:
            if nodes := [node for node in machine.members if node.source == source]:
                merger.add(machine, nodes)
    merger.finish()


def doubt_warnings(fleet: Fleet, machine: Machine, source: str, more: Array, day: str) -> Iterator[str]:
    """Warn of the hours that a source shows beyond a better one, on a machine that they may not share."""
    if (hours := fleet.grid.hours(positive(more))) > LEAST_HOURS_TO_WARN_OF:
        node = min(node.name for node in machine.members if node.source == source)
        better = machine.members[0].source
        yield _DOUBT_WARNING.format(day=day, source=source, hours=f"{hours:,.2f}", better=better, node=node)


def room_left(taken: Array) -> Array:
    return np.where(taken >= _WHOLE_CELL, 0, 1 - taken)


class _Merger:
    def __init__(self, fleet: Fleet, day: str) -> None:
        self._fleet, self._grid, self._day = fleet, fleet.grid, day
        self._same: dict[Hashable, list[Card]] = defaultdict(list)  # a GPU's card on each of its machines
        self._keys: dict[Card, Hashable] = {}
        self._overruled: dict[Machine, list[Holding]] = defaultdict(list)

    def add(self, machine: Machine, nodes: list[Node]) -> None:
        better = list(machine.cards)
        keys = {card: self._key(machine, better, node, card) for node in nodes for card in node.cards}
        vague = [card for node in nodes for card in node.cards if not has_comparable_uuid(card, node)]
        limit = self._limit(machine, nodes[0], better, {card: keys[card] for card in vague})
        for node in nodes:
            shares = {
                card: self._share(card, keys[card]) * (1 if has_comparable_uuid(card, node) else limit)
                for card in node.cards
            }
            self._add_node(machine, node, shares, keys)

    def finish(self) -> None:
        for cards in self._same.values():
            for card in cards if len(cards) > 1 else ():
                card.elsewhere = observed(self._grid, cards) - card.observed
        for machine in self._fleet.machines:
            _place(machine)
            if overruled := self._overruled[machine]:
                name_unknown(self._grid, machine, overruled)

    def _key(self, machine: Machine, better: list[Card], node: Node, card: Card) -> Hashable:
        """What names a GPU in every source: its uuid, or else its node and index."""
        if known := sorted(uuid for uuid in uuids_of(card) if uuid in self._same):
            return known[0]
        for other in better if card.identity.gpu and not machine.doubtful else ():
            differs = has_comparable_uuid(card, node) and other.identity.unique
            if other.identity.gpu == card.identity.gpu and _may_be(other, node) and not differs:
                return self._keys[other]
        return card.identity.unique or (machine, node.name if machine.doubtful else "", card.identity.gpu)

    def _share(self, card: Card, key: Hashable) -> Array | float:
        """The part of what it observed that no better source has."""
        if not (same := self._same.get(key)):
            return 1.0
        return np.minimum(ratio(room_left(observed(self._grid, same)), card.observed, 1), 1)

    def _limit(
        self, machine: Machine, node: Node, better: list[Card], vague: dict[Card, Hashable]
    ) -> Array | float:
        """The share that counts of cards with no uuid: as far as they outnumber better sources' cards."""
        better = [card for card in better if _may_be(card, node)]
        if not better or not vague:
            return 1.0
        shown, had = observed(self._grid, list(vague)), observed(self._grid, better)
        if machine.doubtful:
            most = round(had.max())
            self._fleet.warnings += doubt_warnings(self._fleet, machine, node.source, shown - most, self._day)
            shown = np.minimum(shown, most)
        new = sum((card.observed * self._share(card, key) for card, key in vague.items()), self._grid.zeros())
        more = np.where(shown - had > 1 - _WHOLE_CELL, shown - had, 0)
        return np.minimum(ratio(more, new), 1)

    def _add_node(
        self, machine: Machine, node: Node, shares: dict[Card, Array | float], keys: dict[Card, Hashable]
    ) -> None:
        grid = self._grid
        # What is counted for a node and not for a card keeps the share that its cards' allocated time does.
        by_model = {
            model: _weighted(grid, [(card.times[ALLOCATED], shares[card]) for card in cards])
            for model, cards in grouped(node.cards, lambda card: card.place.gpu_model).items()
        }
        whole = _weighted(grid, [(card.observed, share) for card, share in shares.items()])
        self._fleet.serving += [serving._replace(rate=serving.rate * whole) for serving in node.serving]
        self._fleet.hours_by_source[node.source] += sum(
            grid.hours(c.observed * share) for c, share in shares.items()
        )
        merged = {card: self._add_card(machine, card, share, keys[card]) for card, share in shares.items()}
        for holding in node.holdings:
            share = shares[holding.card] if holding.card else by_model[holding.place.gpu_model]
            holding.card = holding.card and merged[holding.card]
            if isinstance(share, float) or (share := share[holding.span]).min() >= 1:
                machine.holdings.append(holding)
                continue
            self._overruled[machine].append(replace(holding, times=holding.times * (1 - share)))
            if (holding.times * share).any():
                machine.holdings.append(replace(holding, times=holding.times * share))

    def _add_card(self, machine: Machine, card: Card, share: Array | float, key: Hashable) -> Card:
        was_seen = card.observed.any()
        if not isinstance(share, float):
            card.observed, card.readable, card.times = (
                card.observed * share,
                card.readable * share,
                card.times * share,
            )
            card.holders_known, card.exact = card.holders_known & (share > 0), card.exact & (share > 0)
        kept = next((other for other in self._same[key] if other in machine.cards), None)
        if kept is None:
            if card.observed.any() or not was_seen:
                machine.cards.append(card)
                self._same[key].append(card)
                self._keys[card] = key
            return card
        if card.watts is not None:
            unknown = True if kept.watts is None else np.isnan(kept.watts) | (kept.observed < card.observed)
            kept.watts = np.where(
                unknown & ~np.isnan(card.watts), card.watts, np.nan if kept.watts is None else kept.watts
            )
        kept.observed += card.observed
        kept.readable += card.readable
        kept.times += card.times
        kept.holders_known, kept.exact = kept.holders_known | card.holders_known, kept.exact | card.exact
        kept.targets |= card.targets
        kept.memory_bytes = kept.memory_bytes or card.memory_bytes
        kept.parts, kept.listed = max(kept.parts, card.parts), kept.listed or card.listed
        kept.identity = kept.identity._replace(
            place=kept.place._replace(gpu_model=kept.place.gpu_model or card.place.gpu_model)
        )
        return kept


def _may_be(card: Card, node: Node) -> bool:
    """Whether the node's source could show this card. Our uuids for AMD's cards say that they are."""
    return card.vendor == node.vendor or not node.vendor or (not card.vendor and node.vendor != "amd")


def _weighted(grid: Grid, shares: list[tuple[Array, Array | float]]) -> Array | float:
    if all(isinstance(share, float) for _, share in shares):
        return 1.0
    return ratio(sum(weight * share for weight, share in shares), sum(weight for weight, _ in shares), 1)


def usual_model(machine: Machine) -> str:
    """A machine's commonest GPU model, for data that does not say which card it is about."""
    models = [card.place.gpu_model for card in machine.cards if card.place.gpu_model]
    return max(sorted(set(models)), key=models.count, default="")


def _place(machine: Machine) -> None:
    """Give all that is on a machine its one name."""
    model = usual_model(machine)

    def renamed(place: Place) -> Place:
        if machine.doubtful:
            return place
        return Place(machine.cluster, machine.name, place.gpu_model)

    for card in machine.cards:
        place = renamed(card.place)
        if not place.gpu_model and not card.identity.unique:
            place = place._replace(gpu_model=model)
        card.identity = card.identity._replace(place=place)
    for holding in machine.holdings:
        holding.place = holding.card.place if holding.card else renamed(holding.place)
