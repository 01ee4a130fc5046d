"""Reads Intel cards through the i915 and xe drivers' files. Utilisation and power need two readings."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from gputally.config import Config
from gputally.sources.gpu.drm import DrmCard, DrmHost, DrmReader
from gputally.sources.gpu.hwmon import Sensors, first_value
from gputally.sources.gpu.intel_tools import XpuSmi, ask_gpu_top
from gputally.sources.gpu.pci import PciCard
from gputally.sources.gpu.readings import GpuReading
from gputally.sources.gpu.tool_fallback import ToolFallback
from gputally.sources.gpu.tools import Tool

MIN_SPAN_SECONDS = 0.3  # the counters move in steps
IDLE_SHARE = 0.99  # a card that spends this share of the time in its lightest sleep is idle


def open_reader(config: Config, clock: Callable[[], float] = time.monotonic) -> DrmReader:
    host = DrmHost(config, clock)
    xpu_smi = host.fallback(Tool("xpu-smi"), XpuSmi().ask)

    def open_card(pci: PciCard) -> IntelCard:
        if pci.driver == "xe":  # intel_gpu_top does not support this driver
            return IntelCard(pci, host, [xpu_smi])
        return IntelCard(
            pci, host, [xpu_smi, host.fallback(Tool("intel_gpu_top"), partial(ask_gpu_top, pci))]
        )

    return DrmReader(host, ("i915", "xe"), open_card)


class _CounterRate:
    """Turns a counter's readings into its growth per second."""

    def __init__(self) -> None:
        self._before: tuple[float, float] | None = None
        self._rate: float | None = None

    def of(self, value: float | None, now: float) -> float | None:
        before = self._before
        if value is None or before is None or value < before[0]:
            self._before, self._rate = None if value is None else (value, now), None
        elif now - before[1] >= MIN_SPAN_SECONDS:
            self._before, self._rate = (value, now), (value - before[0]) / (now - before[1])
        return self._rate


class IntelCard(DrmCard):
    vendor, brand, uuid_prefix = "intel", "Intel", "INTEL"

    def __init__(self, pci: PciCard, host: DrmHost, fallbacks: Sequence[ToolFallback]) -> None:
        super().__init__(pci, host, fallbacks)
        self._power, self._dozing = _CounterRate(), _CounterRate()

    def find_sensors(self) -> None:
        super().find_sensors()
        sensors, card = Sensors(self.device), self.pci.folder
        self._temperature = sensors.find("temp", labels=("pkg",))
        self._energy = sensors.find("energy", labels=("card", "pkg"))[:1]  # two counters must not be mixed
        self._power_limit = sensors.find("power", labels=("card", "pkg"), files=("max", "cap"))
        self._shader_clock = [card / "gt_act_freq_mhz", self.device / "tile0/gt0/freq0/act_freq"]
        self._residency = [
            *card.glob("gt/gt*/rc6_residency_ms"),
            *self.device.glob("tile*/gt*/gtidle/idle_residency_ms"),
        ]

    def read_awake(self, now: float) -> GpuReading:
        usage = self.clients.read(self.nodes, now, {})
        dozed = [first_value([path], 1e3) for path in self._residency]
        known = [seconds for seconds in dozed if seconds is not None]
        dozing = self._dozing.of(sum(known) / len(known) if known and len(known) == len(dozed) else None, now)
        # Sleep proves idleness, but its absence does not prove work.
        idle = dozing is not None and dozing >= IDLE_SHARE
        energy = first_value(self._energy, 1e6)
        return GpuReading(
            utilization=0.0 if usage.utilization is None and idle else usage.utilization,
            memory_used_bytes=usage.card_bytes,
            temperature_celsius=first_value(self._temperature, 1e3),
            power_watts=self._power.of(energy, now),
            power_limit_watts=first_value(self._power_limit, 1e6) or None,
            energy_joules=energy,
            sm_clock_hertz=first_value(self._shader_clock, 1e-6),
            processes=usage.processes if usage.processes or self.host.descriptors.complete else None,
        )
