"""Putting a scheduler's bookings in the place of the holders that a device exporter shows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gputally.usage.grid import NEGLIGIBLE, Array, Grid, Mask, grouped, positive, ratio, spread
from gputally.usage.model import (
    ALLOCATED,
    UNKNOWN,
    UNMEASURED,
    USED,
    Card,
    Fleet,
    HolderKey,
    Holding,
    Place,
    all_used,
    holdings_of,
    inherit,
    observed,
    summed,
)

# Exporters are scraped at different moments, so a little use can miss its holder. More leaves its use blank.
_MAX_UNNAMED_SHARE = 0.1


@dataclass(frozen=True, kw_only=True)
class Terms:
    """How a scheduler's bookings relate to the holdings that are there."""

    answers: Mask
    replaces: Callable[[HolderKey], bool]  # beside `unknown`, which gives way as far as it has to
    match: Callable[[HolderKey], HolderKey]  # the booking that a holding's use would belong to
    host: str
    fractions: bool  # whether a booking of part of a card can be why all of it looks held
    pooled: bool = False  # whether a booking may be on a GPU that has stopped answering


def book(
    fleet: Fleet,
    cards: Sequence[Card],
    holdings: Sequence[Holding],
    booked: Mapping[HolderKey, Array],
    terms: Terms,
) -> list[Holding]:
    """The bookings as holdings. What they replace is taken out of `holdings` and off the cards."""
    grid = fleet.grid
    replaceable = [one for one in holdings if one.card and (_is_unknown(one) or terms.replaces(one.holder))]
    amounts = np.array([*booked.values()]).reshape(-1, grid.size) * terms.answers
    pools = [
        _Pool(grid, own, [one for one in replaceable if one.place.fleet == key], booked, terms)
        for key, own in grouped(cards, lambda card: card.place.fleet).items()
    ]
    new = []
    for pool, share in zip(pools, _split(amounts, pools), strict=True) if pools else ():
        found, unnamed = pool.book(share)
        fleet.unnamed_use[pool.place.fleet] += unnamed
        new += found
    return new


def _is_unknown(holding: Holding) -> bool:
    return holding.holder.kind == UNKNOWN.kind


def _split(amounts: Array, pools: Sequence["_Pool"]) -> list[Array]:
    """Split bookings by GPU model: where a holder is shown, then where none is, then where there is room."""
    if len(pools) == 1:
        return [amounts]
    shown = np.array([pool.shown[:, ALLOCATED] for pool in pools])
    placed = shown * np.minimum(ratio(amounts, shown.sum(0)), 1)
    rest = amounts - placed.sum(0)
    unnamed = np.array([pool.all_shown[ALLOCATED] for pool in pools]) - shown.sum(1)
    room = np.array([pool.free().sum(0) + pool.all_shown[ALLOCATED] for pool in pools]) - placed.sum(1)
    shares = ratio(spread(rest.sum(0), positive(unnamed), positive(room - unnamed)), rest.sum(0))
    return list(placed + shares[:, None] * rest)


