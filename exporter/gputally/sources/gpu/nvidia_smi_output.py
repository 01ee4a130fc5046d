"""Parses nvidia-smi's output. Each parser raises ValueError for invalid output."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

from msgspec.structs import replace

from gputally.sources.gpu.desktop import CardProcess, hold_nothing
from gputally.sources.gpu.readings import GpuIdentity, GpuInstance, GpuProcess, GpuReading
from gputally.sources.gpu.tools import first_known, number, ratio, size
from gputally.sources.small_files import whole_number

# One name that a driver does not know fails the whole query, so these are all old ones.
GPU_FIELDS = (
    "index,uuid,name,driver_version,pci.bus_id,utilization.gpu,utilization.memory,memory.used,memory.total,"
    "temperature.gpu,power.draw,power.limit,clocks.current.sm,fan.speed"
)
PROCESS_FIELDS = "gpu_uuid,pid,used_gpu_memory"

_LISTED_GPU = re.compile(r"GPU [0-9]+: .*\(UUID: (\S+)\)")
_LISTED_MIG = re.compile(r"\s+MIG (?:[0-9]c\.)?(([0-9]{1,2})g\.\S+)\s+Device\s+([0-9]{1,3}): \(UUID: (\S+)\)")
_FOUR_SLICE_CARDS = re.compile(r"\bA30X?\b|RTX PRO 6000")
_TWO_SLICE_CARDS = re.compile(r"RTX PRO (?:5000|4500)")


class SmiCard(NamedTuple):
    identity: GpuIdentity
    reading: GpuReading


class MigDevice(NamedTuple):
    profile: str
    slices: int
    uuid: str


def parse_gpus(text: str) -> list[SmiCard]:
    """Parse `--query-gpu=... --format=csv`. Columns are found by name, and unknown ones are ignored."""
    cards = []
    for position, row in enumerate(_rows(text)):
        index = whole_number(row.get("index", ""))
        identity = GpuIdentity(
            index=position if index is None else index,
            uuid=_word(row.get("uuid")),
            model=_word(row.get("name")),
            vendor="nvidia",
            driver=_word(row.get("driver_version")),
            pci_bus_id=_word(row.get("pci.bus_id")),
        )
        reading = GpuReading(
            utilization=ratio(row.get("utilization.gpu")),
            memory_activity=ratio(row.get("utilization.memory")),
            memory_used_bytes=size(row.get("memory.used")),
            memory_capacity_bytes=size(row.get("memory.total")),
            temperature_celsius=number(row.get("temperature.gpu")),
            power_watts=number(row.get("power.draw")),
            power_limit_watts=number(row.get("power.limit")),
            sm_clock_hertz=number(row.get("clocks.current.sm"), 1e6),
            fan_ratio=ratio(row.get("fan.speed")),
        )
        cards.append(SmiCard(identity, reading))
    return cards


def parse_processes(text: str) -> dict[str, tuple[GpuProcess, ...]]:
    """Parse `--query-compute-apps=... --format=csv` into processes by the card's uuid."""
    processes: dict[str, list[GpuProcess]] = {}
    for row in _rows(text):
        if (pid := whole_number(row.get("pid", ""))) is not None:
            process = GpuProcess(pid=pid, memory_bytes=size(row.get("used_gpu_memory")))
            processes.setdefault(row.get("gpu_uuid", ""), []).append(process)
    return {uuid: tuple(found) for uuid, found in processes.items()}


def parse_listing(text: str) -> dict[tuple[str, int], MigDevice]:
    """Parse `-L`, the only output with MIG uuids, into devices by the card's uuid and their index."""
    devices, card = {}, ""
    for line in text.splitlines():
        if gpu := _LISTED_GPU.match(line):
            card = gpu[1]
        elif mig := _LISTED_MIG.match(line):
            devices[card, int(mig[3])] = MigDevice(mig[1], int(mig[2]), mig[4])
    return devices


def parse_report(text: str, listing: dict[tuple[str, int], MigDevice]) -> list[SmiCard]:
    """Parse `-q -x`. Drivers move its elements, so each is looked for in every known place."""
    if "<!ENTITY" in text:
        raise ValueError("entities could expand without bound")
    try:
        root = ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise ValueError("not XML") from error
    cards = []
    for index, gpu in enumerate(root.iterfind("gpu")):
        identity = GpuIdentity(
            index=index,
            uuid=_word(gpu.findtext("uuid")),
            model=_word(gpu.findtext("product_name")),
            vendor="nvidia",
            driver=_word(root.findtext("driver_version")),
            pci_bus_id=_word(gpu.findtext("pci/pci_bus_id")),
            minor=whole_number(gpu.findtext("minor_number", "")),
        )
        cards.append(SmiCard(identity, _report_reading(gpu, _instances(gpu, identity, listing))))
    return cards


