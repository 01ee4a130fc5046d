"""Real tools' output, kept beside the repository, against the table of values that comes with it."""

import csv
import re
from functools import cache

import pytest

from gputally.sources.gpu import amd, amd_tools, intel, intel_tools
from gputally.sources.gpu import nvidia_smi_output as nvidia
from tests.rigs.machine import MIB, write
from tests.rigs.programs import ROOT

CAPTURES = ROOT.parent / "shared/samples/gpus"
FORMATS = ("nvidia-smi-csv", "nvidia-smi-xml", "amd-smi", "rocm-smi", "xpu-smi", "intel_gpu_top", "sysfs")
COLUMNS = {
    "util_percent": ("utilization", 100),
    "mem_used_bytes": ("memory_used_bytes", 1),
    "mem_total_bytes": ("memory_capacity_bytes", 1),
    "temp_c": ("temperature_celsius", 1),
    "power_w": ("power_watts", 1),
}

pytestmark = pytest.mark.skipif(not CAPTURES.is_dir(), reason=f"there are no captures in {CAPTURES}")


@cache
def table():
    if not CAPTURES.is_dir():
        return {}
    with (CAPTURES / "SOURCES.tsv").open() as file:
        return {row["file"]: row for row in csv.DictReader(file, delimiter="\t")}


def is_read(name):
    return name.split("/")[0] in FORMATS and not re.fullmatch(r"xpu-smi/.*\.txt", name)  # tables for people


def cards_in(name, machine):
    """Each card's model and reading."""
    text, command = (CAPTURES / name).read_text(), table()[name]["command"]
    match name.split("/"):
        case "nvidia-smi-csv", _:
            if "noheader" in command:  # we always ask for the header
                fields = re.search(r"--query-gpu=(\S+)", command)[1].replace("gpu_name", "name")
                text = fields.replace(",", ", ") + "\n" + text
            return [(card.identity.model, card.reading) for card in nvidia.parse_gpus(text)]
        case "nvidia-smi-xml", _:
            return [(card.identity.model, card.reading) for card in nvidia.parse_report(text, {})]
        case "amd-smi", file:
            cards = amd_tools.parse_amd_smi(*((text, "[]") if file.startswith("static") else ("[]", text)))
        case "rocm-smi", _:
            cards = amd_tools.parse_rocm_smi(text)
        case "xpu-smi", "discovery-v1.json":
            cards = intel_tools.parse_xpu_discovery(text).values()
        case "xpu-smi", _:
            return [("", reading) for reading in intel_tools.parse_xpu_dump(text).values()]
        case "intel_gpu_top", _:
            return [("", intel_tools.parse_gpu_top(text))]
        case _:
            return cards_in_sysfs(text, machine)
    return [(card.model, card.reading) for card in cards]


def cards_in_sysfs(text, machine):
    files = {}
    for path, _, value in (line.partition(":") for line in text.splitlines()):
        files[path] = f"{files[path]}\n{value}" if path in files else value
    write(machine.sys / "class/drm", files)
    machine.process(
        "self"
    )  # and no pid 1: a capture has no processes, which does not mean that there were none
    readers = [vendor.open_reader(machine.config(), lambda: 0.0) for vendor in (amd, intel)]
    return [("", card.read()) for reader in readers for card in reader.discover()]


@pytest.mark.parametrize("name", [name for name in table() if is_read(name)])
def test_a_capture_gives_the_values_in_its_table(name, machine):
    row, cards = table()[name], cards_in(name, machine)
    model, reading = cards[0]
    assert len(cards) == int(row["gpu_count"])
    assert model == ("" if row["name"].startswith("0x") else row["name"])  # a vendor's id is no name
    for column, (field, scale) in COLUMNS.items():
        value = getattr(reading, field)
        expected = pytest.approx(float(row[column]), rel=1e-12) if row[column] else None
        assert (None if value is None else value * scale) == expected, column


def test_the_captured_process_lists_are_read():
    [linux] = nvidia.parse_processes((CAPTURES / "nvidia-smi-apps/h100-590-load.csv").read_text()).values()
    assert [process.memory_bytes / MIB for process in linux] == [2566, 1542, 15690]
    text = (CAPTURES / "nvidia-smi-apps/rtx2080super-windows-610.csv").read_text()
    [windows] = nvidia.parse_processes(text).values()
    assert [process.memory_bytes for process in windows] == [None] * 8
    [t4] = nvidia.parse_report((CAPTURES / "nvidia-smi-xml/t4-515-v11.xml").read_text(), {})
    assert [(process.pid, process.display) for process in t4.reading.processes] == [
        (675, True),
        (5762, False),
    ]


def test_the_captured_mig_devices_are_read():
    listing = nvidia.parse_listing((CAPTURES / "nvidia-smi-list/h100-mig-590.txt").read_text())
    assert [device.profile for device in listing.values()] == ["3g.40gb", "2g.20gb", "1g.10gb", "1g.10gb"]
    # Another card's report, but the uuids in both are blanked alike.
    [card] = nvidia.parse_report((CAPTURES / "nvidia-smi-xml/a100-mig-535-v12.xml").read_text(), listing)
    found = [(each.instance_id, each.memory_used_bytes) for each in card.reading.instances]
    assert found == [(instance_id, 12 * MIB) for instance_id in (3, 4, 5, 6)]
