"""One day through all the steps: adapt, merge, account, check. It reads nothing but the feed."""

from collections.abc import Mapping, Sequence

from gputally.query.selectors import matchers
from gputally.usage import sources
from gputally.usage.account import account, add_queue
from gputally.usage.checks import check
from gputally.usage.dormancy import mark_dormant
from gputally.usage.expected import Attendance
from gputally.usage.feed import Feed
from gputally.usage.held_timeline import Follow, fill_dormant, timeline_of
from gputally.usage.kubernetes_labels import NO_LABELS, LabelKeys, add_labels
from gputally.usage.merge.cards import merge_cards
from gputally.usage.merge.claims import rename_claimed
from gputally.usage.merge.nodes import machines_of
from gputally.usage.merge.schedules import apply_schedules
from gputally.usage.model import ALLOCATED, Adapter, Evidence, Fleet, Node, Place, Target
from gputally.usage.records import records_of
from gputally.usage.sources import KUBERNETES
from gputally.usage.tables import DayUsage, TotalRow, sort_tables

DORMANT_AFTER = 1800.0
_POD_LABELS = {"namespace", "pod", "container"}
_SLURM_LABELS = {"hpc_job", "job_id", "job_user"}
_HOLDER_LABELS = {*_POD_LABELS, *(f"exported_{name}" for name in _POD_LABELS), *_SLURM_LABELS}

_NO_MODEL_WARNING = (
    "The selector leaves out the series that name the GPUs' model, so no model's own price applies:"
    " leave `{label}` out of it, and find the owner in the whole report."
)


def fill_day(
    feed: Feed,
    source: str,
    usage: DayUsage,
    moments: Sequence[float] = (),
    dormant_after: float = DORMANT_AFTER,
    follow: Follow | None = None,
    labels: LabelKeys = NO_LABELS,
) -> None:
    """Measure a day into `usage`, which comes with its empty timeline.

    It gets snapshot records at the `moments`.
    """
    adapters = sources.adapters(source)
    feed.present(name for adapter in adapters.values() for name in adapter.anchors(feed))
    # Schedulers first: they need much memory and keep little, and what a device exporter gives stays.
    found = {name: _evidence(feed, adapters[name], dormant_after) for name in reversed(adapters)}
    found = {name: one for name in adapters if (one := found[name]).nodes or one.schedules or one.requests}
    usage.requests = [row for evidence in found.values() for row in evidence.requests]
    usage.clients = [row for evidence in found.values() for row in evidence.clients]
    nodes = [node for evidence in found.values() for node in evidence.nodes]
    attendance = Attendance(feed, adapters, answering_targets(found))

    fleet = merged(feed, found, nodes + attendance.silent_nodes(), source, str(usage.day))
    account(fleet, usage)
    add_queue(usage, {key: hours for evidence in found.values() for key, hours in evidence.queued.items()})
    _name_sources(
        fleet, usage, [source] if source in found else [] if source != sources.AUTO else list(found)
    )
    _fill_prices(usage, {key: price for evidence in found.values() for key, price in evidence.prices.items()})
    add_labels(feed, labels, fleet, usage)
    _fill_coverage(feed, fleet, attendance, usage)

    usage.warnings += [warning for name in usage.sources for warning in found[name].warnings]
    usage.warnings += [*fleet.warnings, *attendance.warnings, *check(fleet, usage)]
    if fleet.warnings and not usage.totals:  # data that cannot be used is still data
        usage.totals = [TotalRow()]
    if not usage.totals:
        usage.timeline = []
    if usage.timeline:
        fill_dormant(fleet, usage)
        usage.followed = timeline_of(fleet, usage, follow) if follow else None
    usage.records = records_of(fleet, usage.source, moments) if moments else []
    sort_tables(usage)


