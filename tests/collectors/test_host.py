"""The host's CPU, memory and network, on this machine and in files as containers show them."""

import time
from pathlib import Path

import psutil
import pytest

from gputally.collectors import Context, host
from gputally.common.findings import Level
from gputally.config import Config
from gputally.config.host import HostConfig
from gputally.ledger.store import MetricStore
from gputally.series import host as series
from gputally.sources.host import MAX_INTERFACES, HostReader
from tests.rigs.machine import GIB, write


def net_dev(**interfaces):
    rows = (
        f"{name:>6}:{received} 9 0 0 0 0 0 0 {sent} 9 0 0 0 0 0 0"
        for name, (received, sent) in interfaces.items()
    )
    return "\n".join(["Inter-|   Receive", " face |bytes", *rows])


def stat(user):
    return f"cpu  {user} 100 200 90000 7000 50 50 999 40 0\n" + "".join(f"cpu{n} 1 1\n" for n in range(8))


MACHINE = {
    "proc/stat": stat(600),
    "proc/meminfo": "MemTotal:       67108864 kB\nMemFree:   1 kB\nMemAvailable:   50331648 kB\n",
    "proc/1/net/dev": net_dev(lo=(9, 9), eth0=(1000, 2000), docker0=(500, 500)),
    "proc/sys/kernel/random/boot_id": "one",
    "sys/class/net/eth0/device": "",
}
CONTAINERS = {
    "cgroup v2": {
        "cpu.max": "150000 100000",
        "cpu.stat": "usage_usec 2500000\nuser_usec 1",
        "memory.max": 4 * GIB,
        "memory.current": 3 * GIB,
        "memory.stat": f"anon 1\ninactive_file {2 * GIB}",
    },
    "cgroup v1": {
        "cpu/cpu.cfs_quota_us": 150000,
        "cpu/cpu.cfs_period_us": 100000,
        "cpuacct/cpuacct.usage": 2_500_000_000,
        "memory/memory.limit_in_bytes": 4 * GIB,
        "memory/memory.usage_in_bytes": 3 * GIB,
        "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {2 * GIB}",
    },
}


def read(folder, cgroup):
    write(folder, MACHINE)
    write(folder / "sys/fs/cgroup", cgroup)
    return HostReader(folder / "proc", folder / "sys").read()


def test_this_machine_reads_as_psutil_reads_it(tmp_path):
    reading = HostReader(Path("/proc"), tmp_path).read()
    times = psutil.cpu_times()
    assert reading.cpu.cores == psutil.cpu_count()
    assert reading.cpu.used_seconds == pytest.approx(
        times.user + times.nice + times.system + times.irq + times.softirq, abs=30
    )
    assert reading.memory.capacity_bytes == psutil.virtual_memory().total


@pytest.mark.parametrize("version", CONTAINERS)
def test_a_containers_limits_and_use_take_the_machines_place(tmp_path, version):
    reading = read(tmp_path, CONTAINERS[version])
    assert reading.cpu[:2] == (1.5, 2.5)
    assert reading.memory == (4 * GIB, GIB)


@pytest.mark.parametrize("version", CONTAINERS)
def test_the_limits_of_a_container_that_watches_the_whole_host_are_not_the_hosts(tmp_path, version):
    write(tmp_path, {"proc/2/comm": "kthreadd"})
    reading = read(tmp_path, CONTAINERS[version])
    assert (reading.cpu[:2], reading.memory) == ((8, 10), (64 * GIB, 16 * GIB))


def test_a_container_without_limits_shows_the_machine_and_pinning_is_a_limit(tmp_path):
    unlimited = CONTAINERS["cgroup v2"] | {"cpu.max": "max 100000", "memory.max": "max"}
    reading = read(tmp_path, unlimited | {"cpuset.cpus.effective": "0-7"})
    assert (reading.cpu[:2], reading.memory) == ((8, 10), (64 * GIB, 16 * GIB))
    assert read(tmp_path, unlimited | {"cpuset.cpus.effective": "0-1,5"}).cpu[:2] == (3, 2.5)


def test_growth_counts_once_across_our_restarts_a_reboot_and_interfaces_that_come_and_go(tmp_path):
    config = Config(host=HostConfig(procfs=tmp_path / "proc", sysfs=tmp_path / "sys"))
    store = MetricStore(time.monotonic)

    def totals_after(changes):
        write(tmp_path, changes)
        host.create(Context(config, store)).collect()
        return [
            store.values(metric)[()]
            for metric in (series.CPU_USED, series.NETWORK_RECEIVED, series.NETWORK_SENT)
        ]

    assert totals_after(MACHINE) == [0, 0, 0]
    busier = {"proc/stat": stat(900), "proc/1/net/dev": net_dev(lo=(99, 99), eth0=(1010, 2020), veth1=(7, 7))}
    assert totals_after(busier) == [3, 10, 20]
    assert totals_after({"proc/sys/kernel/random/boot_id": "two", "proc/stat": stat(5000)}) == [3, 10, 20]


@pytest.mark.usefixtures("capped")
def test_interfaces_are_bounded_and_a_missing_procfs_is_named(tmp_path):
    write(tmp_path, {"net/dev": net_dev(**{f"tap{n}": (1, 1) for n in range(5000)})})
    assert len(HostReader(tmp_path, tmp_path).read().traffic) == MAX_INTERFACES
    [finding] = host.check(Config(host=HostConfig(procfs=tmp_path, sysfs=tmp_path)))
    assert finding.level is Level.FAILED
    assert finding.fix == "set host.procfs to where /proc is mounted, then restart gputally"
