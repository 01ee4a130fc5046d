import logging
import shutil
from itertools import pairwise

import pytest
from msgspec.structs import replace

from gputally.common.errors import Failure
from gputally.ledger.gpu.split import split
from gputally.sources.gpu import amd, drm, model_names, tool_fallback
from gputally.sources.gpu.readings import GpuIdentity, GpuProcess, GpuReading
from tests.rigs.machine import GIB, MIB, fdinfo, write
from tests.rigs.programs import wait_until
from tests.sources.gpu.outputs import amd_metric, amd_static, rocm

ADDRESS = "0000:c3:00.0"
FILES = {
    "product_name": "Instinct Made Up",
    "gpu_busy_percent": 60,
    "mem_busy_percent": 12,
    "mem_info_vram_used": 3 * GIB,
    "mem_info_vram_total": 16 * GIB,
    "hwmon/hwmon7/temp1_label": "edge",
    "hwmon/hwmon7/temp1_input": 51000,
    "hwmon/hwmon7/temp2_label": "junction",
    "hwmon/hwmon7/temp2_input": 63000,
    "hwmon/hwmon7/power1_label": "PPT",
    "hwmon/hwmon7/power1_average": 180_500_000,
    "hwmon/hwmon7/power1_input": 200_000_000,
    "hwmon/hwmon7/power1_cap": 300_000_000,
    "hwmon/hwmon7/freq1_label": "sclk",
    "hwmon/hwmon7/freq1_input": 2_100_000_000,
    "hwmon/hwmon7/pwm1": 51,
}
READING = GpuReading(
    utilization=0.6,
    memory_activity=0.12,
    memory_used_bytes=3 * GIB,
    memory_capacity_bytes=16 * GIB,
    temperature_celsius=51,
    power_watts=180.5,
    power_limit_watts=300,
    sm_clock_hertz=2.1e9,
    fan_ratio=0.2,
    processes=(),
)
NO_POWER = {name: value for name, value in FILES.items() if "power1" not in name}


@pytest.fixture
def reader(machine, clock):
    return amd.open_reader(machine.config(), clock)


def test_sysfs_alone_gives_every_reading_and_no_tool_is_started(machine, reader):
    machine.card(1, "amdgpu", ADDRESS, FILES | {"unique_id": "9a1b2c3d4e5f6070"})
    machine.tool("amd-smi")
    [card] = reader.discover()
    assert card.identity == GpuIdentity(
        index=0,
        uuid="AMD-9a1b2c3d4e5f6070",
        model="AMD Instinct Made Up",
        vendor="amd",
        driver="6.12.0",
        pci_bus_id=ADDRESS,
        minor=1,
    )
    assert card.read() == READING
    assert reader.discover() == [card]
    assert machine.calls("amd-smi") == reader.hints() == []


def test_connectors_partitions_virtual_functions_and_other_drivers_are_no_cards(machine, reader):
    machine.card(0, "ast", "0000:02:00.0")
    machine.card(1, "amdgpu", ADDRESS, FILES)
    machine.card(2, "amdgpu", "0000:43:00.0", FILES | {"unique_id": "0000000000000000"})
    machine.card(3, "amdgpu", "0000:43:02.0", {"physfn/uevent": ""})
    write(
        machine.sys / "class/drm",
        {"card4/device/uevent": "DRIVER=amdgpu_xcp", "card1-DP-1/status": "connected"},
    )
    assert [(card.identity.index, card.identity.uuid[-12:]) for card in reader.discover()] == [
        (0, "0000:43:00.0"),
        (1, ADDRESS),
    ]


def test_a_sensor_that_refuses_gives_way_to_the_next_and_garbage_is_unknown(machine, reader):
    refusing = {"hwmon/hwmon7/temp1_input": "", "hwmon/hwmon7/power1_average": "", "gpu_busy_percent": 65535}
    machine.card(1, "amdgpu", ADDRESS, FILES | refusing)
    assert reader.discover()[0].read() == replace(
        READING, temperature_celsius=63, power_watts=200, utilization=None
    )
    assert reader.hints() == ["amd-smi may add the readings that AMD's sysfs lacks"]


def test_a_card_that_leaves_sysfs_is_unavailable(machine, reader):
    device = machine.card(1, "amdgpu", ADDRESS, FILES)
    [card] = reader.discover()
    shutil.rmtree(device)
    with pytest.raises(Failure):
        card.read()


