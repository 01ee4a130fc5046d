"""Error in used hours on bursts of 2-20 s at 10% duty: our counter, and a gauge read every 30 s.

Each trial is a day of a simulated driver's time, read through the real pynvml, reader and ledger about
once a second. The truth is the sum of the bursts.
"""

import heapq
import itertools
import random
import statistics
import tempfile

import pynvml

from benchmarks.rig import is_large, verdict
from tests.rigs.gpu_ledger import Host

DAY = 86_400
TRIALS = 3
GAUGE_SECONDS = 30
LATENESS_SECONDS = 0.02  # a timer never wakes on the dot
DRIVERS = {  # what each lacks, and the most error in percent that it may have
    "with buffered samples": ("", 0.1),
    "with samples only while busy": ("idle_samples", 0.5),
    "with the plain reading only": ("samples", 0.5),
}


def bursts(chance):
    end = 0.0
    while True:
        start = end + chance.expovariate(1 / 99)  # nine times the mean burst
        end = start + chance.uniform(2, 20)
        if end > DAY - 2:
            return
        yield start, end


def trial(seed, unsupported):
    """The errors of our counter and of the gauge, in percent."""
    chance = random.Random(seed)
    load = list(bursts(chance))
    phase = chance.uniform(0, GAUGE_SECONDS)
    events = heapq.merge(
        itertools.chain.from_iterable(((start, "start"), (end, "end")) for start, end in load),
        ((second + chance.uniform(0, LATENESS_SECONDS), "read") for second in range(DAY + 1)),
        ((phase + second, "gauge") for second in range(0, DAY, GAUGE_SECONDS)),
    )
    settings = {"procs": "0:7:1024", "unsupported": unsupported, "start": 1_700_000_000 + chance.random()}
    gauge = []
    with tempfile.TemporaryDirectory() as folder, Host(folder, **settings) as host:
        host.discover()
        handle = pynvml.nvmlDeviceGetHandleByIndex(0)
        for at, event in events:
            host.driver.advance(at - host.driver.clock())
            if event == "read":
                host.read()
            elif event == "gauge":
                gauge.append(pynvml.nvmlDeviceGetUtilizationRates(handle).gpu / 100)
            else:
                host.driver.set(util=100 if event == "start" else 0)
        observed, allocated, used, _ = host.totals()
    assert abs(observed - DAY) <= LATENESS_SECONDS
    assert abs(allocated - observed) < 1e-3
    truth = sum(end - start for start, end in load)
    return [100 * abs(found / truth - 1) for found in (used, sum(gauge) * GAUGE_SECONDS)]


def main():
    trials = TRIALS * (10 if is_large(__doc__) else 1)
    print(f"Error in a day's used hours on bursts of 2-20 s, median and worst of {trials} days")
    for name, (unsupported, limit) in DRIVERS.items():
        ours, gauge = zip(*(trial(seed, unsupported) for seed in range(trials)), strict=True)
        print(f"  gputally, {name:28} {figures(ours)}  {verdict(max(ours), limit=limit, target=0.1)}")
    print(f"  {f'a gauge every {GAUGE_SECONDS} s':38} {figures(gauge)}")


def figures(errors):
    return f"{statistics.median(errors):.3f}%  {max(errors):.3f}%"


if __name__ == "__main__":
    main()
