"""Our readings beside nvidia-smi's, on a real GPU under a known load: `pytest -m gpu`, without `-n`."""

import os
import shutil
import subprocess
import sys
import time

import pytest

from gputally.sources.gpu import cuda_load
from tests.rigs.gpu_ledger import MIB
from tests.rigs.scrapes import increase

pytestmark = pytest.mark.gpu


def smi(query, fields, uuid):
    """Rows of text, with None for what nvidia-smi does not know."""
    command = ["nvidia-smi", f"--query-{query}={fields}", "--format=csv,noheader,nounits", f"--id={uuid}"]
    text = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
    rows = [[cell.strip() for cell in line.split(",")] for line in text.splitlines() if line.strip()]
    return [[None if cell.startswith("[") or cell == "N/A" else cell for cell in row] for row in rows]


class Load:
    def __init__(self, process):
        self.process, self.uuid = process, process.stdout.readline().strip()
        assert self.uuid, "the load did not start"

    def begin(self, seconds):
        print(seconds, file=self.process.stdin, flush=True)

    def finish(self):
        return float(self.process.stdout.readline())


@pytest.fixture
def load(request):
    listing = shutil.which("nvidia-smi") and subprocess.run(
        ["nvidia-smi", "-L"], capture_output=True, text=True, timeout=60, check=False
    )
    if not listing or "GPU 0" not in listing.stdout:
        pytest.skip("there is no NVIDIA GPU here")
    if "MIG" in listing.stdout:
        pytest.skip("nvidia-smi has no utilisation to compare with under MIG")
    if hasattr(request.config, "workerinput"):
        pytest.skip("these tests need the GPU to themselves: run `pytest -m gpu` without -n")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", cuda_load.__name__], **pipes) as process:
        try:
            load = Load(process)
            time.sleep(3)  # its start-up has left the driver's samples
            [[utilization]] = smi("gpu", "utilization.gpu", load.uuid)
            if utilization is None or int(utilization) > 5:
                pytest.skip("the GPU is busy with other work, or has no utilisation reading")
            yield load
        finally:
            process.kill()


@pytest.fixture
def exporter(user, load):
    exporter = user.serve(env={"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")})
    exporter.scrape_until(lambda scrape: scrape.value("gpu_observed_seconds_total", uuid=load.uuid))
    return exporter


# nvidia-smi's field: our series, its unit in ours, and how far two readings a few seconds apart may differ.
READINGS = {
    "utilization.gpu": ("gpu_utilization_ratio", 0.01, {"abs": 0.05}),
    "memory.used": ("gpu_memory_used_bytes", MIB, {"abs": 64 * MIB}),
    "memory.total": ("gpu_memory_capacity_bytes", MIB, {"abs": MIB}),
    "temperature.gpu": ("gpu_temperature_celsius", 1, {"abs": 6}),
    "power.draw": ("gpu_power_watts", 1, {"rel": 0.2}),
    "enforced.power.limit": ("gpu_power_limit_watts", 1, {"abs": 0.01}),
    "clocks.sm": ("gpu_sm_clock_hertz", 1e6, {"rel": 0.15}),
    "pcie.link.width.max": ("gpu_pcie_link_max_lanes", 1, {"abs": 0}),
}


def test_under_full_load_our_readings_are_those_of_nvidia_smi(exporter, load):
    load.begin(28)
    time.sleep(20)  # clocks and temperature are read every 15 seconds
    scrape = exporter.scrape()
    [[index, model, driver, *cells]] = smi(
        "gpu", f"index,name,driver_version,{','.join(READINGS)}", load.uuid
    )
    processes = smi("compute-apps", "pid,used_memory", load.uuid)

    assert scrape.value("gpu_info", uuid=load.uuid, gpu=index, gpu_model=model, driver=driver) == 1
    for cell, (name, unit, tolerance) in zip(cells, READINGS.values(), strict=True):
        expected = None if cell is None else pytest.approx(float(cell) * unit, **tolerance)
        assert scrape.value(name, uuid=load.uuid) == expected, name
    assert scrape.value("gpu_utilization_ratio", uuid=load.uuid) > 0.95
    assert scrape.samples("gpu_holder_info", uuid=load.uuid)
    if processes and all(memory for _, memory in processes):  # a container may be shown none
        held = scrape.total("gpu_holder_memory_bytes", uuid=load.uuid)
        assert held == pytest.approx(sum(int(memory) for _, memory in processes) * MIB, abs=64 * MIB)
        assert held >= cuda_load.HELD_BYTES


@pytest.mark.parametrize(("burst", "pause", "times"), [(3, 7, 3), (0.3, 0.8, 30)])
def test_used_time_is_the_time_that_our_kernels_ran_and_energy_is_plausible(
    exporter, load, burst, pause, times
):
    scrapes, busy = [exporter.scrape()], 0.0
    start = time.monotonic()
    for _ in range(times):
        load.begin(burst)
        busy += load.finish()
        time.sleep(pause)
        scrapes.append(exporter.scrape())
    time.sleep(2)
    scrapes.append(exporter.scrape())

    observed = increase(scrapes, "gpu_observed_seconds_total", uuid=load.uuid)
    assert observed == pytest.approx(time.monotonic() - start, abs=1.5)
    assert increase(scrapes, "gpu_allocated_seconds_total", uuid=load.uuid) == pytest.approx(observed)
    assert increase(scrapes, "gpu_used_seconds_total", uuid=load.uuid) == pytest.approx(busy, rel=0.15)
    assert increase(scrapes, "owner_used_seconds_total") == pytest.approx(
        increase(scrapes, "gpu_used_seconds_total")
    )
    [[idle, limit]] = smi("gpu", "power.draw,enforced.power.limit", load.uuid)
    if idle and limit:
        watts = increase(scrapes, "gpu_energy_joules_total", uuid=load.uuid) / observed
        assert float(idle) / 2 < watts < float(limit)
