import json
import os
import signal
import termios

import bcrypt
import pytest
import trustme

from tests.rigs import logs, nvml
from tests.rigs.llama import LlamaServer
from tests.rigs.programs import Program, free_port, wait_until
from tests.rigs.terminal import Terminal
from tests.rigs.user import User, http

WIDE, NARROW = {"columns": 140, "lines": 40}, {"columns": 40, "lines": 12}


def top(user, *arguments, **size):
    return user.enter_context(Terminal([*user.command, "top", *arguments], user.env, **size))


@pytest.fixture(scope="module")
def far(tmp_path_factory):
    """Another box, with 24 GPUs behind TLS and a password. Gives its exporter and its entry in up.targets."""
    with User(tmp_path_factory.mktemp("far")) as user:
        authority, home = trustme.CA(), user.home
        authority.cert_pem.write_to_path(home / "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(home / "server.pem")
        (home / "password").write_text("open sesame\n")
        settings = {
            "tls_server_config": {"cert_file": "server.pem", "key_file": "server.pem"},
            "basic_auth_users": {"top": bcrypt.hashpw(b"open sesame", bcrypt.gensalt(4)).decode()},
        }
        (home / "web.yml").write_text(json.dumps(settings))
        user.configure(report={"prices": {"default": 1}})
        driver = nvml.simulated(gpus=24, box=2, util="100" + ",0" * 23)
        exporter = user.serve("--web.config.file", "web.yml", env=driver, wait=False)
        exporter.wait_until(lambda: "status page at" in exporter.output and "24 x" in exporter.output)
        files = {"password_file": home / "password", "ca_file": home / "ca.pem"}
        yield exporter, {"url": f"https://127.0.0.1:{user.port}", "username": "top", **files}


def test_wide_it_shows_this_box_and_the_targets_and_one_that_hangs_as_unknown_until_it_is_back(user, far):
    other, entry = far
    job = user.enter_context(Program(["sleep", "600"], os.devnull))
    server = user.enter_context(LlamaServer(user.home, "--alias", "chat-7b"))
    (user.home / "passwd").write_text(f"[red]alice:x:{os.getuid()}:0::/:/bin/sh\n")
    user.configure(
        web={"listen_address": f"127.0.0.1:{user.port}"},
        owners={"passwd_file": user.home / "passwd"},
        llm={"backends": [{"url": server.url, "pool": "chat"}]},
        report={"prices": {"default": 2.5}},
        up={"targets": [entry]},
    )
    user.serve(env=nvml.simulated(gpus=3, util="40,0,0", procs=f"0:{server.pid}:2048,1:{job.pid}:1024"))
    terminal = top(user, **WIDE)
    terminal.shows("serves chat-7b")
    terminal.shows(f"{server.address} chat up 0 0 0 chat-7b")
    lines = terminal.shows("3 of 27 GPUs held · 1 idle · 7.50 USD/h held (2.50 idle)")
    assert "0 ━━━━────── 40% 2.0/80 48 322 2.50 [red]alice llama-server" in lines
    [idle] = [line for line in lines if line.endswith("[red]alice sleep")]
    assert idle.startswith("1 ────────── 0% 1.0/80 32 70 2.50 ")
    assert idle.split()[-3].removesuffix("s").isdecimal()
    assert "2 ────────── 0% 0.0/80 32 70 2.50 nobody" in lines

    other.process.send_signal(signal.SIGSTOP)
    try:
        lines = terminal.shows("1 of 2 boxes unknown · 2 of 3 GPUs held · 24 GPUs unknown")
        assert any(line.startswith("does not answer in") for line in lines)
        assert sum(line.endswith("does not answer") for line in lines) == 24
        assert sum(line.endswith("nobody") for line in lines) == 1
    finally:
        other.process.send_signal(signal.SIGCONT)
    terminal.shows("3 of 27 GPUs held")

    terminal.type(b"q")
    assert terminal.exit_status() == 0
    assert termios.tcgetattr(terminal.tty)[3] & termios.ECHO
    assert b"open sesame" not in terminal.raw


def test_narrow_it_cuts_no_figure_scrolls_follows_a_resize_and_ends_on_ctrl_c(user, far):
    _, entry = far
    user.configure(up={"targets": [entry]})
    closed = f"127.0.0.1:{free_port()}"
    terminal = top(user, entry["url"].removeprefix("https://"), closed, **NARROW)
    lines = terminal.shows("0 100% 0/80 1.00 unknown")  # at the price that the box publishes
    assert "GPU Use GiB Cost/h Idle Held by" in lines
    assert lines[-1].endswith("q quits")
    terminal.type(b" " * 9)
    assert closed in terminal.shows("does not answer (connection refused)")
    terminal.type(b"\x1b[5~" * 9)
    terminal.shows("0 100%")
    terminal.resize(**WIDE)
    terminal.shows("23 ────────── 0% 0.0/80 32 70 1.00 nobody")
    terminal.type(b"\x03")
    assert terminal.exit_status() == 0
    assert terminal.raw.count(b"\x1b[?1049h") == terminal.raw.count(b"\x1b[?1049l") == 1


def test_it_leaves_prometheus_the_first_0_of_every_counter(user):
    (log := user.home / "access.log").touch()
    user.configure(nginx=[{"path": log, "pool": "chat"}])
    exporter = user.serve(env=nvml.simulated(gpus=1, util=50))
    logs.append(log, logs.lines(7) + logs.lines(2, status=503))

    def seen():
        [box] = json.loads(user.succeeds("top", exporter.url, "--json").stdout)["boxes"]
        return [(pool["requests"], pool["server_errors"]) for pool in box["requests"]] == [(9, 2)] and box

    [gpu] = wait_until(seen)["gpus"]
    assert (gpu["uuid"], gpu["utilization"], gpu["price_per_hour"]) == (nvml.uuid(0), 0.5, None)
    assert "Pool chat: 9 requests" in user.succeeds("top", exporter.url, "--once").stdout
    assert http.get(exporter.url, timeout=30).ok

    first, second = exporter.scrape(), exporter.scrape()
    assert (first.total("http_requests_total"), first.value("gpu_used_seconds_total")) == (0, 0)
    assert second.total("http_requests_total") == 9


@pytest.mark.parametrize(
    ("without", "error"),
    [(("ca_file",), "fails TLS ("), (("username", "password_file"), "refuses access (HTTP 401)")],
)
def test_a_box_that_cannot_be_read_is_one_error_with_its_fix(user, far, without, error):
    _, entry = far
    user.configure(up={"targets": [{key: value for key, value in entry.items() if key not in without}]})
    said = user.fails("top", entry["url"], "--once")
    assert error in said
    assert "an entry in up.targets" in said
