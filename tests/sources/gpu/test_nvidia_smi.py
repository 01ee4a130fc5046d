import pytest
from msgspec.structs import replace

from gputally.common.errors import Failure
from gputally.sources.gpu import nvidia_smi_output as output
from gputally.sources.gpu.nvidia_smi import MAX_CARDS, NvidiaSmiReader
from gputally.sources.gpu.readers import open_readers
from gputally.sources.gpu.readings import GpuIdentity, GpuProcess, GpuReading, LibraryMissing
from gputally.sources.gpu.tools import Tool
from tests.rigs import nvml
from tests.rigs.machine import GIB, MIB, write
from tests.rigs.programs import wait_until
from tests.sources.gpu.outputs import (
    GPU,
    NVIDIA_HEADER,
    NVIDIA_LISTING,
    NVIDIA_ROW,
    OTHER_GPU,
    nvidia_answers,
    nvidia_report,
)

IDENTITY = GpuIdentity(
    index=0,
    uuid=GPU,
    model="NVIDIA Made Up",
    vendor="nvidia",
    driver="580.1",
    pci_bus_id="00000000:17:00.0",
    minor=3,
)
READING = GpuReading(
    utilization=0.4,
    memory_activity=0.07,
    memory_used_bytes=2 * GIB,
    memory_capacity_bytes=8 * GIB,
    temperature_celsius=61,
    power_watts=150.25,
    power_limit_watts=300,
    sm_clock_hertz=1.5e9,
    fan_ratio=0.3,
    processes=(GpuProcess(pid=100, memory_bytes=2000 * MIB), GpuProcess(pid=101)),
)


@pytest.fixture
def reader(machine, clock):
    return NvidiaSmiReader(Tool("nvidia-smi"), machine.sys, clock)


def outcome(device):
    try:
        return device.read()
    except Failure as fault:
        return fault.cause


def test_a_new_drivers_column_is_ignored_whatever_its_unit():
    header = NVIDIA_HEADER.replace("index, ", "index, clocks_event_reasons_counters.sw_power_cap [us], ")
    [card] = output.parse_gpus(header + NVIDIA_ROW.replace("0, ", "0, 123456 us, ", 1))
    assert card == (replace(IDENTITY, minor=None), replace(READING, processes=None))


def test_unsupported_cells_are_unknown_and_the_rest_is_kept():
    row = NVIDIA_ROW.replace("40 %", "[N/A]").replace(
        "150.25 W", "[Requested functionality has been deprecated]"
    )
    [card] = output.parse_gpus(NVIDIA_HEADER + row)
    assert card.reading == replace(READING, utilization=None, power_watts=None, processes=None)


@pytest.mark.parametrize(
    "power",
    [
        {"gpu_power_readings": {}, "power_readings": {"power_draw": "150.25 W", "power_limit": "300.00 W"}},
        {},
        {
            "gpu_power_readings": {
                "instant_power_draw": "170 W",
                "average_power_draw": "150.25 W",
                "current_power_limit": "300 W",
            }
        },
    ],
    ids=["525", "535", "570"],
)
def test_the_report_is_read_wherever_a_driver_puts_its_power(power):
    assert output.parse_report(nvidia_report(**power), {}) == [(IDENTITY, READING)]


def test_a_report_that_declares_entities_is_refused():
    with pytest.raises(ValueError, match="entities"):
        output.parse_report('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', {})


def test_the_tool_is_not_started_each_second_and_the_cheap_queries_give_the_same_card(machine, reader, clock):
    machine.tool(
        "nvidia-smi",
        answers=nvidia_answers(**{"--query-gpu=*": NVIDIA_HEADER + NVIDIA_ROW.replace("40 %", "90 %")}),
    )
    [device] = reader.discover()
    for _ in range(3):
        assert (device.identity, device.read()) == (IDENTITY, READING)
        clock.now += 1 - 1e-6
    assert machine.calls("nvidia-smi") == ["-q -x"]

    clock.now += 4
    wait_until(lambda: device.read() == replace(READING, utilization=0.9))
    assert reader.discover() == [device]
    assert device.identity == IDENTITY


def test_mig_instances_and_their_processes_are_read_and_left_unmeasured(machine, reader):
    memory = {"total": "40960 MiB", "used": "1024 MiB"}
    devices = [
        {"index": index, "gpu_instance_id": each, "fb_memory_usage": memory}
        for index, each in enumerate([2, 2, 9])
    ]
    report = nvidia_report(
        utilization={"gpu_util": "N/A"},
        mig_devices={"mig_device": devices},
        processes={"process_info": {"gpu_instance_id": 9, "pid": 100, "type": "C"}},
    )
    machine.tool("nvidia-smi", answers={"-q*": report, "-L": NVIDIA_LISTING})
    reading = reader.discover()[0].read()
    assert [
        (each.uuid, each.aliases, each.profile, each.weight, each.utilization) for each in reading.instances
    ] == [
        ("MIG-a", ("MIG-b",), "3g.40gb", 3 / 7, None),
        ("MIG-c", (), "1g.10gb+me", 1 / 7, None),
    ]
    assert (reading.utilization, reading.memory_used_bytes) == (None, 2 * GIB)
    assert reading.processes == (GpuProcess(pid=100, instance="MIG-c"),)


