"""The page of `up` with several boxes, on its own Prometheus and on another's."""

import os
import socket
import time
from pathlib import Path

import psutil

from tests.rigs import logs, nvml
from tests.rigs.browser import PHONE
from tests.rigs.exporters import Scraped
from tests.rigs.history import Job, Node, scrapes, write
from tests.rigs.llama import LlamaServer
from tests.rigs.programs import free_port, require, wait_until
from tests.rigs.prometheus import Prometheus
from tests.rigs.user import User, http


def lines(visit, selector):
    return [" ".join(text.split()) for text in visit.page.locator(selector).all_inner_texts()]


def test_every_box_is_there_once_and_one_that_dies_is_unknown_with_the_reason_until_it_is_back(user, browser):
    (binary := user.home / "start-prometheus").write_text(f'#!/bin/sh\nexec {require("prometheus")} "$@"\n')
    binary.chmod(0o755)
    far = user.enter_context(User(user.home / "far"))
    server = far.enter_context(LlamaServer(far.home, "--alias", "<b>chat"))
    (far.home / "passwd").write_text(f"bob:x:{os.getuid()}:0::/:/bin/sh\n")
    (log := far.home / "access.log").touch()
    far.configure(
        owners={"passwd_file": far.home / "passwd"},
        llm={"backends": [{"url": server.url, "pool": "chat"}]},
        nginx=[{"path": log, "pool": "chat"}],
    )
    driver = nvml.simulated(gpus=2, box=2, util="40,0", procs=f"0:{server.pid}:2048")
    exporter, address, never = far.serve(env=driver), f"127.0.0.1:{far.port}", f"127.0.0.1:{free_port()}"
    user.configure(up={"binary": binary, "targets": [address, never, f"127.0.0.1:{user.port}"]})
    stack = user.start("up", env=nvml.simulated(gpus=1))
    with browser.visit(stack.url) as visit:
        free = f"{nvml.MODEL} 0% 0.0 / 80 GiB 32 °C 70 W nobody"
        held = f"0 {nvml.MODEL} 40% 2.0 / 80 GiB 48 °C 322 W bob llama-server user serves <b>chat"
        wait_until(lambda: lines(visit, ".gpu:not(.head)") == [f"0 {free}", held, f"1 {free}"])
        wait_until(lambda: len(lines(visit, "#gpus h3")) == 3)
        assert set(lines(visit, "#gpus h3")) == {
            f"{socket.gethostname()} 0 of 1 held",
            f"{address} 1 of 2 held",
            f"{never} does not answer, so its GPUs are unknown",
        }
        expected = [f"{server.address} llama.cpp chat up <b>chat on GPU 0 0 0 0"]
        wait_until(lambda: lines(visit, ".backend:not(.head)") == expected)
        logs.append(log, logs.lines(20, status=500))
        wait_until(lambda: lines(visit, ".pool:not(.head)") == ["chat in the last 5 min 20 0 20 (100.0%)"])

        exporter.kill()
        wait_until(lambda: visit.page.inner_text("#held") == "0 of 1, and 2 unknown")
        assert lines(visit, ".gpu:not(.head)")[1:] == [
            f"{gpu} {nvml.MODEL} does not answer" for gpu in (0, 1)
        ]
        wait_until(lambda: f"(dial tcp {address}: connect: connection refused)" in visit.text)
        [problem] = [line for line in lines(visit, "#problems .finding") if f"box {address}" in line]
        assert "start gputally serve there" in problem

        far.serve(env=driver)
        wait_until(lambda: visit.page.inner_text("#held") == "1 of 3")
        wait_until(lambda: f"box {address}" not in visit.page.inner_text("#problems"))

        binary.write_text("#!/bin/sh\necho 'err=the disk is full'\nexit 1\n")
        next(one for one in psutil.Process(stack.pid).children() if one.name() == "prometheus").kill()
        wait_until(lambda: "the disk is full" in visit.page.inner_text("#problems"))
        assert lines(visit, "#problems .finding")[0].startswith("failed prometheus: it ended")
        wait_until(lambda: visit.page.inner_text("#held") == "0 of 1, and 2 unknown")
        assert visit.problems == []
    assert "numpy" not in Path(f"/proc/{stack.pid}/maps").read_text()


def test_on_anothers_prometheus_a_large_fleet_has_a_row_for_each_box_and_is_unknown_when_it_stops(
    user, browser
):
    now = time.time()
    nodes = [
        Node(f"n{number}", jobs=[Job("<i>ml", gpu, 0, now + 999, use=0.5) for gpu in range(number % 3)])
        for number in range(40)
    ]
    times = scrapes(now - 400, now + 300, 60)
    server = user.enter_context(Prometheus(user.home / "prometheus"))
    write(server, [one for node in nodes for one in Scraped(node, times, {"job": "dcgm"}).dcgm()])
    stack = user.start("up", "--prometheus", server.url)
    with browser.visit(stack.url, viewport=PHONE) as visit:
        wait_until(lambda: len(lines(visit, ".box:not(.head)")) == 40)
        assert lines(visit, ".box:not(.head)")[2] == "n2 NVIDIA H100 80GB HBM3 2 of 8 1.0 <i>ml 2"
        assert visit.page.inner_text("#held") == "39 of 320"
        assert not visit.scrolls_sideways

        visit.page.click("text=/^n2$/")
        wait_until(lambda: len(lines(visit, ".gpu:not(.head)")) == 8)
        assert lines(visit, ".gpu:not(.head) .holders")[1:3] == ["<i>ml n2-1 kubernetes", "nobody"]
        assert visit.problems == []
        assert http.get(f"{stack.url}/?box=n99", timeout=30).status_code == 404

        server.kill()
        wait_until(lambda: visit.page.inner_text("#held") == "unknown of 8")
        assert "nobody" not in visit.text
    assert "numpy" not in Path(f"/proc/{stack.pid}/maps").read_text()


def test_on_anothers_prometheus_this_box_is_there_once_and_others_troubles_are_told_with_nobody_looking(user):
    far = user.enter_context(User(user.home / "far"))
    driver = nvml.Control(far.home, gpus=1, box=2)
    exporter, address = far.serve(env=driver.env), f"127.0.0.1:{far.port}"
    server = Prometheus(user.home / "prometheus", targets=[address, f"localhost:{user.port}"])
    user.enter_context(server).wait_until(lambda: server.query("gputally_gpu_up"))
    stack = user.start("up", "--prometheus", server.url, env=nvml.simulated(gpus=2))
    driver.set(faults="lost 0")
    stack.wait_until(lambda: f"box {address}: its gpu collector fails" in stack.output)
    exporter.kill()
    stack.wait_until(lambda: f"box {address}: Prometheus cannot scrape it (dial tcp" in stack.output)
    page = wait_until(lambda: "1 unknown" in (text := http.get(stack.url, timeout=30).text) and text)
    assert (page.count('class="row gpu"'), "?box=localhost" in page) == (3, False)
