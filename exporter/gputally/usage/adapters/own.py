"""gputally's own counters. Their growth is exact, whatever the scrape interval."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from gputally.query.replies import Labels
from gputally.query.selectors import matchers
from gputally.series import gpus, http, llm
from gputally.usage.adapters import meters
from gputally.usage.adapters.labels import HOST_LABELS, place_of, target_of
from gputally.usage.counters.exporters import Counter, Counters, Exporter
from gputally.usage.feed import Feed, Peaks
from gputally.usage.grid import HOUR, NEGLIGIBLE, Array, Grid, added, grouped, positive, ratio
from gputally.usage.model import (
    ALLOCATED,
    MAX_WATTS,
    UNKNOWN,
    UNMEASURED,
    USED,
    Adapter,
    Card,
    Evidence,
    HolderKey,
    Holding,
    Identity,
    Node,
    Place,
    Serving,
    holdings_of,
    summed,
)
from gputally.usage.sources import OWN_SOURCE
from gputally.usage.tables import JOULES_PER_KWH, ModelRow
from gputally.usage.tracks import LOW, WEIGHT
from gputally.usage.traffic import read_traffic
from gputally.usage.twins import twin_warnings

ANCHORS = (gpus.GPU_OBSERVED.name, llm.GENERATED_TOKENS.name, http.REQUESTS.name)
# In the order of a holding's rows.
_OF_GPUS = (gpus.GPU_ALLOCATED.name, gpus.GPU_USED.name, gpus.GPU_UNMEASURED.name)
_OF_OWNERS = (gpus.OWNER_ALLOCATED.name, gpus.OWNER_USED.name, gpus.OWNER_UNMEASURED.name)
_OF_WORKLOADS = (gpus.WORKLOAD_ALLOCATED.name, gpus.WORKLOAD_USED.name, gpus.WORKLOAD_UNMEASURED.name)
_LAST_ACTIVE = gpus.HOLDER_LAST_ACTIVE.name
_STEP = 300  # seconds, at which that gauge is read
# A served model's columns: the counter, how much of it is 1, and the most that a GPU adds in a second.
_OF_MODELS = {
    "allocated_gpu_hours": (llm.GPU_ALLOCATED.name, HOUR, 1.0),
    "used_gpu_hours": (llm.GPU_USED.name, HOUR, 1.0),
    "unmeasured_gpu_hours": (llm.GPU_UNMEASURED.name, HOUR, 1.0),
    "energy_kwh": (llm.ENERGY.name, JOULES_PER_KWH, MAX_WATTS),
}
_TOKENS = {
    "prompt_tokens": llm.PROMPT_TOKENS.name,
    "generated_tokens": llm.GENERATED_TOKENS.name,
    "cached_prompt_tokens": llm.CACHED_TOKENS.name,
}

# Counters may be born a scrape apart, and VictoriaMetrics rounds what it stores.
_ROUNDING_SHARE, _ROUNDING_HOURS = 0.002, 2 / 60

_NARROWED_WARNING = (
    "Our exporter counts owners for each node and GPU model, so a selector on `{label}` cannot narrow them:"
    " select by node or `gpu_model`, or go by the totals and the GPUs' rows alone."
)


class _Group(NamedTuple):
    """What an owner's counters are kept for."""

    exporter: Exporter
    gpu_model: str

    @classmethod
    def of(cls, counter: Counter) -> "_Group":
        return cls(counter.exporter, counter.labels.get("gpu_model", ""))


def identify(labels: Labels) -> Identity | None:
    place = place_of(labels, labels.get("gpu_model", ""))
    return Identity(place, labels.get("gpu", ""), labels["uuid"]) if "uuid" in labels else None


