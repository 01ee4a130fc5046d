"""The boxes that other exporters and schedulers show, from the last minute of the merged fleet."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from gputally.expose.status.view import BoxView, GpuView, HolderView, by_numbers
from gputally.stack.boxes.own_exporters import box_name
from gputally.usage.dormancy import WORKING_RATIO
from gputally.usage.grid import Grid, grouped
from gputally.usage.model import ALLOCATED, UNMEASURED, USED, Card, Fleet, Holding, largest

_LEAST = 0.005  # GPUs; less is rounding
_NO_NODE = "(no node named)"


def boxes_of(fleet: Fleet, shown: Mapping[str, bool]) -> Iterator[BoxView]:
    """The fleet's boxes, without the cards that our own exporter shows.

    `shown` has those cards' uuids, each with whether the card answers.
    """
    for machine in fleet.machines:
        cards = [card for card in machine.cards if not _is_ours(card, shown) and _is_listed(card)]
        has_ours = any(_is_ours(card, shown) for card in machine.cards)
        present = (one for one in machine.holdings if one.span.stop == fleet.grid.size)
        held = grouped((one for one in present if one.times[ALLOCATED, -1] > _LEAST), lambda one: one.card)
        # Where the merge cannot tell hosts apart, one machine stands for several.
        hosts = grouped(cards, lambda card: card.place.host)
        loose = grouped([] if has_ours else held.get(None, []), lambda holding: holding.place.host)
        scheduled = any(not node.cards for node in machine.members)
        for host in dict.fromkeys([*hosts, *loose]):
            own = sorted(hosts.get(host, []), key=lambda card: by_numbers(card.identity.gpu))
            gpus = [_gpu(fleet.grid, card, held.get(card, [])) for card in own]
            yield BoxView(
                name=box_name(machine.cluster, host or _NO_NODE),
                up=not gpus or any(gpu.up for gpu in gpus),
                instances=[] if scheduled else sorted({one.instance for card in own for one in card.targets}),
                gpus=gpus,
                holders=_holders(fleet.grid, loose.get(host, []), counted=True),
            )


def _is_ours(card: Card, shown: Mapping[str, bool]) -> bool:
    """Whether our exporter's view of a card is the one to show. Another may see a card that ours lost."""
    uuid = card.identity.unique
    return bool(uuid) and uuid in shown and bool(shown[uuid] or np.atleast_1d(card.exact)[-1])


def _is_listed(card: Card) -> bool:
    """Whether to list a card. One that stopped answering stays, but not one that a scheduler dropped."""
    return card.is_one_gpu or card.observed[-1] > _LEAST


def _gpu(grid: Grid, card: Card, holdings: Sequence[Holding]) -> GpuView:
    observed = float(card.observed[-1])
    view = GpuView(
        number=card.identity.gpu,
        uuid=card.identity.uuid,
        model=card.place.gpu_model,
        up=observed > _LEAST,
        count=1.0 if card.is_one_gpu else round(observed, 2),
    )
    if view.up:
        view.holders = _holders(grid, holdings, counted=not card.is_one_gpu)
        if card.holders_known[-1] or card.times[ALLOCATED, -1] > _LEAST:
            view.held = round(min(float(card.times[ALLOCATED, -1]), view.count), 2)
        if card.readable[-1] > _LEAST:
            view.utilization = min(1.0, float(card.times[USED, -1]) / observed)
        if card.watts is not None and math.isfinite(card.watts[-1]):
            view.watts = float(card.watts[-1])
        view.capacity_bytes = card.memory_bytes
    return view


def _holders(grid: Grid, holdings: Sequence[Holding], *, counted: bool) -> list[HolderView]:
    views = []
    for (kind, owner, workload), own in sorted(grouped(holdings, lambda one: one.holder).items()):
        times = grid.zeros(3)
        for holding in own:
            times[:, holding.span] += holding.times
        view = HolderView(kind=kind, owner=owner, workload=workload)
        view.gpus = round(float(times[ALLOCATED, -1]), 2) if counted else None
        view.memory_bytes = largest(holding.peak_memory_bytes for holding in own)
        quiet = (times[ALLOCATED] > _LEAST) & (times[UNMEASURED] <= _LEAST)
        if quiet[-1] and all(holding.use_known for holding in own):
            quiet &= times[USED] <= WORKING_RATIO * times[ALLOCATED]
            view.utilization = None if counted else float(times[USED, -1])
            view.quiet_seconds = grid.cell * float(np.cumprod(quiet[::-1]).sum())
            view.quiet_for_longer = bool(quiet.all())
        views.append(view)
    return views
