"""The server's CPU for one evaluation of a source's rules at 200 GPUs, beside two plain rules."""

import signal
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import yaml

from benchmarks import busy_cluster
from benchmarks.rig import cpu_seconds, is_large, verdict
from tests.rigs.history import HOUR, HeadOnlyPrometheus
from tests.rigs.programs import ROOT, wait_until
from tests.rigs.rules import replay
from tests.rigs.user import http

SOURCES = ("dcgm", "kubernetes")
PLAIN = [
    {"record": f"namespace:gpus:{how}", "expr": f"{how} by (exported_namespace) (DCGM_FI_DEV_GPU_UTIL)"}
    for how in ("sum", "count")
]
ROUNDS = 5


def evaluations(server):
    lines = http.get(f"{server.url}/metrics", timeout=60).text.splitlines()
    name = "prometheus_rule_group_duration_seconds_count"
    return next(int(line.split()[1]) for line in lines if line.startswith(name))


def load(server, folder, rules, interval):
    group = {"name": "measured", "interval": f"{round(1000 * interval)}ms", "rules": rules}
    (folder / "rules.yml").write_text(yaml.safe_dump({"groups": [group]}))
    (folder / "prometheus.yml").write_text("rule_files: [rules.yml]")
    server.process.send_signal(signal.SIGHUP)


def cost(server, folder, rules, interval, count):
    """CPU seconds of one evaluation by the server's own rule manager, its writes included."""

    def after_next(further=0):
        done = evaluations(server) + further
        return wait_until(
            lambda: (now := evaluations(server)) > done and now, every=interval / 5
        ), cpu_seconds(server.pid)

    load(server, folder, rules, interval)
    first, began = after_next(1)
    time.sleep((count - 0.3) * interval)  # asking it meanwhile would add to its CPU
    last, ended = after_next()
    return (ended - began) / (last - first)


def check(server, jobs, source):
    """What the last evaluation recorded for each owner, against the jobs that its scrape showed."""
    allocated = f'owner:gputally_gpus_allocated:sum{{source="{source}"}}'
    [(_, evaluated)] = server.query(f"max(timestamp({allocated}))")
    scraped = (evaluated - 7) // 30 * 30 + 7
    truth = Counter(namespace for namespace, _, start, end, _ in jobs if start <= scraped < end)
    found = server.query(f"{allocated} and timestamp({allocated}) == {evaluated}", time=evaluated)
    assert {labels["owner"]: round(gpus, 6) for labels, gpus in found} == truth, source


def main():
    nodes = 250 if is_large(__doc__) else 25
    scale, now = nodes / 25, int(time.time())
    files = [ROOT / f"rules/{source}.yml" for source in SOURCES]
    # Scrapes are written ahead, so that the server does nothing but evaluate while it is timed.
    series, jobs = busy_cluster.cluster(nodes, now - HOUR, now + 1800)
    with tempfile.TemporaryDirectory() as temporary, HeadOnlyPrometheus(folder := Path(temporary)) as server:
        busy_cluster.write(series, server.url)
        # A step with a past is dearer to read. That past ends a look-back ago, as nothing marks it stale.
        replay(server, files, np.arange(now - HOUR, now - 300, 60.0))
        costs = defaultdict(list)
        for _ in range(ROUNDS):
            costs["plain"].append(cost(server, folder, PLAIN, 0.02 * scale, 60 // scale**0.5))
            for source, file in zip(SOURCES, files, strict=True):
                rules = yaml.safe_load(file.read_bytes())["groups"][0]["rules"]
                costs[source].append(cost(server, folder, rules, 0.5 * scale, 12 // scale**0.5))
                check(server, jobs, source)
        print(f"{8 * nodes} GPUs. Two plain rules: {1000 * statistics.median(costs['plain']):.1f} ms")
        for source in SOURCES:
            ratio = statistics.median(np.divide(costs[source], costs["plain"]))
            spent = 1000 * statistics.median(costs[source])
            print(f"{source}: {spent:.0f} ms, {ratio:.1f}x, {verdict(ratio, limit=40, target=10)}")


if __name__ == "__main__":
    main()
