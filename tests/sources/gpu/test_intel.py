import json
import os
import re

import pytest

from gputally.sources.gpu import drm_descriptors, intel
from gputally.sources.gpu.intel_tools import XpuSmi, parse_gpu_top, parse_xpu_discovery, parse_xpu_dump
from gputally.sources.gpu.readings import GpuProcess, GpuReading
from gputally.sources.gpu.tools import Tool
from tests.rigs.machine import GIB, MIB, fdinfo, write
from tests.rigs.programs import wait_until
from tests.sources.gpu.outputs import XPU_DUMP, gpu_top_sample, xpu_discovery

ADDRESS = "0000:03:00.0"
SECOND = 10**9


@pytest.fixture
def reader(machine, clock):
    return intel.open_reader(machine.config(), clock)


@pytest.fixture
def after(clock):
    def read(seconds, card):
        clock.now += seconds
        return card.read()

    return read


def work(machine, pid, client, descriptor=5, **seconds):
    busy = {f"engine_{engine}": f"{int(value * SECOND)} ns" for engine, value in seconds.items()}
    text = fdinfo("i915", ADDRESS, client, total_local0="512 MiB", engine_capacity_video=2, **busy)
    machine.open_card(pid, "renderD128", text, descriptor)


def hide_processes(machine):
    (machine.proc / "1/ns").mkdir(parents=True)
    (machine.proc / "1/ns/pid").symlink_to("pid:[4026532999]")


def test_i915_gives_the_busiest_engine_with_each_client_counted_once(machine, reader, after):
    def show(seconds):
        work(machine, 100, 1, render=0.25 * seconds, video=0)
        work(machine, 100, 1, descriptor=6, render=0.25 * seconds, video=0)
        work(machine, 101, 1, render=0.25 * seconds, video=0)  # a fork
        work(machine, 102, 2, render=0.25 * seconds, video=0.75 * seconds)
        write(device, {"hwmon/hwmon3/energy1_input": (500 + 40 * seconds) * 10**6})

    files = {
        "hwmon/hwmon3/temp1_input": 47000,
        "hwmon/hwmon3/power1_max": 190_000_000,
        "../gt_act_freq_mhz": 2000,
    }
    device = machine.card(0, "i915", ADDRESS, files)
    for pid in (100, 101, 102):
        machine.process(pid)
    show(10)
    [card] = reader.discover()
    assert card.identity.model == "Intel GPU ffff:fffe"
    show(12)
    assert after(2, card) == GpuReading(
        utilization=0.5,
        memory_used_bytes=GIB,
        temperature_celsius=47,
        power_watts=40,
        power_limit_watts=190,
        energy_joules=980,
        sm_clock_hertz=2e9,
        processes=(
            GpuProcess(pid=100, memory_bytes=512 * MIB, utilization=0.25),
            GpuProcess(pid=102, memory_bytes=512 * MIB, utilization=0.375),
        ),
    )


def test_xe_gives_cycles_over_total_cycles_and_its_sensors_are_chosen_by_label(machine, reader, after):
    def show(busy, total, joules):
        cycles = {"cycles_ccs": busy, "total_cycles_ccs": total, "engine_capacity_ccs": 2}
        machine.open_card(100, "renderD128", fdinfo("xe", ADDRESS, 1, total_vram0="1048576 KiB", **cycles))
        write(device / "hwmon/hwmon2", {"energy1_input": joules * 10**6, "energy2_input": 5})

    labels = {"temp2": "pkg", "temp3": "vram", "energy1": "card", "energy2": "pkg"}
    files = {f"hwmon/hwmon2/{name}_label": label for name, label in labels.items()}
    device = machine.card(
        0, "xe", ADDRESS, files | {"hwmon/hwmon2/temp2_input": 58000, "hwmon/hwmon2/temp3_input": 70000}
    )
    machine.process(100)
    show(1000, 50_000, 100)
    [card] = reader.discover()
    show(7000, 60_000, 175)
    reading = after(1, card)
    assert (reading.utilization, reading.power_watts, reading.temperature_celsius) == (0.3, 75, 58)
    assert reading.processes == (GpuProcess(pid=100, memory_bytes=GIB, utilization=0.3),)

    show(7000, 70_000, 3)
    reading = after(1, card)
    assert (reading.utilization, reading.power_watts) == (0, None)


