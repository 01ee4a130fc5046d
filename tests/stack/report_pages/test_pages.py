"""Reports in the browser, under `up --prometheus` on a server that has only dcgm-exporter's series."""

import datetime
import io
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import openpyxl
import psutil
import pytest
import requests

from gputally.config import Config
from gputally.stack.report_pages.maker import MAX_RUNNING, Result
from gputally.stack.report_pages.views import message_page
from tests.rigs.browser import PHONE
from tests.rigs.history import DAY, HeadOnlyPrometheus, scrapes, stored, utc, write
from tests.rigs.programs import wait_until
from tests.rigs.user import User, http

LAST_MONTH = (datetime.datetime.now(datetime.UTC).date().replace(day=1) - datetime.timedelta(1)).replace(
    day=1
)
FIRST = LAST_MONTH.replace(day=27)
ODD_TEAM = 'R&D <b>"ü"'
SETTINGS = {"prices": {"default": 2}, "teams": {"research": ["ml"], ODD_TEAM: ["web"]}}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """On one day of last month, `ml` held two cards at 50% and `web` one at 10%, each at 2 an hour."""
    folder = tmp_path_factory.mktemp("pages")
    times = scrapes(utc(str(FIRST)), utc(str(FIRST)) + DAY, 60)
    series = [
        stored(
            "DCGM_FI_DEV_GPU_UTIL",
            {"UUID": f"GPU-{gpu}", "gpu": gpu, "Hostname": "n1", "modelName": "H100"}
            | {"namespace": owner, "pod": f"{owner}-pod"},
            times,
            use,
        )
        for gpu, (owner, use) in enumerate([("ml", 50), ("ml", 50), ("web", 10)])
    ]
    with HeadOnlyPrometheus(folder / "prometheus") as server, User(folder / "home") as user:
        write(server, series)
        user.configure(report=SETTINGS)
        stack = user.start("up", "--prometheus", server.url)
        stack.wait_until(lambda: list(user.archive.glob("usage/*/*.jsonl")), "the export")
        yield SimpleNamespace(user=user, server=server, stack=stack, url=f"{stack.url}/reports/")


