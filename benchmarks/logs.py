"""Log lines per CPU-second through `serve`, beside mtail counting the same requests, times and bytes.

Each log is read as it is, with its 2,000 addresses as clients, and where it has them with its 6 user agents,
which stand for a few teams' keys. mtail counts no clients.
"""

import json
import os
import resource
import statistics
import subprocess
import tempfile
from pathlib import Path

from benchmarks.access_logs import FORMATS, write_logs
from benchmarks.rig import cpu_seconds, is_large, verdict
from gputally.series.http import BUCKETS
from tests.rigs.programs import require, wait_until
from tests.rigs.user import User

LIMIT, LIMIT_WITH_CLIENTS, TARGET = 5, 4, 10
PIPE = "$time_iso8601|$request_method|$request_uri|$status|$remote_addr|$request_time"
# A shared machine changes speed from second to second, which a short round feels most.
ROUNDS, LARGE_ROUNDS = 11, 3
ADDRESSES = {"client": "$remote_addr"}
# The settings of each further reading of a log.
CLIENTS = {
    "pipe": {"+ 2,000 clients": ADDRESSES | {"format": PIPE}},
    "combined": {"+ 6 clients": {"client": "$http_user_agent"}, "+ 2,000 clients": ADDRESSES},
    "json": {"+ 6 clients": {"client": "$user_agent"}, "+ 2,000 clients": ADDRESSES},
}


def through_serve(folder, log, truth, count, **clients):
    """CPU seconds from the log's birth to the scrape that shows all of it, and the most MiB held."""
    with tempfile.TemporaryDirectory(dir=folder) as home, User(home) as user:
        followed = user.home / "access.log"
        user.configure(nginx=[{"path": followed, **clients}])
        exporter = user.serve()
        exporter.scrape_until(lambda scrape: scrape.value("log_lines_total") == 0)
        before, end = cpu_seconds(exporter.pid), bytes_read(exporter.pid) + log.stat().st_size
        os.link(log, followed)
        wait_until(lambda: bytes_read(exporter.pid) >= end, timeout=600)
        exporter.scrape_until(lambda scrape: scrape.value("log_lines_total") == count, every=1)
        seconds = cpu_seconds(exporter.pid) - before
        check(exporter.scrape(), truth, has_sizes=log.stem != "pipe")
        assert exporter.scrape().total("http_client_requests_total") == (truth.inference if clients else 0)
        return seconds, exporter.peak_mib


def bytes_read(pid):
    return int(Path(f"/proc/{pid}/io").read_text().partition("rchar:")[2].split()[0])


def check(scrape, truth, *, has_sizes):
    counted = {
        (sample.labels["method"], sample.labels["route"], sample.labels["status"]): sample.value
        for sample in scrape.samples("http_requests_total")
    }
    assert counted == truth.requests
    for route in {route for route, _ in truth.buckets}:
        buckets = [each.value for each in scrape.samples("http_request_duration_seconds_bucket", route=route)]
        own = [truth.buckets[route, number] for number in range(len(BUCKETS) + 1)]
        assert buckets == [sum(own[: number + 1]) for number in range(len(own))]
    assert round(1000 * scrape.total("http_request_duration_seconds_sum")) == truth.milliseconds
    assert scrape.total("http_response_bytes_total") == (truth.size if has_sizes else 0)
    assert scrape.value("log_unparsed_lines_total") == 0


def through_mtail(log, truth):
    program = Path(__file__).parent / "mtail" / f"{log.stem}.mtail"
    command = [require("mtail"), "-progs", program, "-logs", log, "-one_shot", "-logtostderr"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    # With one thread it is at its cheapest.
    output = subprocess.run(
        [*command, "-one_shot_format", "json", "-address", "127.0.0.1", "-port", "0"],
        env={"GOMAXPROCS": "1"},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    metrics = json.JSONDecoder().raw_decode(output[output.index("{") :])[0]
    series = metrics["http_requests_total"][0]["LabelValues"]
    assert {tuple(each["Labels"]): each["Value"]["Value"] for each in series} == truth.requests
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    large = is_large(__doc__)
    count, turns = (3_000_000, LARGE_ROUNDS) if large else (300_000, ROUNDS)
    print(f"{count:,} lines, the median of {turns} rounds; thousands of lines per CPU-second")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        truth = write_logs(folder, count)
        for log_format in FORMATS:
            log = folder / f"{log_format}.log"
            plain, peer, with_clients = [], [], {name: [] for name in CLIENTS[log_format]}
            for _ in range(turns):
                plain.append(through_serve(folder, log, truth, count))
                peer.append(through_mtail(log, truth))
                for name, settings in CLIENTS[log_format].items():
                    with_clients[name].append(through_serve(folder, log, truth, count, **settings))
            show(log_format, count, plain, peer, LIMIT)
            for name, rounds in with_clients.items():
                show(name, count, rounds, peer, LIMIT_WITH_CLIENTS)


def show(name, count, rounds, peer, limit):
    ours, memory = map(statistics.median, zip(*rounds, strict=True))
    ratios = sorted(theirs / own for (own, _), theirs in zip(rounds, peer, strict=True))
    ratio = statistics.median(ratios)
    print(
        f"  {name:15} gputally {count / ours / 1000:5.0f} in {memory:.1f} MiB, "
        f"mtail {count / statistics.median(peer) / 1000:4.0f}: "
        f"{ratio:4.1f}x ({ratios[0]:.1f} to {ratios[-1]:.1f})  {verdict(ratio, limit=limit, target=TARGET)}"
    )


if __name__ == "__main__":
    main()