def adapt(feed: Feed) -> Evidence:
    feed.present(
        [
            *_OF_WORKLOADS,
            gpus.GPU_MEMORY_CAPACITY.name,
            gpus.GPU_PRICE.name,
            *_TOKENS.values(),
            *(name for name, *_ in _OF_MODELS.values()),
        ]
    )
    counters, evidence = Counters(feed, ANCHORS[0]), Evidence()
    nodes: dict[Exporter, Node] = {}

    def node_of(exporter: Exporter, place: Place) -> Node:
        return nodes.setdefault(exporter, Node(OWN_SOURCE, place.cluster, place.host))

    if groups := _cards(feed, counters):
        holdings = _holdings(feed, counters, groups)
        for group, cards in groups.items():
            node = node_of(group.exporter, cards[0].place)
            node.cards += cards
            node.holdings += _balanced(feed.grid, cards, holdings[group])
        every = (card for cards in groups.values() for card in cards)
        meters.read_card_memory(feed, every, {gpus.GPU_MEMORY_CAPACITY.name: 1})
        evidence.prices = _prices(feed)
        narrowed = {matcher.name for matcher in matchers(feed.selector)} & {"gpu", "uuid"}
        evidence.warnings += [_NARROWED_WARNING.format(label=label) for label in sorted(narrowed)]
    served = list(_serving(feed.grid, counters))
    for counter, serving in served:
        node_of(counter.exporter, place_of(counter.labels, "")).serving.append(serving)
    evidence.warnings += twin_warnings(feed, (one for one, of in served if of.column == "generated_tokens"))
    evidence.requests, evidence.clients = read_traffic(feed, counters)
    evidence.nodes = list(nodes.values())
    return evidence


def _cards(feed: Feed, counters: Counters) -> dict[_Group, list[Card]]:
    """Each exporter's cards. A uuid's series add up: after a reboot its old number lingers."""
    cards: dict[tuple[Exporter, str], Card] = {}
    for key, same in grouped(counters.observed, _card_key).items():
        newest = max(same, key=lambda counter: np.flatnonzero(counter.rate).max(initial=-1))
        if identity := identify(newest.labels):
            card = cards[key] = Card.unseen(feed.grid, identity)
            card.observed = sum(counter.rate for counter in same) + card.observed
            card.exact = card.observed > 0
            card.targets = {target_of(dict(labels)) for labels in newest.exporter.targets}
    _mark_lost(feed, list(cards.values()))
    cards = {key: card for key, card in cards.items() if card.observed.any() or card.lost is not None}
    for row, name in enumerate(_OF_GPUS if cards else ()):
        for counter in counters.read(name, 1.0):
            if own := cards.get(_card_key(counter)):
                own.times[row] += counter.rate
                # Our exporter starts all its times at 0, but a relabelling rule may drop some.
                if row == ALLOCATED:
                    own.holders_known = own.observed > 0
                elif row == USED:
                    own.readable = own.observed.copy()
    for counter in counters.read(gpus.GPU_ENERGY.name, MAX_WATTS) if cards else ():
        if own := cards.get(_card_key(counter)):
            own.watts = ratio(counter.rate, own.observed) + (0 if own.watts is None else own.watts)
    groups: dict[_Group, list[Card]] = defaultdict(list)
    for (exporter, _), card in cards.items():
        if not card.readable.any():
            card.times[UNMEASURED] = card.times[ALLOCATED]
        groups[_Group(exporter, card.place.gpu_model)].append(card)
    return groups


def _card_key(counter: Counter) -> tuple[Exporter, str]:
    return counter.exporter, counter.labels.get("uuid", "")


def _mark_lost(feed: Feed, cards: list[Card]) -> None:
    silent = {
        (target, card.identity.uuid): card
        for card in cards
        if not card.observed.all()
        for target in card.targets
    }
    if not silent:
        return
    where = {"instance": frozenset(target.instance for target, _ in silent)}
    lowest = feed.summary("min", [gpus.GPU_UP.name], ["instance"], where)
    instances = frozenset(labels.get("instance", "") for labels, up in lowest if up == 0)
    for track in feed.gauge({gpus.GPU_UP.name: 1}, {"instance": instances}) if instances else ():
        down = (track.cells[WEIGHT] > 0) & (track.cells[LOW] == 0)
        if down.any() and (card := silent.get((target_of(track.labels), track.labels.get("uuid", "")))):
            card.lost = feed.grid.everywhere(False) if card.lost is None else card.lost
            card.lost[track.span] |= down


