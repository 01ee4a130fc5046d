"""Reads this machine's CPU, memory and network. Where a container limits one, it reads the container's.

A container sees its own cgroup at the top of /sys/fs/cgroup, so a limit found there is a container's. A
systemd unit's limits lie deeper, and are ignored. So are those of a container that sees the host's processes,
such as our DaemonSet: they bind only the exporter.
"""

import re
from os import sysconf
from pathlib import Path
from typing import NamedTuple

from gputally.sources.small_files import integer_of, text_of, whole_number

MAX_INTERFACES = 256
MAX_TABLE_BYTES = 1 << 20

_CPU_TIMES = re.compile(r"cpu +" + r"(\d{1,20}) " * 6 + r"(\d{1,20})", re.ASCII)
_INTERFACE = re.compile(r"^ *([^\s:]+): *(\d{1,20})(?: +\d+){7} +(\d{1,20})\b", re.ASCII | re.MULTILINE)


class Cpu(NamedTuple):
    cores: float
    used_seconds: float
    scope: str  # machine or container


class Memory(NamedTuple):
    capacity_bytes: int
    used_bytes: int


class HostReading(NamedTuple):
    cpu: Cpu | None
    memory: Memory | None
    traffic: dict[str, tuple[int, int]]  # bytes received and sent, by interface and its hardware address


class HostReader:
    def __init__(self, procfs: Path, sysfs: Path) -> None:
        self._procfs, self._cgroup, self._cards = str(procfs), f"{sysfs}/fs/cgroup", sysfs / "class/net"
        self._interfaces: list[str] = []
        self._counted: dict[str, str] = {}

    def read(self) -> HostReading:
        cpu = parse_cpu(text_of(f"{self._procfs}/stat", MAX_TABLE_BYTES))
        memory = parse_memory(text_of(f"{self._procfs}/meminfo"))
        # Kthreadd is visible only in the host's PID namespace.
        if text_of(f"{self._procfs}/2/comm", 32) != "kthreadd":
            cpu = cpu and (self._limited_cpu(cpu.cores) or cpu)
            memory = memory and (self._limited_memory(memory.capacity_bytes) or memory)
        return HostReading(cpu, memory, self._traffic())

    def _limited_cpu(self, machine: float) -> Cpu | None:
        top = self._cgroup
        if limit := text_of(f"{top}/cpu.max"):
            quota, period = map(whole_number, limit.partition(" ")[::2])
            pinned = text_of(f"{top}/cpuset.cpus.effective")
        else:
            quota = integer_of(f"{top}/cpu/cpu.cfs_quota_us")
            period = quota and integer_of(f"{top}/cpu/cpu.cfs_period_us")
            pinned = text_of(f"{top}/cpuset/cpuset.effective_cpus")
        count = min(quota / period if quota and period else machine, count_cpus(pinned) or machine)
        if count >= machine:
            return None
        if (microseconds := _field(text_of(f"{top}/cpu.stat"), "usage_usec")) is not None:
            return Cpu(count, microseconds / 1e6, "container")
        nanoseconds = integer_of(f"{top}/cpuacct/cpuacct.usage")
        return None if nanoseconds is None else Cpu(count, nanoseconds / 1e9, "container")

    def _limited_memory(self, machine: int) -> Memory | None:
        for folder, limit_file, usage_file, cache_field in (
            (self._cgroup, "memory.max", "memory.current", "inactive_file"),
            (
                f"{self._cgroup}/memory",
                "memory.limit_in_bytes",
                "memory.usage_in_bytes",
                "total_inactive_file",
            ),
        ):
            limit = integer_of(f"{folder}/{limit_file}")
            if limit and limit < machine and (usage := integer_of(f"{folder}/{usage_file}")) is not None:
                cache = _field(text_of(f"{folder}/memory.stat"), cache_field) or 0
                return Memory(limit, max(0, usage - cache))
        return None

    def _traffic(self) -> dict[str, tuple[int, int]]:
        # The first process's network is the host's when its /proc is mounted in our container.
        table = text_of(f"{self._procfs}/1/net/dev", MAX_TABLE_BYTES)
        traffic = parse_traffic(table or text_of(f"{self._procfs}/net/dev", MAX_TABLE_BYTES))
        if list(traffic) != self._interfaces:
            self._interfaces = list(traffic)
            # Count physical cards only, since bridges, bonds and tunnels repeat their bytes. A container has
            # none, so there every interface counts.
            outward = [name for name in traffic if name != "lo"]
            cards = [name for name in outward if (self._cards / name / "device").exists()] or outward
            self._counted = {
                name: f"{name}/{text_of(self._cards / name / 'address', 64)}"
                for name in cards[:MAX_INTERFACES]
            }
        return {key: traffic[name] for name, key in self._counted.items()}


def parse_cpu(text: str) -> Cpu | None:
    times = _CPU_TIMES.match(text)
    if not times or not (count := text.count("\ncpu")):
        return None
    user, nice, system, _idle, _waiting, interrupts, soft_interrupts = map(int, times.groups())
    return Cpu(
        count, (user + nice + system + interrupts + soft_interrupts) / sysconf("SC_CLK_TCK"), "machine"
    )


def parse_memory(text: str) -> Memory | None:
    total, available = _field(text, "MemTotal:"), _field(text, "MemAvailable:")
    return Memory(total << 10, max(0, total - available) << 10) if total and available is not None else None


def parse_traffic(text: str) -> dict[str, tuple[int, int]]:
    return {name: (int(received), int(sent)) for name, received, sent in _INTERFACE.findall(text)}


def count_cpus(text: str) -> int:
    """The number of CPUs in a list such as `0-3,8`."""
    spans = re.findall(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", text)
    return sum(max(0, int(last or first) - int(first) + 1) for first, last in spans)


def _field(text: str, name: str) -> int | None:
    found = re.search(rf"^{name} +([0-9]{{1,20}})\b", text, re.MULTILINE)
    return int(found[1]) if found else None
