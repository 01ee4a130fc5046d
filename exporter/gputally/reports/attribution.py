"""Giving each of a day's rows one price and one team, so that reports and bills only add rows up.

A row whose hours have several is cut into parts, which add up to it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from gputally.config.report import ReportConfig
from gputally.reports.accounts import Accounts
from gputally.reports.prices import Prices
from gputally.reports.regroup import AnyHours, owners_of, scaled, workloads_of
from gputally.reports.teams import Teams
from gputally.reports.wording import LEAST_HOURS_SHOWN
from gputally.usage.account import NEGLIGIBLE_HOURS
from gputally.usage.grid import grouped
from gputally.usage.model import Place
from gputally.usage.tables import DayUsage, GpuRow, Hours, OwnerRow, TotalRow, WorkloadRow, summed_columns

_Mix = Mapping[float | None, float]  # GPU-hours by price


class Attribution:
    def __init__(self, config: ReportConfig, accounts: Accounts | None = None) -> None:
        self.prices, self.teams = Prices(config), Teams(config)
        self.accounts = accounts or Accounts(config.slurm_jobs)
        self._guessed_hours = 0.0

    def of(self, day: DayUsage) -> DayUsage:
        """The day with a team and a price on each row.

        Raises UsageFailure for rates that tie, and for sacct files that cannot be read.
        """
        day = self.accounts.add_to(day)
        priced = _PricedDay(day, self.prices)
        placed = [msgspec.structs.replace(row, team=self.teams.place(row)) for row in workloads_of(day)]
        workloads = priced.workloads(placed)
        self._guessed_hours += priced.guessed_hours
        by_model = grouped(workloads, lambda row: row.fleet)
        return msgspec.structs.replace(
            day,
            totals=[part for row in day.totals for part in priced.total(row, by_model.get(row.fleet, []))],
            owners=_owners(day.owners, workloads),
            gpus=[priced.on_its_host(row) for row in day.gpus],
            models=[part for row in day.models for part in priced.anywhere(row)],
            workloads=workloads if day.workloads else [],
        )

    def count(self, day: DayUsage) -> None:
        """Take an attributed day into the prices' warnings, after any narrowing."""
        held: defaultdict[Place, float] = defaultdict(float)
        rows: Sequence[Hours] = day.workloads or [*day.gpus, *day.unlisted_gpus] or workloads_of(day)
        for row in rows:
            held[_place_of(row)] += row.allocated_gpu_hours or 0.0
        self.prices.count(day, held.items())

    def warnings(self) -> Iterator[str]:
        """The whole fleet's warnings, without those on prices, which a narrowed report has too."""
        if self._guessed_hours >= LEAST_HOURS_SHOWN:
            yield (
                f"{self._guessed_hours:,.2f} allocated GPU-hours name no host, while their GPU model has "
                "several prices: they are split over those in the proportion of that day's fleet."
            )
        yield from self.accounts.warnings()
        yield from self.teams.warnings()


class _PricedDay:
    def __init__(self, day: DayUsage, prices: Prices) -> None:
        self._day, self._prices = day, prices
        self._totals = {row.fleet: row for row in day.totals}
        self._known: dict[Place, float | None] = {}
        self._cards = grouped(map(self.on_its_host, (*day.gpus, *day.unlisted_gpus)), lambda row: row.fleet)
        self.guessed_hours = 0.0

    def on_its_host(self, row: AnyHours) -> AnyHours:
        if (place := _place_of(row)) not in self._known:
            self._known[place] = self._prices.at(self._day, place, self._totals.get(row.fleet))
        return msgspec.structs.replace(row, price=self._known[place])

    def anywhere(self, row: AnyHours, taken: Sequence[Hours] = ()) -> list[AnyHours]:
        """Cut a row with no host by the prices of its model's allocated hours, less those `taken`."""
        cards = self._cards.get(row.fleet, [])
        held, gone = _mix(cards, "allocated_gpu_hours"), _mix(taken, "allocated_gpu_hours")
        left = {price: hours - gone.get(price, 0.0) for price, hours in held.items()}
        shares = _shares(left) or _shares(held) or _shares(_mix(cards, "observed_gpu_hours"))
        parts = [msgspec.structs.replace(scaled(row, share), price=price) for price, share in shares.items()]
        return parts or [self.on_its_host(row)]

    def workloads(self, rows: Sequence[WorkloadRow]) -> list[WorkloadRow]:
        priced = [self.on_its_host(row) for row in rows if row.host]
        taken = grouped(priced, lambda row: row.fleet)
        for model, hostless in grouped((row for row in rows if not row.host), lambda row: row.fleet).items():
            # One hour tells the shares for all of them.
            hour = Hours(cluster=model[0], gpu_model=model[1], allocated_gpu_hours=1.0)
            parts = self.anywhere(hour, taken.get(model, []))
            if len(parts) > 1:
                self.guessed_hours += sum(row.allocated_gpu_hours or 0.0 for row in hostless)
            priced += [
                msgspec.structs.replace(scaled(row, part.allocated_gpu_hours or 0.0), price=part.price)
                for row in hostless
                for part in parts
            ]
        return priced

    def total(self, whole: TotalRow, workloads: Sequence[WorkloadRow]) -> list[TotalRow]:
        """Cut a total by price, as its cards are, or else its workloads. The first keeps peaks and queues."""
        cards = self._cards.get(whole.fleet, [])
        prices = list(dict.fromkeys(row.price for row in (*cards, *workloads)))
        if len(prices) < 2:
            return [msgspec.structs.replace(whole, price=prices[0]) if prices else self.on_its_host(whole)]
        parts = [msgspec.structs.replace(whole, price=prices[0])]
        parts += [
            TotalRow(cluster=whole.cluster, gpu_model=whole.gpu_model, price=price) for price in prices[1:]
        ]
        by_holders = _shares(_mix(workloads, "allocated_gpu_hours"))
        for column in summed_columns(GpuRow) | summed_columns(OwnerRow):
            if (amount := getattr(whole, column)) is not None:
                shares = _shares(_mix(cards, column)) or _shares(_mix(workloads, column)) or by_holders
                for part in parts:
                    setattr(part, column, amount * (shares or {prices[0]: 1.0}).get(part.price, 0.0))
        return parts


def _owners(owners: Iterable[OwnerRow], workloads: Iterable[WorkloadRow]) -> list[OwnerRow]:
    by_owner = grouped(workloads, _owner_of)
    rows = []
    for row in owners:
        own = by_owner.get(_owner_of(row), [])
        if len(kinds := {(part.team, part.price) for part in own}) > 1:
            rows += owners_of(own)
        else:
            team, price = next(iter(kinds), (None, None))
            rows.append(msgspec.structs.replace(row, team=team, price=price))
    return rows


def _mix(rows: Iterable[Hours], column: str) -> _Mix:
    hours: defaultdict[float | None, float] = defaultdict(float)
    for row in rows:
        hours[row.price] += getattr(row, column, None) or 0.0
    return hours


def _shares(mix: _Mix) -> _Mix:
    mix = {price: hours for price, hours in mix.items() if hours > NEGLIGIBLE_HOURS}
    whole = sum(mix.values())
    return {price: hours / whole for price, hours in mix.items()}


def _owner_of(row: OwnerRow) -> tuple[str, ...]:
    return row.cluster, row.gpu_model, row.owner_kind, row.owner


def _place_of(row: Hours) -> Place:
    return Place(row.cluster, getattr(row, "host", ""), row.gpu_model)
