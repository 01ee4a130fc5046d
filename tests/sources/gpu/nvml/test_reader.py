"""The NVML reader, through the real pynvml, on a simulated driver whose time the test moves."""

import subprocess
import time

import pynvml
import pytest

from gputally.common.errors import Failure
from gputally.series.gpus import GPU_ENERGY, OWNER_ALLOCATED, OWNER_UNMEASURED, OWNER_USED
from gputally.sources.gpu import nvml as reader_module
from gputally.sources.gpu.nvml import NvmlReader, process_list
from gputally.sources.gpu.readings import (
    ErrorCounts,
    GpuHealth,
    GpuIdentity,
    GpuProcess,
    GpuReading,
    LibraryMismatch,
    LibraryMissing,
)
from gputally.sources.owners.model import Reservation
from tests.rigs import nvml
from tests.rigs.gpu_ledger import GIB, MIB, pod, user
from tests.rigs.programs import require
from tests.rigs.scrapes import increase


def test_every_reading_comes_in_base_units(host):
    host = host(util=40, procs="0:7:1024", gpm=1, ecc="5:1", remapped="3:2:1:0", codec="10:20", lanes=8)
    reading = host.run(6)
    assert host.devices[0].identity == GpuIdentity(
        index=0,
        uuid=nvml.uuid(0),
        model=nvml.MODEL,
        vendor="nvidia",
        driver="570.00.00",
        pci_bus_id="00000000:10:00.0",
        minor=0,
    )
    assert reading == GpuReading(
        utilization=0.4,
        memory_activity=0.2,
        memory_used_bytes=GIB,
        memory_reserved_bytes=512 * MIB,
        memory_capacity_bytes=80 * GIB,
        temperature_celsius=48,
        power_watts=322,
        power_limit_watts=700,
        energy_joules=pytest.approx(6 * 322),
        sm_clock_hertz=1980e6,
        fan_ratio=0.5,
        sm_activity=pytest.approx(0.32),
        tensor_activity=pytest.approx(0.2),
        encoder_utilization=0.1,
        decoder_utilization=0.2,
        processes=(GpuProcess(pid=7, memory_bytes=GIB, utilization=0.4),),
        slowed=(("power", False), ("thermal", False), ("hardware", False), ("setting", False)),
        health=GpuHealth(
            ecc_errors=ErrorCounts(5, 1),
            remapped_rows=ErrorCounts(3, 2),
            repair_pending=True,
            repair_failed=False,
            pcie_generation=5,
            pcie_max_generation=5,
            pcie_width=8,
            pcie_max_width=16,
        ),
    )
    scrape = host.look()
    assert scrape.value("gpu_ecc_errors_total", error="uncorrected") == 1
    assert scrape.value("gpu_remapped_rows", error="corrected") == 3
    assert scrape.value("gpu_pcie_link_lanes") == 8
    assert scrape.value("gpu_tensor_activity_ratio") == pytest.approx(0.2)


def test_every_gpu_series_passes_promtool(host):
    host = host(gpus=2, util=40, procs="0:7:1024", gpm=1, mig="1:1:3:50", retired="1:1:0")
    host.run(2)
    host.xids.record([(host.devices[0].identity, 79)], time.time())
    for unsupported in ("", "remapped"):
        host.driver.set(unsupported=unsupported)
        host.run(31)
        command = [require("promtool"), "check", "metrics"]
        result = subprocess.run(command, input=host.look().text, text=True, capture_output=True, check=False)
        assert (result.returncode, result.stdout + result.stderr) == (0, "")


@pytest.mark.parametrize("phase", [0, 0.37, 2.9, 7.5])
@pytest.mark.parametrize("procs", ["0:7:1024", ""], ids=["held", "no process visible"])
def test_a_gpu_busy_3_seconds_in_10_reports_30_percent_at_any_scrape_interval_and_phase(host, phase, procs):
    host = host(util="100/3/10", procs=procs, start=1_700_000_000 + phase)
    host.run(10)
    host.scrape()
    scrapes = {10: [], 15: [], 60: []}
    for second in range(0, 61, 5):
        for every, taken in scrapes.items():
            if second % every == 0:
                taken.append(host.scrape())
        host.run(5)
    for taken in scrapes.values():
        assert increase(taken, "gpu_observed_seconds_total") == pytest.approx(60)
        assert increase(taken, "gpu_used_seconds_total") == pytest.approx(18)
        assert increase(taken, "owner_used_seconds_total") == pytest.approx(18)


