"""The CPU time of a day's `report` and `export`, beside two plain queries to the same Prometheus."""

import contextlib
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks import busy_cluster
from benchmarks.rig import cpu_seconds, is_large, verdict
from tests.rigs.history import DAY, HOUR, Job, Node, Prometheus, Truth, scrapes, utc, write
from tests.rigs.programs import wait_until
from tests.rigs.user import User, http

DATE = "2025-03-04"
START = utc(DATE)
END = START + DAY
ROUNDS = 5
REPORT = ("report", "--date", DATE, "-o", "report.json", "-o", "report.xlsx")
EXPORT = ("export", "--date", DATE, "--force")


class Cost(NamedTuple):
    server: float  # CPU seconds
    client: float
    requests: float
    peak_mib: float


def settle(server):
    def is_quiet():
        before = cpu_seconds(server.pid)
        time.sleep(2)
        return cpu_seconds(server.pid) - before < 0.05

    wait_until(is_quiet, "Prometheus to finish compacting", timeout=1800)


def requests_served(server):
    text = http.get(f"{server.url}/metrics", timeout=60).text
    return sum(
        map(float, re.findall(r'^prometheus_http_requests_total\{.*"/api/v1.*\} (.*)', text, re.MULTILINE))
    )


def plain(server, metric, label):
    """What someone would type for each owner's use and time. One run is too short to time."""
    before = cpu_seconds(server.pid)
    for function in ("sum_over_time", "count_over_time") * 3:
        assert server.query(f"sum by ({label}) ({function}({metric}[1d]))", time=END)
    return (cpu_seconds(server.pid) - before) / 3


def run(user, server, arguments):
    requests, before = requests_served(server), cpu_seconds(server.pid)
    command = [*user.command, *arguments, "--prometheus", server.url]
    child = subprocess.Popen(command, env=user.env, cwd=user.home, stdout=subprocess.DEVNULL)
    peak = 0
    while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
        # The kernel's own figure at exit would start from this large process's.
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())
        peak = int(found[1]) / 1024 if found else peak
        time.sleep(0.02)
    child.returncode = ended[1]
    assert child.returncode == 0
    served = cpu_seconds(server.pid) - before
    return Cost(served, ended[2].ru_utime + ended[2].ru_stime, requests_served(server) - requests, peak)


def median(costs):
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def assert_true(user, truth, within):
    report = json.loads((user.home / "report.json").read_text())
    for name, hours in truth.items():
        assert abs(report["totals"][f"{name}_gpu_hours"] / hours - 1) < within, (
            name,
            hours,
            report["totals"],
        )
    assert report["warnings"] == []


def show(name, cost):
    print(
        f"{name}: server {cost.server:.2f} s, ours {cost.client:.2f} s,"
        f" {cost.requests:.0f} requests, {cost.peak_mib:.0f} MiB",
        flush=True,
    )


@contextlib.contextmanager
def site():
    with (
        tempfile.TemporaryDirectory() as folder,
        Prometheus(Path(folder, "server")) as server,
        User(Path(folder, "home")) as user,
    ):
        yield server, user


def busy(gpus):
    """dcgm-exporter and kube-state-metrics, read with `auto`. Returns the report's CPU time."""
    series, jobs = busy_cluster.cluster(gpus // 8, int(START - 900), int(END + 900))
    held = [(max(0, min(end, END) - max(start, START)) / HOUR, percent) for _, _, start, end, percent in jobs]
    truth = {
        "observed": gpus * 24,
        "allocated": sum(hours for hours, _ in held),
        "used": sum(hours * percent / 100 for hours, percent in held),
    }
    with site() as (server, user):
        busy_cluster.write(series, server.url)
        del series
        settle(server)
        rounds = [
            (
                plain(server, "DCGM_FI_DEV_GPU_UTIL", "exported_namespace"),
                run(user, server, REPORT),
                run(user, server, EXPORT),
            )
            for _ in range(ROUNDS if gpus < 1000 else 3)
        ]
        assert_true(user, truth, 0.005)
    print(f"A busy cluster of {gpus:,} GPUs. Plain: {statistics.median(one[0] for one in rounds):.2f} s")
    report = median(one[1] for one in rounds)
    show("  report", report)
    show("  export", median(one[2] for one in rounds))
    for name, ratios, limit, target in (
        ("the server's CPU", [cost.server / base for base, cost, _ in rounds], 10, 5),
        ("the server's and ours", [sum(cost[:2]) / base for base, cost, _ in rounds], 30, 15),
        ("the same for export", [sum(cost[:2]) / base for base, _, cost in rounds], 35, 15),
    ):
        ratio = statistics.median(ratios)
        print(f"  {name}: {ratio:.1f}x, {verdict(ratio, limit=limit, target=target)}")
    print(f"  peak memory: {verdict(report.peak_mib, limit=500, target=500)}", flush=True)
    return report.server + report.client


def jobs_on(number):
    """Seven of a node's eight GPUs run two jobs in the day, for 40 owners."""
    for gpu in range(7):
        change = START + (number * 7 + gpu) * 977 % DAY
        yield Job(f"team-{(number + gpu // 4) % 40}", gpu, START - 3 * DAY, change, use=0.9)
        yield Job(f"team-{(number * 3 + gpu // 4) % 40}", gpu, change + 1800, END + 3 * DAY, use=0.4)


def own(name, lives, *, workloads=False):
    """Our own counters, from nodes that each live from a start to an end. Returns the report's CPU time."""
    nodes = [
        (Node(f"node{n}", jobs=list(jobs_on(n)), workloads=workloads), *life) for n, life in enumerate(lives)
    ]
    truth = sum(
        (
            node.truth(max(began, START), min(ended, END))
            for node, began, ended in nodes
            if ended > START and began < END
        ),
        Truth(),
    )
    with site() as (server, user):
        for part in range(int(min(began for began, _ in lives)), int(END + 600), 2 * HOUR):
            series = []
            for number, (node, began, ended) in enumerate(nodes):
                times = scrapes(part + number % 30, part + 2 * HOUR)
                if len(times := times[(times >= began) & (times < ended)]):
                    series += node.series(times, began=began, markers=True, up=True)
            write(server, series)
        settle(server)
        cost = median(run(user, server, REPORT) for _ in range(3))
        assert_true(user, {part: getattr(truth, part) for part in ("observed", "allocated", "used")}, 0.002)
    show(name, cost)
    return cost.server + cost.client


def main():
    large = is_large(__doc__)
    usual = busy(200)
    if large:
        growth = busy(2000) / usual / 10
        print(f"  time for each GPU, beside 200 GPUs: {growth:.2f}x, {verdict(growth, limit=1, target=1)}")
    nodes = 125 if large else 25
    always = [(START - HOUR, END + HOUR)] * nodes
    fixed = own(f"Our counters, {8 * nodes:,} GPUs", always)
    print(f"  {own('  with workloads', always, workloads=True) / fixed:.2f}x")
    # As many at a time, with 24 new ones in the day.
    life = nodes * HOUR
    changing = [(began, began + life) for began in range(int(START - life + 1234), int(END), HOUR)]
    print(f"  {own('  a new node each hour', changing) / fixed:.2f}x")


if __name__ == "__main__":
    main()
