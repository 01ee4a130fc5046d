"""What schedulers add: the GPUs that no exporter shows, and the holders that it does not name."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from gputally.usage.grid import Array, Grid, Mask, grouped, positive
from gputally.usage.merge.bookings import Terms, book
from gputally.usage.merge.cards import LEAST_HOURS_TO_WARN_OF, doubt_warnings, usual_model
from gputally.usage.merge.claims import drop_claimed_requests
from gputally.usage.merge.nodes import may_be_one_cluster
from gputally.usage.merge.requests import unnamed_requests
from gputally.usage.merge.silence import wake
from gputally.usage.merge.slots import Slots, slots_of
from gputally.usage.model import (
    ALLOCATED,
    JOB,
    POD,
    Booking,
    Card,
    Fleet,
    HolderKey,
    Identity,
    Machine,
    Offer,
    Place,
    Schedule,
    observed,
)
from gputally.usage.sources import KUBERNETES

_LEAST_GPUS = 0.1  # less is what two exporters' scrapes differ by
_ROUNDING = 0.001  # of the requests; a pod can outlive its node by a scrape

_SLOTS_WARNING = (
    "GPUs are shared here (HAMi or time-slicing), so requests and capacity count slots, not cards:"
    " they are scaled to cards where the cards are known, and left out elsewhere."
)
_LEFT_OUT_WARNING = (
    "On {day} requests and capacity count slots, not cards, on nodes such as {node}, and no exporter shows"
    " their cards, so {hours} slot-hours are left out: scrape dcgm-exporter or HAMi there."
)
_EXCESS_WARNING = (
    "On {day} pods requested {hours} GPU-hours that their nodes did not have, which are left out."
)


def apply_schedules(
    fleet: Fleet, owners: dict[Schedule, set[str]], day: str, *, requests_first: bool
) -> None:
    """Add the schedulers' capacity and bookings to the fleet.

    With `requests_first`, Kubernetes says who holds a GPU, and a device exporter only how busy it is.
    """
    drop_claimed_requests(owners)
    steps = [
        _Scheduler(fleet, schedule, claimed, day, requests_first) for schedule, claimed in owners.items()
    ]
    for step in steps:
        step.add_capacity()
    for step in steps:
        step.add_bookings()
        fleet.warnings += step.warnings()


class _Scheduler:
    def __init__(
        self, fleet: Fleet, schedule: Schedule, owners: set[str], day: str, requests_first: bool
    ) -> None:
        self._fleet, self._grid, self._schedule, self._day = fleet, fleet.grid, schedule, day
        self._owners, self._requests_first = owners, requests_first
        machine_of = {node: machine for machine in fleet.machines for node in machine.members}
        self._offers = grouped(schedule.offers, lambda offer: machine_of[offer.node])
        self._bookings = grouped(schedule.bookings, lambda booking: booking.node and machine_of[booking.node])
        self._machines = [machine for machine in fleet.machines if self._runs_on(machine)]
        self._slots = {machine: self._slots_of(machine) for machine in self._machines}
        self._requested = self._excess = 0.0
        self._left_out: dict[str, float] = {}

    def add_capacity(self) -> None:
        """While a device exporter is silent and the scheduler is not, its GPUs are observed."""
        for machine, offers in self._offers.items():
            capacity = self._capacity(machine)
            for offer in offers:
                if offer.resource not in self._slots[machine].sizes:
                    self._left_out[offer.node.name] = self._grid.hours(offer.amount)
            if model := max(offer.gpu_model for offer in offers):
                _give_model(machine, model)
            seen = observed(self._grid, machine.cards)
            if any(card.is_one_gpu for card in machine.cards):
                capacity = np.ceil(capacity - 1e-6)  # MIG instances need not fill their card
            if machine.doubtful:
                most = round(seen.max()) or len(machine.cards)
                self._fleet.warnings += doubt_warnings(
                    self._fleet, machine, self._schedule.source, capacity - most, self._day
                )
                capacity = np.minimum(capacity, most)
            lacking = positive(capacity - seen) * ~_is_exact(self._grid, machine)
            self._add_unlisted(machine, self._wake(machine.cards, lacking), model or usual_model(machine))

    def add_bookings(self) -> None:
        if self._schedule.pooled:
            self._book_pooled()
        else:
            for machine in self._machines:
                self._book_on(machine)
        for machine in self._machines:
            for card in machine.cards:
                card.holders_known = card.holders_known | (self._schedule.answers & (card.observed > 0))

    def warnings(self) -> Iterable[str]:
        if self._excess > max(LEAST_HOURS_TO_WARN_OF, _ROUNDING * self._requested):
            yield _EXCESS_WARNING.format(day=self._day, hours=f"{self._excess:,.2f}")
        if self._left_out:
            hours = f"{sum(self._left_out.values()):,.2f}"
            yield _LEFT_OUT_WARNING.format(day=self._day, node=min(self._left_out), hours=hours)
        elif self._requests_first and any(slots.scaled for slots in self._slots.values()):
            yield _SLOTS_WARNING

    def _runs_on(self, machine: Machine) -> bool:
        schedule = self._schedule
        if any(
            node.source == schedule.source and node.cluster == schedule.cluster for node in machine.members
        ):
            return True
        in_cluster = schedule.pooled and may_be_one_cluster(machine.cluster, schedule.cluster)
        return in_cluster and any(self._is_claimed(holding.holder) for holding in machine.holdings)

    def _is_claimed(self, holder: HolderKey) -> bool:
        return holder.kind == POD and holder.owner in self._owners

    def _slots_of(self, machine: Machine) -> Slots:
        offers = self._offers.get(machine, [])
        uses: list[Offer | Booking] = [*offers, *self._bookings.get(machine, [])]
        resources = {one.resource for one in uses}
        return slots_of(self._grid, machine, offers, resources, shared=self._schedule.shares_gpus)

    def _capacity(self, machine: Machine) -> Array:
        sizes = self._slots[machine].sizes
        offers = (offer for offer in self._offers.get(machine, []) if offer.resource in sizes)
        return sum((offer.amount * sizes[offer.resource] for offer in offers), self._grid.zeros())

    def _wake(self, cards: Sequence[Card], amount: Array) -> Array:
        """Count silent cards as observed, and return what they have no room for."""
        woken = wake(cards, amount)
        self._fleet.hours_by_source[self._schedule.source] += self._grid.hours(woken)
        return np.where((amount - woken > _LEAST_GPUS) | (woken == 0), amount - woken, 0)

    def _add_unlisted(self, machine: Machine, amount: Array, gpu_model: str, *, counted: bool = True) -> None:
        """GPUs that only the scheduler knows of."""
        if amount.any():
            place = Place(machine.cluster, machine.name, gpu_model)
            card = Card.unseen(self._grid, Identity(place, "", ""), listed=False)
            card.observed, card.counted, card.targets = amount, counted, set(self._schedule.targets)
            machine.cards.append(card)
            self._fleet.hours_by_source[self._schedule.source] += self._grid.hours(amount) * counted

    def _make_room(self, machines: Sequence[Machine], spare: Machine, booked: Array) -> None:
        """Add the GPUs that are booked and not observed, so that free time is never negative."""
        cards = [card for machine in machines for card in machine.cards]
        seen = observed(self._grid, cards)
        lacking = self._wake(cards, positive(booked - seen)) if cards else booked
        # Less than a card over is two exporters' scrapes falling on different sides of a job's end.
        lacking = np.where((lacking >= 1) | (seen == 0), lacking, 0)
        counted = (
            any(
                card.counted and may_be_one_cluster(card.place.cluster, spare.cluster)
                for card in self._fleet.cards
            )
            if lacking.any()
            else True
        )
        self._add_unlisted(spare, lacking, usual_model(spare), counted=counted)

    def _book_pooled(self) -> None:
        grid, schedule = self._grid, self._schedule
        if not schedule.answers.any():
            return
        if not self._machines:  # nothing ties it to any node, and adding its GPUs could count them twice
            self._machines = [
                machine
                for machine in self._fleet.machines
                if may_be_one_cluster(machine.cluster, schedule.cluster)
                and all(holding.holder.kind != JOB for holding in machine.holdings)
            ]
        holdings = [holding for machine in self._machines for holding in machine.holdings]
        booked = _by_holder(grid, schedule.bookings, _owner)
        for holding in (holding for holding in holdings if not holding.card):  # our own counters have it
            claimed = schedule.claim and schedule.claim(holding.holder)
            if claimed and (amount := booked.get(_owner(claimed))) is not None:
                amount[holding.span] = positive(amount[holding.span] - holding.times[ALLOCATED])
        spare = Machine(members=[], cluster=schedule.cluster, name="")
        self._make_room(self._machines, spare, sum(booked.values(), grid.zeros()))
        self._fleet.machines.append(spare)
        self._machines.append(spare)
        terms = Terms(
            answers=schedule.answers,
            replaces=self._is_claimed,
            match=_owner,
            host="",
            fractions=True,
            pooled=True,
        )
        cards = [card for machine in self._machines for card in machine.cards]
        spare.holdings += book(self._fleet, cards, holdings, booked, terms)

    def _book_on(self, machine: Machine) -> None:
        grid, schedule, slots = self._grid, self._schedule, self._slots[machine]
        bookings = [
            one._replace(amount=one.amount * slots.sizes[one.resource][one.span])
            for one in self._bookings.get(machine, [])
            if one.resource in slots.sizes
        ]
        answers = schedule.answers & ~_is_exact(grid, machine)
        fractions = _by_holder(grid, (one for one in bookings if not one.resource), lambda holder: holder)
        requests = _by_holder(grid, (one for one in bookings if one.resource), lambda holder: holder)
        requested = sum(requests.values(), grid.zeros()) * answers
        if schedule.offers and requests and not machine.doubtful:  # requests outlive a node's GPUs
            room = np.maximum(self._capacity(machine), observed(grid, machine.cards))
            self._requested += grid.hours(requested)
            self._excess += grid.hours(positive(requested - room))
        elif not machine.doubtful and (schedule.source != KUBERNETES or not self._capacity(machine).any()):
            self._make_room([machine], machine, (requested + sum(fractions.values(), grid.zeros())) * answers)
        if not self._requests_first:
            requests = unnamed_requests(grid, machine, requests, slots.time_sliced & answers)
        booked = fractions | {
            holder: amount + fractions.get(holder, 0) for holder, amount in requests.items()
        }
        if booked or self._owners or self._requests_first:
            terms = Terms(
                answers=answers,
                replaces=lambda holder: (
                    self._requests_first or holder in fractions or self._is_claimed(holder)
                ),
                match=lambda holder: holder,
                host=machine.name,
                fractions=bool(fractions) or bool(slots.time_sliced.any()),
            )
            machine.holdings += book(self._fleet, machine.cards, machine.holdings, booked, terms)


def _owner(holder: HolderKey) -> HolderKey:
    return holder._replace(workload="")


def _by_holder(
    grid: Grid, bookings: Iterable[Booking], key: Callable[[HolderKey], HolderKey]
) -> dict[HolderKey, Array]:
    amounts: dict[HolderKey, Array] = {}
    for booking in bookings:
        if booking.amount.any():
            if (holder := key(booking.holder)) not in amounts:
                amounts[holder] = grid.zeros()
            amounts[holder][booking.span] += booking.amount
    return amounts


def _is_exact(grid: Grid, machine: Machine) -> Mask:
    exact = grid.everywhere(False)
    for card in machine.cards:
        exact |= card.exact
    return exact


def _give_model(machine: Machine, gpu_model: str) -> None:
    for card in machine.cards:
        if not card.place.gpu_model:
            card.identity = card.identity._replace(place=card.place._replace(gpu_model=gpu_model))
    for holding in machine.holdings:
        holding.place = (holding.card or holding).place
