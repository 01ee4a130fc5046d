"""Cards that the kernel shows and that we cannot read, or that are no longer this machine's."""

import contextlib
import dataclasses

import pytest

from gputally.collectors import Context
from gputally.collectors.gpu import create
from gputally.common.findings import Level
from gputally.config.gpus import GpusConfig
from gputally.ledger.store import RETIRED_SECONDS, MetricStore
from gputally.series.gpus import GPU_OBSERVED, OWNER_ALLOCATED
from gputally.sources.gpu import amd
from gputally.sources.gpu import nvml as nvml_reader
from tests.rigs import nvml
from tests.rigs.kubelet import Kubelet, container, pod
from tests.rigs.machine import GIB, Clock, Machine, write
from tests.rigs.programs import wait_until

AMD = "0000:c3:00.0"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    made_up = Machine(tmp_path / "machine")
    monkeypatch.setenv("PATH", f"{made_up.bin}:/usr/bin:/bin")
    monkeypatch.setattr(amd, "ROCM_FOLDER", str(made_up.bin))
    monkeypatch.setattr("gputally.sources.gpu.nvidia.NvidiaReader._find_tool", lambda self: None)
    monkeypatch.setattr(nvml_reader, "LIBRARY", str(tmp_path / "absent.so"))
    return made_up


def on_the_bus(machine, *drivers):
    """At the addresses that the simulated driver gives its cards. Each has a sound function too."""
    for index, driver in enumerate(drivers):
        device = machine.sys / f"bus/pci/devices/0000:{0x10 + index:02x}:00.0"
        write(device, {"vendor": "0x10de", "class": "0x030200"})
        write(device.with_suffix(".1"), {"vendor": "0x10de", "class": "0x040300"})
        if driver:
            (device / "driver").symlink_to(f"../../drivers/{driver}")


def collect(machine, driver=None, *, store=None, ignore=(), **owners):
    """The warnings and failures of a round that has read every card."""
    config = dataclasses.replace(machine.config(**owners), gpus=GpusConfig(ignore=ignore))
    context = Context(config, store or MetricStore(Clock()))
    with contextlib.ExitStack() as stack:
        if driver is not None:
            stack.enter_context(nvml.Simulation(machine.root, **driver))
        collector = stack.enter_context(contextlib.closing(create(context)))
        wait_until(lambda: (collector.collect(), context.warmed_up)[1])
        return [each for each in collector.collect() if each.level in (Level.WARNING, Level.FAILED)]


@pytest.mark.parametrize(
    ("bound_to", "driver", "words"),
    [
        ("nvidia", None, "cannot be loaded"),
        ("", None, "cannot be loaded"),
        ("", {"driver": "absent"}, "driver is not loaded"),
        ("nvidia", {"gpus": 0}, "does not list it"),
        ("nvidia", {"faults": "deny 0"}, "does not list it"),
    ],
)
def test_reading_none_of_a_drivers_cards_is_a_failure_even_beside_a_card_that_works(
    machine, bound_to, driver, words
):
    on_the_bus(machine, bound_to)
    machine.card(0, "amdgpu", AMD, {"gpu_busy_percent": 0})
    [finding] = collect(machine, driver)
    assert finding.level is Level.FAILED
    assert "the kernel shows an NVIDIA card" in finding.text
    assert words in finding.text


@pytest.mark.parametrize("driver", [None, {"driver": "absent"}], ids=["no library", "no kernel driver"])
@pytest.mark.parametrize(
    ("bound_to", "ignore"),
    [("vfio-pci", ()), ("nouveau", ()), ("nvidia", ("nvidia",)), ("nvidia", ("*MX150",))],
)
def test_a_card_that_is_another_drivers_or_is_ignored_is_no_fault(machine, driver, bound_to, ignore):
    on_the_bus(machine, bound_to)
    write(machine.proc, {"driver/nvidia/gpus/0000:10:00.0/information": "Model: \t\t GeForce MX150"})
    assert collect(machine, driver, ignore=ignore) == []


