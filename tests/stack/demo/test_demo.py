"""One demo, started by a user whose every setting would make `up` read real things and push."""

import datetime
import json
import select
import socket
import time
from itertools import pairwise
from types import SimpleNamespace

import openpyxl
import pytest

from gputally.common.files import exclusive
from gputally.config.archive import WAIT_AFTER_MIDNIGHT
from gputally.rule_files import recording_stages, rule_files
from tests.rigs import grafana, nvml
from tests.rigs.grafana import View
from tests.rigs.programs import require
from tests.rigs.prometheus import instant
from tests.rigs.user import User, http

DAY = 86400
NOTICE = "Simulated data: not from real GPUs"

pytestmark = pytest.mark.timeout(600)


def make_eager(user, outside):
    """Everything points at `outside`, or at a file that the demo must leave alone."""
    (user.home / "access.log").write_text("")
    user.configure(
        llm={"backends": [{"url": outside}]},
        nginx=[{"path": user.home / "access.log"}],
        jobs={"bucket": "acme/runs"},
        outputs={"files": {"directory": user.home / "live"}},
        report={"timezone": "Asia/Tokyo", "prices": {"default": 99}},
        archive={"repo": "acme/usage", "textfile": user.home / "live/export.prom"},
        up={"retention": "2d"},
    )
    (user.home / ".env").write_text(
        f"GPUTALLY_ARCHIVE_REPO=acme/usage\nGPUTALLY_ARCHIVE_DIRECTORY={user.archive}\nGPUTALLY_REPORT_NOTICE=Real\n"
    )
    user.state_dir.mkdir(parents=True)
    (user.state_dir / "state.json").write_text("the real counters")
    return nvml.simulated(gpus=2) | {
        "HF_ENDPOINT": outside,
        "HF_TOKEN": "hf_write",
        "GPUTALLY_CONFIG": str(user.config_file),
        "GPUTALLY_STATE_DIR": str(user.state_dir),
        "GPUTALLY_PROMETHEUS_URL": outside,
        "GPUTALLY_ARCHIVE_SITE": "real",
        "http_proxy": outside,
    }


def leave_an_earlier_demo(user, folder, env):
    """One that was killed as it started, on top of the archive of one from long ago."""
    earlier = user.start("demo", env=env, wait=False)
    earlier.wait_until((folder / "state/prometheus/data/wal").exists, timeout=240)
    earlier.kill()
    (folder / "archive/usage/2020").mkdir(parents=True)
    (folder / "archive/usage/2020/2020-01-01.jsonl").write_text("")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    require("prometheus")
    with User(tmp_path_factory.mktemp("demo")) as user, socket.create_server(("127.0.0.1", 0)) as outside:
        env = make_eager(user, f"http://127.0.0.1:{outside.getsockname()[1]}")
        folder = user.state_dir / "demo"
        user.enter_context(exclusive(user.state_dir / "lock", busy=""))  # as a real `up` would
        leave_an_earlier_demo(user, folder, env)
        began = time.time()
        running = user.start("demo", env=env, wait=False)
        running.wait_until(lambda: "report: " in running.output, timeout=400)
        (user.home / ".env").unlink()
        url = user.prometheus_url
        running.wait_until(lambda: instant(url, "count_over_time(up[10m]) >= 2"), timeout=120, every=1)
        [(_, first)] = instant(url, "min(min_over_time(timestamp(gputally_gpu_up)[9d:1m]))")
        yield SimpleNamespace(
            user=user, running=running, url=url, folder=folder, outside=outside, began=began, first=int(first)
        )


def report(demo, start, end):
    file = demo.user.home / "report.json"
    demo.user.succeeds(
        "report", "--config", demo.folder / "config.yml", "--start", start, "--end", end, "-o", file
    )
    return json.loads(file.read_text())


def samples(demo, selector):
    reply = http.post(f"{demo.url}/api/v1/query", data={"query": selector}, timeout=60)
    return [
        (series["metric"], [(moment, float(value)) for moment, value in series["values"]])
        for series in reply.json()["data"]["result"]
    ]


