"""`serve` beside nvitop-exporter: driver calls, CPU, memory and scrape time, on the same simulated GPUs."""

import contextlib
import http.client
import os
import statistics
import struct
import tempfile
import time
from pathlib import Path

from benchmarks.rig import cpu_seconds, is_large, resident_mib, verdict
from tests.rigs import nvml
from tests.rigs.programs import ROOT, Program, free_port
from tests.rigs.scrapes import Scrape
from tests.rigs.user import User

PEER = ROOT / ".tools/nvitop/bin/nvitop-exporter"
NAMES = ("gputally", "nvitop-exporter")
SCRAPE_SECONDS = 15
SCRAPES = 4
# Discovery is on, as it is for users, and sees only these.
OTHER_PROCESSES = 50
AS_PROMETHEUS = {"Accept": "application/openmetrics-text;version=1.0.0", "Accept-Encoding": "gzip"}


def scrape(port, *, as_prometheus=True):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    with contextlib.closing(connection):
        connection.connect()
        start = time.perf_counter()
        connection.request("GET", "/metrics", headers=AS_PROMETHEUS if as_prometheus else {})
        body = connection.getresponse().read()
        return time.perf_counter() - start, body


def text_of(port):
    return Scrape(scrape(port, as_prometheus=False)[1].decode())


def start_both(stack, folder, gpus, *, costs):
    processes = [
        stack.enter_context(Program(["sleep", "900"], os.devnull)) for _ in range(2 * gpus + OTHER_PROCESSES)
    ]
    (folder / "proc").mkdir()
    for name in (
        *(str(process.pid) for process in processes),
        *(n for n in os.listdir("/proc") if not n.isdigit()),
    ):
        (folder / "proc" / name).symlink_to(f"/proc/{name}")
    held = ",".join(
        f"{number % gpus}:{process.pid}:1024" for number, process in enumerate(processes[: 2 * gpus])
    )
    driver = nvml.simulated(gpus=gpus, util=40, procs=held, costs=int(costs))
    user = stack.enter_context(User(folder / "home"))
    user.configure(llm={"discover": True}, host={"procfs": folder / "proc"})
    counted = {name: folder / f"{name}.calls" for name in NAMES}
    for path in counted.values():
        path.write_bytes(bytes(16))
    for_us, for_peer = (driver | {"FAKE_NVML_CALLS": str(path)} for path in counted.values())
    ours = user.serve(env=for_us)
    port = free_port()
    command = [PEER, "--hostname", "peer", "--bind-address", "127.0.0.1", "--port", port, "--interval", "1"]
    peer = stack.enter_context(Program(command, folder / "peer.log", env=user.env | for_peer))
    peer.wait_until(lambda: len(text_of(port).samples("process_gpu_memory_MiB")) == 2 * gpus)
    return {"gputally": (ours.pid, user.port), "nvitop-exporter": (peer.pid, port)}


def calls(folder, name):
    """All calls to the driver so far, and the process lists among them."""
    return struct.unpack("2Q", (folder / f"{name}.calls").read_bytes())


def measure(exporters, folder):
    time.sleep(5)
    for _, port in exporters.values():
        scrape(port)
    before = {name: cpu_seconds(pid) for name, (pid, _) in exporters.items()}
    called = {name: calls(folder, name) for name in exporters}
    start = time.monotonic()
    for _ in range(SCRAPES):
        time.sleep(SCRAPE_SECONDS)
        for _, port in exporters.values():
            scrape(port)
    seconds = time.monotonic() - start
    cpu = {name: 100 * (cpu_seconds(pid) - before[name]) / seconds for name, (pid, _) in exporters.items()}
    rates = {
        name: [(now - then) / seconds for now, then in zip(calls(folder, name), called[name], strict=True)]
        for name in exporters
    }
    times = {name: [] for name in exporters}
    for _ in range(100):
        for name, (_, port) in exporters.items():
            times[name].append(scrape(port)[0])
            time.sleep(0.03)
    return {
        name: (cpu[name], resident_mib(pid), 1000 * statistics.median(times[name]), *rates[name])
        for name, (pid, _) in exporters.items()
    }


def check(exporters, gpus):
    ours, peer = (text_of(port) for _, port in exporters.values())
    observed = ours.total("gpu_observed_seconds_total")
    assert observed > gpus * SCRAPES * SCRAPE_SECONDS
    assert abs(ours.total("owner_used_seconds_total") / observed - 0.4) < 0.002
    assert peer.total("gpu_utilization_Percentage") == 40 * gpus
    return [sum(not line.startswith("#") for line in each.text.splitlines()) for each in (ours, peer)]


def run(gpus, *, costs):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        exporters = start_both(stack, Path(folder), gpus, costs=costs)
        return measure(exporters, Path(folder)), check(exporters, gpus)


def main():
    large = is_large(__doc__)
    gpus = 64 if large else 8
    results, series = run(gpus, costs=False)
    print(f"{gpus} GPUs, {2 * gpus} processes, 1 Hz, a scrape each {SCRAPE_SECONDS} s")
    for (name, (cpu, memory, milliseconds, made, lists)), count in zip(results.items(), series, strict=True):
        print(f"  {name:16} {cpu:.3f}% of a core, {memory:.1f} MiB, {count} series in {milliseconds:.1f} ms")
        print(f"  {'':16} {made:.1f} driver calls a second, {lists:.1f} of them process lists")
    ours, peer = results.values()
    cpu, _, scrape_time, made, lists = (a / b for a, b in zip(ours, peer, strict=True))
    print(f"  calls   {made:.3f}x  {verdict(made, limit=0.41, target=0.25)}")
    print(f"  lists   {lists:.3f}x  {verdict(lists, limit=0.47, target=0.25)}")
    print(f"  CPU     {cpu:.3f}x  {verdict(cpu, limit=0.25, target=0.1)}")
    print(f"  scrape  {scrape_time:.2f}x   {verdict(scrape_time, limit=1, target=0.5)}")
    if not large:  # with their costs, the peer's calls for 64 GPUs would take most of each second
        print(f"  memory  {ours[1]:.1f} MiB  {verdict(ours[1], limit=45, target=35)}")
        (cpu, *_), (peer_cpu, *_) = run(gpus, costs=True)[0].values()
        print(
            f"  CPU with the calls' costs  {cpu / peer_cpu:.3f}x  ({cpu:.2f}% and {peer_cpu:.2f}% of a core)"
        )


if __name__ == "__main__":
    main()
