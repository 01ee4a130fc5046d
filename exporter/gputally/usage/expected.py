"""The time in which each GPU should have answered, which coverage is measured against."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np

from gputally.query.selectors import string
from gputally.usage.adapters.devices import key_on_host
from gputally.usage.adapters.labels import target_of
from gputally.usage.feed import Feed, Where
from gputally.usage.grid import DAY, MINUTE, Array, Grid, Mask, carried, grouped
from gputally.usage.model import Adapter, Card, Fleet, Identity, Machine, Node, Target, observed
from gputally.usage.tracks import LONGEST_INTERVAL, PEAK, WEIGHT

LOOK_BACK_SECONDS = 7 * DAY
FORGET_AFTER_SECONDS = 30 * DAY  # some servers refuse a longer range
_LEAST_MISSING_SECONDS = 2  # our counters move once a second
_MAX_SILENCES = 24  # of a cluster in a day, that are looked into

_DOWN_WARNING = (
    "The GPU target {instance} of the scrape job {job} is down, and coverage does not count its GPUs, since"
    " none has answered for a week: bring it back, or take it out of the scrape configuration."
)


class Attendance:
    """Reads `up`, and looks back for the GPUs of targets that are down."""

    def __init__(self, feed: Feed, adapters: Mapping[str, Adapter], answering: Collection[Target]) -> None:
        self._feed, self._grid, self._adapters = feed, feed.grid, adapters
        self._targets = feed.with_selector("")  # `up` has none of a GPU's own labels
        jobs = frozenset({target.job for target in answering} | set(feed.jobs))
        found = self._targets.summary("min", ["up"], Target._fields, {"job": jobs}) if jobs else []
        self._scraped = {target_of(labels) for labels, _ in found}
        self._dead = {target_of(labels) for labels, up in found if up == 0} - set(answering)
        self._blind = False  # whether a target is down whose GPUs cannot be counted
        self.warnings: list[str] = []

    def silent_nodes(self) -> list[Node]:
        """The cards that targets which are down all day showed in the days before."""
        nodes: dict[tuple[str, ...], Node] = {}
        shown, known = set(), set()
        for source, target, identity in self._earlier(self._dead, LOOK_BACK_SECONDS):
            shown.add(target)
            self._blind |= identity is None
            if identity and (source, *key_on_host(identity)) not in known:
                known.add((source, *key_on_host(identity)))
                card = Card.unseen(self._grid, identity)
                card.targets, card.listed = {target}, bool(identity.uuid)
                cluster, host, _ = identity.place
                nodes.setdefault((source, cluster, host), Node(source, cluster, host)).cards.append(card)
        forgotten = {target for _, target, _ in self._earlier(self._dead - shown, FORGET_AFTER_SECONDS)}
        self.warnings += [_DOWN_WARNING.format(**target._asdict()) for target in sorted(forgotten)]
        return list(nodes.values())

    def missing_hours(self, fleet: Fleet) -> dict[str, float] | None:
        """Expected and not observed, by host. None where nothing tells what was expected."""
        cards = {card: machine for machine in fleet.machines for card in _expectable(machine)}
        if not cards:
            return (
                None
                if self._blind or not self._anything_arrives(self._feed.selector, self._grid.start)
                else {}
            )
        gaps = [card for card in cards if not (card.observed + card.elsewhere > 0).all()]
        up = self._up({target for card in gaps for target in card.targets} & self._scraped)
        late = [card for card in gaps if not card.observed[0] and np.isnan(_best(self._grid, card, up)[0])]
        earlier = list(self._earlier({target for card in late for target in card.targets}, LOOK_BACK_SECONDS))
        before = {identity.key if identity else target for _, target, identity in earlier}
        missing: dict[str, float] = defaultdict(float)
        for cluster, own in grouped(cards, lambda card: card.place.cluster).items():
            silent = self._silence(cluster, own, up)
            for card in own:
                was_there = bool(
                    before & ({card.identity.key} | (set() if card.identity.unique else card.targets))
                )
                due = _due(card, _best(self._grid, card, up), silent, was_there=was_there)
                hours = self._grid.hours(due * (_size(card) - card.observed - card.elsewhere))
                if hours * 3600 > _LEAST_MISSING_SECONDS:
                    missing[card.place.host] += hours
        return dict(missing)

    def _earlier(
        self, targets: Collection[Target], seconds: float
    ) -> Iterator[tuple[str, Target, Identity | None]]:
        span = (self._grid.start - seconds, self._grid.start)
        among = {"instance": frozenset(target.instance for target in targets)}
        for source, adapter in self._adapters.items() if targets else ():
            by = dict.fromkeys((*Target._fields, *adapter.identity_labels))
            anchors = adapter.anchors(self._feed)
            for name in self._feed.present(anchors):
                for labels, amount in self._feed.summary(
                    adapter.sign_of_life, [name], list(by), {**anchors[name], **among}, span
                ):
                    if amount and target_of(labels) in targets:
                        yield source, target_of(labels), adapter.identify(labels)

    def _up(self, targets: Collection[Target]) -> dict[Target, Array]:
        """1, 0, or NaN where the target is not scraped."""
        up: dict[Target, Array] = {}
        for job, own in grouped(targets, lambda target: target.job).items():
            where: Where = {"job": re.sub(r"\W", ".", job), "instance": frozenset(t.instance for t in own)}
            for track in self._targets.gauge({"up": 1}, where):
                values = up.setdefault(target_of(track.labels), np.full(self._grid.size, np.nan))[track.span]
                np.fmax(values, np.where(track.cells[WEIGHT] > 0, track.cells[PEAK], np.nan), out=values)
        return up

    def _silence(self, cluster: str, cards: Sequence[Card], up: Mapping[Target, Array]) -> Mask:
        """Where no series at all arrives from a cluster, so that nothing shows whether nodes have left."""
        silent: Mask = observed(self._grid, cards) == 0
        scraped = [values for target, values in up.items() if target.cluster == cluster]
        for values in scraped:
            silent &= np.isnan(values)
        cells = 2 * LONGEST_INTERVAL // self._grid.cell
        for first, after in (
            [run for run in _runs(silent) if run[1] - run[0] > cells][:_MAX_SILENCES] if scraped else ()
        ):
            silent[first:after] = not self._anything_arrives(
                f"cluster={string(cluster)}", self._grid.edges[first]
            )
        return silent

    def _anything_arrives(self, selector: str, since: float) -> bool:
        span = (since + MINUTE, since + MINUTE + LONGEST_INTERVAL)
        return bool(self._feed.with_selector(selector).summary("count", ["up"], ["cluster"], span=span))


def _expectable(machine: Machine) -> list[Card]:
    """The cards to expect. What a scheduler adds to the known ones comes and goes with them."""
    return [card for card in machine.cards if card.is_one_gpu] or [
        card for card in machine.cards[:1] if card.counted and machine.members
    ]


def _size(card: Card) -> Array | float:
    """How many GPUs to expect of a card. A scheduler's count is expected to stay what it last was."""
    if card.is_one_gpu:
        return 1.0
    listed = card.observed > 0
    return carried(np.where(listed, card.observed, np.nan), card.observed[listed][0])


