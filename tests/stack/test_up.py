import datetime
import signal
import socket

import bcrypt
import psutil
import pytest

from gputally.stack.daily import next_run
from tests.rigs.clock import ShiftedClock
from tests.rigs.programs import ROOT, require, wait_until
from tests.rigs.prometheus import instant
from tests.rigs.user import http


def up(user, *arguments, **options):
    require("prometheus")
    stack = user.start("up", *arguments, wait=False, **options)
    stack.wait_until(lambda: "report: " in stack.output)
    return stack


def prometheus_of(stack):
    return next(
        (child for child in psutil.Process(stack.pid).children() if child.name() == "prometheus"), None
    )


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_it_says_where_each_part_is_and_restarts_a_prometheus_that_dies(user):
    stack = up(user)
    for place in (stack.url, user.prometheus_url, user.archive, "gputally demo", "gpu: no GPU found"):
        assert str(place) in stack.output
    flags = http.get(f"{user.prometheus_url}/api/v1/status/flags", timeout=30).json()["data"]
    assert flags["storage.tsdb.retention.time"] in ("400d", "1y35d")
    assert flags["storage.tsdb.path"].startswith(str(user.state_dir))
    groups = http.get(f"{user.prometheus_url}/api/v1/rules", timeout=30).json()["data"]["groups"]
    assert {group["file"] for group in groups} == {
        str(path) for name in ("gputally", "serving", "alerts-*") for path in ROOT.glob(f"rules/{name}.yml")
    }

    first = prometheus_of(stack)
    first.kill()
    wait_until(lambda: prometheus_of(stack) not in (None, first))
    wait_until(lambda: http.get(f"{user.prometheus_url}/-/ready", timeout=30).ok)
    wait_until(lambda: [value for _, value in instant(user.prometheus_url, "up")] == [1])
    assert "prometheus: it ended (signal 9)" in stack.output
    assert "export: it failed" not in stack.output.partition("it ended")[0]


def test_prometheus_is_restarted_after_the_clock_is_set_back_under_a_python_whose_locks_go_by_it(user):
    clock = ShiftedClock(user.home, wall_clock_waits=True)
    stack = up(user, env=clock.env)
    first = prometheus_of(stack)
    clock.shift(-86400)
    first.kill()
    wait_until(lambda: prometheus_of(stack) not in (None, first), "a new Prometheus", timeout=30)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_is_left_running(user, number):
    stack = up(user)
    children = psutil.Process(stack.pid).children(recursive=True)
    assert prometheus_of(stack) in children
    assert stack.stop(number) == (-9 if number == signal.SIGKILL else 0)
    wait_until(lambda: all(map(ended, children)), "its children to end", timeout=20)
    assert "Traceback" not in stack.output


@pytest.mark.parametrize("flag", ["--web.listen-address", "--prometheus.listen-address"])
def test_a_busy_port_is_one_clear_error(user, flag):
    require("prometheus")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        error = user.fails("up", "--web.listen-address", f"127.0.0.1:{user.port}", flag, address)
    assert error == f"{address} is in use: stop what listens there, or choose another address with {flag}."


def test_a_missing_or_broken_prometheus_is_one_clear_error(user):
    start = ("up", "--web.listen-address", f"127.0.0.1:{user.port}", "--prometheus.binary")
    assert "apt install prometheus" in user.fails(*start, "no-such-program", status=2)
    broken = user.home / "broken"
    broken.write_text("#!/bin/sh\necho 'level=error err=\"opening storage failed\"' >&2\nexit 1\n")
    broken.chmod(0o755)
    assert user.fails(*start, broken).startswith("Prometheus did not start (opening storage failed)")


def test_behind_a_password_its_own_prometheus_still_scrapes_and_reports_stay_in_their_folder(user):
    (user.home / "web.yml").write_text(
        f"basic_auth_users: {{me: {bcrypt.hashpw(b'x', bcrypt.gensalt(4)).decode()}}}"
    )
    folder = user.archive / "reports/2026"
    folder.mkdir(parents=True)
    (folder / "gpu-usage-2026-01-01.xlsx").write_text("a workbook")
    (folder / "gpu-usage-2026-01-02.xlsx").symlink_to(user.home / "web.yml")
    (user.archive / "gpu-usage-2026-01-03.xlsx").write_text("outside")
    stack = up(user, "--web.config.file", "web.yml")
    wait_until(lambda: instant(user.prometheus_url, "gputally_build_info"))
    targets = http.get(f"{user.prometheus_url}/api/v1/targets", timeout=30).json()["data"]["activeTargets"]
    assert http.get(targets[0]["scrapeUrl"], timeout=30).status_code == 404

    def get(path, login="bWU6eA=="):
        with socket.create_connection(("127.0.0.1", user.port), timeout=30) as raw:  # clients tidy paths
            raw.sendall(f"GET {path} HTTP/1.0\r\nAuthorization: Basic {login}\r\n\r\n".encode())
            return raw.makefile().read()

    assert get("/reports/2026/gpu-usage-2026-01-01.xlsx").endswith("a workbook")
    assert get("/reports/2026/gpu-usage-2026-01-01.xlsx", login="").startswith("HTTP/1.1 401")
    for path in (
        "/reports/2026/gpu-usage-2026-01-02.xlsx",
        "/reports/../gpu-usage-2026-01-03.xlsx",
        "/reports/2026/../../gpu-usage-2026-01-03.xlsx",
        "/reports/2026/..%2F..%2Fgpu-usage-2026-01-03.xlsx",
        f"/reports/{user.home}/web.yml",
        "/reports/2026/gpu-usage-2026-01-01.xlsx%00",
        "/reports/bills/2026/../../gpu-usage-2026-01-03.xlsx",
    ):
        assert get(path).startswith("HTTP/1.1 404"), path
    assert "Traceback" not in stack.output


@pytest.mark.parametrize(
    ("started", "due"),
    [
        ("2026-03-28T12:00+01:00", "2026-03-29T00:10+01:00"),
        ("2026-03-29T00:05+01:00", "2026-03-29T00:10+01:00"),
        ("2026-03-29T00:10+01:00", "2026-03-30T00:10+02:00"),
    ],
)
def test_the_export_runs_ten_minutes_after_each_local_midnight(started, due):
    moment, expected = (datetime.datetime.fromisoformat(text).timestamp() for text in (started, due))
    assert next_run(moment, "Europe/Berlin", 600) == expected