def test_a_model_is_named_by_the_systems_tables():
    amdgpu_ids = ["# List\n", "1.0.0\n", "744C,\tC8,\tAMD Radeon Fast\n", "744C,\tCC,\tAMD Radeon Slow\n"]
    assert model_names.name_in_amdgpu_ids(amdgpu_ids, "1002:744c", "0xcc") == "AMD Radeon Slow"
    pci_ids = [
        "1002  AMD\n",
        "\t56a0  Wrong\n",
        "8086  Intel\n",
        "# note\n",
        "\t\t56a0  Sub\n",
        "\t56a0  DG2 [Arc]\n",
    ]
    assert model_names.name_in_pci_ids(pci_ids, "8086:56a0") == "DG2 [Arc]"
    assert model_names.name_in_pci_ids(pci_ids, "8086:0000") == ""


def test_a_rocm_process_holds_only_the_cards_on_which_it_has_memory(machine, reader):
    addresses = ["0000:43:00.0", ADDRESS]
    machine.process(100)
    for number, address in enumerate(addresses):
        machine.card(number, "amdgpu", address, FILES)
        machine.kfd_node(number + 1, 5000 + number, address)
        text = fdinfo("amdgpu", address, number, memory_vram="12 KiB", memory_gtt="2048 KiB")
        machine.open_card(100, f"renderD{128 + number}", text, descriptor=5 + number)
    machine.kfd_node(0, 0, "0000:00:00.0")
    machine.kfd_process(100, {5000: 0, 5001: 2 * GIB})
    assert [card.read().processes for card in reader.discover()] == [
        (),
        (GpuProcess(pid=100, memory_bytes=2 * GIB),),
    ]


def test_partitions_stay_apart_on_a_kernel_that_gives_them_all_one_address(machine, reader):
    machine.card(1, "amdgpu", ADDRESS, FILES)
    for node in (9, 10):
        machine.kfd_node(node, 700 + node, ADDRESS)
        machine.kfd_process(node, {700 + node: GIB})
    reading = reader.discover()[0].read()
    first, second = (instance.uuid for instance in reading.instances)
    assert first != second
    assert {process.pid: process.instance for process in reading.processes} == {9: first, 10: second}


@pytest.mark.parametrize("shell", ["gnome-shell", "newshell"])
def test_a_desktop_holds_nothing_while_a_compute_client_beside_it_does(machine, reader, clock, shell):
    def show(seconds):
        for pid, (command, engine, share) in clients.items():
            busy = {f"engine_{engine}": f"{int((1 + seconds * share) * 1e9)} ns"}
            client = 7 if command in ("systemd-logind", shell) else pid
            machine.open_card(
                pid, "card1", fdinfo("amdgpu", ADDRESS, client, memory_vram="204800 KiB", **busy)
            )

    clients = {
        50: ("systemd-logind", "gfx", 0.125),
        100: (shell, "gfx", 0.125),
        101: ("firefox", "gfx", 0.0625),
        102: ("llama-server", "compute", 0.25),
    }
    machine.card(1, "amdgpu", ADDRESS, FILES)
    for pid, (command, _, _) in clients.items():
        machine.process(pid, command=command)
    show(0)
    [card] = reader.discover()
    clock.now += 2
    show(2)
    assert card.read().processes == (
        GpuProcess(pid=100, memory_bytes=200 * MIB, utilization=0.125, display=True),
        GpuProcess(pid=101, memory_bytes=200 * MIB, utilization=0.0625, display=True),
        GpuProcess(pid=102, memory_bytes=200 * MIB, utilization=0.25),
    )


def test_a_suspended_card_is_idle_and_neither_its_sensors_nor_a_tool_is_asked(machine, reader):
    machine.card(1, "amdgpu", ADDRESS, FILES | {"power/runtime_status": "suspended"})
    machine.card(2, "amdgpu", "0000:e3:00.0", NO_POWER)
    machine.tool("amd-smi")
    asleep, awake = reader.discover()
    assert asleep.read() == GpuReading(
        utilization=0, memory_used_bytes=3 * GIB, memory_capacity_bytes=16 * GIB, processes=()
    )
    assert awake.read().utilization == 0.6
    assert machine.calls("amd-smi") == []


@pytest.mark.parametrize(("has_slept", "busy", "rests"), [(1234, 0, 8), (0, 0, 0), (1234, 5, 0)])
def test_an_idle_card_that_can_sleep_is_left_alone_long_enough_to_do_so(
    machine, reader, clock, has_slept, busy, rests
):
    power = {"control": "auto", "autosuspend_delay_ms": 5000, "runtime_suspended_time": has_slept}
    machine.card(
        1,
        "amdgpu",
        ADDRESS,
        FILES | {"gpu_busy_percent": busy} | {f"power/{name}": value for name, value in power.items()},
    )
    [card] = reader.discover()
    asked_at = []
    for second in range(int(drm.REST_AGAIN_SECONDS)):
        clock.now += 1
        reading = card.read()
        if reading.temperature_celsius is None:
            assert reading.utilization is None
        else:
            asked_at.append(second)
    assert [later - earlier for earlier, later in pairwise(asked_at) if later - earlier > 1] == [
        rests
    ] * bool(rests)


