"""What every format of a bill says. Keys and titles are public: add, but rename nothing."""

import datetime
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from typing import Any

from gputally.reports.bill.calendar import month_name
from gputally.reports.bill.model import ELECTRICITY, FREE, GPU, UNITS, Bill, Charge
from gputally.reports.bill.money import QUANTITY_PLACES, places_of
from gputally.reports.table import Column, Kind, Row, Table
from gputally.reports.teams import NO_TEAM
from gputally.reports.wording import period_text

NOTES = {
    "Amount": (
        "A line's quantity, as printed, times its price, rounded half up to the currency's smallest unit. "
        "Every total is the exact sum of its lines."
    ),
    "GPU time": "Hours in which the owner held a GPU, used or not. A part of a card counts as its share.",
    "Free time": (
        "Hours in which nobody held a GPU. Where it is billed, a month's free time on a GPU model goes to "
        "the teams by their hours on that model. A line's percentage is the team's part of those hours."
    ),
    "Electricity": "What the GPUs themselves drew, without the rest of the server or its cooling.",
    "Workloads": "They add up to their line. The largest takes what rounding leaves over.",
    "Savings": "What following the advice would have saved. It is not taken off the bill.",
    "Missing": "Hours in which a GPU should have answered and did not. They are on no line.",
    "Unpriced": "Held hours with no price. They are on no line.",
}


def title(bill: Bill) -> str:
    when = f"{period_text(bill.under_way)} so far" if bill.under_way else period_text(bill.period)
    return f"GPU bill{bill.scope.in_title()}, {when}"


def facts(bill: Bill) -> dict[str, str]:
    """The period, and whatever the total leaves out or no team pays."""
    start, end = (bill.period.local(moment) for moment in (bill.period.start, bill.period.end))
    found = {"Period": f"{start:%F %R} to {end:%F %R} {bill.period.timezone}"}
    if whole := bill.under_way:
        found["Under way"] = (
            f"{int(100 * bill.period.seconds / whole.seconds)}% of {period_text(whole)} has passed"
        )
    if bill.missing_gpu_hours is None:
        found["Missing"] = f"{bill.missing_share:.2%} of the fleet's time"
    hours = {
        "Missing": bill.missing_gpu_hours,
        "Unpriced": bill.unpriced_gpu_hours,
        "With no team": None if bill.scope.team else bill.no_team_gpu_hours,
    }
    found |= {name: f"{own:,} GPU-hours" for name, own in hours.items() if own is not None}
    if bill.unbilled_free_cost:
        found["Free time, not billed"] = bill.currency.text(bill.unbilled_free_cost)
    return found


def teams(bill: Bill) -> Table:
    """What each team owes. One with no lines is listed if it has a budget, or had lines before."""
    owed, before, zero = bill.amounts(), bill.previous_amounts, bill.currency.total([])
    others = {*bill.budgets, *(before or ()), *filter(None, [bill.scope.team])} - owed.keys()
    rows = [
        _team_row(team, owed.get(team, zero), None if before is None else before.get(team, zero), bill)
        for team in sorted([*owed, *sorted(others)], key=lambda team: team == NO_TEAM)
    ]
    previous = period_text(bill.previous_period) if bill.previous_period else ""
    columns = (
        Column("team", "Team"),
        _money(bill, "amount", "Amount"),
        _money(bill, "previous_amount", previous if 0 < len(previous) < 16 else "Previous period"),
        _money(bill, "change", "Change"),
        _money(bill, "budget", "Budget"),
        Column("budget_spent", "Budget spent", Kind.RATIO),
    )
    return Table("Teams", columns, rows, bill.notice)


def teams_with_total(bill: Bill) -> Table:
    """The teams' table with a total and no blank column. Budgets have no total, as a team may lack one."""
    table = teams(bill)
    rows = list(table.rows)
    if len(rows) > 1:
        before = (
            None if bill.previous_amounts is None else bill.currency.total(bill.previous_amounts.values())
        )
        total = _team_row("Total", bill.total, before, replace(bill, budgets={}))
        rows.append({**total, "is_sum": True})
    return replace(table, rows=rows).without_blank()


def lines(bill: Bill) -> Table:
    rows = [
        {
            "line": number,
            **{key: value for key, value in line.charge._asdict().items() if key != "price"},
            "description": description(line.charge),
            "first_day": min(line.days),
            "last_day": max(line.days),
            "share": line.share,
            "quantity": line.quantity,
            "unit": UNITS[line.charge.kind],
            "unit_price": line.unit_price,
            "amount": line.amount,
            "currency": bill.currency.name,
        }
        for number, line in enumerate(bill.lines, 1)
    ]
    columns = (
        Column("line", "Line", Kind.COUNT),
        Column("month", "Month"),
        Column("team", "Team"),
        Column("kind", "Kind"),
        Column("description", "Item"),
        Column("owner_kind", "Owner's kind"),
        Column("owner", "Owner"),
        Column("gpu_model", "GPU model"),
        Column("first_day", "First day", Kind.DATE),
        Column("last_day", "Last day", Kind.DATE),
        Column("share", "Team's share", Kind.RATIO, optional=True),
        Column("quantity", "Quantity", Kind.AMOUNT, places=QUANTITY_PLACES),
        Column("unit", "Unit"),
        _price(bill),
        _money(bill, "amount", "Amount"),
        Column("currency", "Currency"),
    )
    return Table("Lines", columns, rows, bill.notice)


