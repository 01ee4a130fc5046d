"""What must hold of a day's result. A breach beyond rounding is a warning with its size."""

import math
from collections.abc import Iterable, Iterator
from itertools import product

from gputally.common.known import known_sum
from gputally.usage.grid import HOUR, MINUTE, grouped
from gputally.usage.model import ALLOCATED, USED, Fleet
from gputally.usage.sources import OWN_SOURCE
from gputally.usage.tables import DayUsage, Hours

_ROUNDING_SHARE, _ROUNDING_HOURS = 0.001, 0.05
# Exporters are scraped at different moments, so one can be missing for a minute or two without being down.
_LEAST_SILENCE_HOURS = 5 * MINUTE / HOUR


def check(fleet: Fleet, usage: DayUsage) -> Iterator[str]:
    yield from _holders_are_known(fleet, usage)
    yield from _amd_nodes_count_once(fleet)
    for invariant in INVARIANTS:
        for what, excess, whole in invariant(fleet, usage):
            if excess > max(_ROUNDING_HOURS, _ROUNDING_SHARE * whole):
                yield (
                    f"On {usage.day} {what} by {excess:,.2f} GPU-hours, and the figures stand as they were"
                    " read: check the selector, and that no series is dropped or relabelled."
                )


Breach = tuple[str, float, float]  # what is wrong, by how many hours, and out of how many


def allocated_is_within_observed(_: Fleet, usage: DayUsage) -> Iterator[Breach]:
    for row in usage.totals:
        if row.observed_gpu_hours is not None:
            excess = _sum([row], "allocated") - row.observed_gpu_hours
            yield f"allocated time passes observed time{_of(row)}", excess, row.observed_gpu_hours


def use_is_within_allocated(_: Fleet, usage: DayUsage) -> Iterator[Breach]:
    for row in (*usage.totals, *usage.owners):
        if row.allocated_gpu_hours is not None:
            excess = _sum([row], "used") + _sum([row], "unmeasured") - row.allocated_gpu_hours
            whose = f" of {owner}" if (owner := getattr(row, "owner", "")) else ""
            yield (
                f"used and unmeasured time{whose} pass allocated time{_of(row)}",
                excess,
                row.allocated_gpu_hours,
            )


def owners_add_up_to_totals(fleet: Fleet, usage: DayUsage) -> Iterator[Breach]:
    owners = grouped(usage.owners, lambda row: row.fleet)
    for row in usage.totals:
        for part, unnamed in ("allocated", 0.0), ("used", fleet.unnamed_use.get(row.fleet, 0.0)):
            excess = abs(_sum(owners.get(row.fleet, []), part) + unnamed - _sum([row], part))
            if row.allocated_gpu_hours is not None:
                yield f"the owners' {part} time misses the total{_of(row)}", excess, _sum([row], part)


def workloads_add_up_to_owners(fleet: Fleet, usage: DayUsage) -> Iterator[Breach]:
    """An owner's row is the sum of its workloads', so this is about what the merge made of them."""
    held = sum(fleet.grid.hours(holding.times[ALLOCATED], holding.first) for holding in fleet.holdings)
    if all(row.allocated_gpu_hours is not None for row in usage.totals):
        yield (
            "the workloads' allocated time misses the owners'",
            abs(held - _sum(usage.owners, "allocated")),
            held,
        )


def no_gpu_gives_more_than_an_hour_an_hour(fleet: Fleet, usage: DayUsage) -> Iterator[Breach]:
    hours = (fleet.grid.end - fleet.grid.start) / HOUR
    for uuid, rows in grouped(
        (row for row in usage.gpus if row.uuid.strip("0-")), lambda row: row.uuid
    ).items():
        yield (
            f"the observed time of {uuid} passes the length of the day",
            _sum(rows, "observed") - hours,
            hours,
        )


INVARIANTS = (
    allocated_is_within_observed,
    use_is_within_allocated,
    owners_add_up_to_totals,
    workloads_add_up_to_owners,
    no_gpu_gives_more_than_an_hour_an_hour,
)


def _holders_are_known(fleet: Fleet, usage: DayUsage) -> Iterator[str]:
    for cluster, cards in grouped(fleet.cards, lambda card: card.place.cluster).items():
        where = f" in cluster {cluster}" if cluster else ""
        blind = fleet.grid.everywhere(False)
        for card in cards:
            blind |= (card.observed > 0) & ~card.holders_known
        hours = fleet.grid.hours(blind)
        if hours and not any(card.holders_known.any() for card in cards):
            yield (
                f"The scheduler's series are missing{where}, so allocation is blank:"
                " check that it is scraped."
            )
        elif hours > _LEAST_SILENCE_HOURS:
            yield (
                f"On {usage.day} the scheduler's series are missing{where} for {hours:.1f} hours:"
                " only the GPU time that was used then counts as allocated, to `unknown`."
            )


def _amd_nodes_count_once(fleet: Fleet) -> Iterator[str]:
    """Warn of a node that may count twice: AMD's exporter and ours give one card different ids."""
    ours, theirs = (
        [
            (
                machine.name,
                len(machine.cards),
                sum(fleet.grid.hours(card.times[USED]) for card in machine.cards),
            )
            for machine in fleet.machines
            if {node.source for node in machine.members} & {OWN_SOURCE, "amd"} == {source}
            and all(card.vendor == "amd" or source == "amd" for card in machine.cards)
        ]
        for source in (OWN_SOURCE, "amd")
    )
    if any({OWN_SOURCE, "amd"} <= {node.source for node in machine.members} for machine in fleet.machines):
        return
    for (name, cards, used), (other, its_cards, its_use) in product(ours, theirs):
        if cards == its_cards and used > _ROUNDING_HOURS and math.isclose(used, its_use, rel_tol=0.01):
            yield (
                f"Our exporter on {name} and AMD's on {other} show as many GPUs with the same use, and both"
                " count: if they are one machine, give both its name as the label `node`."
            )
            return


def _sum(rows: Iterable[Hours], part: str) -> float:
    return known_sum(getattr(row, f"{part}_gpu_hours") for row in rows) or 0.0


def _of(row: Hours) -> str:
    return "".join(f" {word} {name}" for word, name in (("for", row.gpu_model), ("in", row.cluster)) if name)
