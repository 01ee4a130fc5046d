"""The namespaces that a scheduler such as Run:ai has for itself, where only its own bookings count."""

from collections.abc import Iterable, Sequence

from gputally.usage.merge.nodes import may_be_one_cluster
from gputally.usage.model import HolderKey, Node, Schedule
from gputally.usage.sources import OWN_SOURCE


def rename_claimed(nodes: Iterable[Node], schedules: Sequence[Schedule]) -> dict[Schedule, set[str]]:
    """Give pods in a scheduler's own namespaces the owner that it knows them by, and return its owners."""
    owners: dict[Schedule, set[str]] = {schedule: set() for schedule in schedules}
    for schedule in (schedule for schedule in schedules if schedule.claim):

        def renamed(holder: HolderKey, schedule: Schedule = schedule) -> HolderKey:
            if claimed := schedule.claim and schedule.claim(holder):
                owners[schedule].add(claimed.owner)
            return claimed or holder

        for node in nodes:
            if node.source != OWN_SOURCE and may_be_one_cluster(node.cluster, schedule.cluster):
                for holding in node.holdings:
                    holding.holder = renamed(holding.holder)
        for other in schedules:
            if may_be_one_cluster(other.cluster, schedule.cluster):
                other.bookings = [
                    booking._replace(holder=renamed(booking.holder)) for booking in other.bookings
                ]
    for schedule in schedules:  # its two generations of names are about the same projects
        owners[schedule].update(*(owners[other] for other in schedules if other.claim is schedule.claim))
    return owners


def drop_claimed_requests(owners: dict[Schedule, set[str]]) -> None:
    """While such a scheduler answers, Kubernetes' requests in its namespaces add nothing."""
    for schedule in owners:
        for other, claimed in owners.items():
            if other.claim and not schedule.claim and may_be_one_cluster(other.cluster, schedule.cluster):
                schedule.bookings = [
                    one._replace(amount=one.amount * ~other.answers[one.span])
                    if one.holder.owner in claimed
                    else one
                    for one in schedule.bookings
                ]