@pytest.mark.parametrize("phase", [0, 0.5, 1.25])
@pytest.mark.parametrize(("wave", "busy"), [("100/1/2", 30), ("100/0.2/1", 12)])
def test_bursts_of_a_second_and_less_count_at_any_phase(host, phase, wave, busy):
    """nvidia_gpu_prometheus_exporter 12"""
    host = host(util=wave, procs="0:7:1024", start=1_700_000_000 + phase)
    host.run(60)
    assert host.totals() == pytest.approx((60, 60, busy, 0))
    assert sum(host.store.values(GPU_ENERGY).values()) == pytest.approx(70 * 60 + 630 * busy, abs=0.01)


def test_without_buffered_samples_the_plain_reading_counts(host):
    host = host(util="100/3/10", procs="0:7:1024", unsupported="samples", start=1_700_000_009.5)
    host.run(20)
    assert host.totals() == (20, 20, 6, 0)


def test_a_card_that_keeps_no_samples_while_idle_is_idle_and_not_unmeasured(host):
    host = host(util=0, procs="0:7:1024", unsupported="idle_samples")
    host.run(5)
    host.driver.set(util=60)
    host.run(5)
    assert host.totals() == pytest.approx((10, 10, 3, 0))


@pytest.mark.parametrize("phase", [0, 0.37, 1.5])
@pytest.mark.parametrize(
    ("wave", "busy"), [("100/0.4/2", 12), ("100/0.2/3", 4), ("50/1.8/2", 27), ("100/3/10", 18)]
)
def test_short_bursts_count_for_their_length_where_no_samples_are_kept_while_idle(host, phase, wave, busy):
    host = host(util=wave, procs="0:7:1024", unsupported="idle_samples", start=1_700_000_000 + phase)
    host.run(30)
    before = host.totals()[2]
    host.run(60)
    assert host.totals()[2] - before == pytest.approx(busy)


@pytest.mark.parametrize("interval", [0.05, 1.3, 60])
def test_a_card_that_is_never_idle_is_not_taken_for_one_with_missing_samples(host, interval):
    host = host(util=40, procs="0:7:1024")
    for _ in range(20):
        assert host.read().utilization == 0.4
        host.driver.advance(interval)


def test_a_busy_card_takes_about_seven_calls_a_second_and_few_process_lists(host):
    host = host(util=40, procs="0:7:1024,0:8:1024")
    host.run(5)
    before = host.driver.calls
    host.run(60)
    calls, lists = ((now - then) / 60 for now, then in zip(host.driver.calls, before, strict=True))
    assert 6 < calls < 7.2  # pynvml asks twice for each kind of samples: first for their number
    assert 0 < lists < 0.35


@pytest.mark.parametrize(
    ("util", "after", "seconds"),
    [(0, "0:7:1024,0:8:300", 1), (0, "", 1), (40, "0:8:1024", 1), (0, "0:8:1024", 5)],
    ids=["a start", "an end", "a busy one of the same size", "an idle one of the same size"],
)
def test_a_change_of_processes_is_seen_although_they_are_seldom_listed(host, util, after, seconds):
    host = host(util=util, procs="0:7:1024")
    host.run(6)
    host.driver.set(procs=after)
    assert [f"0:{each.pid}:{each.memory_bytes // MIB}" for each in host.run(seconds).processes] == (
        after.split(",") if after else []
    )


@pytest.mark.parametrize("unsupported", ["", "energy"])
def test_power_follows_the_load_at_once(host, unsupported):
    host = host(procs="0:7:1024", unsupported=unsupported)
    host.run(3)
    host.driver.set(util=50)
    assert host.run(1).power_watts == 385


def test_samples_go_on_counting_after_the_wall_clock_is_set_back(host):
    host = host(util="100/0.2/1", procs="0:7:1024", start=int(time.time()) + 3600.5)
    host.run(5)
    host.driver.set(util="100/0.2/1")
    host.driver.set_wall_clock(int(time.time()) - 60.5)
    assert host.run(1).utilization == pytest.approx(0.2)
    assert host.run(9).processes[0].utilization == pytest.approx(0.2)
    assert host.totals() == pytest.approx((15, 15, 3, 0))


