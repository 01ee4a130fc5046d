"""A finished bill, ready for any file format."""

import datetime
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from gputally.query.period import Period
from gputally.reports.bill.money import Currency
from gputally.reports.narrow import Scope
from gputally.reports.table import Table

GPU, FREE, ELECTRICITY = KINDS = "gpu", "free", "electricity"
UNITS = {GPU: "GPU-hours", FREE: "GPU-hours", ELECTRICITY: "kWh"}


class Charge(NamedTuple):
    """What tells one line from another. A share of free time, or of its electricity, has no owner."""

    month: str
    team: str
    kind: str
    owner_kind: str
    owner: str
    gpu_model: str
    price: float


@dataclass(slots=True)
class Work:
    """One workload's part of a line."""

    name: str
    first_day: datetime.date
    last_day: datetime.date
    gpu_hours: float = 0.0


class Line(NamedTuple):
    charge: Charge
    quantity: Decimal
    unit_price: Decimal
    amount: Decimal
    days: Mapping[datetime.date, float]  # its quantity on each
    workloads: Sequence[Work]
    share: float | None = None  # for free time: the team's part of the hours held on that GPU model


@dataclass(frozen=True, kw_only=True)
class Bill:
    period: Period
    currency: Currency
    scope: Scope
    notice: str
    lines: list[Line]
    sites: frozenset[str]  # whose days it holds
    empty_days: list[datetime.date]
    warnings: list[str]
    missing_share: float  # of the fleet's expected hours
    # What no line holds, or no team pays. The fleet's figures are None in a narrowed bill.
    missing_gpu_hours: Decimal | None
    unpriced_gpu_hours: Decimal
    no_team_gpu_hours: Decimal
    unbilled_free_cost: Decimal | None
    under_way: Period | None = None  # the whole of a period that has not ended
    budgets: Mapping[str, Decimal] = field(default_factory=dict)  # for this period
    previous_period: Period | None = None
    previous_amounts: Mapping[str, Decimal] | None = None  # by team; None where that period has no data
    previous_empty_days: Sequence[datetime.date] = ()
    savings: Table | None = None

    @property
    def total(self) -> Decimal:
        return self.currency.total(line.amount for line in self.lines)

    def amounts(self, month: str | None = None) -> dict[str, Decimal]:
        own = (line for line in self.lines if month in (None, line.charge.month))
        return by_team((line.charge.team, line.amount) for line in own)


def by_team(amounts: Iterable[tuple[str, Decimal]]) -> dict[str, Decimal]:
    sums = defaultdict[str, Decimal](Decimal)
    for team, amount in amounts:
        sums[team] += amount
    return dict(sums)
