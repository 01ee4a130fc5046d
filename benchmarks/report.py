"""A day's `gputally report` for 1,000 GPUs, beside its own queries sent bare to the same Prometheus."""

import contextlib
import http.client
import json
import os
import re
import subprocess
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from benchmarks.rig import cpu_seconds, is_large, verdict
from tests.rigs.exporters import Scraped
from tests.rigs.history import DAY, HOUR, Job, Node, Prometheus, Truth, scrapes, utc, write
from tests.rigs.programs import wait_until
from tests.rigs.user import User

DATE = "2025-03-04"
START = utc(DATE)
SOURCES = {"gputally": 0.001, "dcgm": 0.005}  # how close each must come to the truth


def fleet(gpus):
    """Seven of each node's eight GPUs run two jobs in the day, for 40 owners."""

    def jobs(node):
        for gpu in range(7):
            change = START + (node * 7 + gpu) * 977 % DAY
            yield Job(f"team-{(node + gpu // 4) % 40}", gpu, START - DAY, change, use=0.9)
            yield Job(f"team-{(node * 3 + gpu // 4) % 40}", gpu, change + 1800, START + 2 * DAY, use=0.4)

    return [Node(f"node{number}", jobs=list(jobs(number))) for number in range(gpus // 8)]


def fill(server, nodes, source):
    began = START - HOUR
    for part in range(int(began), int(START + DAY + 600), 2 * HOUR):
        series = []
        for number, node in enumerate(nodes):
            times = scrapes(part + number % 30, part + 2 * HOUR)
            series += node.series(times, began=began) if source == "gputally" else Scraped(node, times).dcgm()
        write(server, series)

    def is_quiet():
        before = cpu_seconds(server.pid)
        time.sleep(2)
        return cpu_seconds(server.pid) - before < 0.05

    wait_until(is_quiet, "Prometheus to finish compacting", timeout=1800)


def send(connection, path, body):
    connection.request("POST", path, body, {"Content-Type": "application/x-www-form-urlencoded"})
    reply = connection.getresponse()
    return reply.status, reply.read()


@contextlib.contextmanager
def recording(connection, requests):
    class Recorder(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
            status, body = send(connection, *requests[-1])
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Recorder) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}"
        proxy.shutdown()


def report(user, url):
    """Its totals, its own CPU time and its peak memory."""
    output = user.home / "report.json"
    command = [
        *user.command,
        "report",
        "--prometheus",
        url,
        "--date",
        DATE,
        "-o",
        output,
        "-o",
        "report.xlsx",
    ]
    child = subprocess.Popen(command, env=user.env, cwd=user.home, stdout=subprocess.DEVNULL)
    peak = 0
    while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
        # The kernel's own figure at exit would start from this large process's.
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())
        peak = int(found[1]) / 1024 if found else peak
        time.sleep(0.02)
    child.returncode = ended[1]
    assert child.returncode == 0
    return json.loads(output.read_text())["totals"], ended[2].ru_utime + ended[2].ru_stime, peak


def compare(folder, nodes, source):
    truth = sum((node.truth(START, START + DAY) for node in nodes), Truth())
    with Prometheus(folder / source) as server, User(folder / "home") as user:
        fill(server, nodes, source)
        connection, requests = http.client.HTTPConnection(server.url.removeprefix("http://")), []
        with recording(connection, requests) as url:
            report(user, url)
        before = cpu_seconds(server.pid), time.process_time()
        size = sum(len(send(connection, *request)[1]) for request in requests)
        served = cpu_seconds(server.pid) - before[0]
        bare = served + time.process_time() - before[1]
        totals, own, peak = report(user, server.url)
    for name in ("observed", "allocated", "used"):
        assert abs(totals[f"{name}_gpu_hours"] / getattr(truth, name) - 1) < SOURCES[source], (name, totals)
    # The server's work is the same on both sides, so it is measured once and its noise stays out.
    ratio = (served + own) / bare
    print(f"--source {source}, {8 * len(nodes):,} GPUs: {len(requests)} requests, {size / 1e6:.0f} MB")
    print(f"  CPU: bare queries {bare:.1f} s, the report {served + own:.1f} s")
    print(f"  ratio {ratio:.2f}: {verdict(ratio, must=1.5, goal=1.1)}")
    limit = 200 * len(nodes) / 125
    print(f"  peak memory {peak:.0f} MiB: {verdict(peak, must=limit, goal=limit)}", flush=True)


def main():
    nodes = fleet(10_000 if is_large(__doc__) else 1000)
    for source in SOURCES:
        with tempfile.TemporaryDirectory() as folder:
            compare(Path(folder), nodes, source)


if __name__ == "__main__":
    main()
