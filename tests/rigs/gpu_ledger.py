"""The GPU ledger on a clock that the test moves: fed by the test (`Tally`) or by NVML's reader (`Host`)."""

import msgspec

from gputally.common.errors import Failure
from gputally.config import Config
from gputally.expose.metrics import render
from gputally.ledger.gpu.counters import GpuLedger, Observation
from gputally.ledger.gpu.xids import XidLedger
from gputally.ledger.store import MetricStore, SavedState
from gputally.series import gpus
from gputally.sources.gpu.nvml import NvmlReader
from gputally.sources.gpu.readings import GpuIdentity
from gputally.sources.owners.model import Holder, Owner
from tests.rigs.nvml import Simulation
from tests.rigs.scrapes import Scrape

MIB = 1 << 20
GIB = 1 << 30
EPOCH = 1_800_000_000.0  # the Unix time at which the clock starts


def user(name, workload="python"):
    return Holder(Owner("user", name), workload)


def pod(namespace, name="pod"):
    return Holder(Owner("kubernetes", namespace), name)


def card(index=0, model="Test GPU", vendor="nvidia"):
    return GpuIdentity(index=index, uuid=f"{vendor}-{index}", model=model, vendor=vendor)


class Tally:
    def __init__(self, **sections):
        self.now = 0.0
        self.holders, self.reservations = {}, []
        self.shares, self.scrapes = [], []
        self._config = Config(**sections)
        self._open(None)

    def _open(self, contents):
        self.store = MetricStore(lambda: self.now, contents)
        self.ledger, self.xids = (
            GpuLedger(self.store, self._config, lambda: EPOCH + self.now),
            XidLedger(self.store),
        )

    def restart(self):
        self._open(msgspec.json.decode(msgspec.json.encode(self.store.saved_state()), type=SavedState))

    def record(self, readings, *, after=1.0):
        """`readings` is one reading of `card()`, or a dict of them by identity."""
        self.now += after
        readings = readings if isinstance(readings, dict) else {card(): readings}
        observations = [Observation(identity, reading, self.now) for identity, reading in readings.items()]
        self.shares = self.ledger.record(observations, dict(self.holders), self.reservations)

    def steady(self, readings, seconds=10):
        """A first reading, which ends a gap, and then `seconds` that count."""
        self.ledger.interrupt()
        for _ in range(seconds + 1):
            self.record(readings)
        return self

    def _families(self):
        scrape = self.store.snapshot()
        self.store.mark_served(scrape)
        return scrape.counters | self.store.gauges()

    def scrape(self):
        """As Prometheus would see it, so a new counter reads 0."""
        self.scrapes.append(Scrape(render(self._families()).body.decode()))
        return self.scrapes[-1]

    def look(self):
        """A scrape with the true value of every counter."""
        self._families()
        return Scrape(render(self._families()).body.decode())

    def totals(self):
        """Observed, allocated, used and unmeasured seconds, of all cards."""
        metrics = gpus.GPU_OBSERVED, gpus.GPU_ALLOCATED, gpus.GPU_USED, gpus.GPU_UNMEASURED
        return tuple(sum(self.store.values(metric).values()) for metric in metrics)

    def owners(self, metric):
        """By name, to a millionth."""
        found = {}
        for (_, name, _), value in self.store.values(metric).items():
            found[name] = found.get(name, 0) + value
        return {name: round(value, 6) for name, value in found.items()}


class Host(Tally):
    """`driver` is the Simulation. Use it in a `with`."""

    def __init__(self, folder, **settings):
        super().__init__()
        self.driver = Simulation(folder, **settings)
        self.reader = NvmlReader(self.driver.clock)
        self.devices, self.readings, self.faults = [], [], []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self.driver:
            self.reader.close()

    def discover(self):
        self.devices = self.reader.discover()
        return self.devices

    def read(self):
        """One round, now. Returns the first card's reading."""
        self.now = self.driver.clock()
        self.readings, self.faults = [], []
        for device in self.devices or self.discover():
            try:
                self.readings.append(device.read())
            except Failure as fault:
                self.readings.append(None)
                self.faults.append(fault)
        self.record({d.identity: r for d, r in zip(self.devices, self.readings, strict=True)}, after=0)
        return self.readings[0]

    def run(self, seconds):
        if not self.readings:
            self.read()
        for _ in range(seconds):
            self.driver.advance(1)
            self.read()
        return self.readings[0]
