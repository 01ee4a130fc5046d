"""Naming the time that the best source gives to `unknown`, from what a lesser one knows."""

import numpy as np

from gputally.usage.grid import Array, Grid, grouped, positive, ratio
from gputally.usage.model import (
    ALLOCATED,
    UNKNOWN,
    UNMEASURED,
    USED,
    Card,
    HolderKey,
    Holding,
    Machine,
    Place,
    holdings_of,
    inherit,
    summed,
)


def name_unknown(grid: Grid, machine: Machine, overruled: list[Holding]) -> None:
    """Time that the best source gives to `unknown` goes to those whom only a lesser one names there."""
    nameless = (holding for holding in machine.holdings if holding.holder.kind == UNKNOWN.kind)
    for (card, place), unknown in grouped(nameless, lambda holding: (holding.card, holding.place)).items():

        def here(holding: Holding, card: Card | None = card, place: Place = place) -> bool:
            has_name = holding.holder.kind != UNKNOWN.kind
            return has_name and (holding.card is card if card else (holding.card or holding).place == place)

        unnamed = summed(grid, unknown)
        new = _not_yet_named(grid, list(filter(here, overruled)), list(filter(here, machine.holdings)))
        if not new:
            continue
        parts = _disjoint(np.array(list(new.values())))
        share = np.minimum(ratio(parts.sum((0, 1)), unnamed[ALLOCATED]), 1)
        weights = np.where(parts.sum(0) > 0, parts, parts.sum(1, keepdims=True))
        given = _disjoint(unnamed[None]) * share * ratio(weights, weights.sum(0))
        given[:, ALLOCATED] = given.sum(1)
        for holding in unknown:
            holding.times = holding.times * (1 - share[holding.span])
        named = holdings_of(zip(new, given, strict=True), place, card, unknown[0].watts)
        inherit(grid, named, grouped(filter(here, overruled), lambda holding: holding.holder))
        machine.holdings += named


def _disjoint(times: Array) -> Array:
    """Several holders' times, with idle time in the place of allocated."""
    parts = times.copy()
    parts[:, ALLOCATED] -= times[:, USED] + times[:, UNMEASURED]
    return positive(parts)


def _not_yet_named(grid: Grid, candidates: list[Holding], named: list[Holding]) -> dict[HolderKey, Array]:
    """The times that no holder has yet. Kinds are compared too: a job may go by its user or its id."""
    new = {holder: summed(grid, own) for holder, own in grouped(candidates, lambda one: one.holder).items()}
    for parts in (2, 1):
        counted = grouped(named, lambda holding: holding.holder[:parts])  # noqa: B023
        for key, holders in grouped(new, lambda holder: holder[:parts]).items():  # noqa: B023
            shown = summed(grid, (one for one in candidates if one.holder[:parts] == key))[ALLOCATED]
            lacking = positive(shown - summed(grid, counted.get(key, ()))[ALLOCATED])
            share = np.minimum(ratio(lacking, sum(new[holder][ALLOCATED] for holder in holders)), 1)
            for holder in holders:
                new[holder] = new[holder] * share
    return {holder: times for holder, times in new.items() if times.any()}