def _holdings(
    feed: Feed, counters: Counters, groups: dict[_Group, list[Card]]
) -> dict[_Group, list[Holding]]:
    """Each workload's times, and under no workload's name whatever else its owner had."""
    grid = feed.grid
    owners: dict[tuple[_Group, HolderKey], Array] = defaultdict(lambda: grid.zeros(3))
    for row, name in enumerate(_OF_OWNERS):
        for counter in counters.read(name, 1.0):
            if counter.rate.any() and _Group.of(counter) in groups:
                owners[_Group.of(counter), _holder(counter.labels)][row] += counter.rate
    watts = {
        key: ratio(counter.rate, owners[key][ALLOCATED])
        for counter in counters.read(gpus.OWNER_ENERGY.name, MAX_WATTS)
        if (key := (_Group.of(counter), _holder(counter.labels))) in owners
    }
    workloads: dict[tuple[_Group, HolderKey], list[Holding]] = defaultdict(list)
    for group, holding in _workloads(feed, counters):
        if (key := (group, holding.holder._replace(workload=""))) in owners:
            holding.place, holding.watts = groups[group][0].place, watts.get(key)
            workloads[key].append(holding)
    holdings: dict[_Group, list[Holding]] = defaultdict(list)
    for key, times in owners.items():
        group, owner = key
        rest = _beyond(grid, times, workloads[key])
        holdings[group] += workloads[key] + holdings_of(
            [(owner, rest)], groups[group][0].place, watts=watts.get(key)
        )
    return holdings


def _workloads(feed: Feed, counters: Counters) -> Iterator[tuple[_Group, Holding]]:
    """One holding for each workload and GPU."""
    parts: dict[tuple[_Group, HolderKey, str], list[tuple[int, Array]]] = defaultdict(list)
    for row, name in enumerate(_OF_WORKLOADS):
        for counter in counters.read(name, 1.0):
            if len(cells := np.flatnonzero(counter.rate)):
                times = np.zeros((3, cells[-1] + 1 - cells[0]))
                times[row] = counter.rate[cells[0] : cells[-1] + 1]
                parts[_Group.of(counter), *_holder_and_gpu(counter.labels)].append((int(cells[0]), times))
    if not parts:
        return
    span = (feed.grid.start, feed.grid.end)
    gauges = grouped(feed.peaks(_LAST_ACTIVE, {}, span, _STEP), lambda one: _holder_and_gpu(one.labels))
    holdings = []
    for (group, holder, uuid), own in parts.items():
        holding = Holding(holder, Place("", "", ""), *added(own))
        if found := gauges.get((holder, uuid)):
            holding.last_work = _in_cells(feed.grid, found)[holding.span].copy()
        holdings.append((group, holding))
    memory = {gpus.HOLDER_MEMORY.name: 1}
    meters.read_peak_memory(
        feed, (one for _, one in holdings), memory, ("owner_kind", "owner", "workload"), _holder
    )
    yield from holdings


def _holder_and_gpu(labels: Labels) -> tuple[HolderKey, str]:
    return _holder(labels), labels.get("uuid", "")


