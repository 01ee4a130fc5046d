"""Closed months, and a bill beside its previous period and its budget."""

import datetime
import json
from decimal import Decimal
from functools import partial

import pytest

from gputally.archive.billing import make_bill
from gputally.archive.closing import Closer
from gputally.archive.read import ArchivedDays
from gputally.archive.store import opened
from gputally.common.errors import Failure, UsageFailure
from gputally.config.rates import Rate
from gputally.query.period import Period, midnight
from gputally.reports.bill import tables
from gputally.reports.narrow import Scope
from tests.archive.sites import Site, march
from tests.rigs.usage import days

FEBRUARY, APRIL = datetime.date(2026, 2, 1), datetime.date(2026, 4, 1)
CLOSED = "bills/2026/gpu-bill-2026-03.json"


@pytest.fixture
def site(tmp_path):
    """alice holds a GPU on two days of February and three of March."""
    site = Site(tmp_path / "archive")
    site.set_report(
        prices={"default": 2}, teams={"research": ("alice",)}, budgets={"research": 480, "new": 5}
    )
    site.fill(march(1) - datetime.timedelta(2), march(3), workbook=False)
    return site


def close(site, day, *, hour=1, month=None, on_hub=(), force=False, dry_run=False):
    """The step of an export on that day."""
    site.lines.clear()
    with opened(site.config.archive, print) as store:
        closer = Closer(
            site.config, store, midnight(day, "UTC") + hour * 3600, site.lines.append, dry_run=dry_run
        )
        if month:
            closer.close_on_request(month, on_hub, force=force)
        for due in closer.due(on_hub):
            closer.close(due, on_hub)
        store.save_journal()
    return sorted(path for path in site.files if path.startswith("bills/"))


def bill(site, period=None, **options):
    period = period or days("2026-03-01", "2026-03-31")
    return make_bill(site.config, period, partial(ArchivedDays, site.root), **options)


def test_a_month_is_closed_three_days_after_its_end_unless_it_ended_before_the_first_export(site):
    assert close(site, march(10)) == []
    assert close(site, APRIL.replace(day=3), hour=23) == []
    assert close(site, APRIL.replace(day=4), on_hub=[CLOSED]) == []
    assert close(site, APRIL.replace(day=4), dry_run=True) == []
    assert site.said == "Would close March 2026 at 144.00 USD."
    endings = ("focus.csv", "html", "json", "xlsx")
    assert close(site, APRIL.replace(day=4)) == [CLOSED.replace("json", ending) for ending in endings]
    assert json.loads(site.files[CLOSED])["teams"][0]["previous_amount"] == 96


def test_a_closed_month_stays_until_it_is_forced_and_is_the_next_ones_previous_amount(site):
    close(site, APRIL, month=FEBRUARY)
    site.set_report(prices={"default": 3}, teams={"science": ("alice",)})
    close(site, APRIL, month=FEBRUARY)
    assert site.said == "February 2026 is already closed: --force writes its bill again."
    assert bill(site).previous_amounts == {"research": 96}
    february = days("2026-02-01", "2026-02-28")
    assert "a difference of +48.00 USD (science +144.00, research -96.00)" in bill(site, february).warnings[0]
    assert "research" not in " ".join(bill(site, february, scope=Scope("science")).warnings)
    close(site, APRIL, month=FEBRUARY, force=True)
    assert bill(site).previous_amounts == {"science": 144}
    assert b"was closed" not in site.files["bills/2026/gpu-bill-2026-02.json"]


def test_a_month_is_not_closed_too_early_without_prices_or_without_days_that_the_hub_has(site):
    with pytest.raises(UsageFailure, match="March 2026 can be closed 3 days after it ends"):
        close(site, APRIL, month=march(1))
    with pytest.raises(Failure, match="only the Hub has 2026-02-05: run `gputally restore`"):
        close(site, APRIL, month=FEBRUARY, on_hub=["usage/2026/2026-02-05.jsonl"])
    site.set_report()
    assert close(site, march(10)) == close(site, APRIL.replace(day=9)) == []


def test_a_damaged_closed_bill_costs_only_the_comparison(site):
    site.write(CLOSED, b'{"timezone": "UTC", "curr')
    made = bill(site)
    assert made.total == 144
    assert made.warnings[0].startswith(f"{CLOSED} is damaged")


def test_closed_bills_are_pushed_replaced_and_restored(site, hub, repo, tmp_path):
    site.set(repo=repo, site="lab")
    site.fill(march(1), workbook=False)
    for price in 2, 3:
        site.set_report(prices={"default": price})
        paths = close(site, APRIL.replace(day=9), month=march(1), force=True)
        site.push()
    other = Site(tmp_path / "other", repo=repo)
    other.restore()
    assert [other.files[path] for path in paths] == [site.files[path] for path in paths]
    assert json.loads(other.files[CLOSED.replace(".json", "-lab.json")])["total"] == 72


def test_a_month_under_way_shows_the_share_of_its_budget_beside_all_of_the_month_before(site):
    made = bill(site, days("2026-03-01", "2026-03-03"), planned=days("2026-03-01", "2026-03-31"))
    assert tables.facts(made)["Under way"] == "9% of March 2026 has passed"
    assert [tuple(row.values()) for row in tables.teams(made).rows] == [
        ("research", 144, 96, None, 480, 0.3),
        ("new", 0, 0, None, 5, 0),
    ]
    assert made.warnings == ["The previous amounts leave out 2026-02-01 to 2026-02-26, with no data."]


def test_there_is_no_change_from_a_period_that_lacks_days_whether_or_not_it_was_closed(site):
    site.fill(march(4), march(31), workbook=False)
    for month in None, FEBRUARY:
        close(site, APRIL, month=month)
        made = bill(site)
        assert [tables.teams(made).rows[0][key] for key in ("previous_amount", "change")] == [96, None]
        assert made.warnings == ["The previous amounts leave out 2026-02-01 to 2026-02-26, with no data."]
    site.set_report(rates=(Rate(price=2), Rate(price=3, from_=march(3))))
    [row] = tables.teams(bill(site, days("2026-03-03"))).rows
    assert (row["amount"], row["previous_amount"], row["change"]) == (72, 48, 24)


def test_a_budget_is_for_whole_months_and_a_mistyped_team_is_refused(site):
    assert bill(site, days("2026-01-01", "2026-03-31")).budgets["research"] == Decimal(1440)
    two_days = bill(site, Period.of_days(march(2), march(3), "UTC"))
    assert (two_days.budgets, two_days.previous_amounts) == ({}, {"research": 96})
    assert bill(site, scope=Scope("new")).total == 0
    with pytest.raises(Failure, match="No GPU was held by team reserch in March 2026"):
        bill(site, scope=Scope("reserch"))