@pytest.mark.parametrize(("files", "warned"), [(2, True), (1, False)], ids=["host", "container given one"])
def test_one_card_of_two_missing_is_a_warning_unless_it_was_not_given_to_us(machine, files, warned):
    on_the_bus(machine, "nvidia", "nvidia")
    write(machine.proc / "self/root/dev", {f"nvidia{name}": "" for name in ("ctl", *range(files))})
    found = [(each.level, "0000:11:00.0" in each.text) for each in collect(machine, {"gpus": 1})]
    assert found == [(Level.WARNING, True)] * warned


@pytest.mark.parametrize(("closed", "level"), [("0:1", Level.WARNING), ("0:1,0:2", Level.FAILED)])
def test_closed_mig_instances_are_reported(machine, closed, level):
    [finding] = collect(machine, {"mig": "0:1:3,0:2:2", "closed": closed})
    assert (finding.level, "MIG instance is closed" in finding.text) == (level, True)


@pytest.mark.parametrize(("mode", "level", "observed"), [("CPX", Level.FAILED, 0), ("SPX", Level.WARNING, 1)])
def test_amd_partitions_whose_topology_is_refused_are_not_observed(machine, mode, level, observed):
    files = {"current_compute_partition": mode, "gpu_busy_percent": 12, "mem_info_vram_used": 20 * GIB}
    machine.card(0, "amdgpu", AMD, files)
    for node in range(8):  # root may read any file, but not a folder
        (machine.sys / f"class/kfd/kfd/topology/nodes/{node}/properties").mkdir(parents=True)
    store = MetricStore(Clock())
    [finding] = collect(machine, store=store)
    assert (finding.level, "/dev/kfd" in finding.fix) == (level, True)
    assert len(store.values(GPU_OBSERVED)) == len(store.values(OWNER_ALLOCATED)) == observed


@pytest.mark.parametrize(("booked", "warned"), [("0", True), ("1", False)])
def test_a_slurm_job_on_a_card_that_it_did_not_book_gets_a_warning(machine, booked, warned):
    machine.slurm_task(100, "freezer/slurm/uid_1001/job_42/step_0")
    write(machine.prolog, {booked: "42 1001"})
    driver = {"gpus": 3, "procs": "1:100:1024"}
    assert ["runs on GPU 1 and booked another" in each.text for each in collect(machine, driver)] == [
        True
    ] * warned
    assert len(collect(machine, driver, slurm_gpu_devices=("/dev/nvidia[1-2]",))) == (not warned)


def test_a_pod_on_another_card_than_the_kubelet_names_gets_a_warning(machine):
    uid = "0a1b2c3d-1111-2222-3333-444455556666"
    machine.pod("ml", "bert-0", uid)
    machine.process(100, cgroup=f"/kubepods/pod{uid}")
    with Kubelet(pod("ml", "bert-0", container(f"{nvml.uuid(0)}-3"))) as kubelet:
        [finding] = collect(machine, {"gpus": 2, "procs": "1:100:1024"}, kubelet_socket=kubelet.socket)
    assert str(finding).startswith("kubelet: a pod runs on GPU 1 and booked another")


@pytest.mark.parametrize("driver", ["", "absent"])
def test_counters_of_cards_that_we_do_not_have_end_soon_after_they_are_scraped(machine, driver):
    clock = Clock()
    store = MetricStore(clock)
    ours = ("0", nvml.uuid(0), nvml.MODEL)
    others = {("1", nvml.uuid(0), nvml.MODEL), ("0", "GPU-of-another-machine", nvml.MODEL)}
    with store.transaction() as transaction:
        for labels in (ours, *others):
            transaction.add(GPU_OBSERVED, labels, 500)

    def scrape():
        snapshot = store.snapshot()
        store.mark_served(snapshot)
        return snapshot.counters[GPU_OBSERVED]

    scrape()
    collect(machine, {"driver": driver}, store=store)
    clock.now += 3600
    assert [scrape()[labels] for labels in others] == [500, 500]
    clock.now += RETIRED_SECONDS + 1
    # While the driver does not answer, nobody knows which cards this machine has.
    assert scrape().keys() == ({ours, *others} if driver else {ours})
