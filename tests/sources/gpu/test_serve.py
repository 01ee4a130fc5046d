"""Through a real `gputally serve` and `gputally check`."""

from pathlib import Path

import pytest

from tests.rigs import nvml
from tests.rigs.kubelet import Kubelet, container, pod
from tests.rigs.machine import GIB, fdinfo, write
from tests.sources.gpu.outputs import GPU, nvidia_answers

AMD, INTEL = "0000:43:00.0", "0000:03:00.0"
CONTAINER = "3f" * 32
POD = "0a1b2c3d-1111-2222-3333-444455556666"


@pytest.fixture
def set_up(user, machine):
    def configure(**owners):
        user.configure(gpus={"interval": "0.25s"}, **machine.sections(**owners))
        user.env["PATH"] = str(machine.bin)

    return configure


def growth(exporter, until, seconds=1, **labels):
    """How each counter grew while `until` grew by some seconds."""
    first = exporter.scrape_until(lambda scrape: scrape.total(until, **labels) > 0)
    last = exporter.scrape_until(
        lambda scrape: scrape.total(until, **labels) > first.total(until, **labels) + seconds
    )
    return lambda name, **labels: last.total(name, **labels) - first.total(name, **labels)


def test_three_vendors_cards_on_one_host_are_each_counted_once_for_their_owners(user, machine, set_up):
    set_up()
    machine.tool("nvidia-smi", answers=nvidia_answers())
    machine.docker_container(CONTAINER, "trainer")
    machine.process(100, cgroup=f"/system.slice/docker-{CONTAINER}.scope")
    machine.process(101, user="grace")
    machine.process(102, cgroup="/system.slice/transcode.service", command="ffmpeg")
    sensors = {"hwmon/hwmon1/power1_average": 200_000_000, "mem_info_vram_used": GIB}
    machine.card(1, "amdgpu", AMD, {"product_name": "AMD Made Up", "gpu_busy_percent": 60} | sensors)
    machine.kfd_node(1, 5000, AMD)
    machine.kfd_process(101, {5000: GIB})
    machine.card(2, "i915", INTEL, {"hwmon/hwmon2/temp1_input": 47000})
    machine.open_card(102, "renderD130", fdinfo("i915", INTEL, 1, engine_video="5 ns", total_local0="1 GiB"))
    machine.card(3, "nvidia", "0000:17:00.0")
    env = nvml.simulated(gpus=2, util="40,0", procs="0:100:4096")

    exporter = user.serve(env=env)
    exporter.scrape_until(
        lambda scrape: len(scrape.samples("gpu_holder_info", basis="process", workload="python")) == 2
    )
    grew = growth(exporter, "owner_allocated_seconds_total", owner="transcode.service")
    scrape = exporter.scrape()
    assert sorted(each.labels["vendor"] for each in scrape.samples("gpu_info")) == [
        "amd",
        "intel",
        "nvidia",
        "nvidia",
    ]
    for kind, owner, use in [
        ("container", "trainer", 0.4),
        ("user", "grace", 0.6),
        ("service", "transcode.service", 0),
    ]:
        allocated = grew("owner_allocated_seconds_total", owner_kind=kind, owner=owner)
        assert allocated > 0
        assert grew("owner_used_seconds_total", owner=owner) == pytest.approx(use * allocated)
    held = grew("owner_allocated_seconds_total", owner="grace")
    assert grew("owner_energy_joules_total", owner="grace") == pytest.approx(200 * held)
    assert scrape.value("gpu_temperature_celsius", gpu_model="Intel GPU ffff:fffe") == 47
    assert scrape.value("gpu_power_watts", gpu_model="Intel GPU ffff:fffe") is None
    assert machine.calls("nvidia-smi") == []
    assert "hunter2" not in scrape.text + exporter.output

    said = " ".join(user.succeeds("check", "gpu", env=env).stdout.split())
    assert f"{AMD}) through sysfs; held by user grace (python, 1024 MiB)" in said
    assert "xpu-smi may add" in said


def test_a_booked_and_empty_gpu_is_idle_through_the_kubelet_and_its_outage(user, machine, set_up):
    pods = [
        pod("notebooks", "forgotten", container(nvml.uuid(0))),
        pod("ml", "bert-0", container(nvml.uuid(1))),
    ]
    machine.pod("ml", "bert-0", POD)
    machine.process(100, cgroup=f"/kubepods/burstable/pod{POD}/{CONTAINER}")
    with Kubelet(*pods) as kubelet:
        set_up(kubelet_socket=kubelet.socket)
        exporter = user.serve(env=nvml.simulated(gpus=3, util="0,50,0", procs="1:100:4096"))
        exporter.scrape_until(lambda scrape: scrape.value("gpu_holder_info", workload="bert-0", basis="both"))
        kubelet.stop()
        exporter.wait_until(lambda: "its last reservations are kept" in exporter.output)
        grew = growth(exporter, "gpu_observed_seconds_total", gpu=0)

    observed = grew("gpu_observed_seconds_total", gpu=0)
    assert grew("owner_allocated_seconds_total", owner_kind="kubernetes", owner="notebooks") == pytest.approx(
        observed
    )
    assert grew("owner_used_seconds_total", owner="notebooks") == grew("owner_unmeasured_seconds_total") == 0
    assert grew("owner_used_seconds_total", owner="ml") == pytest.approx(
        grew("gpu_observed_seconds_total", gpu=1) / 2
    )
    assert grew("gpu_allocated_seconds_total", gpu=2) == 0
    scrape = exporter.scrape()
    assert scrape.value("gpu_holder_info", gpu=0, workload="forgotten", basis="reservation") == 1
    assert scrape.value("collector_up", collector="gpu") == 1


def test_a_booked_and_empty_gpu_is_idle_until_slurms_epilog_frees_it(user, machine, set_up):
    set_up()
    write(machine.prolog, {"1": "42 1001"})
    exporter = user.serve(env=nvml.simulated(gpus=2))
    grew = growth(exporter, "owner_allocated_seconds_total", owner_kind="slurm", owner="ada")
    assert grew("owner_allocated_seconds_total") == pytest.approx(grew("gpu_observed_seconds_total", gpu=1))
    assert grew("owner_used_seconds_total") == grew("gpu_allocated_seconds_total", gpu=0) == 0
    assert exporter.scrape().value("gpu_holder_info", gpu=1, workload="job 42", basis="reservation") == 1
    assert "grpc" not in Path(f"/proc/{exporter.pid}/maps").read_text()

    (machine.prolog / "1").unlink()
    exporter.scrape_until(lambda scrape: not scrape.samples("gpu_holder_info"))
    assert growth(exporter, "gpu_observed_seconds_total")("gpu_allocated_seconds_total") == 0


def test_nvidia_smi_stands_in_for_the_library_and_its_garbage_is_one_log_line(user, machine, set_up):
    set_up()
    machine.process(100)
    machine.process(101)
    machine.tool("nvidia-smi", answers=nvidia_answers())
    exporter = user.serve(env=nvml.simulated(driver="mismatch"))
    grew = growth(exporter, "owner_allocated_seconds_total", owner="ada")
    assert grew("gpu_used_seconds_total", uuid=GPU) == pytest.approx(0.4 * grew("gpu_observed_seconds_total"))

    machine.tool("nvidia-smi", "head -c 3000 /dev/urandom")
    scrape = exporter.scrape_until(lambda scrape: scrape.value("gpu_up") == 0)
    assert scrape.value("gpu_utilization_ratio") is None
    exporter.wait_until(lambda: "different versions" in exporter.output)
    assert exporter.output.count("nvidia-smi prints something that cannot be read") == 1