@pytest.mark.parametrize(
    ("boards", "names", "distinct"),
    [
        (("4c4c4544-0001", "4c4c4544-0002"), ("node", "node"), 2),
        (("4c4c4544-0001", "4c4c4544-0001"), ("pod-a", "pod-b"), 1),
        (("", ""), ("node-1", "node-2"), 2),
        (("", ""), ("node-1", "node-1"), 1),
        (("03000200-0400-0500-0006-000700080009",) * 2, ("node-1", "node-2"), 2),
    ],
)
def test_a_uuid_made_from_an_address_differs_between_hosts_and_not_between_starts(
    machine, boards, names, distinct
):
    machine.card(0, "i915", ADDRESS)
    uuids = set()
    for board, name in zip(boards, names, strict=True):
        write(machine.root, {"sys/class/dmi/id/product_uuid": board, "proc/sys/kernel/hostname": name})
        uuids.add(intel.open_reader(machine.config()).discover()[0].identity.uuid)
    assert len(uuids) == distinct
    assert all(re.fullmatch(f"INTEL-[0-9a-f]{{12}}-{ADDRESS}", uuid) for uuid in uuids)


def test_a_counter_that_steps_back_is_not_counted_twice(machine, reader, after):
    machine.card(0, "i915", ADDRESS)
    machine.process(100)
    work(machine, 100, 1, render=10)
    [card] = reader.discover()
    used = []
    for busy in (10.5, 10.25, 10.75):
        work(machine, 100, 1, render=busy)
        used.append(after(1, card).utilization)
    assert used == [0.5, 0, 0.25]


def test_a_new_clients_past_is_unknown_and_a_card_without_clients_is_idle(machine, reader, after):
    machine.card(0, "i915", ADDRESS)
    [card] = reader.discover()
    assert after(1, card) == GpuReading(utilization=0, processes=())
    machine.process(100)
    work(machine, 100, 1, render=500)
    assert after(1, card).utilization is None
    machine.end(100)
    assert after(1, card) == GpuReading(utilization=0, processes=())


def test_on_a_kernel_without_counters_a_client_holds_the_card_unmeasured(machine, reader, after):
    machine.card(0, "i915", ADDRESS)
    machine.process(100)
    machine.open_card(100, "renderD128", "pos:\t0\nflags:\t02100002")
    assert after(1, reader.discover()[0]) == GpuReading(processes=(GpuProcess(pid=100),))


def test_an_old_process_that_opens_the_card_is_found_within_the_rescan_time(machine, reader, after):
    machine.card(0, "i915", ADDRESS)
    machine.process(100)
    [card] = reader.discover()
    after(3600, card)
    work(machine, 100, 1, render=0)
    assert [process.pid for process in after(drm_descriptors.MAX_RESCAN_SECONDS, card).processes] == [100]


@pytest.mark.usefixtures("capped")
def test_only_so_many_of_a_processs_descriptors_are_looked_at(machine, clock, monkeypatch):
    monkeypatch.setattr(drm_descriptors, "MAX_DESCRIPTORS", 3)
    machine.process(100)
    for number in range(10):
        work(machine, 100, 1, descriptor=number)
    assert len(drm_descriptors.Descriptors(machine.proc, clock).current()) == 3


@pytest.mark.parametrize("reason", ["namespace", "permission"])
def test_where_processes_are_hidden_only_sleep_proves_idleness(machine, reader, after, monkeypatch, reason):
    def scandir(path, real=os.scandir):
        if str(path).endswith("/200/fd"):
            raise PermissionError
        return real(path)

    machine.process(200)
    hide_processes(machine) if reason == "namespace" else monkeypatch.setattr(os, "scandir", scandir)
    device = machine.card(0, "i915", ADDRESS, {"../gt/gt0/rc6_residency_ms": 5000})
    [card] = reader.discover()
    assert after(1, card) == GpuReading()
    write(device, {"../gt/gt0/rc6_residency_ms": 6000})
    assert after(1, card) == GpuReading(utilization=0)
    assert "CAP_SYS_PTRACE" in reader.hints()[0]


