"""Reads which report an address under /reports/ asks for."""

import datetime
from typing import NamedTuple, cast
from urllib.parse import parse_qsl, urlencode

from gputally.common.errors import UsageFailure
from gputally.common.values import quoted
from gputally.query.asked import DEFAULT_STEP, PERIOD_FLAGS, NamedPeriod, ask
from gputally.query.period import date_at

PARAMETERS = (*PERIOD_FLAGS, "team", "owner")
MAX_VALUE_LENGTH = 300
# The files of each kind of report, with the word for a link to each.
ENDINGS = {
    "usage": {"html": "Page", "xlsx": "Workbook", "json": "JSON"},
    "bill": {"html": "Page", "xlsx": "Workbook", "csv": "CSV", "focus.csv": "FOCUS", "json": "JSON"},
}
TODAY, WEEK = "today.html", "week.html"
NAMES = {TODAY, WEEK, *(f"{kind}.{ending}" for kind, endings in ENDINGS.items() for ending in endings)}

Parameters = tuple[tuple[str, str], ...]


class Order(NamedTuple):
    """One file to make. Equal orders give the same file."""

    kind: str
    ending: str
    period: Parameters
    scope: Parameters  # the team and the owner
    step: int = DEFAULT_STEP

    @property
    def named_period(self) -> NamedPeriod:
        return cast(NamedPeriod, dict(self.period))

    @property
    def href(self) -> str:
        query = urlencode((*self.period, *self.scope))
        return f"{self.kind}.{self.ending}{'?' if query else ''}{query}"


def read_order(name: str, query: str, timezone: str, now: float) -> Order:
    """The order that a file's name, one of NAMES, and its query string ask for. Raises UsageFailure."""
    given = _read_parameters(query)
    period = tuple((key, given[key]) for key in PERIOD_FLAGS if key in given)
    scope = tuple((key, given[key]) for key in ("team", "owner") if key in given)
    if name in (TODAY, WEEK):
        if period:
            raise UsageFailure(f"{name} has a period of its own", "ask usage.html for any other")
        if name == TODAY:
            return Order("usage", "html", (("date", "today"),), scope)
        return Order("usage", "html", last_seven_days(timezone, now), scope, step=3600)
    kind, _, ending = name.partition(".")
    default = ("month", "last") if kind == "bill" else ("date", "yesterday")
    order = Order(kind, ending, period or (default,), scope)
    ask(order.named_period, timezone, now, prefix="")  # so that a bad period need not wait for its turn
    return order


def last_seven_days(timezone: str, now: float) -> Parameters:
    today = date_at(now, timezone)
    return ("start", str(today - datetime.timedelta(7))), ("end", str(today))


def _read_parameters(query: str) -> dict[str, str]:
    given: dict[str, str] = {}
    for key, value in parse_qsl(query, keep_blank_values=True):
        if key not in PARAMETERS:
            raise UsageFailure(f"{quoted(key)} is not a parameter", f"choose from {', '.join(PARAMETERS)}")
        if key in given:
            raise UsageFailure(f"The address has {key} twice", "give it once")
        if len(value) > MAX_VALUE_LENGTH:
            raise UsageFailure(f"{key} is over {MAX_VALUE_LENGTH} characters long", "check it")
        given[key] = value
    return {key: value for key, value in given.items() if value}  # a form sends its empty fields too
