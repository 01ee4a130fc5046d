"""TLS, passwords, and clients that behave badly."""

import base64
import contextlib
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import bcrypt
import pytest
import requests
import trustme

from gputally.expose.web.auth import BasicAuth
from gputally.expose.web.server import MAX_CONNECTIONS, HttpRequest, HttpResponse
from tests.rigs import nvml
from tests.rigs.programs import require, wait_until
from tests.rigs.prometheus import Prometheus
from tests.rigs.scrapes import increase
from tests.rigs.user import http

PASSWORD = "pässwörd: 1"
USERS = f"basic_auth_users:\n  prometheus: {bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()}\n"
TLS = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n"
CLIENTS = "  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: ca.crt\n"
LOGIN = (b"prometheus", PASSWORD.encode())


def issue_certificates(folder):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.crt")
    for name, identity in (("server", "127.0.0.1"), ("client", "prometheus.test")):
        certificate = authority.issue_cert(identity)
        certificate.cert_chain_pems[0].write_to_path(folder / f"{name}.crt")
        certificate.private_key_pem.write_to_path(folder / f"{name}.key")
    return str(folder / "ca.crt")


def start(user, web_config, *arguments, command="serve", encoding="utf-8"):
    (user.home / "web.yml").write_text(web_config, encoding=encoding)
    exporter = user.start(command, "--web.config.file", "web.yml", *arguments, wait=False)
    exporter.wait_until(lambda: "status page at" in exporter.output)
    return exporter, f"https://127.0.0.1:{user.port}"


def scraped_by_prometheus(user, **job):
    job |= {"job_name": "tls", "scheme": "https", "static_configs": [{"targets": [f"127.0.0.1:{user.port}"]}]}
    with Prometheus(user.home / "prometheus", config={"scrape_configs": [job]}) as prometheus:
        return wait_until(lambda: prometheus.query("gputally_build_info"))[0][1] == 1


def test_prometheus_scrapes_through_tls_with_a_password_and_others_are_refused(user):
    authority = issue_certificates(user.home)
    exporter, url = start(user, TLS + USERS)
    login = {"username": "prometheus", "password": PASSWORD}
    assert scraped_by_prometheus(user, tls_config={"ca_file": authority}, basic_auth=login)
    for path in ("/", "/metrics", "/-/healthy", "/reports/today.html", "/nothing"):
        for wrong in (None, ("prometheus", "guess"), (b"other", LOGIN[1]), ("prometheus", "x" * 500)):
            assert http.get(url + path, auth=wrong, verify=authority, timeout=30).status_code == 401
    with pytest.raises(requests.ConnectionError):
        http.get(f"http://127.0.0.1:{user.port}/metrics", auth=LOGIN, timeout=30)
    assert "Traceback" not in exporter.output
    assert "$2b$" not in exporter.output


def test_prometheus_scrapes_with_a_client_certificate_and_others_are_refused(user, tmp_path):
    authority = issue_certificates(user.home)
    _, url = start(user, TLS + CLIENTS)
    files = {"cert_file": str(user.home / "client.crt"), "key_file": str(user.home / "client.key")}
    assert scraped_by_prometheus(user, tls_config={"ca_file": authority, **files})
    issue_certificates(tmp_path)
    for stranger in (None, (tmp_path / "client.crt", tmp_path / "client.key")):
        with pytest.raises(requests.ConnectionError):
            http.get(f"{url}/metrics", verify=authority, cert=stranger, timeout=30)


def test_tls_and_the_daily_export_work_on_a_python_without_memfd_create_such_as_condas(user):
    require("prometheus")
    prelude = "import os, runpy; vars(os).pop('memfd_create', None)"
    user.command = [sys.executable, "-c", f"{prelude}; runpy.run_module('gputally', run_name='__main__')"]
    authority = issue_certificates(user.home)
    stack, url = start(user, TLS, command="up")
    stack.wait_until(lambda: "export: Nothing to export" in stack.output, "the export's output")
    assert http.get(f"{url}/metrics", verify=authority, timeout=30).ok


def test_files_saved_on_windows_work_and_a_renewed_certificate_needs_no_restart(user):
    authority = issue_certificates(user.home)
    for path in (user.home / "server.crt", user.home / "server.key"):
        path.write_text(path.read_text(), encoding="utf-16", newline="\r\n")
    _, url = start(user, TLS.replace("\n", " \r\n"), encoding="utf-16")
    assert http.get(f"{url}/metrics", verify=authority, timeout=30).ok
    assert http.get(f"{url}/metrics", verify=issue_certificates(user.home), timeout=30).ok


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            TLS + "  cipher_suites: [TLS_AES_128_GCM_SHA256]",
            "'tls_server_config.cipher_suites' is not a known key",
        ),
        ("http_server_config: {http2: true}", "'http_server_config' is not a known key"),
        ("basic_auth_users: {me: hunter2}", "not a bcrypt hash"),
        pytest.param(USERS.replace("$04$", "$17$"), "of cost 4 to 16", id="a slow hash"),
        ("basic_auth_users:\n  me:", "the value is missing"),
        (TLS + "  client_ca_file: ca.crt", "go together"),
        (TLS.replace("server.key", "client.key"), "not a certificate and its key"),
        (TLS.replace("server.key", "absent.key"), "Cannot read"),
    ],
)
def test_a_web_configuration_that_we_cannot_honour_is_refused(user, text, words):
    issue_certificates(user.home)
    (user.home / "web.yml").write_text(text)
    error = user.fails(
        "serve", "--web.config.file", "web.yml", "--web.listen-address", "127.0.0.1:0", status=2
    )
    assert words in error
    assert "hunter2" not in error