def test_a_steady_card_is_no_busier_for_a_clock_that_goes_forward_and_back(host):
    host = host(util=40, procs="0:7:1024", start=int(time.time()) - 600.5)
    for shift in (0, 7200, -3600):
        host.run(30)
        host.driver.set_wall_clock(int(time.time()) + shift + 0.5)
    host.run(5)
    assert host.totals() == pytest.approx((95, 95, 0.4 * 95, 0), abs=0.1)


def test_slow_readings_are_not_taken_every_second_and_still_follow(host):
    host = host()
    host.run(1)
    host.driver.set(ecc="0:1", throttle=0x68)
    assert host.run(1).health.ecc_errors == ErrorCounts(0, 0)
    assert {why for why, holds in host.run(14).slowed if holds} == {"thermal", "hardware"}
    assert host.run(45).health.ecc_errors == ErrorCounts(0, 1)


def test_an_idle_gpu_is_not_slowed(host):
    assert not any(holds for _, holds in host(util=0).read().slowed)


def test_a_card_from_before_ampere_has_retired_pages(host):
    health = host(unsupported="remapped", retired="4:2:1").read().health
    assert (health.retired_pages, health.repair_pending) == (ErrorCounts(4, 2), True)
    assert (health.remapped_rows, health.repair_failed) == (None, None)


@pytest.mark.parametrize("answer", ["unsupported", "forbidden", "broken"])
def test_a_consumer_card_keeps_what_it_has_and_shows_no_zero_for_the_rest(host, answer):
    lacking = "power,power_limit,energy,ecc,mig,pcie,codec,throttle,clocks,fan,minor,samples,proc_util,events"
    host = host(util=50, procs="0:7:1024", **{answer: lacking})
    host.run(2)
    names = {line.split()[2] for line in host.look().text.splitlines() if line.startswith("# TYPE")}
    assert {name.removeprefix("gputally_gpu_") for name in names if "seconds" not in name} == {
        *("info", "up", "utilization_ratio", "temperature_celsius", "memory_activity_ratio"),
        *("memory_used_bytes", "memory_reserved_bytes", "memory_capacity_bytes"),
        *("holder_info", "holder_memory_bytes", "holder_utilization_ratio"),
    }
    assert any("root would add" in hint for hint in host.reader.hints()) == (answer == "forbidden")


def test_unified_memory_omits_the_totals_and_keeps_the_rest(host):
    """nvitop 208"""
    host = host(util=50, procs="0:7:1024", unsupported="memory")
    host.run(2)
    scrape = host.look()
    assert [scrape.value(f"gpu_memory_{name}_bytes") for name in ("used", "reserved", "capacity")] == [
        None
    ] * 3
    assert (scrape.value("gpu_power_watts"), scrape.value("gpu_holder_memory_bytes")) == (385, GIB)
    assert host.totals() == (2, 2, 1, 0)


def test_under_wsl_holders_are_shown_without_their_memory(host):
    host = host(util=50, procs="0:7:1024,0:8:3072", unsupported="proc_memory,proc_util,events")
    host.holders = {7: user("ann"), 8: user("bob")}
    host.run(4)
    assert host.owners(OWNER_USED) == {"ann": 1, "bob": 1}
    scrape = host.look()
    assert (len(scrape.samples("gpu_holder_info")), scrape.samples("gpu_holder_memory_bytes")) == (2, [])
    assert host.reader.xids() == []


@pytest.mark.parametrize("procs", [{"procs": ""}, {"forbidden": "procs"}, {"procs": "0:7:1:x"}])
def test_in_a_container_that_sees_no_processes_held_memory_is_unknowns(host, procs):
    host = host(util=30, hidden="0:4096", **procs)
    host.run(10)
    assert (host.owners(OWNER_ALLOCATED), host.owners(OWNER_USED)) == ({"unknown": 10}, {"unknown": 3})