def test_a_suspended_cards_holders_stay_without_their_fdinfo_being_read(machine, reader, after):
    device = machine.card(0, "i915", ADDRESS)
    machine.process(100)
    work(machine, 100, 1, render=1)
    [card] = reader.discover()
    write(device, {"power/runtime_status": "suspended"})
    machine.open_card(100, "renderD128", fdinfo("i915", ADDRESS, 1, total_local0="9 GiB"))
    assert after(1, card).processes == (GpuProcess(pid=100, memory_bytes=512 * MIB, utilization=0),)
    machine.end(100)
    assert after(1, card) == GpuReading(utilization=0, processes=())


def test_xpu_smi_fills_in_what_sysfs_lacks(machine, reader):
    hide_processes(machine)
    machine.card(0, "xe", ADDRESS)
    details = '{"memory_physical_size_byte": "17179869184"}'
    machine.tool(
        "xpu-smi", answers={"discovery?-j": xpu_discovery(ADDRESS), "discovery*": details, "dump*": XPU_DUMP}
    )
    [card] = reader.discover()
    wait_until(lambda: card.read().utilization)
    assert card.read() == GpuReading(
        utilization=0.35,
        memory_used_bytes=512 * MIB,
        memory_capacity_bytes=16 * GIB,
        temperature_celsius=55,
        power_watts=90.5,
        sm_clock_hertz=2e9,
    )


def test_xpu_smis_blank_cells_are_unknown_and_its_renamed_column_is_read():
    header, first, last = XPU_DUMP.splitlines(keepends=True)
    assert parse_xpu_dump(header + first) == {0: GpuReading(memory_used_bytes=512 * MIB, sm_clock_hertz=2e9)}
    renamed = header.replace("GPU Utilization (%)", "Average % utilization of all GPU Engines")
    assert parse_xpu_dump(renamed + last)[0].utilization == 0.35
    with pytest.raises(ValueError, match="cut short"):
        parse_xpu_dump(header + last[:-5])


@pytest.mark.parametrize(
    ("start", "between", "end"), [("[\n", ",\n", "\n]"), ("", "\n", ""), ("[", "\n", ',\n{"period": {')]
)
def test_intel_gpu_top_is_read_whatever_its_brackets_and_commas(start, between, end):
    text = start + gpu_top_sample(55, 99) + between + gpu_top_sample(1001, 20, 25) + end
    assert parse_gpu_top(text) == GpuReading(utilization=0.25, power_watts=4.5, sm_clock_hertz=1.1e9)


def test_intel_gpu_top_which_never_ends_is_stopped_after_a_full_sample(machine, reader):
    hide_processes(machine)
    machine.card(2, "i915", ADDRESS)
    machine.tool(
        "intel_gpu_top",
        f"echo '[{gpu_top_sample(55, 99)}'; sleep 0.2; echo '{gpu_top_sample(1001, 20)}'; sleep 600",
    )
    [card] = reader.discover()
    assert wait_until(lambda: card.read().utilization) == 0.2
    assert machine.calls("intel_gpu_top") == ["-J -s 1000 -d drm:/dev/dri/card2"]


@pytest.mark.usefixtures("capped")
def test_xpu_smi_may_list_no_more_devices_than_the_limit():
    def listing(count):
        return json.dumps({"device_list": [{"device_id": number} for number in range(count)]})

    assert len(parse_xpu_discovery(listing(64))) == 64
    with pytest.raises(ValueError, match="no list of devices"):
        parse_xpu_discovery(listing(65))


def test_xpu_smi_2_is_run_with_its_own_flags_and_its_columns_are_read(machine):
    dump = (
        "Timestamp, DeviceId, utilization.gpu (%), power.draw (W), clocks.current.graphics (MHz), "
        "temperature.gpu (C), memory.used (MiB)\n10:00:01.000, 0, 75.00, 120.00, 2400, 55.00, 8000.00\n"
    )
    flags = "dump --device 0 --metrics 0,1,2,3,18 --interval 1 --number 2"
    machine.tool("xpu-smi", answers={"discovery?-j": xpu_discovery(ADDRESS), f"'{flags}'": dump})
    xpu_smi = XpuSmi()
    for _ in range(2):
        [card] = xpu_smi.ask(Tool("xpu-smi"))
        assert card.reading == GpuReading(
            utilization=0.75,
            power_watts=120,
            temperature_celsius=55,
            sm_clock_hertz=2.4e9,
            memory_used_bytes=8000 * MIB,
        )
    assert sum(" -m " in call for call in machine.calls("xpu-smi")) == 1
