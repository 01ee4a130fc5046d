"""The HTML report, in a real Chromium."""

import pytest

from gputally.common.palette import STATES, STATES_ON_DARK
from gputally.reports.output import write_report
from gputally.reports.page import grid
from gputally.usage.tables import ModelRow
from tests.rigs.browser import PHONE, WIDE, Browser
from tests.rigs.usage import Card, days, report_of

SCRIPT = "<script>alert(1)</script>"
IMAGE = '"><img src=x onerror=alert(2)>'
STYLE = '"}</style><script>alert(3)</script>'
DAY = days("2025-11-03")


@pytest.fixture(scope="module")
def browser():
    with Browser() as started:
        yield started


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


def rows(visit, title):
    table = visit.page.get_by_role("region", name=title, exact=True)
    return [
        [cell for cell in line.split("\t") if cell] for line in table.locator("tbody tr").all_inner_texts()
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


def test_in_print_no_table_runs_off_the_paper(browser, pages):
    with browser.visit(pages[64], viewport={"width": 710, "height": 1000}, dark=True) as visit:
        visit.page.emulate_media(media="print")

        assert not visit.scrolls_sideways
        assert visit.page.evaluate("getComputedStyle(document.body).color") == "rgb(27, 39, 51)"


@pytest.mark.usefixtures("capped")
def test_a_very_long_table_is_cut_and_says_where_the_rest_is(tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "MAX_PAGE_ROWS", 8)

    write_report(report_of([Card()] * 11), tmp_path / "r.html")

    assert "3 more rows are in the workbook" in (tmp_path / "r.html").read_text()
