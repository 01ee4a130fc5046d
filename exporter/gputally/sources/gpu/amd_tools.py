"""Runs amd-smi and rocm-smi, and parses their output. Each parser raises ValueError for invalid output."""

import re

from msgspec.structs import replace

from gputally.sources.gpu.readings import GpuReading
from gputally.sources.gpu.tool_fallback import ToolCard
from gputally.sources.gpu.tools import Tool, decode_json, first_known, nested, number, ratio, size

ROCM_FOLDER = "/opt/rocm/bin"

_ROCM_FLAGS = ("--showbus", "--showproductname", "--showuse", "--showtemp", "--showpower", "--showmaxpower")


def ask_amd_smi(tool: Tool) -> list[ToolCard]:
    # Both are run each time: they are joined by GPU number, and a change of partitions renumbers the GPUs.
    return parse_amd_smi(tool.run("static", "--json"), tool.run("metric", "--json"))


def ask_rocm_smi(tool: Tool) -> list[ToolCard]:
    return parse_rocm_smi(tool.run(*_ROCM_FLAGS, "--showmeminfo", "vram", "--json"))


def parse_amd_smi(static: str, metric: str) -> list[ToolCard]:
    """Join `static`, which has names and addresses, with `metric`. Each partition is listed as a card."""
    facts, readings = _amd_smi_gpus(static), _amd_smi_gpus(metric)
    cards = []
    for gpu in facts | readings:
        reading = _amd_smi_reading(readings.get(gpu))
        reading = replace(
            reading,
            memory_capacity_bytes=reading.memory_capacity_bytes
            or size(nested(facts.get(gpu), "vram", "size")),
            power_limit_watts=number(nested(facts.get(gpu), "limit", "socket_power")),
        )
        address, model = nested(facts.get(gpu), "bus", "bdf"), nested(facts.get(gpu), "asic", "market_name")
        cards.append(ToolCard(_word(address).lower(), _word(model), reading))
    return cards


def parse_rocm_smi(text: str) -> list[ToolCard]:
    found = decode_json(text)
    if not isinstance(found, dict):
        raise ValueError("not an object")
    cards = []
    for name, values in found.items():
        if re.fullmatch(r"card[0-9]+", name) and isinstance(values, dict):
            card = {key.lower(): value for key, value in values.items()}  # capitals vary between versions
            reading = GpuReading(
                utilization=ratio(card.get("gpu use (%)")),
                memory_used_bytes=size(card.get("vram total used memory (b)"), 1),
                memory_capacity_bytes=size(card.get("vram total memory (b)"), 1),
                temperature_celsius=first_known(
                    *(number(card.get(f"temperature (sensor {where}) (c)")) for where in ("edge", "junction"))
                ),
                power_watts=first_known(
                    *(
                        number(card.get(f"{kind} graphics package power (w)"))
                        for kind in ("average", "current socket")
                    )
                ),
                power_limit_watts=number(card.get("max graphics package power (w)")),
            )
            cards.append(
                ToolCard(_word(card.get("pci bus")).lower(), _word(card.get("card series")), reading)
            )
    return cards


def _amd_smi_gpus(text: str) -> dict[int, object]:
    found = decode_json(text)
    gpus = found.get("gpu_data", [found] if "gpu" in found else None) if isinstance(found, dict) else found
    if not isinstance(gpus, list):
        raise ValueError("no list of GPUs")
    return {index: gpu for gpu in gpus if isinstance(index := nested(gpu, "gpu"), int)}


def _amd_smi_reading(gpu: object) -> GpuReading:
    return GpuReading(
        utilization=ratio(nested(gpu, "usage", "gfx_activity")),
        memory_activity=ratio(nested(gpu, "usage", "umc_activity")),
        memory_used_bytes=size(nested(gpu, "mem_usage", "used_vram")),
        memory_capacity_bytes=size(nested(gpu, "mem_usage", "total_vram")),
        temperature_celsius=first_known(
            *(number(nested(gpu, "temperature", where)) for where in ("edge", "hotspot"))
        ),
        power_watts=number(nested(gpu, "power", "socket_power")),
        sm_clock_hertz=number(nested(gpu, "clock", "gfx_0", "clk"), 1e6),
        fan_ratio=ratio(nested(gpu, "fan", "usage")),
    )


def _word(cell: object) -> str:
    """A text cell, or "" if it is missing. Some versions put a PCI id where they know no name."""
    return cell.strip() if isinstance(cell, str) and not cell.startswith(("N/A", "0x")) else ""
