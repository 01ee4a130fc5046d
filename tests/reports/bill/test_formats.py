import csv
import datetime
import html
import io
import json
import zipfile

import openpyxl
import pytest
from rich.console import Console

from gputally.common.errors import UsageFailure
from gputally.config.rates import Rate
from gputally.reports.bill import tables
from gputally.reports.bill.formats import write_bill
from gputally.reports.bill.terminal import print_bill
from gputally.reports.narrow import Scope
from tests.reports.bill.fleets import bill_for
from tests.rigs.browser import Browser
from tests.rigs.usage import Card, days

ENDINGS = ("xlsx", "html", "csv", "json", "focus.csv")
# FOCUS 1.2's mandatory columns, and the three that its validator also asks of us.
FOCUS = """BilledCost BillingAccountId BillingAccountName BillingCurrency BillingPeriodStart BillingPeriodEnd
ChargeCategory ChargeClass ChargeDescription ChargePeriodStart ChargePeriodEnd ContractedCost EffectiveCost
InvoiceIssuerName ListCost PricingQuantity PricingUnit ProviderName PublisherName ServiceCategory ServiceName
ChargeFrequency ServiceSubcategory InvoiceId"""


def written(bill, folder):
    paths = {ending: folder / f"bill.{ending}" for ending in ENDINGS}
    write_bill(bill, *paths.values())
    return paths


def rows_of(path, encoding):
    with path.open(encoding=encoding, newline="") as file:
        return list(csv.DictReader(file))


def test_focus_has_its_columns_and_a_lines_last_day_takes_the_remainder(tmp_path):
    period = days("2025-11-03", "2025-11-05", "Asia/Tokyo")
    bill = bill_for([Card("alice")], period, prices={"default": 0.0106}, teams={"research": ("alice",)})
    rows = rows_of(written(bill, tmp_path)["focus.csv"], "utf-8")
    assert {key for key in rows[0] if not key.startswith("x_")} == {
        *FOCUS.split(),
        "SubAccountId",
        "SubAccountName",
        "Tags",
    }
    assert [row["BilledCost"] for row in rows] == ["0.25", "0.25", "0.26"]  # 72 hours make 0.7632
    assert [key for key, value in rows[0].items() if not value] == ["ChargeClass", "x_Notice"]
    assert (rows[0]["BillingPeriodStart"], rows[0]["ChargePeriodEnd"]) == (
        "2025-10-31T15:00:00Z",
        "2025-11-03T15:00:00Z",
    )
    assert json.loads(rows[0]["Tags"]) == {"team": "research", "owner": "alice"}


def test_a_currency_that_focus_cannot_name_is_refused_and_no_file_is_written(tmp_path):
    with pytest.raises(UsageFailure, match="ISO 4217"):
        written(bill_for([Card("alice")], prices={"default": 1}, currency="credits"), tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["=1+1", '<script>"a",{{ b }}</style>', "007"])
def test_names_stay_text(name, tmp_path):
    card = Card(name, model=name, workload=name)
    paths = written(
        bill_for([card], scope=Scope(name), prices={"default": 1}, teams={name: ("*",)}), tmp_path
    )
    book = openpyxl.load_workbook(paths["xlsx"])
    for sheet, count in ("Teams", 1), ("Lines", 3), ("Workloads", 4):
        assert [cell.data_type for row in book[sheet] for cell in row if cell.value == name] == ["s"] * count
    page = paths["html"].read_text()
    assert ("<script" in page, page.count("</style>"), name in html.unescape(page)) == (False, 1, True)
    assert json.loads(paths["json"].read_text())["lines"][0]["team"] == name
    safe = f"'{name}" if name.startswith("=") else name
    assert rows_of(paths["csv"], "utf-8-sig")[0]["owner"] == safe
    assert rows_of(paths["focus.csv"], "utf-8")[0]["x_Team"] == safe