@pytest.mark.parametrize(
    "driver",
    [
        {"without": ["Processes_v3", "nvmlDeviceGetTemperatureV", "CurrentClocksEventReasons"]},
        {"without": ["Processes_v3", "Processes_v2", "MemoryInfo_v2", "GpmQueryDeviceSupport", "MigMode"]},
        {"without": ["nvmlDeviceGetTemperature", "CurrentClocksThrottleReasons"]},
        {"process_bytes": 32},
    ],
    ids=["470", "418", "without deprecated calls", "early 535"],
)
def test_old_and_new_drivers_give_the_same_processes(host, driver):
    reading = host(util=100, procs="0:7:100,0:8:200,0:9:300", **driver).run(1)
    assert {each.pid: each.memory_bytes // MIB for each in reading.processes} == {7: 100, 8: 200, 9: 300}
    assert (reading.temperature_celsius, dict(reading.slowed)["power"]) == (72, True)
    assert reading.memory_used_bytes + (reading.memory_reserved_bytes or 0) == (600 + 512) * MIB


def test_an_old_drivers_reserve_does_not_make_an_empty_card_held(host):
    host = host(without=["MemoryInfo_v2"])
    host.run(3)
    assert host.totals() == (3, 0, 0, 0)


def test_display_servers_hold_nothing_and_renderers_do(host):
    host = host(
        util=90,
        procs="0:1:3000:g:1,0:2:300:b:1,0:3:300:g:1,0:4:5000:g:1,0:5:300:g:20,0:6:300:b:1",
        names="1:/usr/lib/xorg/Xorg,2:/usr/bin/gnome-shell,3:/usr/bin/firefox --new-window,4:blender",
    )
    displays = {each.pid: each.display for each in host.run(1).processes}
    assert displays == {1: True, 2: True, 3: True, 4: False, 5: False, 6: False}
    assert len(host.readings[0].processes) == 6


def test_a_renderer_that_starts_is_seen_in_the_next_reading(host):
    host = host()
    host.run(2)
    host.driver.set(procs="0:4:5000:g")
    assert [each.pid for each in host.run(1).processes] == [4]


def test_under_mps_the_clients_hold_the_gpu_and_not_their_server(host):
    host = host(util=80, procs="0:1:30:c:1,0:7:1000:m:0,0:8:3000:m:0", names="1:nvidia-cuda-mps-server")
    host.holders = {1: user("root"), 7: user("ann"), 8: user("bob")}
    host.run(10)
    assert host.owners(OWNER_USED) == {"ann": 2, "bob": 6}


def test_a_process_that_exits_is_gone_from_the_gauges_in_the_next_reading_and_keeps_its_work(host):
    """nvitop 106"""
    host = host(util=100, procs="0:7:1024:c:1,0:8:1024:c:0")
    host.holders = {7: user("ann"), 8: user("bob")}
    host.run(2)
    host.driver.set(procs="0:7:0:x:1,0:8:1024:c:0")
    host.run(1)
    scrape = host.look()
    for name in ("gpu_holder_info", "gpu_holder_memory_bytes", "gpu_holder_utilization_ratio"):
        assert [each.labels["owner"] for each in scrape.samples(name)] == ["bob"]
    assert host.owners(OWNER_USED) == {"ann": 3, "bob": 0}


@pytest.mark.usefixtures("capped")
def test_a_long_list_of_processes_is_read_whole_and_one_past_the_limit_is_unknown(host, monkeypatch):
    monkeypatch.setattr(process_list, "MAX_PROCESSES", 1000)
    host = host(util=100, procs=",".join(f"0:{pid}:10" for pid in range(1, 1001)))
    assert len(host.run(1).processes) == 1000
    host.driver.set(procs=",".join(f"0:{pid}:10" for pid in range(1, 1002)))
    assert host.run(1).processes is None
    assert host.totals() == pytest.approx((2, 2, 2, 0))


def test_a_busy_a100_slice_is_unmeasured_and_never_idle(host):
    """dcgm-exporter 216"""
    host = host(mig="0:1:3:100,0:2:2:0", procs="0:7:1024:c:1:1")
    host.holders = {7: user("ann")}
    host.run(7)
    assert host.totals() == pytest.approx((7, 3, 0, 3))
    assert host.owners(OWNER_UNMEASURED) == {"ann": 3}
    assert "utilization_ratio" not in host.look().text.replace("coder_utilization_ratio", "")
    assert "unmeasured" in host.reader.hints()[0]


@pytest.mark.parametrize("forbidden", ["", "procs,memory"], ids=["root", "unprivileged"])
def test_mig_instances_are_weighted_by_slices_and_measured_by_gpm(host, forbidden):
    """dcgm-exporter 272. One pod names the second compute instance of its GPU instance."""
    host = host(gpm=1, mig="0:1:3:50:2,0:5:2:100,0:9:1:0", procs="0:7:1024:c:1:5", forbidden=forbidden)
    host.holders = {7: user("ann")}
    host.reservations = [Reservation(pod("ml"), nvml.uuid(0), nvml.mig_uuid(0, 1, 1))]
    reading = host.run(14)
    assert host.owners(OWNER_ALLOCATED) == {"ml": 6, "ann": 4}
    assert host.owners(OWNER_USED) == {"ml": 3, "ann": 4}
    assert host.totals() == pytest.approx((14, 10, 7, 0))
    assert reading.utilization == pytest.approx(0.5)
    scrape, second = host.look(), {"mig_uuid": nvml.mig_uuid(0, 5), "profile": "2g.20gb"}
    assert scrape.value("gpu_mig_weight_ratio", **second) == pytest.approx(2 / 7)
    assert scrape.value("gpu_mig_sm_activity_ratio", **second) == pytest.approx(0.8)
    assert scrape.value("gpu_mig_memory_used_bytes", **second) == GIB


@pytest.mark.usefixtures("capped")
def test_a_driver_that_claims_endless_mig_devices_is_asked_for_64(host, monkeypatch):
    host, asked = host(mig="0:1:7"), set()
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMaxMigDeviceCount", lambda handle: 2**32 - 1)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMigDeviceHandleByIndex", lambda handle, index: asked.add(index))
    host.run(7)
    assert asked == set(range(64))


