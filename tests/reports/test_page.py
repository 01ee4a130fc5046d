"""The HTML report, in a real Chromium."""

import re

import pytest

from gputally.common.palette import STATES, STATES_ON_DARK
from gputally.config.report import ReportConfig
from gputally.reports.bill.formats import write_bill
from gputally.reports.build import build_report
from gputally.reports.narrow import Scope
from gputally.reports.output import write_report
from gputally.reports.page import grid
from gputally.usage.tables import ModelRow
from tests.reports.bill.fleets import bill_for
from tests.rigs.browser import PHONE, WIDE
from tests.rigs.usage import Card, days, days_of, report_of

SCRIPT = "<script>alert(1)</script>"
IMAGE = '"><img src=x onerror=alert(2)>'
STYLE = '"}</style><script>alert(3)</script>'
DAY = days("2025-11-03")


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    fleet = [Card(SCRIPT, 0.25, IMAGE)] * 32 + [Card("n" * 200, None)] * 16 + [Card()] * 16
    large = report_of(
        fleet,
        DAY,
        down=lambda moment: moment >= DAY.start + 18 * 3600,
        config={"prices": {"default": 2}, "currency": "<b>", "notice": STYLE, "teams": {IMAGE: ("*",)}},
        models=[ModelRow(pool=IMAGE, engine="vllm", model=SCRIPT, generated_tokens=1e6, energy_kwh=1)],
    )
    write_report(large, folder / "64.html")
    write_report(report_of([Card("alice", 0.5)]), folder / "1.html")
    return {gpus: (folder / f"{gpus}.html").as_uri() for gpus in (1, 64)}


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    """Twelve teams' owners hold a card each for five days, at 25% use, and four cards are free."""
    period, path = days("2025-11-03", "2025-11-07"), tmp_path_factory.mktemp("company") / "report.html"
    cards = [Card(f"owner{n}", 0.25, workload=f"job{n}") for n in range(12)] + [Card(model="NVIDIA L4")] * 4
    usage = list(days_of(period, cards))
    for day in usage:
        for row in (*day.totals, *day.gpus, *day.owners, *day.workloads):
            row.cluster = "lab"
    config = ReportConfig(prices={"H100": 2, "L4": 1}, teams={f"team{n}": (f"owner{n}",) for n in range(12)})
    write_report(build_report(usage, period, 3600, config), path)
    return path.as_uri()


def rows(visit, title, part="tbody"):
    table = visit.page.get_by_role("region", name=title, exact=True)
    return [
        [cell for cell in line.split("\t") if cell] for line in table.locator(f"{part} tr").all_inner_texts()
    ]


def test_the_page_has_the_right_values_and_shows_names_as_text(browser, pages):
    with browser.visit(pages[64]) as visit:
        assert rows(visit, "Where the time went") == [
            ["Used", "144.0", "12.5%", "288.00"],
            ["Idle", "432.0", "37.5%", "864.00"],
            ["Unmeasured", "288.0", "25.0%", "576.00"],
            ["Allocated", "864.0", "75.0%", "1,728.00"],
            ["Free", "288.0", "25.0%", "576.00"],
            ["Observed", "1,152.0", "100.0%", "2,304.00"],
        ]
        assert rows(visit, "Who left the most idle") == [[SCRIPT, "576.0", "432.0", "25.0%", "864.00"]]
        assert rows(visit, "Models") == [[SCRIPT, IMAGE, "vllm", "1,000,000", "1.00", "3.60"]]
        assert len(rows(visit, "GPUs")) == 64
        assert "75.0%" in visit.page.inner_text(".facts")
        assert visit.page.inner_text(".notice") == STYLE
        assert visit.page.locator("script, img").count() == 0
        assert visit.problems == []


def test_the_chart_draws_each_state_to_scale_and_leaves_a_gap_empty(browser, pages):
    with browser.visit(pages[64]) as visit:
        whole = visit.page.locator(".chart svg").bounding_box()
        for state, gpus in {"used": 8, "idle": 32, "unmeasured": 48, "free": 64}.items():
            drawn = visit.page.locator(f"path.{state}").bounding_box()
            assert drawn["height"] / whole["height"] == pytest.approx(gpus / 64, abs=0.01)
        filled = "x => document.querySelector('path.free').isPointInFill({x, y: 50})"
        assert [visit.page.evaluate(filled, bar) for bar in (71.5, 72.5)] == [True, False]


@pytest.mark.parametrize("gpus", [1, 64])
@pytest.mark.parametrize(("viewport", "dark"), [(WIDE, True), (PHONE, False)])
def test_the_page_fits_the_screen_and_follows_its_colours(browser, pages, gpus, viewport, dark):
    with browser.visit(pages[gpus], viewport=viewport, dark=dark) as visit:
        colour = visit.page.evaluate("getComputedStyle(document.querySelector('path.used')).fill")

        assert colour == f"rgb{tuple(bytes.fromhex((STATES_ON_DARK if dark else STATES)['used'][1:]))}"
        assert not visit.scrolls_sideways
        assert visit.problems == []


