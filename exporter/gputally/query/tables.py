"""Arithmetic on a day's rows that every source needs."""

from collections import defaultdict
from collections.abc import Iterable

from gputally.query.replies import Labels
from gputally.usage.tables import DayUsage, Hours, OwnerRow, TotalRow

HOUR = 3600.0
JOULES_PER_KWH = 3.6e6
MAX_WATTS = 10_000  # of one GPU; more is an impossible reading
UNKNOWN = "unknown"
NEGLIGIBLE_HOURS = 1e-7  # what floats leave over
_ROUNDING = 1e-7
TIMES = ("allocated_gpu_hours", "used_gpu_hours", "unmeasured_gpu_hours")

Group = tuple[str, str]  # cluster and GPU model


def group_of(labels: Labels) -> Group:
    return labels.get("cluster", ""), labels.get("gpu_model", "")


def host_of(labels: Labels) -> str:
    for name in ("node", "hostname", "Hostname", "host", "kubernetes_node"):
        if labels.get(name):
            return labels[name]
    host, _, port = labels.get("instance", "").rpartition(":")
    return host.strip("[]") if host and port.isdigit() else labels.get("instance", "")


def add(row: Hours, column: str, amount: float) -> None:
    setattr(row, column, (getattr(row, column) or 0.0) + amount)


def total(rows: Iterable[Hours], column: str) -> float:
    return sum(getattr(row, column) or 0.0 for row in rows)


def balance_owners(usage: DayUsage) -> None:
    """Make the owners add up to the totals. What none of them accounts for goes to `unknown`."""
    owners: dict[Group, list[OwnerRow]] = defaultdict(list)
    for owner in usage.owners:
        owners[owner.cluster, owner.gpu_model].append(owner)
    balanced = (_balanced(row, owners[row.cluster, row.gpu_model]) for row in usage.totals)
    usage.owners = [
        owner for rows in balanced for owner in rows if (owner.allocated_gpu_hours or 0) > NEGLIGIBLE_HOURS
    ]


def _balanced(whole: TotalRow, owners: list[OwnerRow]) -> list[OwnerRow]:
    unknown = next((row for row in owners if row.owner_kind == row.owner == UNKNOWN), None)
    use_is_joined = all(row.used_gpu_hours is not None for row in owners) and whole.used_gpu_hours is not None
    if unknown is None:
        unknown = OwnerRow(
            cluster=whole.cluster, gpu_model=whole.gpu_model, owner_kind=UNKNOWN, owner=UNKNOWN
        )
        owners = [*owners, unknown]
    for column in TIMES if use_is_joined else TIMES[:1]:
        target, named = getattr(whole, column) or 0.0, total(owners, column)
        # Counters may be born a scrape apart, and VictoriaMetrics rounds what it stores.
        if named > target * (1 - _ROUNDING):
            for row in owners:
                setattr(row, column, (getattr(row, column) or 0.0) * target / named)
        else:
            add(unknown, column, target - named if target - named > NEGLIGIBLE_HOURS else 0.0)
    if use_is_joined:
        _cover_use(owners)
    return owners


def _cover_use(owners: list[OwnerRow]) -> None:
    """Nobody uses more than they hold: whoever does takes the time from the others' idle time."""
    idle = [
        (row.allocated_gpu_hours or 0.0) - total([row], TIMES[1]) - total([row], TIMES[2]) for row in owners
    ]
    short, spare = -sum(hours for hours in idle if hours < 0), sum(hours for hours in idle if hours > 0)
    if short > NEGLIGIBLE_HOURS and spare > 0:
        moved = min(short, spare)
        for row, hours in zip(owners, idle, strict=True):
            add(row, TIMES[0], -hours * moved / (short if hours < 0 else spare))