def _in_cells(grid: Grid, found: list[Peaks]) -> Array:
    """Each cell gets the value at the end of its step, which is the last one before a workload has left."""
    steps = np.full(math.ceil(grid.size * grid.cell / _STEP) + 1, np.nan)
    for one in found:
        np.fmax.at(steps, np.round((one.starts - grid.start) / _STEP).astype(int), one.values)
    return steps[np.arange(grid.size) * grid.cell // _STEP]


def _holder(labels: Labels) -> HolderKey:
    kind, owner = labels.get("owner_kind", UNKNOWN.kind), labels.get("owner", UNKNOWN.owner)
    return HolderKey(kind, owner, labels.get("workload", ""))


def _balanced(grid: Grid, cards: list[Card], holdings: list[Holding]) -> list[Holding]:
    """What no owner accounts for goes to `unknown`."""
    rest = _beyond(grid, sum((card.times for card in cards), grid.zeros(3)), holdings)
    return holdings + holdings_of([(UNKNOWN, rest)], cards[0].place)


def _beyond(grid: Grid, whole: Array, parts: list[Holding]) -> Array:
    """What the parts leave of the whole. A difference that is only rounding is taken out of the parts.

    Parts that are really more than the whole stay as they are, and the checks then say so.
    """
    if not parts:
        return whole
    named, rest = summed(grid, parts), grid.zeros(3)
    room = math.inf
    for row in ALLOCATED, USED, UNMEASURED:
        target, has = grid.hours(whole[row]), grid.hours(named[row])
        left = min(target - has, room) if target - has > target * 1e-7 else 0.0
        if abs(target - left - has) <= max(_ROUNDING_SHARE * target, _ROUNDING_HOURS) and has > NEGLIGIBLE:
            for part in parts:
                part.times[row] *= (target - left) / has
        else:
            left = max(0.0, target - has)
        if left:
            lacking = positive(whole[row] - named[row])
            rest[row] = lacking * ratio(left, grid.hours(lacking))
        room = left if row == ALLOCATED else max(0.0, room - left)
    return rest


def _prices(feed: Feed) -> dict[Place, tuple[float, str]]:
    by = ("cluster", "gpu_model", "currency", "instance", *HOST_LABELS)
    return {
        place_of(labels, labels.get("gpu_model", "")): (price, labels.get("currency", ""))
        for labels, price in feed.summary("last", [gpus.GPU_PRICE.name], by)
        if 0 <= price < math.inf
    }


def _serving(grid: Grid, counters: Counters) -> Iterator[tuple[Counter, Serving]]:
    """Each backend's tokens go to the GPU models that it held, by allocated time."""
    held: dict[Hashable, dict[str, float]] = defaultdict(dict)
    for column, (name, unit, rate) in _OF_MODELS.items():
        for counter in counters.read(name, rate):
            if counter.scraped or counter.rate.any():
                gpu_model = counter.labels.get("gpu_model", "")
                if column == "allocated_gpu_hours" and counter.rate.any():
                    held[_backend(counter)][gpu_model] = grid.hours(counter.rate)
                yield counter, Serving(_model_row(counter, gpu_model), column, counter.rate * HOUR / unit)
    for column, name in _TOKENS.items():
        for counter in counters.read(name):
            hours = held.get(_backend(counter), {"": 1.0}) if counter.scraped or counter.rate.any() else {}
            for gpu_model, own in hours.items():
                share = own / sum(hours.values())
                yield counter, Serving(_model_row(counter, gpu_model), column, counter.rate * HOUR * share)


def _backend(counter: Counter) -> Hashable:
    return counter.exporter, *map(counter.labels.get, llm.MODEL)


def _model_row(counter: Counter, gpu_model: str) -> ModelRow:
    cluster, pool, engine, model = (
        counter.labels.get(name, "") for name in ("cluster", "pool", "engine", "model")
    )
    return ModelRow(cluster=cluster, gpu_model=gpu_model, pool=pool, engine=engine, model=model)


ADAPTER = Adapter(
    adapt,
    lambda _: {name: {} for name in ANCHORS},
    identify,
    ("cluster", "instance", "gpu", "uuid", "gpu_model", *HOST_LABELS),
    sign_of_life="changes",  # the counters of a card that has left linger
)
