"""`serve` and `check` as users run them, on the simulated driver in real time."""

import os
import pwd
import time

import psutil
import pytest

from tests.rigs import nvml
from tests.rigs.machine import write
from tests.rigs.scrapes import increase
from tests.rigs.user import http

OBSERVED = "gpu_observed_seconds_total"


def observed(scrape, gpu=0):
    return scrape.value(OBSERVED, gpu=gpu) or 0


def up(scrape):
    return [sample.value for sample in scrape.samples("gpu_up")]


def run_for(exporter, seconds, gpu=0):
    until = observed(exporter.scrape(), gpu) + seconds
    return exporter.scrape_until(lambda scrape: observed(scrape, gpu) >= until)


def seconds_still_up(exporter, gpu):
    """Until the start of the last scrape that showed it up, so that a slow test adds nothing."""
    start, asked = time.monotonic(), [time.monotonic()]

    def is_down():
        now = time.monotonic()
        if exporter.scrape().value("gpu_up", gpu=gpu) == 0:
            return True
        asked.append(now)
        return False

    exporter.wait_until(is_down, "the GPU to read down", every=0.25)
    return asked[-1] - start


def test_one_of_three_gpus_lost_or_hung_costs_only_itself_and_recovers(user):
    driver = nvml.Control(user.home, gpus=3, util="40,40,100/3/10", procs=f"1:{os.getpid()}:1024")
    exporter = user.serve(env=driver.env)
    run_for(exporter, 0.5, gpu=1)
    process = psutil.Process(exporter.pid)
    threads = process.num_threads()
    for fault, words in (("lost 1", "fallen off the bus"), ("hang 1", "does not answer")):
        driver.set(faults=fault)
        assert seconds_still_up(exporter, 1) < 5
        down = exporter.scrape()
        later = run_for(exporter, 3.5)  # past a search for cards, which meets the fault too
        assert up(later) == [1, 0, 1]
        assert later.value("collector_up", collector="gpu") == 1
        for name in ("gpu_utilization_ratio", "gpu_temperature_celsius", "gpu_holder_info"):
            assert later.samples(name, gpu=1) == []
        assert observed(later, 1) == observed(down, 1)
        assert observed(later, 2) > observed(down, 2) + 2
        exporter.wait_until(lambda: process.num_threads() <= threads + 2, "threads not to pile up")
        assert exporter.output.count(words) == 1

        fixed_at = time.monotonic()
        driver.set(faults="")
        back = exporter.scrape_until(lambda scrape: up(scrape) == [1, 1, 1])
        assert observed(back, 1) - observed(down, 1) <= time.monotonic() - fixed_at
    exporter.wait_until(lambda: process.num_threads() <= threads, "the stuck threads to end")

    # Meanwhile the third was busy 3 seconds in every 10, which any 10 seconds must show.
    points = [(observed(each, 2), each.value("gpu_used_seconds_total", gpu=2)) for each in user.scrapes[1:]]
    used = [b[1] - a[1] for a in points for b in points if abs(b[0] - a[0] - 10) < 0.1]
    assert used
    assert sorted(used)[len(used) // 2] == pytest.approx(3, abs=0.3)


def test_no_second_counts_twice_and_down_time_is_not_observed_across_kills(user):
    user.configure(gpus={"interval": "50ms"})
    driver = nvml.simulated(gpus=1, util=40, procs=f"0:{os.getpid()}:1024")
    running, seen = 0.0, 0.0
    for pause in (0, 0.3, 0):  # killed just after a scrape, or with seconds that no scrape has shown
        started = time.monotonic()
        exporter = user.serve(env=driver)
        first = exporter.scrape()
        seen += observed(run_for(exporter, 1)) - observed(first)
        time.sleep(pause)
        exporter.kill()
        running += time.monotonic() - started
        time.sleep(1)
    totals = [observed(scrape) for scrape in user.scrapes]
    assert totals == sorted(totals)
    counted = increase(user.scrapes, OBSERVED)
    assert 3 <= seen <= counted + 1e-9 <= running
    assert increase(user.scrapes, "owner_allocated_seconds_total") == pytest.approx(counted)
    assert increase(user.scrapes, "owner_used_seconds_total") == pytest.approx(0.4 * counted)
    assert increase(user.scrapes, "gpu_energy_joules_total") == pytest.approx(322 * counted, rel=0.1)


def test_the_last_active_time_survives_a_kill(user):
    user.configure(gpus={"interval": "50ms"})
    driver = nvml.Control(user.home, gpus=1, util=40, procs=f"0:{os.getpid()}:1024")
    exporter = user.serve(env=driver.env)
    run_for(exporter, 0.3)
    working = time.time()
    run_for(exporter, 0.2)
    driver.set(util=0)
    exporter.scrape_until(lambda scrape: scrape.value("gpu_holder_utilization_ratio") == 0)
    stopped = exporter.scrape().value("gpu_holder_last_active_timestamp_seconds")
    assert working < stopped < time.time()
    exporter.kill()

    assert (
        run_for(user.serve(env=driver.env), 0.3).value("gpu_holder_last_active_timestamp_seconds") == stopped
    )


def test_a_clean_stop_keeps_the_time_since_the_last_reading(user):
    user.configure(gpus={"interval": "1m"})
    driver, started = nvml.simulated(gpus=1, util=40), time.monotonic()
    exporter = user.serve(env=driver)
    assert observed(exporter.scrape_until(lambda scrape: up(scrape) == [1])) == 0
    time.sleep(0.5)
    assert exporter.stop() == 0
    lived = time.monotonic() - started
    assert 0.5 <= observed(user.serve(env=driver).scrape()) <= lived


def test_a_driver_that_comes_late_fails_or_is_reloaded_is_picked_up_without_a_restart(user):
    """nvidia_gpu_exporter 110"""
    user.configure(gpus={"interval": "100ms"})
    driver = nvml.Control(user.home, gpus=2, util=40, driver="absent")
    exporter = user.serve(env=driver.env)
    exporter.scrape_until(lambda scrape: scrape.value("collector_up", collector="gpu") == 0)
    assert "NVIDIA's driver is not loaded" in exporter.output

    driver.set(driver="", faults="hang 0")
    exporter.scrape_until(lambda scrape: up(scrape) == [0, 1] and observed(scrape, 1))
    driver.set(faults="")
    exporter.scrape_until(lambda scrape: up(scrape) == [1, 1] and observed(scrape))
    assert f"2 x {nvml.MODEL} through NVML" in exporter.output

    driver.set(driver="failing")
    failing = exporter.scrape_until(lambda scrape: up(scrape) == [0, 0])
    exporter.wait_until(lambda: "gpu (NVML): NVML fails with error 999" in exporter.output)
    later = exporter.scrape()
    assert (up(later), later.value("collector_up", collector="gpu")) == ([0, 0], 0)
    assert later.total(OBSERVED) == failing.total(OBSERVED)

    driver.set(driver="", loads=1)
    exporter.scrape_until(lambda scrape: up(scrape) == [1, 1])
    driver.set(xids="1:31,1:31")
    last = exporter.scrape_until(lambda scrape: scrape.value("gpu_xid_errors_total", gpu=1, xid=31) == 2)
    assert last.value("gpu_xid_last_timestamp_seconds", gpu=1, xid=31) == pytest.approx(time.time(), abs=120)
    assert increase(user.scrapes, "gpu_xid_errors_total") == 2


def test_check_lists_each_gpu_with_its_reader_its_holders_and_what_it_lacks(user, tmp_path):
    process = tmp_path / "proc/4242"
    process.mkdir(parents=True)
    for name in ("stat", "status"):
        (process / name).symlink_to(f"/proc/{os.getpid()}/{name}")
    (process / "cgroup").write_text("0::/\n")
    user.configure(host={"procfs": process.parent})
    driver = nvml.simulated(gpus=2, procs="0:4242:1024", mig="1:1:3", unsupported="fan", forbidden="ecc")
    lines = user.succeeds("check", "gpu", env=driver).stdout.splitlines()
    first, second = (next(line for line in lines if f"GPU {gpu}:" in line) for gpu in (0, 1))
    assert f"({nvml.uuid(0)}) through NVML; held by user {pwd.getpwuid(os.getuid()).pw_name} (" in first
    assert first.endswith("1024 MiB); lacks fan, SM and tensor activity, ECC errors, remapped rows")
    assert "MIG 3g.30gb; nobody is seen to hold it; lacks utilisation" in second
    assert any("root would add" in line for line in lines)


def test_check_fails_on_a_hung_gpu_and_still_describes_the_other(user):
    result = user.run("check", "gpu", env=nvml.Control(user.home, gpus=2, faults="hang 0").env)
    assert result.returncode == 1
    assert "GPU 0 (nvidia): the driver has not opened it" in result.stdout
    assert f"GPU 1: {nvml.MODEL}" in result.stdout


def test_check_says_that_a_mismatched_driver_needs_a_restart(user):
    result = user.run("check", "gpu", env=nvml.simulated(driver="mismatch"))
    assert result.returncode == 1
    assert "then restart gputally" in result.stdout


def test_a_card_without_its_library_fails_check_and_shows_in_collector_up_and_on_the_page(user):
    write(user.home / "sys/bus/pci/devices/0000:10:00.0", {"vendor": "0x10de", "class": "0x030200"})
    (user.home / nvml.LIBRARY).touch()  # found first and no library, so that this machine's own is not loaded
    without = {"LD_LIBRARY_PATH": str(user.home), "PATH": str(user.home)}
    cause = "the kernel shows an NVIDIA card, but libnvidia-ml.so.1 cannot be loaded"
    result = user.run("check", "gpu", env=without)
    assert (result.returncode, cause in result.stdout) == (1, True)
    exporter = user.serve(env=without)
    exporter.scrape_until(lambda scrape: scrape.value("collector_up", collector="gpu") == 0)
    assert cause in http.get(exporter.url, timeout=30).text


def test_eight_cards_on_a_driver_that_takes_15_ms_a_call_are_all_observed(user):
    user.configure(gpus={"interval": "10s"})
    exporter = user.serve(env=nvml.simulated(gpus=8, util=40, procs=f"0:{os.getpid()}:1024", delay=15))
    first = exporter.scrape_until(lambda scrape: all(observed(scrape, gpu) for gpu in range(8)), every=1)
    last = exporter.scrape_until(
        lambda scrape: all(observed(scrape, gpu) > observed(first, gpu) for gpu in range(8)), every=1
    )
    assert all(0 not in up(scrape) for scrape in user.scrapes)
    assert [observed(last, gpu) for gpu in range(8)] == pytest.approx([20] * 8, abs=3)