def answering_targets(found: Mapping[str, Evidence]) -> set[Target]:
    cards = (card for evidence in found.values() for node in evidence.nodes for card in node.cards)
    schedules = (schedule for evidence in found.values() for schedule in evidence.schedules)
    return set().union(*(card.targets for card in cards), *(schedule.targets for schedule in schedules))


def _evidence(feed: Feed, adapter: Adapter, dormant_after: float) -> Evidence:
    """What one source says. A selector's `namespace` or `pod` may be its `exported_` one."""
    if not feed.present(adapter.anchors(feed)) and not _names_holders(feed):
        return Evidence()
    evidence, conditions = adapter.adapt(feed), list(matchers(feed.selector))
    if not (evidence.nodes or evidence.schedules) and any(one.name in _POD_LABELS for one in conditions):
        exported = (f"exported_{one}" if one.name in _POD_LABELS else str(one) for one in conditions)
        feed = feed.with_selector(",".join(exported))
        evidence = adapter.adapt(feed)
    mark_dormant(feed, [holding for node in evidence.nodes for holding in node.holdings], dormant_after)
    return evidence


def _names_holders(feed: Feed) -> list[str]:
    return sorted({one.name for one in matchers(feed.selector)} & _HOLDER_LABELS)


def without_holders(selector: str) -> str:
    """A selector for looking up whether a source is there, which its holders' labels would often hide."""
    return ",".join(str(one) for one in matchers(selector) if one.name not in _HOLDER_LABELS)


def merged(feed: Feed, found: Mapping[str, Evidence], nodes: list[Node], source: str, day: str) -> Fleet:
    schedules = [schedule for evidence in found.values() for schedule in evidence.schedules]
    owners = rename_claimed(nodes, schedules)
    fleet = Fleet(feed.grid, machines_of(nodes, schedules))
    if source == KUBERNETES:
        fleet.machines = [one for one in fleet.machines if any(node.source == source for node in one.members)]
    merge_cards(fleet, day)
    if source == KUBERNETES:  # a request does not say which card it is on
        for card in fleet.cards:
            card.listed, card.watts = False, None
    apply_schedules(fleet, owners, day, requests_first=source == KUBERNETES)
    return fleet


def _name_sources(fleet: Fleet, usage: DayUsage, seen: list[str]) -> None:
    hours = fleet.hours_by_source
    usage.sources = {name: hours[name] if len(seen) > 1 else sum(hours.values()) for name in seen}
    if seen:
        usage.source = max(seen, key=lambda name: round(usage.sources[name], 3))


def _fill_prices(usage: DayUsage, published: Mapping[Place, tuple[float, str]]) -> None:
    """A host that publishes no price, or one in another currency, takes the highest for its model."""
    for row in usage.totals:
        own = {place: price for place, price in published.items() if place.fleet == row.fleet}
        if own:
            row.price_per_hour, row.currency = max(own.values())
            usage.published_prices |= {
                place: price for place, (price, unit) in own.items() if unit == row.currency
            }


def _fill_coverage(feed: Feed, fleet: Fleet, attendance: Attendance, usage: DayUsage) -> None:
    counted = [row.observed_gpu_hours for row in usage.totals if row.observed_gpu_hours is not None]
    labels = _names_holders(feed)
    if labels and usage.totals and not any(row.gpu_model for row in usage.totals):
        usage.warnings.append(_NO_MODEL_WARNING.format(label=labels[0]))
    # A selector that names holders shows a GPU only while they have it, which is no gap.
    is_narrowed = (
        labels
        and usage.totals
        and all(holding.holder.workload for holding in fleet.holdings)
        and all(abs(card.observed - card.times[ALLOCATED]).max() < 0.5 for card in fleet.cards)
    )
    if counted or not usage.totals:
        missing = {} if is_narrowed else attendance.missing_hours(fleet)
        if missing is not None or counted:
            usage.missing_gpu_hours = dict(sorted((missing or {}).items()))
            usage.expected_gpu_hours = sum(counted) + sum(usage.missing_gpu_hours.values())