def test_on_a_phone_the_name_of_each_row_stays_in_view(browser, company):
    with browser.visit(company, viewport=PHONE) as visit:
        firsts = {
            "Owners": "owner0",
            "Workloads": "job0",
            "GPUs": "node1 #0",
            "GPU models": "NVIDIA H100 80GB HBM3",
        }
        for title, first in firsts.items():
            table = visit.page.get_by_role("region", name=title, exact=True)
            assert table.evaluate("table => (table.scrollLeft = 9999, table.scrollLeft)") > 100
            names = table.locator("tbody th")

            assert names.first.inner_text() == first
            assert len(set(names.all_inner_texts())) == names.count()
            for pinned in names.first, table.locator("th[scope=col]").first:
                assert pinned.bounding_box()["x"] == pytest.approx(table.bounding_box()["x"], abs=1)


def test_on_a_phone_a_bill_keeps_the_name_of_each_row_in_view_too(browser, tmp_path):
    bill = bill_for(
        [Card("alice", workload="train")],
        days("2025-07-31", "2025-11-01"),
        Scope("research"),
        prices={"default": 5000},
        teams={"research": ("alice",)},
    )
    write_bill(bill, path := tmp_path / "bill.html")
    with browser.visit(path.as_uri(), viewport=PHONE) as visit:
        for title, name in {"Months (USD)": "research", "Workloads": "train"}.items():
            table = visit.page.get_by_role("region", name=title, exact=True)
            assert table.evaluate("table => (table.scrollLeft = 9999, table.scrollLeft)") > 100
            for pinned in table.get_by_text(name).first, table.locator("th").first:
                assert pinned.bounding_box()["x"] == pytest.approx(table.bounding_box()["x"], abs=1)


def test_detail_tables_have_totals_and_say_why_owners_have_less_energy(browser, company):
    held = ["1,440.0", "360.0", "1,080.0", "0.0"]
    with browser.visit(company) as visit:
        for title in "Teams", "Owners":
            assert rows(visit, title, "tfoot") == [
                ["Total", *held, "25.0%", "432.00", "2,880.00", "2,160.00"]
            ]
        fleet = ["1,920.0", *held, "480.0", "25.0%", "576.0", "2,880.00", "2,160.00", "480.00"]
        assert rows(visit, "GPU models", "tfoot") == [["Total", *fleet]]
        assert rows(visit, "Days", "tfoot") == [["Total", "100.0%", *fleet]]
        assert visit.text.count("The fleet's 576.0 kWh also has what GPUs drew while they were free") == 2


def test_teams_come_before_owners_and_the_cost_says_whose_it_is(browser, company):
    with browser.visit(company) as visit:
        titles = visit.page.locator("h2").all_inner_texts()
        wanted = ["What each team held", "Who left the most idle", "Teams", "Owners"]

        assert [title for title in titles if title in wanted] == wanted
        assert rows(visit, wanted[0])[-2:] == [
            ["2 more teams", "240.0", "25.0%", "480.00", "360.00"],
            ["Total", "1,440.0", "25.0%", "2,880.00", "2,160.00"],
        ]
        assert "Cost of allocated time (USD)\n2,880.00\nWhole fleet: 3,360.00" in visit.page.inner_text(
            ".figures"
        )
        assert visit.page.locator(".time").all_inner_texts() == [f"Nov 0{day}" for day in range(3, 8)]


def test_in_print_no_table_runs_off_the_paper(browser, pages):
    with browser.visit(pages[64], viewport={"width": 710, "height": 1000}, dark=True) as visit:
        visit.page.emulate_media(media="print")

        assert not visit.scrolls_sideways
        assert visit.page.evaluate("getComputedStyle(document.body).color") == "rgb(27, 39, 51)"


@pytest.mark.usefixtures("capped")
def test_a_very_long_table_is_cut_and_says_where_the_rest_is(tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "MAX_PAGE_ROWS", 8)

    write_report(report_of([Card()] * 11), tmp_path / "r.html")

    page = (tmp_path / "r.html").read_text()
    assert "3 more rows are in the workbook" in page
    assert re.search(r"<tfoot>.*?>Total<.*?>264\.00<", page)  # of all 11


def test_a_long_period_lists_only_its_days_with_data(tmp_path):
    period = days("2025-10-01", "2025-11-03")
    report = report_of([Card("ann")], period, step=3600, down=lambda moment: moment < period.end - 2 * 86400)

    write_report(report, tmp_path / "r.html")

    listed = re.findall(r'"row">(\d{4}-\d\d-\d\d)<', (tmp_path / "r.html").read_text())
    assert listed == ["2025-11-02", "2025-11-03"]