def test_its_pages_are_marked_and_tell_the_story(demo):
    page = http.get(demo.running.url, timeout=60).text
    for text in (
        NOTICE,
        "Simulated H100",
        "jupyter-scratch",
        "idle for 5 days",
        "chat-32b",
        "reports/week.html",
    ):
        assert text in page
    week = http.get(f"{demo.running.url}/reports/week.html", timeout=200).text
    for text in (NOTICE, "research", "notebooks", "coder-7b"):
        assert text in week
    assert demo.first % DAY == 0
    savings = report(demo, demo.first, demo.first + 7 * DAY)["savings"]
    found = [(row["workload"], row["kind"]) for row in savings]
    assert found[0] == ("jupyter-scratch", "dormant")
    assert set(found[1:3]) == {("blender", "unused_gpus"), ("score-small", "oversized")}
    listed = View("owners", demo.url, time.time() - 7 * DAY, time.time()).rows("Workloads", "workload")
    forgotten = listed["jupyter-scratch"]
    assert [forgotten["Held for"], forgotten["GPU-hours doing nothing"]] == pytest.approx([123, 120], abs=0.5)
    assert forgotten["Since it last worked"] == pytest.approx(5 * DAY, abs=1800)
    assert 7 * DAY <= time.time() - demo.first < 8 * DAY + 3600

    gpus = View("gpus", demo.url, time.time() - 7 * DAY, time.time())
    cards = gpus.rows("Cards", "gpu")
    assert {gpu: card["XID errors"] for gpu, card in cards.items() if "XID errors" in card} == {"10": 8}
    assert [gpu for gpu, card in cards.items() if card["Repair"] or card["Uncorrected"]] == ["10"]
    notebook = View("gpus", demo.url, gpus.start, gpus.end, gpu=["8"]).rows("Who is on them", "workload")
    assert notebook["jupyter-scratch"]["Held"] == pytest.approx(123, abs=0.5)
    assert notebook["jupyter-scratch"]["Use"] == 0
    run = View("jobs", demo.url, gpus.start, gpus.end)
    hours = (run.end - demo.began) / 3600 + 4  # six workers at $0.80, launched four hours before the demo
    assert run.figure("Cost of active runs") == pytest.approx(6 * 0.8 * hours, rel=0.05)


