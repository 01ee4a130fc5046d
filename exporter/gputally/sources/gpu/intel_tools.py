"""Runs xpu-smi and intel_gpu_top, and parses their output.

Each parser raises ValueError for invalid output.
"""

import json
from collections.abc import Iterator

from msgspec.structs import replace

from gputally.sources.gpu.pci import PciCard
from gputally.sources.gpu.readings import GpuReading
from gputally.sources.gpu.tool_fallback import ToolCard
from gputally.sources.gpu.tools import Tool, ToolExited, decode_json, nested, number, ratio, size
from gputally.sources.small_files import whole_number

MAX_XPU_DEVICES = 64
MIN_SAMPLE_MS = 500  # intel_gpu_top's first sample covers only its start

_XPU_METRICS = "0,1,2,3,18"  # utilisation, power, clock, temperature, memory used
# Each reading's column, under every name that a version has for it.
_XPU_UTILIZATION = ("GPU Utilization (%)", "Average % utilization of all GPU Engines", "utilization.gpu (%)")
_XPU_MEMORY = ("GPU Memory Used (MiB)", "memory.used (MiB)")
_XPU_TEMPERATURE = ("GPU Core Temperature (Celsius Degree)", "temperature.gpu (C)")
_XPU_POWER = ("GPU Power (W)", "power.draw (W)")
_XPU_CLOCK = ("GPU Frequency (MHz)", "clocks.current.graphics (MHz)")


class XpuSmi:
    """Asks xpu-smi for readings, and remembers each card's memory capacity."""

    def __init__(self) -> None:
        self._capacities: dict[str, int | None] = {}
        self._version_2 = False

    def ask(self, tool: Tool) -> list[ToolCard]:
        cards = parse_xpu_discovery(tool.run("discovery", "-j"))
        if not cards:
            return []
        readings = self._dump(tool, ",".join(map(str, cards)))
        found = []
        for device, card in cards.items():
            if card.address not in self._capacities:
                self._capacities[card.address] = _capacity(tool, device)
            reading = readings.get(device, GpuReading())
            found.append(
                card._replace(reading=replace(reading, memory_capacity_bytes=self._capacities[card.address]))
            )
        return found

    def _dump(self, tool: Tool, devices: str) -> dict[int, GpuReading]:
        """Run `dump` with the flags that worked last, or else with the other version's."""
        try:
            return parse_xpu_dump(tool.run(*_dump_arguments(self._version_2, devices)))
        except (ToolExited, ValueError):
            readings = parse_xpu_dump(tool.run(*_dump_arguments(not self._version_2, devices)))
            self._version_2 = not self._version_2
            return readings


def _dump_arguments(version_2: bool, devices: str) -> tuple[str, ...]:
    # Two rounds, since the first often lacks the figures that need two readings.
    if version_2:
        return "dump", "--device", devices, "--metrics", _XPU_METRICS, "--interval", "1", "--number", "2"
    return "dump", "-d", "-1", "-m", _XPU_METRICS, "-i", "1", "-n", "2"


def _capacity(tool: Tool, device: int) -> int | None:
    try:
        details = decode_json(tool.run("discovery", "-d", str(device), "-j"))
    except (ToolExited, ValueError):  # the other readings are worth having without it
        return None
    return size(nested(details, "memory_physical_size_byte"), 1) or None


def parse_xpu_discovery(text: str) -> dict[int, ToolCard]:
    devices = nested(decode_json(text), "device_list")
    if not isinstance(devices, list) or len(devices) > MAX_XPU_DEVICES:
        raise ValueError("no list of devices")
    return {
        index: ToolCard(
            str(nested(device, "pci_bdf_address")).lower(),
            str(nested(device, "device_name") or ""),
            GpuReading(),
        )
        for device in devices
        if isinstance(index := nested(device, "device_id"), int)
    }


def parse_xpu_dump(text: str) -> dict[int, GpuReading]:
    """Each device's reading, from its last row in `xpu-smi dump`."""
    rows = [[cell.strip() for cell in line.split(",")] for line in text.splitlines()]
    header = next((row for row in rows if "DeviceId" in row), None)
    if header is None or not text.endswith("\n"):
        raise ValueError("no header, or cut short")
    readings = {}
    for row in (dict(zip(header, cells, strict=True)) for cells in rows if len(cells) == len(header)):
        if (device := whole_number(row["DeviceId"])) is not None:
            readings[device] = GpuReading(
                utilization=ratio(_cell(row, _XPU_UTILIZATION)),
                memory_used_bytes=size(_cell(row, _XPU_MEMORY)),
                temperature_celsius=number(_cell(row, _XPU_TEMPERATURE)),
                power_watts=number(_cell(row, _XPU_POWER)),
                sm_clock_hertz=number(_cell(row, _XPU_CLOCK), 1e6),
            )
    return readings


def _cell(row: dict[str, str], names: tuple[str, ...]) -> str | None:
    return next((row[name] for name in names if name in row), None)


def ask_gpu_top(card: PciCard, tool: Tool) -> list[ToolCard]:
    arguments = ("-J", "-s", "1000", "-d", f"drm:/dev/dri/card{card.minor}")
    text = tool.run(*arguments, enough=lambda so_far: any(_full_samples(so_far)))
    return [ToolCard(card.address, "", parse_gpu_top(text))]


def parse_gpu_top(text: str) -> GpuReading:
    """The reading in intel_gpu_top's last full sample. Utilisation is the busiest engine's."""
    samples = list(_full_samples(text))
    if not samples:
        raise ValueError("no full sample")
    engines = nested(samples[-1], "engines")
    busy = (
        [number(nested(engine, "busy")) for engine in engines.values()] if isinstance(engines, dict) else []
    )
    known = [min(percent / 100, 1.0) for percent in busy if percent is not None]
    return GpuReading(
        utilization=max(known, default=None),
        power_watts=number(nested(samples[-1], "power", "GPU")),  # `Package` includes the CPU
        sm_clock_hertz=number(nested(samples[-1], "frequency", "actual"), 1e6),
    )


def _full_samples(text: str) -> Iterator[object]:
    """The samples that cover a full period. Each is decoded alone, since the separators vary by version."""
    decoder, position = json.JSONDecoder(), 0
    while (position := text.find("{", position)) >= 0:
        try:
            sample, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError):
            return
        if (number(nested(sample, "period", "duration")) or 0) >= MIN_SAMPLE_MS:
            yield sample
