"""Compares two copies of a day: whether they are of the same machines, and which has more."""

import math
from collections import defaultdict

from gputally.archive.usage_rows import observed_hours
from gputally.common.values import plain_uuid
from gputally.usage.tables import DayUsage

_ROUNDING = 0.01  # GPU-hours
_DISAGREEMENT = 0.05  # two releases, or two servers, never measure a day quite alike
_STEPS_APART = 0.1


def same_fleet(one: DayUsage, other: DayUsage) -> bool:
    """Whether two days are of the same machines. One may be cut short, or lack some of the other's GPUs."""
    ours, theirs = _cards(one), _cards(other)
    if not ours or not theirs:
        return _mostly_shared(_names(one), _names(other)) and _timelines_agree(one, other)
    hours = (one.end - one.start) / 3600
    # A card that moved between two machines is in both days, on another host and at other hours.
    shared = [
        uuid
        for uuid in ours.keys() & theirs.keys()
        if ours[uuid].keys() & theirs[uuid].keys()
        or sum(ours[uuid].values()) + sum(theirs[uuid].values()) > hours * (1 + _DISAGREEMENT)
    ]
    return 2 * len(shared) > min(len(ours), len(theirs))


def may_be_same_fleet(one: DayUsage, other: DayUsage) -> bool:
    """Whether nothing but their figures tells them apart, as after a correction to the accounting."""
    if _cards(one) and _cards(other):
        return same_fleet(one, other)
    return _mostly_shared(_places(one), _places(other))


def has_same_gpus(one: DayUsage, other: DayUsage) -> bool:
    """Whether two sites' days describe exactly the same GPUs, as they do after a site is renamed."""
    return uuids(one) == uuids(other) and same_fleet(one, other)


def uuids(usage: DayUsage) -> set[str]:
    return set(_cards(usage))


def has_grown(new: DayUsage, old: DayUsage, *, margin: float = 0.0) -> bool:
    """Whether `new` observed no less than `old`, and has more of something by over the fraction `margin`."""
    now, before = _amounts(new), _amounts(old)
    more = any(amount > was * (1 + margin) + _ROUNDING for amount, was in zip(now, before, strict=True))
    return more and now[0] >= before[0] - _ROUNDING


def _amounts(usage: DayUsage) -> tuple[float, ...]:
    return (
        observed_hours(usage),
        sum(row.allocated_gpu_hours or 0 for row in usage.totals),
        sum(row.used_gpu_hours or 0 for row in usage.totals),
        sum(row.generated_tokens or 0 for row in usage.models),
    )


def _cards(usage: DayUsage) -> dict[str, dict[str, float]]:
    """The observed hours of each uuid on each host.

    A card that was never observed, as on a cloned image, is left out. So is a placeholder such as `0x0`.
    """
    cards: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for row in usage.gpus:
        uuid = plain_uuid(row.uuid)
        if uuid.strip("0-x") and row.observed_gpu_hours != 0:
            cards[uuid][row.host] += row.observed_gpu_hours or 0
    return {uuid: dict(hosts) for uuid, hosts in cards.items()}


def _places(usage: DayUsage) -> list[set[object]]:
    return [{row.cluster for row in usage.totals}, {row.host for row in usage.gpus if row.host}]


def _names(usage: DayUsage) -> list[set[object]]:
    return [
        *_places(usage),
        {row.gpu_model for row in usage.totals if row.gpu_model},
        {row.owner for row in usage.owners},
        {(row.pool, row.model) for row in usage.models},
    ]


def _mostly_shared(ours: list[set[object]], theirs: list[set[object]]) -> bool:
    pairs = [(one, other) for one, other in zip(ours, theirs, strict=True) if one and other]
    return bool(pairs) and all(2 * len(one & other) > min(len(one), len(other)) for one, other in pairs)


def _timelines_agree(one: DayUsage, other: DayUsage) -> bool:
    """Whether the two timelines match. Names alone prove nothing, since many clusters have a node1."""
    ours, theirs = _means(one), _means(other)
    if not ours and not theirs:  # served models, and no GPU
        return _amounts(one) == _amounts(other)
    both = ours.keys() & theirs.keys()
    apart = {key[0] for key in both if not math.isclose(ours[key], theirs[key], rel_tol=_DISAGREEMENT)}
    # A few steps differ where one of the two was cut.
    return len(apart) < _STEPS_APART * len({start for start, _ in both})


def _means(usage: DayUsage) -> dict[tuple[float, str], float]:
    return {
        (piece.start, name): amount / piece.covered_seconds
        for piece in usage.timeline
        for name in ("observed", "allocated", "used")
        if piece.covered_seconds and (amount := getattr(piece, f"{name}_gpu_seconds")) is not None
    }