def test_a_flood_of_logins_is_turned_away_and_a_known_one_still_passes(monkeypatch):
    def status(password):
        login = base64.b64encode(b"prometheus:" + password).decode()
        return guard(HttpRequest("/metrics", f"Basic {login}", None)).status

    guard = BasicAuth({"prometheus": bcrypt.hashpw(b"right", bcrypt.gensalt(4))}, lambda _: HttpResponse(b""))
    assert status(b"right") == 200
    checked = threading.Event()
    monkeypatch.setattr(bcrypt, "checkpw", lambda *_: not checked.wait(60))
    with ThreadPoolExecutor(20) as pool, contextlib.ExitStack() as stack:
        stack.callback(checked.set)
        guesses = [pool.submit(status, b"guess") for _ in range(20)]
        wait_until(lambda: sum(guess.done() for guess in guesses) == 4)
        assert status(b"right") == 200
    assert sorted(guess.result() for guess in guesses) == [401] * 16 + [429] * 4


def test_listening_beyond_loopback_unprotected_is_warned_of(user):
    (user.home / "web.yml").write_text(USERS)
    everywhere = {"GPUTALLY_WEB_LISTEN_ADDRESS": ":10476"}
    assert "the series name users" in user.succeeds("check", "web", env=everywhere).stdout
    assert "warning" not in user.succeeds("check", "web").stdout
    protected = everywhere | {"GPUTALLY_WEB_CONFIG_FILE": "web.yml"}
    assert "warning" not in user.succeeds("check", "web", env=protected).stdout


def test_a_crowd_of_scrapers_and_silent_clients_starves_neither_scrapes_nor_sampling(user):
    exporter = user.serve(env=nvml.simulated(gpus=2))
    exporter.scrape_until(lambda scrape: scrape.value("gpu_observed_seconds_total", gpu=0))
    first = exporter.scrapes[-1]
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(200) as pool:
        for number in range(2 * MAX_CONNECTIONS):
            silent = stack.enter_context(socket.create_connection(("127.0.0.1", user.port), timeout=30))
            silent.sendall(b"GET /metr" if number % 2 else b"")
        replies = list(pool.map(lambda _: requests_get(f"{exporter.url}/metrics"), range(600)))
        last = exporter.scrape_until(lambda scrape: passed(first, scrape) > 3)
    assert [reply.status_code for reply in replies] == [200] * 600
    assert all(reply.text.count("gputally_gpu_up{") == 2 for reply in replies)
    # A sampler that fell behind would leave a gap, which is not observed.
    assert increase([first, last], "gpu_observed_seconds_total", gpu=0) == pytest.approx(
        passed(first, last), abs=1.1
    )
    assert exporter.peak_mib < 100


def test_connections_left_open_after_their_answer_make_room_before_a_scraper_that_is_slow_to_ask(user):
    user.serve()
    with contextlib.ExitStack() as stack:
        slow = stack.enter_context(connected(user.port))
        for _ in range(2 * MAX_CONNECTIONS):
            assert status_of(stack.enter_context(connected(user.port)), "/metrics") == 200
        assert status_of(slow, "/metrics") == 200


def test_silent_clients_make_room_oldest_first(user):
    user.serve()
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(connected(user.port)) for _ in range(MAX_CONNECTIONS + 1)]
        assert silent[0].sock.recv(1) == b""
        assert status_of(silent[1], "/metrics") == 200


def connected(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=20)
    connection.connect()
    return contextlib.closing(connection)


def status_of(connection, path):
    connection.request("GET", path)
    reply = connection.getresponse()
    reply.read()
    return reply.status


def requests_get(url):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(url, timeout=60)


def passed(first, last):
    name = "collector_last_success_timestamp_seconds"
    return last.value(name, collector="gpu") - first.value(name, collector="gpu")


def test_an_endless_request_is_cut_off(user):
    exporter = user.serve()
    client = socket.create_connection(("127.0.0.1", user.port), timeout=30)
    with client, pytest.raises(ConnectionError):
        client.sendall(b"GET / HTTP/1.1\r\n" + (b"X: " + b"x" * 60_000 + b"\r\n") * 1000)
    assert exporter.scrape().value("build_info") == 1
    assert exporter.peak_mib < 60  # the request alone is that large