@pytest.mark.parametrize(("forbidden", "placements"), [("", [0, 3]), ("placement", [None, None])])
def test_an_instances_placement_is_read_where_that_is_allowed(host, forbidden, placements):
    reading = host(mig="0:1:3,0:2:2", forbidden=forbidden).read()
    assert [instance.placement for instance in reading.instances] == placements


@pytest.mark.parametrize(("closed", "seconds"), [("", (14, 4)), ("0:1", (4, 4)), ("0:1,0:2", (0, 0))])
def test_a_mig_instance_that_is_closed_to_us_is_not_observed_and_never_free(host, closed, seconds):
    host = host(gpm=1, mig="0:1:3,0:2:2", procs="0:7:1024:c:1:2", closed=closed)
    reading = host.run(14)
    assert host.totals()[:2] == pytest.approx(seconds)
    assert bool(reading.unseen) == bool(closed)


def test_a_mig_instance_that_only_the_kernel_shows_is_not_observed(host, tmp_path):
    host = host(gpm=1, mig="0:1:3")
    host.reader = NvmlReader(host.driver.clock, tmp_path)
    (tmp_path / "driver/nvidia/capabilities/gpu0/mig/gi1").mkdir(parents=True)
    assert host.run(4).unseen is None
    (tmp_path / "driver/nvidia/capabilities/gpu0/mig/gi2").mkdir()
    host.run(7)
    assert host.totals() == pytest.approx((4 + 3, 0, 0, 0))


def test_mig_is_followed_on_and_off_and_no_gpm_sample_leaks(host):
    host = host(gpm=1, util=40)
    for layout, profiles in (
        ("", []),
        ("0:1:3,0:2:4", ["3g.30gb", "4g.40gb"]),
        ("0:3:7", ["7g.70gb"]),
        ("", []),
    ):
        host.driver.set(mig=layout)
        reading = host.run(7)
        assert [instance.profile for instance in reading.instances] == profiles
        assert host.driver.gpm_samples == 2 * (1 + len(profiles))
    assert (reading.utilization, reading.processes) == (0.4, ())
    host.reader.close()
    assert host.driver.gpm_samples == 0