def test_amd_smi_fills_only_what_sysfs_lacks_and_is_not_started_each_second(machine, reader, clock):
    machine.card(1, "amdgpu", ADDRESS, NO_POWER)
    answers = {
        "static*": amd_static("0000:43:00.0", ADDRESS),
        "metric*": "WARNING: [old] group\n" + amd_metric({"power": "N/A"}, {}),
    }
    machine.tool("amd-smi", answers=answers)
    [card] = reader.discover()
    wait_until(lambda: card.read().power_watts)
    for _ in range(5):
        clock.now += 1
        assert card.read() == replace(READING, power_watts=410, power_limit_watts=None)
    assert machine.calls("amd-smi") == ["static --json", "metric --json"]


def test_rocm_smi_fills_in_where_there_is_no_amd_smi_and_names_an_unlisted_card(machine, reader, monkeypatch):
    monkeypatch.setattr(tool_fallback, "FIRST_WAIT_SECONDS", 60)
    machine.card(1, "amdgpu", ADDRESS)
    machine.tool("rocm-smi", answers={"*": rocm(ADDRESS)})
    [card] = reader.discover()
    assert card.identity.model == "AMD Made Up"
    assert card.read() == GpuReading(
        utilization=0.55,
        memory_used_bytes=GIB,
        memory_capacity_bytes=4 * GIB,
        temperature_celsius=48,
        power_watts=120.5,
        processes=(),
    )


def test_a_tool_with_nothing_to_add_is_left_alone(machine, reader, clock, monkeypatch):
    monkeypatch.setattr(tool_fallback, "FIRST_WAIT_SECONDS", 60)
    machine.card(1, "amdgpu", ADDRESS, NO_POWER)
    machine.tool("rocm-smi", answers={"*": rocm("0000:99:00.0")})
    [card] = reader.discover()
    for _ in range(int(tool_fallback.RETRY_SECONDS) - 1):
        assert card.read().power_watts is None
        clock.now += 1
    assert len(machine.calls("rocm-smi")) == 1


@pytest.mark.parametrize(
    "script",
    ["head -c 3000 /dev/urandom", f"echo '{rocm(ADDRESS)[:-30]}'", "exec yes"],
    ids=["garbage", "truncated", "endless"],
)
@pytest.mark.usefixtures("capped")
def test_bad_output_from_a_tool_costs_that_reading_and_one_log_line(machine, reader, clock, caplog, script):
    def read_after(calls):
        clock.now += 2
        reading = card.read()
        return len(machine.calls("rocm-smi")) >= calls and reading

    machine.card(1, "amdgpu", ADDRESS, NO_POWER)
    machine.tool("rocm-smi", script)
    [card] = reader.discover()
    assert wait_until(lambda: read_after(4), every=0.01) == replace(
        READING, power_watts=None, power_limit_watts=None
    )
    assert [(record.levelno, record.getMessage()[:8]) for record in caplog.records] == [
        (logging.WARNING, "rocm-smi")
    ]
    assert "so its readings are missing" in reader.hints()[0]

    machine.tool("rocm-smi", answers={"*": rocm(ADDRESS)})
    wait_until(lambda: read_after(0).power_watts == 120.5)


@pytest.mark.parametrize("odd", [{"usage": "N/A"}, {"usage": {"gfx_activity": "N/A"}}, {"usage": [1]}])
def test_a_partition_without_a_normal_usage_object_is_unmeasured(machine, reader, odd):
    machine.card(1, "amdgpu", ADDRESS, FILES | {"current_compute_partition": "DPX"})
    second = machine.sys / "devices/platform/amdgpu_xcp.0"
    write(second, {"uevent": ""})
    (machine.sys / "class/drm/renderD130").mkdir()
    (machine.sys / "class/drm/renderD130/device").symlink_to(second)
    for number in (0, 1):
        machine.kfd_node(2 + number, 700 + number, f"0000:c3:00.{number}", render_minor=129 + number)
        machine.kfd_process(100 + number, {700 + number: GIB})
    answers = {"static*": amd_static(ADDRESS, "0000:c3:00.1"), "metric*": amd_metric({}, odd)}
    machine.tool("amd-smi", answers=answers)
    [card] = reader.discover()
    wait_until(lambda: card.read().instances[0].utilization)
    reading = card.read()
    assert [each.aliases for each in reading.instances] == [(ADDRESS,), ("amdgpu_xcp_0",)]
    assert [(part.pid, part.allocated, part.used) for part in split(reading, {}, [])] == [
        (100, 0.5, 0.4),
        (101, 0.5, None),
    ]
