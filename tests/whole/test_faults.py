"""Nothing counts twice and nothing is lost, whatever befalls the host."""

import itertools
import os
import random
import time

import psutil

from tests.rigs import nvml
from tests.rigs.clock import ShiftedClock
from tests.rigs.programs import wait_until
from tests.rigs.prometheus import Prometheus
from tests.rigs.scrapes import growth, increase
from tests.rigs.user import http
from tests.whole.site import Site

SOAK_SECONDS = int(os.environ.get("SOAK_SECONDS", "60"))


def test_restarts_and_kills_under_traffic(user):
    def counted(name, **labels):
        site.exporter.scrape()
        return increase(user.scrapes, name, **labels)

    with Site(user, counted) as site:
        site.start()
        time.sleep(3)
        site.kill_exporter(after_a_scrape=True)
        site.restart_backend(site.servers[0])
        site.kill_backend(site.servers[1])
        site.kill_exporter(after_a_scrape=True)
        time.sleep(2)  # unscraped, so the file is older than what the exporter knows
        site.kill_exporter(after_a_scrape=False)
        site.check_totals()
        assert site.requests > 50


def test_sampling_goes_on_when_the_clock_is_set_back_under_a_python_whose_locks_go_by_it(user):
    clock = ShiftedClock(user.home, wall_clock_waits=True)
    exporter = user.serve(env=nvml.simulated(gpus=1) | clock.env)

    def observed(scrape):
        return scrape.value("gpu_observed_seconds_total") or 0

    before = observed(exporter.scrape_until(observed))
    clock.shift(-86400)
    exporter.scrape_until(lambda scrape: observed(scrape) > before + 4, timeout=30)


def test_saving_goes_on_unscraped_when_the_clock_is_set_back_under_such_a_python(user):
    clock = ShiftedClock(user.home, wall_clock_waits=True)
    user.serve(env=nvml.simulated(gpus=1) | clock.env)
    state, versions = user.state_dir / "state.json", set()
    time.sleep(1)
    clock.shift(-86400)
    time.sleep(1)

    def is_saved_again():
        versions.add(state.read_bytes())
        return len(versions) > 1

    wait_until(is_saved_again, "a save", timeout=30)


def footprint(pid):
    """The least over a poll's cycle, since threads and sockets come and go within it.

    Rotated logs are left out: each stays open for ten minutes, in case nginx still writes to it.
    """
    process, seen = psutil.Process(pid), []
    for _ in range(20):
        rotated = sum("access.log." in file.path for file in process.open_files())
        seen.append((process.memory_info().rss / 2**20, process.num_threads(), process.num_fds() - rotated))
        time.sleep(0.1)
    return [min(column) for column in zip(*seen, strict=True)]


def test_soak(user):
    """SOAK_SECONDS=1200 ./scripts/test -k soak -s --timeout 0"""
    prometheus = user.enter_context(Prometheus(user.home / "prometheus", targets=[f"127.0.0.1:{user.port}"]))

    def counted(name, **labels):
        matchers = ",".join(f'{label}="{value}"' for label, value in labels.items())
        query = {"query": f"gputally_{name}{{{matchers}}}[1d]"}
        result = http.get(f"{prometheus.url}/api/v1/query", params=query, timeout=60).json()["data"]["result"]
        return sum(growth([float(value) for _, value in series["values"]]) for series in result)

    chance, shifts = random.Random(1), itertools.cycle([7200, -86400, 0])
    with Site(user, counted) as site:
        faults = [
            lambda: site.kill_backend(chance.choice(site.servers)),
            lambda: site.freeze_backend(chance.choice(site.servers)),
            lambda: site.restart_backend(chance.choice(site.servers)),
            lambda: site.clock.shift(next(shifts)),
            site.hang_gpu,
            site.rotate_log,
            site.fill_disk,
        ]
        kill = [lambda: site.kill_exporter(after_a_scrape=False)] * 2
        site.start()
        # The first half kills the exporter too. The second lets it live, to show that it does not grow.
        for half in (faults + kill, faults):
            until = time.monotonic() + SOAK_SECONDS / 2 - 15
            footprints = [footprint(site.exporter.pid)]
            while time.monotonic() < until:
                for fault in chance.sample(half, len(half)):
                    fault()
                footprints.append(footprint(site.exporter.pid))
        site.check_totals()
        wait_until(lambda: [value for _, value in prometheus.query("min(gputally_collector_up)")] == [1])
        print(f"\n{site.requests} requests, {site.served.total()} tokens, {site.lost.total()} lost to kills")
        print("MiB, threads and descriptors after each round:", footprints)
        (memory, threads, descriptors), most = footprints[0], list(map(max, *footprints))
        assert most[0] <= memory + 2
        assert most[1] <= threads + 1
        assert most[2] <= descriptors + 1
