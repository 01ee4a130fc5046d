"""Which sources' nodes are the same machine."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np

from gputally.common.values import plain_uuid
from gputally.usage.grid import grouped
from gputally.usage.model import JOB, POD, Booking, Card, Holding, Machine, Node, Schedule
from gputally.usage.sources import NAMES


def machines_of(nodes: Sequence[Node], schedules: Sequence[Schedule]) -> list[Machine]:
    """Nodes are one machine if they have the same name or GPUs, or name the same pod at the same time."""
    groups = _Groups(nodes)
    named_alike = list(_by_name(nodes))
    for pair in (*named_alike, *_by_gpus(nodes)):
        groups.join(*pair)
    for pair in _by_pods(groups, schedules):
        groups.join(*pair)
    doubtful = []
    for source in NAMES:
        for together in _undecided(groups, source, named_alike):
            for node in together:
                groups.join(together[0], node)
            doubtful.append(together[0])
    return [_machine(members, any(node in members for node in doubtful)) for members in groups.all()]


def uuids_of(card: Card) -> set[str]:
    return {card.identity.unique, plain_uuid(card.other_uuid)} - {""}


def has_comparable_uuid(card: Card, node: Node) -> bool:
    """AMD's exporter makes its ids in another way than the driver's files, from which we take ours."""
    return bool(card.identity.unique) and node.vendor != "amd"


def may_be_one_cluster(first: str, second: str) -> bool:
    """Whether two `cluster` labels may mean one cluster, as some of a site's scrape jobs may lack it."""
    return first == second or not first or not second


class _Groups:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self._members = {node: [node] for node in nodes}

    def of(self, node: Node) -> list[Node]:
        return self._members[node]

    def join(self, first: Node, second: Node) -> None:
        kept, joined = sorted((self.of(first), self.of(second)), key=len, reverse=True)
        if kept is not joined:
            kept += joined
            self._members.update(dict.fromkeys(joined, kept))

    def all(self) -> list[list[Node]]:
        return list({id(members): members for members in self._members.values()}.values())


def _machine(members: list[Node], doubtful: bool) -> Machine:
    """Join nodes under the scheduler's name for them: an exporter may know only an address or a pod."""
    members.sort(
        key=lambda node: (NAMES.index(node.source), -sum(card.observed.sum() for card in node.cards))
    )
    namer = members[-1] if members[-1].source in ("runai", "kubernetes") else members[0]
    cluster = next((node.cluster for node in members if node.cluster), "")
    return Machine(members=members, cluster=cluster, name="" if doubtful else namer.name, doubtful=doubtful)


def _by_name(nodes: Sequence[Node]) -> Iterator[tuple[Node, Node]]:
    for same in grouped(nodes, lambda node: node.name.casefold()).values():
        one_cluster = len({node.cluster for node in same} - {""}) < 2
        for own in [same] if one_cluster else grouped(same, lambda node: node.cluster).values():
            yield from combinations(own, 2)


def _by_gpus(nodes: Sequence[Node]) -> Iterator[tuple[Node, Node]]:
    """A card that has moved joins no nodes: it is on them at different times, among other cards."""
    showing: dict[str, list[tuple[Node, Card]]] = defaultdict(list)
    uuids = {node: {card.identity.unique for card in node.cards} for node in nodes}
    for node in nodes:
        for card in node.cards:
            for uuid in uuids_of(card):
                showing[uuid].append((node, card))
    for same in showing.values():
        for (node, card), (other_node, other) in combinations(same, 2):
            both = np.minimum(card.observed, other.observed).sum()
            if (
                uuids[node] == uuids[other_node]
                or 2 * both > min(card.observed.sum(), other.observed.sum()) > 0
            ):
                yield node, other_node


def _by_pods(groups: _Groups, schedules: Sequence[Schedule]) -> Iterator[tuple[Node, Node]]:
    for schedule in schedules:
        booked = grouped(
            (booking for booking in schedule.bookings if booking.node), lambda booking: booking.holder
        )
        for members in groups.all():
            if any(node.source == schedule.source for node in members):
                continue
            shared: Counter[Node] = Counter()
            for node in (node for node in members if may_be_one_cluster(node.cluster, schedule.cluster)):
                for holding in node.holdings:
                    for booking in booked.get(holding.holder, ()) if holding.holder.workload else ():
                        assert booking.node
                        shared[booking.node] += _cells_in_common(holding, booking)
            yield from ((members[0], node) for node, cells in shared.most_common(1) if cells)


def _cells_in_common(holding: Holding, booking: Booking) -> int:
    return max(0, min(holding.span.stop, booking.span.stop) - max(holding.first, booking.first))


def _undecided(groups: _Groups, source: str, named_alike: list[tuple[Node, Node]]) -> Iterator[list[Node]]:
    """The nodes that only this source shows, with those of better sources that may be the same ones."""
    rank = NAMES.index(source)
    alone, better = [], []
    for members in groups.all():
        best = min(NAMES.index(node.source) for node in members)
        if best == rank and not any(card.identity.unique for node in members for card in node.cards):
            alone += members
        elif best < rank and all(node.source != source for node in members) and any(n.cards for n in members):
            better.append(members)
    if not alone:
        return
    # Once a scrape job is known to use this source's names, its other names are other nodes.
    apart = {
        job
        for pair in named_alike
        if sum(node.source == source for node in pair) == 1
        for node in pair
        for job in _jobs(node)
    }
    apart |= _jobs_of(better, JOB) - _jobs_of(better, POD)
    better = [
        members
        for members in better
        if not any(_jobs(node) & apart or _kinds(node) & {JOB, POD} == {JOB} for node in members)
    ]
    for cluster, own in grouped(alone, lambda node: node.cluster).items():
        others = [members for members in better if may_be_one_cluster(members[0].cluster, cluster)]
        vendors = {_vendor(members) for members in others}
        own = [node for node in own if _may_be_among(_vendor(groups.of(node)), vendors, source)]
        vendors = {_vendor(groups.of(node)) for node in own}
        if matches := [
            members[0] for members in others if own and _may_be_among(_vendor(members), vendors, source)
        ]:
            yield matches + own


def _jobs(node: Node) -> set[tuple[str, str, str]]:
    return {(node.source, target.cluster, target.job) for card in node.cards for target in card.targets}


def _jobs_of(groups: list[list[Node]], kind: str) -> set[tuple[str, str, str]]:
    return {job for members in groups for node in members if kind in _kinds(node) for job in _jobs(node)}


def _kinds(node: Node) -> set[str]:
    return {holding.holder.kind for holding in node.holdings}


def _vendor(members: list[Node]) -> str:
    named = {node.vendor for node in members} | {card.vendor for node in members for card in node.cards}
    return min(named - {""}) if len(named - {""}) == 1 else ""


def _may_be_among(vendor: str, vendors: set[str], source: str) -> bool:
    """A card of no known vendor is not AMD's: our uuids for those say so."""
    return vendor in vendors or (source != "amd" and bool(vendors) and "" in {vendor, *vendors})