def test_xids_are_heard_once_each_even_from_a_card_that_is_lost(host):
    host = host(gpus=2)
    host.read()
    host.driver.set(xids="0:31,0:31,1:79", faults="lost 1")
    assert host.reader.xids() == [(nvml.uuid(0), 31), (nvml.uuid(0), 31), (nvml.uuid(1), 79)]
    assert host.reader.xids() == []
    host.driver.set(faults="")
    host.discover()
    host.driver.set(xids="0:31,0:31,1:79" + ",1:13" * 1500)
    assert [len(host.reader.xids()) for _ in range(3)] == [1000, 500, 0]


def test_the_xid_of_the_only_card_is_not_lost_when_we_start_the_driver_anew(host):
    host = host()
    host.read()
    host.driver.set(xids="0:79", faults="lost 0")
    host.run(1)
    assert [device.identity.uuid for device in host.discover()] == [nvml.uuid(0)]
    assert host.reader.xids() == [(nvml.uuid(0), 79)]


@pytest.mark.usefixtures("capped")
def test_cards_past_the_limit_are_left_out(host, monkeypatch):
    monkeypatch.setattr("gputally.sources.gpu.nvml.driver.MAX_GPUS", 60)
    assert len(host(gpus=64).discover()) == 60


def test_a_lost_gpu_reads_down_and_the_other_goes_on(host):
    """dcgm-exporter 348"""
    host = host(gpus=2, util=50)
    host.run(2)
    host.driver.set(faults="lost 1")
    host.run(3)
    assert "fallen off the bus" in str(host.faults[0])
    assert [device.identity.uuid for device in host.discover()] == [nvml.uuid(0), nvml.uuid(1)]
    host.run(1)
    scrape = host.look()
    assert [scrape.value("gpu_up", gpu=gpu) for gpu in (0, 1)] == [1, 0]
    assert [scrape.value("gpu_observed_seconds_total", gpu=gpu) for gpu in (0, 1)] == [6, 2]
    host.driver.set(faults="")
    host.run(2)
    assert host.look().value("gpu_observed_seconds_total", gpu=1) == 3


def test_a_gpu_lost_before_we_start_reads_down_and_one_that_is_not_ours_is_left_out(host):
    host = host(gpus=3, faults="lost 0 deny 1")
    assert [device.identity.uuid for device in host.discover()] == ["unidentified-0", nvml.uuid(2)]
    host.read()
    assert [fault.cause for fault in host.faults] == ["it has fallen off the bus"]
    assert host.reader.hints() == ["access to all of /dev/nvidia* would add GPU 1"]
    host.driver.set(faults="")
    assert [device.identity.uuid for device in host.discover()] == [nvml.uuid(gpu) for gpu in range(3)]


def test_a_reloaded_driver_is_picked_up_and_its_energy_counter_starts_again(host):
    host = host(util=50, procs="0:7:1024")
    host.run(100)
    [before] = host.devices
    host.driver.set(loads=1)
    assert host.run(3) is None
    assert host.discover() == [before]
    assert host.run(11).energy_joules == pytest.approx(14 * 385)
    assert host.totals() == pytest.approx((110, 110, 55, 0))
    assert sum(host.store.values(GPU_ENERGY).values()) == pytest.approx(110 * 385)
    host.driver.set(xids="0:48")
    assert host.reader.xids() == [(nvml.uuid(0), 48)]


@pytest.mark.parametrize(
    ("driver", "kind", "words"),
    [
        ("absent", Failure, "is not loaded"),
        ("mismatch", LibraryMismatch, "restart gputally"),
        ("failing", Failure, "container"),
    ],
)
def test_a_driver_that_does_not_work_is_explained_and_picked_up_when_it_does(host, driver, kind, words):
    host = host(driver=driver)
    with pytest.raises(Failure) as caught:
        host.discover()
    assert type(caught.value) is kind
    assert words in str(caught.value)
    host.driver.set(driver="")
    assert host.read().temperature_celsius == 32


def test_a_missing_library_is_told_apart_from_other_faults(monkeypatch, tmp_path):
    monkeypatch.setattr(reader_module, "LIBRARY", str(tmp_path / "absent.so"))
    reader = NvmlReader()
    with pytest.raises(LibraryMissing):
        reader.discover()
    assert (reader.xids(), reader.hints()) == ((), ())
