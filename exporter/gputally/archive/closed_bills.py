"""The bills of closed months: where the archive keeps them, and how a later bill differs."""

import datetime
from collections.abc import Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import msgspec

from gputally.archive.usage_rows import MAX_USAGE_BYTES
from gputally.common.errors import reason
from gputally.common.text import listed
from gputally.reports.bill.calendar import month_name, whole_months
from gputally.reports.bill.model import Bill, by_team


class _Line(msgspec.Struct, gc=False):
    team: str
    owner: str
    amount: Decimal


class _Closed(msgspec.Struct):
    timezone: str
    currency: str
    lines: list[_Line]
    days_without_data: list[datetime.date] = []


class Owed(NamedTuple):
    amounts: dict[str, Decimal]  # by team
    empty_days: list[datetime.date]


def bill_path(month: datetime.date, site: str, ending: str = "json") -> str:
    """A bill's path in the archive. A month is closed once its JSON file exists, which is written last."""
    return f"bills/{month.year:04}/gpu-bill-{month_name(month)}{f'-{site}' if site else ''}.{ending}"


class ClosedBills:
    """Compares a bill with one site's closed bills."""

    def __init__(self, root: Path, site: str, bill: Bill) -> None:
        self._root, self._site, self._bill = root, site, bill
        self._doubts: list[str] = []

    def owed(self, month: datetime.date) -> Owed | None:
        """A month's closed amounts within the bill's scope. None if it is open, or cannot be compared."""
        bill, path = self._bill, bill_path(month, self._site)
        try:
            with (self._root / path).open("rb") as file:
                closed = msgspec.json.decode(file.read(MAX_USAGE_BYTES), type=_Closed)
            if not all(line.amount.is_finite() and line.amount.adjusted() < 25 for line in closed.lines):
                raise ValueError("an amount is out of range")
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, RecursionError) as error:
            self._doubts.append(
                f"{path} is damaged ({reason(error)[:200]}), so this bill is not set beside it: "
                "`gputally restore --force` takes the Hub's copy."
            )
            return None
        if (closed.currency, closed.timezone) != (bill.currency.name, bill.period.timezone):
            self._doubts.append(
                f"{month:%B %Y} was closed in {closed.currency} and in the time zone {closed.timezone}, so "
                "this bill is not set beside it."
            )
            return None
        own = (line for line in closed.lines if bill.scope.holds(line.owner, line.team))
        return Owed(by_team((line.team, line.amount) for line in own), closed.days_without_data)

    def warnings(self) -> Iterator[str]:
        for month in whole_months(self._bill.period):
            if closed := self.owed(month):
                yield from self._difference(month, closed.amounts)
        yield from self._doubts

    def _difference(self, month: datetime.date, closed: Mapping[str, Decimal]) -> Iterator[str]:
        currency, now = self._bill.currency, self._bill.amounts(month_name(month))
        changes = by_team([*now.items(), *((team, -amount) for team, amount in closed.items())])
        teams = sorted(
            (team for team in changes if changes[team]), key=lambda team: (-abs(changes[team]), team)
        )
        if teams:
            was, has_become = currency.total(closed.values()), currency.total(now.values())
            each = listed([f"{team} {changes[team]:+,.{currency.places}f}" for team in teams])
            yield (
                f"{month:%B %Y} was closed at {currency.text(was)} and now comes to "
                f"{currency.text(has_become)}, a difference of {currency.text(has_become - was, '+')} "
                f"({each}): prices, teams or data have changed since. The closed bill is "
                f"{bill_path(month, self._site)} in the archive."
            )