def _best(grid: Grid, card: Card, up: Mapping[Target, Array]) -> Array:
    values = [up[target] for target in card.targets if target in up]
    return np.asarray(np.fmax.reduce([np.full(grid.size, np.nan), *values]))


def _due(card: Card, up: Array, silent: Mask, *, was_there: bool) -> Mask:
    """The whole cells in which a card should have answered."""
    answers = card.observed > 0
    between = (np.maximum.accumulate(answers) | was_there) & np.maximum.accumulate(answers[::-1])[::-1]
    between &= card.is_one_gpu  # a node that its scheduler does not list has left
    if card.lost is not None:
        between |= card.lost
    # With `up` in the data, a node that has none has left. A card that its target no longer shows has too.
    scraped = not np.isnan(up).all()
    state = np.where(answers | (between & ((up > 0) | (not scraped))), 1.0, 0.0)
    shown = carried(np.where(answers | (up > 0), state, np.nan), 1.0)
    state = np.where((up == 0) & ~answers, shown, state)
    after_silence = state[~silent][:1].sum() if was_there or up[~silent][:1].sum() == 0 else 0
    due = carried(np.where(silent & (state == 0), np.nan, state), after_silence) > 0
    # Our counters can start or end within a cell.
    edges = np.pad(due, 1, mode="edge")
    whole: Mask = due & (~answers | (edges[:-2] & edges[2:]))
    whole[0] &= not answers[0] or was_there or card.observed[0] > 0.9
    return whole


def _runs(marked: Mask) -> Iterator[tuple[int, int]]:
    first = 0
    for value, run in groupby(marked.tolist()):
        after = first + sum(1 for _ in run)
        if value:
            yield first, after
        first = after
