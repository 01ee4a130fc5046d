"""Adding attributed days up into a bill's lines. Memory grows with the lines, and not with the jobs."""

import datetime
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

from gputally.common.errors import Failure
from gputally.reports.bill.calendar import month_name
from gputally.reports.bill.model import ELECTRICITY, FREE, GPU, KINDS, Charge, Line, Work, by_team
from gputally.reports.bill.money import Currency, quantity_of
from gputally.reports.narrow import Scope
from gputally.reports.regroup import workloads_of
from gputally.reports.tally import free_of
from gputally.reports.teams import NO_TEAM
from gputally.usage.tables import DayUsage, OwnerRow

MAX_LINES = 200_000
MAX_WORKLOADS = 10_000
SMALLER_WORKLOADS = "(smaller workloads)"

_Daily = defaultdict[datetime.date, float]


class Charges:
    """A bill's running sums. Give it the whole fleet's days, since shares of free time depend on everyone."""

    def __init__(self, scope: Scope, electricity_price: float | None) -> None:
        self._scope, self._per_kwh = scope, electricity_price
        self._held: defaultdict[Charge, _Daily] = defaultdict(lambda: defaultdict(float))
        self._free: defaultdict[Charge, _Daily] = defaultdict(lambda: defaultdict(float))  # with no team yet
        # Each team's hours, by month and GPU model.
        self._hours: defaultdict[tuple[str, str], defaultdict[str, float]] = defaultdict(
            lambda: defaultdict(float)
        )
        self._work: dict[tuple[Charge, str], Work] = {}
        self._folded: dict[Charge, Work] = {}

    def add(self, day: DayUsage) -> None:
        month = month_name(day.day)
        for row in day.owners:
            self._hours[month, row.gpu_model][row.team or NO_TEAM] += row.allocated_gpu_hours or 0.0
            for kind, quantity, price in (
                (GPU, row.allocated_gpu_hours, row.price),
                (ELECTRICITY, row.energy_kwh, self._per_kwh),
            ):
                if quantity and price is not None and self._scope.holds(row.owner, row.team):
                    self._held[_charge(month, kind, row, price)][day.day] += quantity
        if len(self._held) > MAX_LINES:
            raise Failure(
                f"The bill would have more than {MAX_LINES:,} lines",
                "shorten the period, or set report.slurm_jobs so that each job is not an owner of its own",
            )
        self._add_free(month, day)
        self._add_work(month, day)

    def free_cost(self, currency: Currency) -> Decimal:
        lines = (_line(charge, days, [], currency) for charge, days in self._free.items())
        return currency.total(line.amount for line in lines)

    def lines(self, currency: Currency, *, spread: bool) -> list[Line]:
        """The bill's lines. The team that owes most comes first, and an owner's lines stand together."""
        self._fold_work()
        work = defaultdict[Charge, list[Work]](list)
        for charge, one in (*((key[0], one) for key, one in self._work.items()), *self._folded.items()):
            work[charge].append(one)
        lines = [_line(charge, days, work.get(charge, []), currency) for charge, days in self._held.items()]
        lines += self._shares(currency) if spread else ()
        owed = by_team((line.charge.team, line.amount) for line in lines)

        def place(line: Line) -> tuple[object, ...]:
            month, team, kind, owner_kind, owner, gpu_model, price = line.charge
            within = KINDS.index(kind), not owner, owner, owner_kind, gpu_model, min(line.days), price
            return team == NO_TEAM, -owed[team], team, month, within

        return sorted((line for line in lines if line.quantity), key=place)

    def _add_free(self, month: str, day: DayUsage) -> None:
        kwh: defaultdict[str, float] = defaultdict(float)  # by GPU model
        for row in day.totals:
            hours = free_of(row.observed_gpu_hours, row.allocated_gpu_hours)
            if hours and row.price is not None:
                self._free[Charge(month, "", FREE, "", "", row.gpu_model, row.price)][day.day] += hours
            kwh[row.gpu_model] += row.energy_kwh or 0.0
        for owner in day.owners:
            kwh[owner.gpu_model] -= owner.energy_kwh or 0.0
        for gpu_model, drawn in kwh.items():
            if drawn > 1e-6 and self._per_kwh is not None:
                self._free[Charge(month, "", ELECTRICITY, "", "", gpu_model, self._per_kwh)][day.day] += drawn

    def _shares(self, currency: Currency) -> Iterator[Line]:
        for charge, days in self._free.items():
            hours = {team: own for team, own in self._hours[charge.month, charge.gpu_model].items() if own}
            whole = sum(hours.values())
            shares = {team: own / whole for team, own in hours.items()} or {NO_TEAM: 1.0}
            for team, share in shares.items():
                if self._scope.owner is None and self._scope.holds("", team):
                    own = {day: share * free for day, free in days.items()}
                    yield _line(charge._replace(team=team), own, [], currency)._replace(share=round(share, 6))

    def _add_work(self, month: str, day: DayUsage) -> None:
        for row in workloads_of(day):
            if row.allocated_gpu_hours and row.price is not None and self._scope.holds(row.owner, row.team):
                work = Work(row.workload, day.day, day.day, row.allocated_gpu_hours)
                key = _charge(month, GPU, row, row.price), row.workload
                if (known := self._work.setdefault(key, work)) is not work:
                    _absorb(known, work)
        if len(self._work) > 3 * MAX_WORKLOADS:
            self._fold_work()

    def _fold_work(self) -> None:
        for key in sorted(self._work, key=lambda key: -self._work[key].gpu_hours)[MAX_WORKLOADS:]:
            work = self._work.pop(key)
            rest = self._folded.setdefault(key[0], Work(SMALLER_WORKLOADS, work.first_day, work.last_day))
            _absorb(rest, work)


def _charge(month: str, kind: str, row: OwnerRow, price: float) -> Charge:
    return Charge(month, row.team or NO_TEAM, kind, row.owner_kind, row.owner, row.gpu_model, price)


def _absorb(whole: Work, part: Work) -> None:
    whole.gpu_hours += part.gpu_hours
    whole.first_day, whole.last_day = min(whole.first_day, part.first_day), max(whole.last_day, part.last_day)


def _line(charge: Charge, days: dict[datetime.date, float], work: list[Work], currency: Currency) -> Line:
    quantity, price = quantity_of(sum(days.values())), currency.price(charge.price)
    work = sorted(work, key=lambda one: (-round(one.gpu_hours, 6), one.name))
    return Line(charge, quantity, price, currency.amount(quantity, price), days, work)