def _report_reading(gpu: ElementTree.Element, instances: dict[int, GpuInstance]) -> GpuReading:
    def power(*names: str) -> float | None:
        paths = (f"{parent}/{name}" for name in names for parent in ("gpu_power_readings", "power_readings"))
        return first_known(*(number(gpu.findtext(path)) for path in paths))

    processes, clients = [], []
    for process in gpu.iterfind("processes/process_info"):
        if (pid := whole_number(process.findtext("pid", ""))) is not None:
            instance_id = whole_number(process.findtext("gpu_instance_id", ""))
            memory = size(process.findtext("used_memory"))
            command, kind = process.findtext("process_name", ""), process.findtext("type", "")
            clients.append(CardProcess(command, "G" in kind, kind != "G", memory, None))
            processes.append(
                GpuProcess(
                    pid=pid,
                    memory_bytes=memory,
                    instance=instances[instance_id].uuid if instance_id in instances else None,
                )
            )
    return GpuReading(
        utilization=ratio(gpu.findtext("utilization/gpu_util")),
        memory_activity=ratio(gpu.findtext("utilization/memory_util")),
        memory_used_bytes=size(gpu.findtext("fb_memory_usage/used")),
        memory_capacity_bytes=size(gpu.findtext("fb_memory_usage/total")),
        temperature_celsius=number(gpu.findtext("temperature/gpu_temp")),
        power_watts=power("power_draw", "average_power_draw", "instant_power_draw"),
        power_limit_watts=power("current_power_limit", "power_limit"),
        sm_clock_hertz=number(gpu.findtext("clocks/sm_clock"), 1e6),
        fan_ratio=ratio(gpu.findtext("fan_speed")),
        processes=tuple(
            replace(process, display=display)
            for process, display in zip(processes, hold_nothing(clients), strict=True)
        ),
        instances=tuple(instances.values()),
    )


def _instances(
    gpu: ElementTree.Element, card: GpuIdentity, listing: dict[tuple[str, int], MigDevice]
) -> dict[int, GpuInstance]:
    # nvidia-smi does not say how many slices a card has without privilege.
    slices = 4 if _FOUR_SLICE_CARDS.search(card.model) else 2 if _TWO_SLICE_CARDS.search(card.model) else 7
    instances: dict[int, GpuInstance] = {}
    for device in gpu.iterfind("mig_devices/mig_device"):
        index, instance_id = (
            whole_number(device.findtext(name, "")) for name in ("index", "gpu_instance_id")
        )
        if index is None or instance_id is None or not (listed := listing.get((card.uuid, index))):
            continue
        if known := instances.get(instance_id):
            instances[instance_id] = replace(known, aliases=(*known.aliases, listed.uuid))
        else:
            instances[instance_id] = GpuInstance(
                uuid=listed.uuid,
                instance_id=instance_id,
                profile=listed.profile,
                weight=listed.slices / slices,
                memory_used_bytes=size(device.findtext("fb_memory_usage/used")),
                memory_capacity_bytes=size(device.findtext("fb_memory_usage/total")),
            )
    total = max(1.0, sum(instance.weight for instance in instances.values()))
    return {key: replace(instance, weight=instance.weight / total) for key, instance in instances.items()}


def _rows(text: str) -> Iterator[dict[str, str]]:
    """The rows of its CSV, which quotes nothing.

    A line of another length is a warning or an error, and is skipped.
    """
    if not text.endswith("\n"):
        raise ValueError("cut short")
    header, *lines = text.strip().splitlines() or [""]
    names = [cell.partition("[")[0].strip() for cell in header.split(", ")]
    if len(names) < 2:
        raise ValueError("no header")
    for line in lines:
        if len(cells := line.split(", ")) == len(names):
            yield dict(zip(names, map(str.strip, cells), strict=True))


def _word(cell: str | None) -> str:
    word = (cell or "").strip()
    return "" if word == "N/A" or word.startswith("[") else word
