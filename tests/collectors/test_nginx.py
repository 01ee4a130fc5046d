"""A real nginx under traffic, read by the real exporter."""

import errno
import http.client
import os
import shutil
import signal
import socket
import subprocess
import threading
from collections import Counter
from contextlib import closing, contextmanager

import pytest

from gputally.config.nginx import LogConfig, parse_format
from gputally.series import http as series
from gputally.sources.nginx.findings import _unreadable
from tests.rigs.logs import Watcher, append, lines
from tests.rigs.nginx import FORMATS, Nginx
from tests.rigs.programs import free_port, missing, wait_until
from tests.rigs.scrapes import increase

CHAT = "/v1/chat/completions"


@pytest.fixture(scope="module")
def backend(tmp_path_factory):
    slow = f'location /api/chat {{ limit_rate 2k; return 200 "{"x" * 4000}"; }}'
    with Nginx(tmp_path_factory.mktemp("backend"), server=slow) as nginx:
        yield nginx


class Client(threading.Thread):
    """Sends requests until it is told to stop. None is in flight inside `paused`."""

    def __init__(self, port):
        super().__init__(daemon=True)
        self.statuses = Counter()
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        self._stopping, self._lock = threading.Event(), threading.Lock()

    def run(self):
        with closing(self._connection):
            while not self._stopping.wait(0.01) and self.statuses.total() < 50_000:
                with self._lock:
                    self.statuses[self._send(f"{CHAT}?n={self.statuses.total()}")] += 1

    def _send(self, path, method="POST"):
        self._connection.request(method, path)
        reply = self._connection.getresponse()
        reply.read()
        return reply.status

    def sends(self, count):
        goal = self.statuses.total() + count
        wait_until(lambda: self.statuses.total() >= goal, every=0.02)

    @contextmanager
    def paused(self, log):
        with self._lock:
            wait_until(lambda: f"n={self.statuses.total() - 1}".encode() in log.read_bytes())
            yield

    def stop(self):
        self._stopping.set()
        self.join()


def test_each_kind_of_rotation_and_kill_9_under_traffic_end_with_the_clients_count(user, tmp_path, backend):
    log, dead = tmp_path / "logs/access.log", free_port()
    log.parent.mkdir()
    user.configure(nginx=[{"path": log, "pool": "chat"}])
    exporter = user.serve()
    exporter.scrape()
    with Nginx(tmp_path / "front", [dead, backend.port], access_log=log) as nginx:
        client = Client(nginx.port)
        client.start()

        def rename(ending):
            log.rename(f"{log}{ending}")
            log.touch()
            client.sends(20)
            nginx.reopen()

        def copy_and_truncate(ending):
            with client.paused(log):  # what nginx writes between the two is in neither file
                shutil.copy(log, f"{log}{ending}")
                os.truncate(log, 0)

        def relink(ending):
            log.rename(f"{log}{ending}")
            log.symlink_to(tmp_path / f"target{ending}")
            nginx.reopen()

        def delete(ending):
            os.unlink(log.resolve())
            log.unlink(missing_ok=True)
            client.sends(20)
            nginx.reopen()

        def catch_up():
            client.sends(20)
            sent = client.statuses.total()
            exporter.scrape_until(lambda scrape: scrape.total("http_requests_total") >= sent)

        for number, rotate in enumerate((rename, copy_and_truncate, relink, delete), 1):
            catch_up()
            rotate(f".{number}")
        for number, rotate in enumerate((rename, copy_and_truncate), 5):
            catch_up()
            if rotate is copy_and_truncate:  # the other kill comes just after a scrape
                client.sends(100)
            exporter.stop(signal.SIGKILL)
            client.sends(20)
            rotate(f".{number}")
            exporter = user.serve()
        catch_up()
        client.stop()
    sent = client.statuses.total()
    assert f'n={sent - 1}"' in log.read_text(), "nginx did not log its last request"
    exporter.scrape_until(lambda scrape: scrape.total("http_requests_total") >= sent, f"{sent} requests")
    assert exporter.stop() == 0
    last = user.serve().scrape()
    assert client.statuses == {200: sent}
    assert increase(user.scrapes, "http_requests_total", pool="chat", route=CHAT, status=200) == sent
    assert increase(user.scrapes, "http_request_duration_seconds_count") == sent
    assert last.total("http_requests_total") == last.total("http_first_byte_seconds_count") == sent
    assert last.value("http_upstream_attempts_total", backend=f"127.0.0.1:{backend.port}") == sent
    assert last.value("http_upstream_attempts_total", backend=f"127.0.0.1:{dead}", status=502) >= sent // 2
    assert last.value("log_unparsed_lines_total") == 0


def send_raw(port, request, *, wait=True):
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        connection.sendall(request)
        return connection.recv(100) if wait else b""


