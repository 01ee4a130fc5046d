"""The host collector: CPU, memory and network."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from gputally.collectors import Context
from gputally.common.findings import Finding, Level
from gputally.config import Config
from gputally.ledger.store import Sample
from gputally.series import host as series
from gputally.sources.host import HostReader, HostReading
from gputally.sources.small_files import text_of

_CURSOR = "host"


class _HostCursor(msgspec.Struct, frozen=True):
    """The kernel's totals at the last pass. They hold only for the same boot."""

    boot: str
    totals: dict[str, float]


class HostCollector:
    interval = 5.0
    deadline = 30.0

    def __init__(self, context: Context) -> None:
        self._config, self._store = context.config, context.store
        self._host = HostReader(self._config.host.procfs, self._config.host.sysfs)
        self._boot = text_of(self._config.host.procfs / "sys/kernel/random/boot_id")
        saved = self._store.cursor(_CURSOR, _HostCursor)
        self._totals = saved.totals if saved and saved.boot == self._boot else {}

    def collect(self) -> Sequence[Finding]:
        reading = self._host.read()
        totals = [(series.CPU_USED, reading.cpu.scope, reading.cpu.used_seconds)] if reading.cpu else []
        for interface, (received, sent) in reading.traffic.items():
            totals.append((series.NETWORK_RECEIVED, f"{interface}/received", received))
            totals.append((series.NETWORK_SENT, f"{interface}/sent", sent))
        with self._store.transaction() as transaction:
            for metric, key, total in totals:
                transaction.add(metric, (), max(0, total - self._totals.get(key, total)))
            self._totals = {key: total for _, key, total in totals}
            transaction.set_cursor(_CURSOR, _HostCursor(self._boot, self._totals))
        self._store.set_gauges("host", _gauges(reading), seconds=self.deadline)
        return [_finding(reading, self._config)]

    def close(self) -> None:
        pass


def _gauges(reading: HostReading) -> Iterator[Sample]:
    if reading.cpu:
        yield series.CPUS, (), reading.cpu.cores
    if reading.memory:
        yield series.MEMORY_CAPACITY, (), reading.memory.capacity_bytes
        yield series.MEMORY_USED, (), reading.memory.used_bytes


def _finding(reading: HostReading, config: Config) -> Finding:
    if not (reading.cpu and reading.memory):
        text = f"{config.host.procfs} does not show CPUs and memory"
        return Finding(
            Level.FAILED, "host", text, "set host.procfs to where /proc is mounted, then restart gputally"
        )
    memory = f"{reading.memory.capacity_bytes / 2**30:.1f} GiB"
    return Finding(Level.OK, "host", f"{reading.cpu.cores:g} CPUs and {memory} of memory")


def create(context: Context) -> HostCollector:
    return HostCollector(context)


def check(config: Config) -> Iterable[Finding]:
    return [_finding(HostReader(config.host.procfs, config.host.sysfs).read(), config)]