@contextmanager
def stalled(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def workers(stack):
    found = []
    for child in psutil.Process(stack.pid).children():
        try:
            found += [child] * any(word.endswith("report_pages.worker") for word in child.cmdline())
        except psutil.NoSuchProcess:
            continue
    return found


def figures(workbook, sheet):
    return list(openpyxl.load_workbook(workbook)[sheet].values)


def test_it_starts_no_prometheus_and_exports_from_the_one_that_runs(site):
    assert "prometheus" not in [child.name() for child in psutil.Process(site.stack.pid).children()]
    assert f"{site.server.url} answers queries" in http.get(site.stack.url, timeout=60).text
    name = f"{FIRST.year}/gpu-usage-{FIRST}.xlsx"
    assert f'href="{name}"' in http.get(site.url, timeout=60).text
    assert (
        http.get(site.url + name, timeout=60).content == (site.user.archive / "reports" / name).read_bytes()
    )


def test_choose_last_month_and_a_team_read_its_statement_and_download_the_commands_workbook(site, browser):
    with browser.visit(site.stack.url, java_script_enabled=False) as visit:
        page = visit.page
        page.click('a[href="reports/"]')
        page.select_option("#month [name=month]", label=f"Last month, {LAST_MONTH:%B %Y}")
        page.select_option("#month [name=team]", "research")
        page.click('#month [formaction="bill.html"]')
        page.wait_for_selector("table")
        assert "96.00" in visit.text  # two cards for 24 hours at 2
        assert "R&D" not in page.content()
        with page.expect_download() as download:
            page.click("nav >> text=Workbook")
        last_day = (LAST_MONTH + datetime.timedelta(31)).replace(day=1) - datetime.timedelta(1)
        assert download.value.suggested_filename == f"gpu-bill-{LAST_MONTH}-to-{last_day}-research.xlsx"
        downloaded = io.BytesIO(download.value.path().read_bytes())

        page.click("nav >> text=Usage")
        page.wait_for_selector("table")
        assert "ml-pod" in visit.text
        assert "web-pod" not in page.content()
        page.click("nav >> text=Status")
        assert page.url == f"{site.stack.url}/"
        assert visit.problems == []
    site.user.succeeds("bill", "--prometheus", site.server.url, "--team", "research", "-o", "bill.xlsx")
    assert figures(downloaded, "Lines") == figures(site.user.home / "bill.xlsx", "Lines")
    assert 96 in figures(downloaded, "Lines")[1]


def test_a_teams_name_stays_text_in_the_form_the_links_and_the_files_name(site, browser):
    with browser.visit(site.url, viewport=PHONE) as visit:
        assert not visit.scrolls_sideways
        visit.page.fill("#days [name=start]", str(FIRST))
        visit.page.fill("#days [name=end]", str(FIRST + datetime.timedelta(1)))
        visit.page.select_option("#days [name=team]", ODD_TEAM)
        with visit.page.expect_download() as download:
            visit.page.click('#days [formaction="bill.csv"]')
        assert download.value.suggested_filename == f"gpu-bill-{FIRST}-R_D_b_ü_.csv"
        assert "48.00" in download.value.path().read_text()
        assert visit.problems == []


@pytest.mark.parametrize(
    ("address", "status", "text"),
    [
        ("usage.html?source=dcgm", 400, "is not a parameter"),
        ("usage.xlsx?output=/tmp/x", 400, "is not a parameter"),
        ("usage.html?month=<b>", 400, "month: &#39;&lt;b&gt;&#39; is not a month"),
        ("usage.html?month=Novmber", 400, "<h1>The address has an invalid value</h1>"),
        ("usage.html?month=last&month=this", 400, "has month twice"),
        ("bill.html?month=last&year=this", 400, "only one of date, week, month, year and start/end"),
        ("usage.json?year=2999", 400, "has not passed yet"),
        ("usage.html?start=1990-01-01", 400, "limit of ten years"),
        ("usage.html?team=" + "x" * 301, 400, "over 300 characters"),
        ("today.html?month=last", 400, "has a period of its own"),
        ("usage.pdf", 404, "no such report"),
        (f"usage.xlsx?date={FIRST}&team=--help", 404, "No GPU was held by team --help"),
        ("bill.csv?month=2020-01", 404, f"The first ones are from {FIRST}"),
    ],
)
def test_a_bad_parameter_or_an_empty_period_is_a_page_that_says_so(site, address, status, text):
    reply = http.get(site.url + address, timeout=120)
    assert (reply.status_code, reply.headers["Content-Type"]) == (status, "text/html; charset=utf-8")
    assert text in reply.text
    assert 'href="./"' in reply.text


def test_a_slow_page_shows_that_it_is_working_and_then_the_report(site, browser):
    with browser.visit(site.url) as visit:
        with stalled(site.server):
            assert visit.page.goto(f"{site.url}usage.html?date={FIRST}").status == 202
            visit.page.wait_for_selector("text=This report is being made")
        visit.page.wait_for_selector("text=web-pod")


def test_a_download_that_its_client_gives_up_is_no_longer_waited_for(site):
    def connected():
        connections = psutil.Process(site.stack.pid).net_connections()
        return [each for each in connections if each.raddr == client_address]

    with stalled(site.server):
        with socket.create_connection(("127.0.0.1", site.user.port), timeout=60) as client:
            client_address = client.getsockname()
            client.sendall(f"GET /reports/bill.json?date={FIRST} HTTP/1.1\r\n\r\n".encode())
            wait_until(connected, "the request")
        wait_until(lambda: not connected(), "the exporter to hang up too", timeout=30)
    assert http.get(f"{site.url}bill.json?date={FIRST}", timeout=120).json()["total"] == 144


def test_fifty_requests_for_a_year_run_a_few_at_once_and_delay_no_scrape(site):
    exporter = psutil.Process(site.stack.pid)
    before, threads = exporter.memory_info().rss, exporter.num_threads()
    scopes = {"": 72, "&owner=ml": 48, "&owner=web": 24}

    def hours(scope):
        with requests.Session() as client:
            client.trust_env = False
            reply = client.get(f"{site.url}usage.json?year={FIRST.year}{scope}", timeout=280)
        return reply.json()["totals"]["allocated_gpu_hours"]

    asked = (list(scopes) * 17)[:50]
    with ThreadPoolExecutor(len(asked)) as pool, stalled(site.server):
        answers = pool.map(hours, asked)
        wait_until(lambda: exporter.num_threads() >= threads + len(asked), "the requests")
        wait_until(lambda: len(workers(site.stack)) >= MAX_RUNNING, "the reports to start")
        for _ in range(10):
            assert site.stack.scrape().samples("build_info")
            assert len(workers(site.stack)) == MAX_RUNNING
    assert list(answers) == [pytest.approx(scopes[scope], abs=0.1) for scope in asked]
    assert exporter.memory_info().rss - before < 15 << 20
    assert not any("numpy" in each.path for each in exporter.memory_maps())


def test_the_first_click_on_a_new_install_says_when_there_will_be_data(user):
    stack = user.start("up")
    stack.wait_until(lambda: "report: " in stack.output)
    reply = http.get(f"{stack.url}/reports/today.html", timeout=120)
    assert "No GPU has been counted yet" in reply.text
    assert "about a minute after" in reply.text
    assert 'http-equiv="refresh"' in reply.text
    assert "A bill needs prices" in http.get(f"{stack.url}/reports", timeout=60).text


def test_a_messages_commands_are_code_and_its_other_text_stays_text():
    result = Result(503, "It failed", "run `gputally report --team <b>` instead")

    page = message_page(Config(), result).body.decode()

    assert "<p>Run <code>gputally report --team &lt;b&gt;</code> instead.</p>" in page