def test_it_archives_its_week_and_touches_nothing_real(demo):
    demo.running.wait_until(lambda: "export: Archived" in demo.running.output, timeout=400, every=1)
    finished = range(demo.first // DAY, int(demo.began - WAIT_AFTER_MIDNIGHT) // DAY)
    days = [str(datetime.date(1970, 1, 1) + datetime.timedelta(day)) for day in finished]
    archive = demo.folder / "archive"
    assert len(days) >= 6
    assert sorted(path.stem for path in archive.glob("usage/*/*"))[: len(days)] == days
    for path in (path for path in archive.rglob("[!.]*") if path.is_file()):
        if path.suffix == ".xlsx":
            text = str([list(sheet.values) for sheet in openpyxl.load_workbook(path)])
            assert NOTICE in text
        else:
            assert "simulated" in path.read_text().lower(), path

    assert select.select([demo.outside], [], [], 0)[0] == []
    assert not demo.user.archive.exists()
    assert not (demo.user.home / "live").exists()
    assert sorted(path.name for path in demo.user.state_dir.iterdir()) == ["demo", "lock", "state.json"]
    assert (demo.user.state_dir / "state.json").read_text() == "the real counters"
    assert nvml.MODEL not in demo.running.scrape().text
    assert instant(demo.url, '{__name__=~".*gputally.*", cluster!="simulated"}') == []
    assert "Another demo is using" in demo.user.fails(
        "demo", "--web.listen-address", "127.0.0.1:0", "--prometheus.listen-address", "127.0.0.1:0"
    )


def test_the_history_joins_the_live_scrapes(demo):
    [(_, scraped)] = samples(demo, "up[1d]")
    for _, points in samples(demo, 'gputally_gpu_observed_seconds_total{gpu="0"}[9d]'):
        assert points[0] == (demo.first, 0)
        assert points[-1][0] >= scraped[1][0]
        # A live value is as old as the simulation's last step, which a busy machine delays.
        assert all(-1 < moment - demo.first - value < 30 for moment, value in points)
        assert (
            max(later - earlier for (earlier, _), (later, _) in pairwise(points)) < 180
        )  # the rules' window
    counters = '{__name__=~"gputally_.*_(total|bucket|count|sum)"}'
    for labels, points in samples(demo, f"{counters}[1h]"):
        if labels["__name__"].startswith("gputally_workload_") and labels["workload"] != "jupyter-scratch":
            continue  # others may have left in that hour
        assert all(earlier <= later for (_, earlier), (_, later) in pairwise(points)), labels
        assert points[-1][0] >= scraped[0][0], f"the live series has other labels than {labels}"
    fleet = View("fleet", demo.url, int(time.time()) - 3600, int(time.time()))
    states = [fleet.line("GPUs", state) for state in ("Used", "Idle", "Unmeasured", "Free")]
    cards = {moment: sum(line[moment] for line in states) for moment in states[0]}
    assert len(cards) >= 61
    for moment, count in cards.items():
        # Around the pause before the first scrape a rate is a little low, as at any restart.
        assert (count == pytest.approx(16)) if moment < demo.began else (0 < count < 17.6), cards
    # Runs and workloads that ended in the history do not linger.
    assert instant(demo.url, "max_over_time(count(gputally_run_active)[2d:1m])")[0][1] == 2


def test_the_history_has_every_recorded_series(demo):
    names = {rule["record"] for rules in recording_stages(rule_files("gputally")) for rule in rules}

    found = instant(demo.url, '{__name__=~".+:.+"}', time=demo.first + 3 * DAY + 15 * 3600)

    assert {labels["__name__"] for labels, _ in found} == names


def test_every_panel_and_variable_has_data(demo):
    for name in grafana.NAMES:
        days = int(grafana.load(name)["time"]["from"].replace("24h", "1d")[4:-1])
        view = View(name, demo.url, time.time() - days * DAY, time.time())
        assert [variable for variable, options in view.options.items() if not options] == []
        assert view.without_data() == []
        assert view.text(view.dashboard["panels"][0]["title"]).endswith("? SIMULATED DATA")


def test_the_months_bill_has_the_teams_their_budgets_and_the_rate(demo):
    page = http.get(f"{demo.running.url}/reports/bill.html?month=this", timeout=200).text
    for text in (NOTICE, "research", "4,000.00", "Share of free time", "Electricity", ">0.80<"):
        assert text in page


def test_the_headline_figures_are_the_reports(demo):
    now = int(time.time())
    for start, end in ((demo.first, demo.first + 7 * DAY), (now - 2 * DAY, now)):
        told = report(demo, start, end)
        fleet, owners, serving = (View(name, demo.url, start, end) for name in ("fleet", "owners", "serving"))
        titles = {
            f"{state.capitalize()} GPU-hours": f"{state}_gpu_hours" for state in ("allocated", "used", "idle")
        }
        for title, key in (titles | {"Cost": "cost", "Idle cost": "idle_cost"}).items():
            assert [fleet.figure(title), owners.figure(title)] == pytest.approx(
                [told["totals"][key]] * 2, rel=0.01
            )
        rows = owners.rows("GPU-hours and cost by owner", "owner")
        assert {owner: row["Cost"] for owner, row in rows.items()} == pytest.approx(
            {row["owner"]: row["cost"] for row in told["owners"]}, rel=0.01
        )
        clients = serving.rows("Clients", "client")
        assert len(clients) == len(told["clients"]) == 5
        for row in told["clients"]:
            assert clients[row["client"]]["Seconds"] == pytest.approx(row["seconds"], rel=0.02)
        assert clients["support-bot"]["Share of the pool"] == pytest.approx(0.6, abs=0.03)
        models = serving.rows("Models", "model")
        assert len(models) == len(told["models"]) == 2
        for row in told["models"]:
            shown = models[row["model"]]
            assert [
                shown["Generated tokens"],
                shown["Energy per token"],
                shown["Cost per million tokens"],
            ] == (
                pytest.approx(
                    [row["generated_tokens"], row["joules_per_token"], row["cost_per_million_tokens"]],
                    rel=0.01,
                )
            )
        assert serving.figure("Generated tokens") == pytest.approx(
            sum(row["generated_tokens"] for row in told["models"]), rel=0.01
        )