class _Pool:
    """Cards of one model, and the holdings on them that may give way."""

    def __init__(
        self,
        grid: Grid,
        cards: list[Card],
        holdings: list[Holding],
        booked: Mapping[HolderKey, Array],
        terms: Terms,
    ) -> None:
        self._grid, self._cards, self._holdings, self._terms = grid, cards, holdings, terms
        self._holders = list(booked)
        self.place = Place(cards[0].place.cluster, terms.host, cards[0].place.gpu_model)
        self._open = np.array([np.logical_not(card.exact) & terms.answers for card in cards])
        self._observed = np.array([card.observed for card in cards]) * self._open
        matched = grouped(holdings, lambda holding: terms.match(holding.holder))
        # As they are now, before they give way.
        self._origins = {
            holder: list(map(replace, matched.get(holder, ()))) for holder in booked if holder != UNKNOWN
        }
        shown = [summed(grid, self._origins.get(holder, ())) for holder in booked]
        self.shown: Array = np.array(shown).reshape(-1, 3, grid.size) * terms.answers
        self.all_shown = summed(grid, holdings) * terms.answers

    def free(self) -> Array:
        return positive(self._observed - np.array([card.times[ALLOCATED] for card in self._cards]))

    def book(self, amounts: Array) -> tuple[list[Holding], float]:
        """The new holdings, and the hours of use that are in none of them."""
        grid = self._grid
        was_idle, use = self._give_way(amounts)
        room = self.free().sum(0) + use
        amounts = amounts * np.minimum(ratio(room, amounts.sum(0)), 1)
        unshown = positive(amounts - self.shown[:, ALLOCATED])

        unmeasured = np.minimum(self.shown[:, UNMEASURED], amounts)
        # A fraction may use more than its share for a while, but over the day not more than it holds.
        used = self.shown[:, USED] * self._at_most(self.shown[:, USED], amounts - unmeasured)
        loose = positive(use - used.sum(0))
        taken = loose * ratio(unshown, unshown.sum(0))
        taken *= self._at_most(taken, amounts - unmeasured - used)
        stray = np.minimum(positive(loose - taken.sum(0)), positive(room - amounts.sum(0)))

        # A holder that no series shows may be on a card with no reading, so its time is not taken for idle.
        blind = positive(self._blind().sum(0) + self._absent() - unmeasured.sum(0))
        unexplained = positive(unshown - taken)
        unmeasured += unexplained * np.minimum(ratio(blind, unexplained.sum(0)), 1)
        self._update_cards(amounts.sum(0) + stray - use, unmeasured.sum(0), was_idle)

        blank = (taken @ grid.seconds > _MAX_UNNAMED_SHARE * ((used + taken) @ grid.seconds))[:, None]
        used = used + taken * ~blank
        unread = unshown * blank
        times = np.stack(
            (
                amounts - unread,
                used,
                unmeasured * ~blank + np.minimum(self.shown[:, UNMEASURED], amounts) * blank,
            ),
            axis=1,
        )
        watts = self._watts()
        named = holdings_of(zip(self._holders, times, strict=True), self.place, watts=watts)
        inherit(grid, named, self._origins)
        named += holdings_of([(UNKNOWN, all_used(stray))], self.place, watts=watts)
        times = np.stack((unread, 0 * unread, unread), axis=1)
        unnamed = holdings_of(zip(self._holders, times, strict=True), self.place, watts=watts)
        for holding in unnamed:
            holding.use_known = False
        return named + unnamed, grid.hours(use - used.sum(0) - stray)

    def _give_way(self, amounts: Array) -> tuple[Array, Array]:
        """Take out what is replaced, and return its idle time by card and its use, which the cards keep."""
        unshown = positive(amounts - self.shown[:, ALLOCATED])
        needed = (np.ceil(unshown - NEGLIGIBLE) if self._terms.fractions else unshown).sum(0)
        unknown = summed(self._grid, filter(_is_unknown, self._holdings))[ALLOCATED]
        of_unknown = np.minimum(ratio(needed, unknown), 1) * self._terms.answers
        rows = {card: row for row, card in enumerate(self._cards)}
        idle, use = self._grid.zeros(len(rows)), self._grid.zeros()
        for holding in self._holdings:
            assert holding.card
            span = holding.span
            gone = holding.times * (of_unknown if _is_unknown(holding) else self._terms.answers)[span]
            holding.times = holding.times - gone
            holding.card.times[ALLOCATED, span] -= gone[ALLOCATED] - gone[USED]
            holding.card.times[UNMEASURED, span] -= gone[UNMEASURED]
            idle[rows[holding.card], span] += gone[ALLOCATED] - gone[USED] - gone[UNMEASURED]
            use[span] += gone[USED]
        return positive(idle), use

    def _at_most(self, amounts: Array, limits: Array) -> Array:
        """The factor for each row that keeps its day's sum within the limit's."""
        seconds = self._grid.seconds
        return np.clip(ratio(limits @ seconds, amounts @ seconds, 1), 0, 1)[:, None]

    def _blind(self) -> Array:
        """What each card has that is free and gives no reading."""
        accounted = np.array([card.readable + card.times[UNMEASURED] for card in self._cards])
        return np.minimum(positive(self._observed - accounted), self.free())

    def _absent(self) -> Array | float:
        if not self._terms.pooled:
            return 0.0
        seen = observed(self._grid, self._cards)
        return positive(np.round(seen.max()) - seen)

    def _update_cards(self, unused: Array, unmeasured: Array, was_idle: Array) -> None:
        """No booking says which card it is on, so its time goes where it fits best."""
        free = self.free()
        unread = spread(unmeasured, self._blind(), free)
        free = positive(free - unread)
        idle = spread(positive(unused - unmeasured), np.minimum(was_idle, free), free)
        # Where fractions used more than they booked, the cards' allocated time is less than their use.
        idle -= spread(positive(unmeasured - unused), np.array([card.times[USED] for card in self._cards]))
        for card, own_unread, own_idle in zip(self._cards, unread, idle, strict=True):
            card.times[ALLOCATED] += own_unread + own_idle
            card.times[UNMEASURED] += own_unread

    def _watts(self) -> Array | None:
        """The mean power of a GPU that is held."""
        metered = [(card.watts, card.times[ALLOCATED]) for card in self._cards if card.watts is not None]
        if not metered:
            return None
        drawn = sum(np.nan_to_num(watts) * held for watts, held in metered)
        return ratio(drawn, sum(held * ~np.isnan(watts) for watts, held in metered), np.nan)