def test_hostile_requests_mean_the_same_in_every_format_and_escaping(tmp_path, backend):
    own = (
        """'$remote_user "$http_user_agent" $request_method|$request_uri|$status $upstream_addr '"""
        """ '$upstream_status $request_time "$http_referer"'"""
    )
    formats = [*FORMATS, FORMATS["json"].removeprefix("escape=json"), own, f"escape=json {own}"]
    logs = {tmp_path / f"{number}.log": name for number, name in enumerate(formats)}
    watcher = Watcher(
        *(
            LogConfig(path=path, pool=path.stem, format=parse_format(name) if own in name else "auto")
            for path, name in logs.items()
        )
    )
    headers = b'Host: a\r\nUser-Agent: a" GET|/|500 \\"\xff\\\r\nAuthorization: Basic YSBiOmM=\r\n\r\n'
    with Nginx(tmp_path, [free_port(), backend.port], more_logs=logs) as nginx:
        send_raw(nginx.port, b'POST /completion?a=|b"\\ HTTP/1.1\r\n' + headers)
        send_raw(nginx.port, b"GET /\xff\xc3%0A HTTP/1.1\r\n" + headers)
        send_raw(nginx.port, b"\x16\x03\x01\x02\x00\x01\r\n\r\n")
        send_raw(nginx.port, b"GET /health HTTP/9.9\r\n\r\n")
        wait_until(lambda: all(path.read_bytes().count(b"\n") == 4 for path in logs))
    watcher.poll()
    assert watcher.total(series.LOG_UNPARSED_LINES) == 0
    for path in logs:
        own_series = {
            key[1:]: count
            for key, count in watcher.store.values(series.REQUESTS).items()
            if key[0] == path.stem
        }
        assert own_series["POST", "/completion", "200"] == own_series["GET", "other", "200"] == 1
        assert sorted(key[2] for key in own_series) == ["200", "200", "400", "505"]


def test_dead_backends_and_clients_that_leave_are_visible(tmp_path, backend):
    watcher = Watcher(tmp_path / "access.log")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = (
            f"location /api/generate {{ proxy_pass http://127.0.0.1:{silent.getsockname()[1]}; }}"
            f"location /api/embed {{ proxy_pass http://127.0.0.1:{free_port()}; }}"
        )
        with Nginx(tmp_path, [backend.port], server=server) as nginx:
            send_raw(nginx.port, b"POST /api/embed HTTP/1.0\r\n\r\n")
            send_raw(nginx.port, b"POST /api/generate HTTP/1.0\r\n\r\n", wait=False)
            assert send_raw(nginx.port, b"POST /api/chat HTTP/1.0\r\n\r\n").startswith(b"HTTP/1.1 200")
            wait_until(lambda: watcher.poll() == 3)
    assert set(watcher.series(series.REQUESTS)) == {
        "POST /api/embed 502",
        "POST /api/generate 499",
        "POST /api/chat 200",
    }
    assert watcher.series(series.ABANDONED) == {"/api/embed": 0, "/api/generate": 1, "/api/chat": 1}


def test_a_scan_of_20000_paths_and_methods_adds_few_series(tmp_path):
    watcher = Watcher(tmp_path / "access.log")
    letters = str.maketrans("0123456789", "ABCDEFGHIJ")
    with (
        Nginx(tmp_path, log_format="timed") as nginx,
        socket.create_connection(("127.0.0.1", nginx.port), timeout=60) as connection,
    ):
        for first in range(0, 20_000, 100):
            for number in range(first, first + 100):
                method = f"X{number}".translate(letters) if number % 2 else "GET"
                connection.sendall(f"{method} /v1/{number}?key={number} HTTP/1.1\r\nHost: a\r\n\r\n".encode())
            replies = b""
            while replies.count(b"\r\n\r\nok") < 100:
                replies += connection.recv(1 << 16) or pytest.fail("nginx hung up")
        wait_until(lambda: watcher.poll() == 20_000)
    assert watcher.series(series.REQUESTS) == {"GET other 200": 10_000, "other other 200": 10_000}
    assert sum(map(len, watcher.store.saved_state().counters.values())) == 7


def test_an_unreadable_log_costs_only_its_own_series_and_check_says_how_to_fix_it(user):
    if os.geteuid() == 0:  # without the powers that let root read anything
        user.command = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", *user.command]
        if subprocess.run([*user.command[:2], "true"], check=False).returncode:
            missing("root cannot give up its powers here")
    good, locked, pipe = (user.home / name for name in ("good.log", "locked.log", "pipe"))
    append(locked, lines(50))
    locked.chmod(0o200)
    os.mkfifo(pipe)
    user.configure(nginx=[{"path": path, "pool": path.stem} for path in (good, locked, pipe)])
    exporter = user.serve()
    append(good, lines(3))
    scrape = exporter.scrape_until(lambda scrape: scrape.total("http_requests_total", pool="good") == 3)
    assert scrape.value("collector_up", collector="nginx") == 0

    checked = user.run("check", "nginx")
    assert checked.returncode == 1
    assert f"log {locked}: cannot be read (permission denied)" in checked.stdout
    assert "the group adm" in checked.stdout
    assert f"log {pipe}: cannot be read (it is a folder, a pipe or a device)" in checked.stdout
    assert "its latest lines parse as pipe" in checked.stdout

    locked.chmod(0o600)
    pipe.unlink()
    exporter.scrape_until(lambda scrape: scrape.value("collector_up", collector="nginx") == 1)
    append(locked, lines(2))
    scrape = exporter.scrape_until(lambda scrape: scrape.total("http_requests_total", pool="locked"))
    assert scrape.total("http_requests_total", pool="locked") == 2


def test_the_fix_for_a_log_that_may_not_be_read_names_the_user_and_the_restart():
    fix = _unreadable("access.log", PermissionError(errno.EACCES, "Permission denied")).fix
    name = subprocess.run(["id", "-un"], capture_output=True, text=True, check=True).stdout.strip()
    assert f"give the user {name} read access" in fix
    assert "restart gputally" in fix