def test_the_workbook_opens_on_the_teams_and_has_each_by_month(tmp_path):
    cards, teams = [Card("alice"), Card("bob"), Card("bob")], {"a": ("alice",), "b": ("bob",)}
    bill = bill_for(cards, days("2025-10-31", "2025-11-02"), prices={"default": 2}, teams=teams)
    book = openpyxl.load_workbook(written(bill, tmp_path)["xlsx"])
    assert (book.active.title, book.sheetnames) == (
        "Teams",
        ["Teams", "Lines", "Months", "Workloads", "Notes"],
    )
    assert [row[:2] for row in book["Teams"].values][-3:] == [("b", 288), ("a", 144), ("Total", 432)]
    assert list(book["Months"].values)[1:] == [("b", 96, 192, 288), ("a", 48, 96, 144)]
    total = tables.by_month(bill, with_total=True).rows[-1]
    assert [total[key] for key in ("2025-10", "2025-11", "amount")] == [144, 288, 432]


def test_a_lead_can_tell_when_a_price_held_and_what_share_of_free_time_is_theirs(tmp_path):
    bill = bill_for(
        [Card("alice"), *[Card("bob")] * 3, Card()],
        days("2025-11-03", "2025-11-05"),
        Scope("ours"),
        prices={"default": 2},
        rates=(Rate(price=1, from_=datetime.date(2025, 11, 5)),),
        teams={"ours": ("alice",)},
        spread_free_cost=True,
    )
    paths = written(bill, tmp_path)
    keys = ("first_day", "last_day", "share", "amount")
    assert [[row[key] for key in keys] for row in rows_of(paths["csv"], "utf-8-sig")] == [
        ["2025-11-03", "2025-11-04", "", "96.00"],
        ["2025-11-05", "2025-11-05", "", "24.00"],
        ["2025-11-03", "2025-11-04", "0.25", "24.00"],
        ["2025-11-05", "2025-11-05", "0.25", "6.00"],
    ]
    print_bill(bill, console := Console(file=io.StringIO(), width=80))
    terminal = console.file.getvalue()
    assert max(map(len, terminal.splitlines())) <= 80
    for text in terminal, paths["html"].read_text():
        assert all(words in text for words in ("3\N{EN DASH}4 Nov 2025", "Share of free time (25.0%)"))


def test_a_years_large_amounts_fit_the_width_of_a_printed_page(tmp_path):
    cards, teams = [Card("alice"), Card("bob")], {"research": ("alice",)}
    bill = bill_for(cards, days("2025-01-01", "2025-12-31"), prices={"default": 5000}, teams=teams)
    write_bill(bill, path := tmp_path / "bill.html")
    a4 = {"width": 700, "height": 1000}  # within its margins
    with Browser() as browser, browser.visit(path.as_uri(), viewport=a4) as visit:
        visit.page.emulate_media(media="print")
        cut = "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).map(one => one.innerText)"
        assert visit.page.eval_on_selector_all(".scroll, td", cut) == []
        assert all(words in visit.text for words in ("2025-01", "2025-12", "7,440,000.00"))


def test_an_owners_name_of_usual_length_stands_on_one_line_of_a_wide_statement(tmp_path):
    bill = bill_for([Card("notebookusers")], days("2025-12-22", "2025-12-29"), prices={"default": 2.5})
    write_bill(bill, path := tmp_path / "bill.html")
    lines = """cell => {
        const text = document.createRange();
        text.selectNodeContents(cell);
        return text.getClientRects().length;
    }"""
    with Browser() as browser, browser.visit(path.as_uri()) as visit:
        assert visit.page.locator(".statement td", has_text="notebookusers").evaluate(lines) == 1


def test_a_teams_bill_holds_nothing_of_anyone_else(tmp_path):
    cards = [Card("alice"), Card("secret1", workload="secret2"), Card("secret3", model="secret4"), Card()]
    teams = {"ours": ("alice",), "secret5": ("secret1", "secret6")}
    bill = bill_for(cards, scope=Scope("ours"), prices={"H100": 2}, teams=teams, spread_free_cost=True)
    assert bill.total == 48 + 24
    paths = written(bill, tmp_path)
    with zipfile.ZipFile(paths.pop("xlsx")) as book:
        texts = [*map(book.read, book.namelist()), *(path.read_bytes() for path in paths.values())]
    assert not any(b"secret" in text for text in texts)