def test_a_desktop_holds_nothing_and_a_large_renderer_does():
    processes = [
        {"pid": 1, "type": "G", "process_name": "/usr/lib/xorg/Xorg", "used_memory": "3000 MiB"},
        {"pid": 2, "type": "G", "process_name": "firefox", "used_memory": "200 MiB"},
        {"pid": 3, "type": "G", "process_name": "blender", "used_memory": "3000 MiB"},
    ]
    [card] = output.parse_report(nvidia_report(processes={"process_info": processes}), {})
    assert [process.display for process in card.reading.processes] == [True, True, False]


@pytest.mark.parametrize(
    "text",
    [
        "\x00\x01 segmentation fault\n",
        NVIDIA_HEADER + NVIDIA_ROW[:-4],
        NVIDIA_HEADER + "".join(NVIDIA_ROW.replace(GPU, f"GPU-{number}") for number in range(MAX_CARDS + 1)),
    ],
    ids=["garbage", "truncated", "too many cards"],
)
def test_bad_output_makes_the_card_read_down_with_no_stale_values_until_it_fixes(
    machine, reader, clock, text
):
    machine.tool("nvidia-smi", answers=nvidia_answers())
    [device] = reader.discover()
    machine.tool("nvidia-smi", answers={"*": text})
    clock.now += 7
    wait_until(lambda: outcome(device) == "nvidia-smi prints something that cannot be read")
    machine.tool("nvidia-smi", answers=nvidia_answers())
    clock.now += 7
    wait_until(lambda: outcome(device) == READING)


def test_a_host_with_the_tool_and_no_card_has_no_fault(machine, reader):
    machine.tool("nvidia-smi", "echo No devices were found; exit 6")
    assert reader.discover() == []


def test_a_lost_card_costs_only_itself(machine, reader, clock):
    both = NVIDIA_HEADER + NVIDIA_ROW + NVIDIA_ROW.replace(GPU, OTHER_GPU).replace("0, ", "1, ", 1)
    machine.tool("nvidia-smi", answers={"--query-gpu=*": both})
    first, second = reader.discover()
    lost = "Unable to determine the device handle for GPU1: Unknown Error"
    machine.tool("nvidia-smi", f"printf '%s' '{NVIDIA_HEADER}{NVIDIA_ROW}{lost}\n'; exit 15")
    clock.now += 7
    wait_until(lambda: outcome(second) == "nvidia-smi no longer lists it")
    assert first.read() == replace(READING, processes=None)


def test_a_suspended_card_is_not_woken_by_the_tool(machine, reader, clock):
    machine.tool("nvidia-smi", answers=nvidia_answers())
    [device] = reader.discover()
    write(machine.sys, {"bus/pci/devices/0000:17:00.0/power/runtime_status": "suspended"})
    clock.now += 7
    wait_until(lambda: device.read() == GpuReading(utilization=0.0, processes=()))
    assert len(machine.calls("nvidia-smi")) == 1


def test_the_tool_is_used_only_while_the_library_does_not_match_the_driver(machine, tmp_path):
    machine.tool("nvidia-smi", answers=nvidia_answers())
    with nvml.Simulation(tmp_path, driver="mismatch") as simulation:
        nvidia = open_readers(machine.config())[0]
        assert ([device.identity for device in nvidia.discover()], nvidia.name) == ([IDENTITY], "nvidia-smi")
        simulation.set(driver="")
        assert ([device.identity.uuid for device in nvidia.discover()], nvidia.name) == (
            [nvml.uuid(0)],
            "NVML",
        )
        nvidia.close()


@pytest.mark.parametrize(
    ("driver", "cause", "calls"), [("absent", "not loaded", False), ("mismatch", "different versions", True)]
)
def test_the_librarys_own_fault_is_told_where_the_tool_cannot_do_better(
    machine, tmp_path, driver, cause, calls
):
    machine.tool("nvidia-smi", "exit 18")
    with nvml.Simulation(tmp_path, driver=driver), pytest.raises(Failure, match=cause):
        open_readers(machine.config())[0].discover()
    assert bool(machine.calls("nvidia-smi")) == calls


def test_without_the_library_the_tool_is_used_once_it_is_there(machine, monkeypatch):
    monkeypatch.setattr("gputally.sources.gpu.nvml.LIBRARY", str(machine.root / "absent.so"))
    monkeypatch.setattr("gputally.sources.gpu.nvidia.WSL_FOLDER", str(machine.bin))
    nvidia = open_readers(machine.config())[0]
    with pytest.raises(LibraryMissing):
        nvidia.discover()
    machine.tool("nvidia-smi", answers=nvidia_answers())
    assert [device.read() for device in nvidia.discover()] == [READING]