def statement(bill: Bill) -> Table:
    """The lines for people. Their days tell a price that changed from two that held side by side."""
    table = lines(bill).only("description", "owner", "gpu_model", "quantity", "unit", "unit_price", "amount")
    rows = [
        {
            **row,
            "days": _days_text(row["first_day"], row["last_day"]),
            "description": row["description"] + (f" ({row['share']:.1%})" if row["share"] else ""),
        }
        for row in table.rows
    ]
    return replace(table, columns=(Column("days", "Days"), *table.columns), rows=rows)


def months_of(bill: Bill) -> list[str]:
    return list(dict.fromkeys(month_name(day) for day, _ in bill.period.days()))


def month_rows(bill: Bill) -> Iterator[Row]:
    """Each team's amount in each month. It is unknown for a month with no data at all."""
    empty = set(bill.empty_days)
    known = {month_name(day) for day, _ in bill.period.days() if day not in empty}
    names, zero = list(bill.amounts()), bill.currency.total([])
    for month in months_of(bill):
        owed = bill.amounts(month)
        for team in names:
            yield {"month": month, "team": team, "amount": owed.get(team, zero) if month in known else None}


def by_month(bill: Bill, *, with_total: bool = False) -> Table | None:
    """A row for each team and a column for each month, where there are several."""
    if len(months := months_of(bill)) < 2:
        return None
    rows: dict[str, dict[str, Any]] = {
        team: {"team": team, "amount": amount} for team, amount in bill.amounts().items()
    }
    for row in month_rows(bill):
        rows[row["team"]][row["month"]] = row["amount"]
    total: dict[str, object] = {"team": "Total", "amount": bill.total, "is_sum": True}
    for month in months:
        known = [row[month] for row in rows.values() if row[month] is not None]
        total[month] = bill.currency.total(known) if known else None
    columns = (Column(month, month, Kind.MONEY, places=bill.currency.places) for month in months)
    return Table(
        "Months",
        (Column("team", "Team"), *columns, _money(bill, "amount", "Amount")),
        [*rows.values(), total] if with_total and len(rows) > 1 else list(rows.values()),
        bill.notice,
    )


def workloads(bill: Bill) -> Table:
    rows = []
    for number, line in enumerate(bill.lines, 1):
        hours = [work.gpu_hours for work in reversed(line.workloads)]
        parts = reversed([*bill.currency.parts(line.quantity, line.unit_price, hours)])
        rows += [
            {
                "line": number,
                "team": line.charge.team,
                "owner": line.charge.owner,
                "workload": work.name,
                "gpu_model": line.charge.gpu_model,
                "first_day": work.first_day,
                "last_day": work.last_day,
                "gpu_hours": quantity,
                "unit_price": line.unit_price,
                "amount": amount,
            }
            for work, (quantity, amount) in zip(line.workloads, parts, strict=False)
        ]
    columns = (
        Column("line", "Line", Kind.COUNT),
        Column("team", "Team"),
        Column("owner", "Owner"),
        Column("workload", "Workload"),
        Column("gpu_model", "GPU model"),
        Column("first_day", "First day", Kind.DATE),
        Column("last_day", "Last day", Kind.DATE),
        Column("gpu_hours", "GPU-hours", Kind.AMOUNT, places=QUANTITY_PLACES),
        _price(bill),
        _money(bill, "amount", "Amount"),
    )
    return Table("Workloads", columns, rows, bill.notice)


def largest_workloads(bill: Bill) -> Table:
    table = workloads(bill).only(
        "workload", "amount", "gpu_hours", "owner", "gpu_model", "first_day", "last_day"
    )
    return replace(table, rows=sorted(table.rows, key=lambda row: -row["amount"]))


def description(charge: Charge) -> str:
    if charge.kind == ELECTRICITY:
        return "Electricity" if charge.owner_kind else "Electricity in free time"
    return {GPU: "GPU time", FREE: "Share of free time"}[charge.kind]


def _days_text(first: datetime.date, last: datetime.date) -> str:
    """Two days of one month, as `3-9 Nov 2026`."""
    start = f"{first.day}\N{EN DASH}" if first < last else ""
    return f"{start}{last.day} {last:%b %Y}"


def _team_row(team: str, amount: Decimal, before: Decimal | None, bill: Bill) -> Row:
    is_partial = bill.under_way or bill.empty_days or bill.previous_empty_days
    budget = bill.budgets.get(team)
    return {
        "team": team,
        "amount": amount,
        "previous_amount": before,
        # A change means nothing if either period is incomplete.
        "change": None if before is None or is_partial else amount - before,
        "budget": budget,
        "budget_spent": round(float(amount / budget), 6) if budget else None,
    }


def _money(bill: Bill, key: str, name: str) -> Column:
    return Column(key, f"{name} ({bill.currency.name})", Kind.MONEY, places=bill.currency.places)


def _price(bill: Bill) -> Column:
    places = max((places_of(line.unit_price) for line in bill.lines), default=bill.currency.places)
    return Column("unit_price", f"Price ({bill.currency.name})", Kind.PRICE, places=places)
