"""The main job, on the real programs."""

import datetime
import json
import os
import pwd
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from zoneinfo import ZoneInfo

import openpyxl
import pytest

from tests.rigs import nvml
from tests.rigs.clock import ShiftedClock, zone_where_it_is_noon
from tests.rigs.hub import Hub, files_under
from tests.rigs.llama import LlamaServer, Tokens, complete
from tests.rigs.nginx import Nginx
from tests.rigs.programs import Program, free_port, require, wait_until
from tests.rigs.prometheus import instant
from tests.rigs.user import http

REPO = "acme/gpu-usage"
PERIOD_SECONDS = 30
GOLDEN = Path(__file__).with_name("golden.prom")


def counted(user, query):
    return sum(value for _, value in instant(user.prometheus_url, query))


def test_from_traffic_and_gpus_to_a_workbook_on_the_hub(user, tmp_path):
    require("prometheus")
    first_port = free_port(5)
    servers = [user.enter_context(LlamaServer(tmp_path, port=first_port + n, key="k3y")) for n in (0, 1, 3)]
    nginx = user.enter_context(
        Nginx(tmp_path / "nginx", [server.port for server in servers], log_format="pipe")
    )
    notebook = user.enter_context(Program(["sleep", "600"], os.devnull))
    hub, clock, zone = (
        user.enter_context(Hub(tmp_path / "hub")),
        ShiftedClock(tmp_path),
        zone_where_it_is_noon(),
    )
    complete(nginx.url, 50, key="k3y")  # before we first look, so not counted
    (user.home / "key").write_text("k3y\n")
    ports = f"http://127.0.0.1:{first_port}-{first_port + 4}"
    user.configure(
        llm={"backends": [{"url": ports, "pool": "chat", "api_key_file": user.home / "key"}]},
        nginx=[{"path": nginx.access_log, "pool": "chat"}],
        report={"timezone": zone, "prices": {"Simulated": 3600}},
        archive={"repo": REPO},
    )
    # Four GPUs: half used, busy 3 seconds in 10, held and idle, and free.
    held = f"0:{servers[0].pid}:4096,1:{servers[1].pid}:4096,2:{notebook.pid}:1024"
    driver = nvml.simulated(gpus=4, util="50,100/3/10,0,0", procs=held)
    stack = user.start("up", env=driver | hub.env() | clock.env)
    stack.wait_until(lambda: "report: " in stack.output)
    wait_until(lambda: counted(user, "count_over_time(gputally_pool_backends_up[1m]) > bool 3"))
    assert counted(user, "gputally_pool_backends_up") == 3

    start = int(time.time()) + 1
    wait_until(lambda: time.time() > start + 2)
    with ThreadPoolExecutor(3) as clients:
        tokens = sum(clients.map(lambda n: complete(nginx.url, 20 + n, key="k3y"), range(45)), Tokens())
    assert [http.get(f"{nginx.url}/no/such/{n}", timeout=30).ok for n in range(5)] == [False] * 5
    assert "--date today" in user.fails("report", "-o", "yesterday.xlsx")
    wait_until(
        lambda: counted(user, "timestamp(gputally_build_info)") > start + PERIOD_SECONDS + 2, timeout=120
    )

    assert tokens == (45 * (len("hello") + 2), sum(range(20, 65)))
    for level in ("pool", "llm"):
        assert counted(user, f"gputally_{level}_generated_tokens_total") == tokens.generated
        assert counted(user, f"gputally_{level}_prompt_tokens_total") == tokens.prompt
    assert counted(user, 'gputally_http_requests_total{route="/v1/completions",status="200"}') == 45
    assert counted(user, "gputally_http_requests_total") == 50
    assert counted(user, "gputally_http_request_duration_seconds_count") == 50

    period = ("--start", start, "--end", start + PERIOD_SECONDS, "--step", "10s")
    printed = user.succeeds("report", *period, "-o", "usage.xlsx", "-o", "usage.json").stdout
    report = json.loads((user.home / "usage.json").read_text())
    # Each end of the period falls between two readings, a second apart.
    for name, gpus in {"observed": 4, "allocated": 3, "used": 0.8, "idle": 2.2, "free": 1}.items():
        assert report["totals"][f"{name}_gpu_hours"] * 3600 == pytest.approx(gpus * PERIOD_SECONDS, rel=0.06)
    assert report["totals"]["cost"] == pytest.approx(3 * PERIOD_SECONDS, rel=0.06)
    assert [owner["owner"] for owner in report["owners"]] == [me := pwd.getpwuid(os.getuid()).pw_name]
    assert me in printed
    assert sum(model["generated_tokens"] for model in report["models"]) == pytest.approx(tokens.generated)
    rows = list(openpyxl.load_workbook(user.home / "usage.xlsx").worksheets[0].values)
    assert rows[0][:4] == ("Timestamp", "Allocated GPUs", "Used GPUs", "GPU Count")
    assert [sum(row[column] for row in rows[1:]) * 10 for column in (1, 2, 3)] == pytest.approx(
        [3 * PERIOD_SECONDS, 0.8 * PERIOD_SECONDS, 4 * PERIOD_SECONDS], rel=0.06
    )
    assert me in http.get(f"{stack.url}/reports/today.html", timeout=120).text

    # The next morning.
    today = datetime.datetime.now(ZoneInfo(zone)).date()
    assert hub.commits(REPO) == []
    before = counted(user, "gputally_gpu_allocated_seconds_total")
    clock.shift(14 * 3600)
    wait_until(lambda: hub.commits(REPO), f"the push, after:\n{stack.output}", timeout=120)
    workbook = f"reports/{today.year}/gpu-usage-{today}.xlsx"
    folders = ("serving", "snapshots", "usage", "workloads")
    day = [workbook, *(f"{folder}/{today.year}/{today}.jsonl" for folder in folders)]
    assert hub.files(REPO) == files_under(user.archive)
    assert sorted(hub.files(REPO)) == ["README.md", *day]
    assert [set(day) <= set(paths) for _, paths in hub.commits(REPO)] == [True]
    assert hub.is_private(REPO)
    usage = map(json.loads, hub.files(REPO)[day[3]].splitlines())
    archived = sum(row["allocated_gpu_hours"] * 3600 for row in usage if row["table"] == "totals")
    assert before - 0.01 <= archived <= counted(user, "gputally_gpu_allocated_seconds_total") + 0.01
    assert http.get(f"{stack.url}/{workbook}", timeout=30).content == hub.files(REPO)[workbook]
    assert workbook.removeprefix("reports/") in http.get(f"{stack.url}/reports/", timeout=60).text

    assert stack.stop() == 0
    files = [path for path in user.home.rglob("*") if path.is_file() and path.name != "key"]
    assert [
        path for path in files if any(secret in path.read_bytes() for secret in (b"hf_write", b"Bearer k3y"))
    ] == []


