"""Which of Kubernetes' requests add to the pods that a device exporter names."""

from dataclasses import replace

import numpy as np

from gputally.usage.grid import MINUTE, Array, Grid, Mask, grouped, positive, ratio
from gputally.usage.model import (
    ALLOCATED,
    UNKNOWN,
    HolderKey,
    Holding,
    Machine,
    holdings_of,
    inherit,
    observed,
    summed,
)

# Two exporters see a pod come and go up to a scrape apart, and dcgm-exporter renews its names less often.
_NAMED_NEARBY_SECONDS = 5 * MINUTE


def unnamed_requests(
    grid: Grid, machine: Machine, requests: dict[HolderKey, Array], time_sliced: Mask
) -> dict[HolderKey, Array]:
    """What is left of the requests where no device exporter names the pod."""
    named = grouped(machine.holdings, lambda holding: holding.holder)
    silent = positive(
        observed(grid, machine.cards) - sum(card.observed * card.holders_known for card in machine.cards)
    )
    left, reach, is_silent = {}, _NAMED_NEARBY_SECONDS // grid.cell, silent.any()
    for holder, amount in requests.items():
        if holder in named:
            nearby = grid.everywhere(False)
            for one in named[holder]:
                nearby[max(0, one.first - reach) : one.span.stop + reach] = True
            if is_silent:
                unshown = np.minimum(positive(amount - summed(grid, named[holder])[ALLOCATED]), silent)
            amount = np.where(nearby, unshown if is_silent else 0, amount)
        if amount.any():
            left[holder] = amount
    if left and time_sliced.any():
        hidden = (sum(left.values()) > 0) & time_sliced & (silent == 0)
        hidden = _share_by_slots(grid, machine, requests, hidden)
        left = {holder: amount * ~hidden for holder, amount in left.items()}
    return left


def _share_by_slots(grid: Grid, machine: Machine, requests: dict[HolderKey, Array], hidden: Mask) -> Mask:
    """dcgm-exporter names one pod on a time-sliced card. Give the others their part, and return where."""
    shared: list[Holding] = [
        one for one in machine.holdings if one.card and (one.holder in requests or one.holder == UNKNOWN)
    ]
    hidden &= summed(grid, shared)[ALLOCATED] > 0
    slots = sum(requests.values(), grid.zeros())
    for card, holdings in grouped(shared, lambda holding: holding.card).items():
        times = summed(grid, holdings) * hidden
        before = tuple(map(replace, holdings))
        for holding in holdings:
            holding.times = holding.times * ~hidden[holding.span]
        parts = ((holder, times * ratio(amount, slots)) for holder, amount in requests.items())
        new = holdings_of(parts, holdings[0].place, card)
        inherit(grid, new, dict.fromkeys(requests, before))
        machine.holdings += new
    return hidden
