"""What holds of any bill, on seeded fleets."""

import csv
import datetime
import io
import random
from decimal import ROUND_HALF_UP, Decimal

import pytest

from gputally.config.rates import Rate
from gputally.config.report import ReportConfig
from gputally.reports.bill import charges, tables
from gputally.reports.bill.build import NoPrices
from gputally.reports.bill.formats import focus
from gputally.reports.build import build_report
from gputally.reports.narrow import Scope
from tests.reports.bill.fleets import bill_for, bill_of
from tests.rigs.usage import Card, days, days_of

PERIOD = days("2025-10-29", "2025-11-02", "America/New_York")  # two months, and a change of clocks
STEP = 3000  # so that hours are not round


def fleet(seed):
    """Its days, its settings, and what all of its observed time and energy cost."""
    draw = random.Random(seed)
    currency, unit = [("USD", 1), ("JPY", 150), ("KWD", 0.3)][seed % 3]
    base, later, second, kwh = (round(unit * draw.uniform(0.2, 5), draw.randint(1, 5)) for _ in range(4))
    owners = [None, None, "a1", "a2", "b1", "stray"]

    def holder():
        shifts = [draw.choice(owners) for _ in range(7)]
        return lambda at: shifts[int(at // STEP) % 7]

    cards = [Card(holder(), 0.5, draw.choice(("H100", "L4")), workload=f"job{n % 3}") for n in range(11)]
    cards.append(Card(None, model="T4"))  # which no team ever holds
    settings = {
        "currency": currency,
        "prices": {"default": base},
        "rates": (
            Rate(price=later, gpu_model="H100", from_=datetime.date(2025, 10, 31)),
            Rate(price=base * 9, gpu_model="H100", until=datetime.date(2025, 1, 1)),
            Rate(price=second, host="*2"),
        ),
        "teams": {"a": ("a*",), "b": ("b*",)},
        "electricity_price": kwh,
        "spread_free_cost": True,
    }
    hours = PERIOD.seconds / 3600
    first_node = sum(
        48 * base + (hours - 48) * (later if card.model == "H100" else base) for card in cards[:8]
    )
    cost = first_node + 4 * hours * second + 12 * 0.3 * hours * kwh
    return list(days_of(PERIOD, cards, step=STEP)), settings, cost


@pytest.mark.parametrize("seed", range(12))
def test_a_bill_adds_up_whatever_the_fleet_and_the_currency(seed):
    usages, settings, cost = fleet(seed)
    bill = bill_of(usages, PERIOD, **settings)
    unit = Decimal({"USD": "0.01", "JPY": "1", "KWD": "0.001"}[settings["currency"]])
    lines, teams = tables.lines(bill).rows, tables.teams(bill).rows
    for line in lines:
        assert str(line["amount"]) == str(
            (line["quantity"] * line["unit_price"]).quantize(unit, ROUND_HALF_UP)
        )
    for team in teams:
        assert team["amount"] == sum(line["amount"] for line in lines if line["team"] == team["team"])
        own = bill_of(usages, PERIOD, Scope(team["team"]), **settings)
        assert own.lines == [line for line in bill.lines if line.charge.team == team["team"]]
    assert (
        bill.total
        == sum(team["amount"] for team in teams)
        == sum(row["amount"] for row in tables.month_rows(bill))
    )
    for line in (line for line in lines if line["kind"] == "gpu"):
        behind = [row for row in tables.workloads(bill).rows if row["line"] == line["line"]]
        assert sum(row["amount"] for row in behind) == line["amount"]
        assert sum(row["gpu_hours"] for row in behind) == line["quantity"]

    rounding = float(sum(unit / 2 + line["unit_price"] / 2000 for line in lines))
    assert float(bill.total) == pytest.approx(cost, abs=rounding)
    totals = build_report(usages, PERIOD, 86400, ReportConfig(**settings)).totals
    assert totals["cost"] + totals["free_cost"] + totals["energy_cost"] == pytest.approx(cost)
    unspread = bill_of(usages, PERIOD, **settings | {"spread_free_cost": False})
    assert float(unspread.total + unspread.unbilled_free_cost) == pytest.approx(cost, abs=rounding)

    focus.write_bill(bill, file := io.BytesIO())
    rows = list(csv.DictReader(io.StringIO(file.getvalue().decode())))
    assert sum(Decimal(row["BilledCost"]) for row in rows) == bill.total
    assert sum(Decimal(row["PricingQuantity"]) for row in rows) == sum(line["quantity"] for line in lines)

    shuffled = tuple(random.Random(seed).sample(settings["rates"], 3))
    assert tables.lines(bill_of(usages[::-1], PERIOD, **settings | {"rates": shuffled})).rows == lines


def test_half_a_cent_rounds_up():
    [line] = bill_for([Card("alice")], prices={"default": 0.041875}).lines
    assert line.amount == Decimal("1.01")  # 24 hours make 1.005


def test_hours_that_no_team_pays_are_stated_with_their_size():
    period = days("2025-11-03", "2025-11-04")
    cards = [Card("alice"), Card("bob", model="L4"), Card()]
    usages = list(days_of(period, cards, down=lambda at: at >= period.end - 86400))
    bill = bill_of(usages, period, prices={"H100": 2}, teams={"x": ("bob",)})
    assert list(tables.facts(bill).values())[1:] == [
        "72.000 GPU-hours",
        *["24.000 GPU-hours"] * 2,
        "48.00 USD",
    ]
    assert [warning[:24] for warning in bill.warnings] == [
        "There is no GPU data for",
        "There is no price for L4",
        "24.00 allocated GPU-hour",
    ]
    own = bill_of(usages, period, Scope("x"), prices={"H100": 2}, teams={"x": ("bob",)})
    assert tables.facts(own)["Missing"] == "50.00% of the fleet's time"
    with pytest.raises(NoPrices, match="A bill needs prices"):
        bill_for([Card("alice")])


def test_electricity_that_no_owner_has_a_reading_of_is_spread_and_the_bill_says_so():
    period = days("2025-11-03")
    [usage] = days_of(period, [Card("alice", watts=500)])
    for row in (*usage.owners, *usage.workloads):
        row.energy_kwh = None
    bill = bill_of([usage], period, electricity_price=1, spread_free_cost=True, teams={"a": ("alice",)})
    assert [(line.charge.team, line.charge.owner, line.amount) for line in bill.lines] == [("a", "", 12)]
    assert [("24.00" in each, "counts as that of free time" in each) for each in bill.warnings] == [
        (True, True)
    ]


def test_past_the_limit_small_workloads_fold_and_their_line_stays_whole(monkeypatch):
    monkeypatch.setattr(charges, "MAX_WORKLOADS", 2)
    bill = bill_for([Card("alice", workload=f"job{min(n, 7)}") for n in range(8)], prices={"default": 1})
    rows = tables.workloads(bill).rows
    assert [(row["workload"][:3], row["amount"]) for row in rows] == [("(sm", 144), ("job", 24), ("job", 24)]
