"""A scrape with many owners, saved and then shown, beside prometheus_client showing the same counters."""

import statistics
import tempfile
import time
import tracemalloc
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, disable_created_metrics, generate_latest

from benchmarks.rig import MIB, is_large
from gputally.expose.metrics import render
from gputally.expose.saver import StateSaver
from gputally.expose.state import StateFile
from gputally.sources.gpu.readings import GpuProcess, GpuReading
from tests.rigs.gpu_ledger import Tally, user
from tests.rigs.scrapes import Scrape


def cpu_milliseconds(work):
    start = time.process_time()
    work()
    return 1000 * (time.process_time() - start)


def main():
    owners = 1000 if is_large(__doc__) else 100
    tracemalloc.start()
    tally = Tally()
    for pid in range(1, owners + 1):
        tally.holders = {pid: user(f"user{pid}")}
        tally.steady(GpuReading(utilization=0.5, power_watts=100, processes=(GpuProcess(pid=pid),)), 2)
    with tempfile.TemporaryDirectory() as folder:
        saver = StateSaver(tally.store, StateFile(Path(folder)))
        render(saver.counters_to_serve())
        peak = tracemalloc.get_traced_memory()[1] / MIB
        tracemalloc.stop()

        disable_created_metrics()
        registry = CollectorRegistry()
        for metric, values in saver.counters_to_serve().items():
            counter = Counter(metric.name, metric.help, metric.labels, registry=registry)
            for labels, value in values.items():
                counter.labels(*labels).inc(value)
        sides = (lambda: render(saver.counters_to_serve()).body, lambda: generate_latest(registry))
        for side in sides:
            used = Scrape(side().decode()).samples("owner_used_seconds_total")
            assert [sample.value for sample in used] == [1.0] * owners
        rounds = [list(map(cpu_milliseconds, sides)) for _ in range(30)]
    ours, peer = map(statistics.median, zip(*rounds, strict=True))
    print(f"{owners:,} owners: {ours:.1f} CPU ms a scrape and {peak:.1f} MiB allocated at most")
    print(f"  {ours / peer:.2f}x prometheus_client's {peer:.1f} ms")


if __name__ == "__main__":
    main()