def steady(text, names):
    """The scrape without what differs from run to run."""
    for old, new in names.items():
        text = text.replace(str(old), new)
    text = re.sub(r'started="[0-9]+"', 'started="1"', text)
    text = re.sub(r"(?m)^# HELP.*\n", "", text)
    return re.sub(
        r"(?m)^(gputally\w*(?:seconds|joules|_host_|response_bytes|build_info).*) \S+$", r"\1 0", text
    )


def test_a_scrape_equals_the_golden_one_and_passes_promtool(user, tmp_path):
    server = user.enter_context(LlamaServer(tmp_path))
    nginx = user.enter_context(Nginx(tmp_path / "nginx", [server.port]))
    (tmp_path / "passwd").write_text(f"serving:x:{os.getuid()}:0::/:/bin/sh\n")
    user.configure(
        llm={"backends": [server.url]},
        nginx=[nginx.access_log],
        owners={"passwd_file": tmp_path / "passwd"},
        report={"prices": {"default": 2.5}},
    )
    exporter = user.serve(env=nvml.simulated(gpus=1, util=40, procs=f"0:{server.pid}:1024"))
    exporter.scrape_until(
        lambda scrape: scrape.value("llm_up") and scrape.value("llm_gpu_allocated_seconds_total")
    )
    complete(nginx.url, 16)
    scrape = exporter.scrape_until(
        lambda scrape: (
            scrape.total("http_requests_total") == 1
            and scrape.total("llm_generated_tokens_total") == 16
            and scrape.total("llm_requests_running") == 0
        )
    )
    promtool = [require("promtool"), "check", "metrics"]
    result = subprocess.run(promtool, input=scrape.text, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")
    names = {server.address: "127.0.0.1:8080", nginx.access_log: "/var/log/nginx/access.log"}
    if os.environ.get("UPDATE_GOLDEN"):
        GOLDEN.write_text(steady(scrape.text, names))
    assert steady(scrape.text, names) == GOLDEN.read_text(), "if that is meant, run with UPDATE_GOLDEN=1"
