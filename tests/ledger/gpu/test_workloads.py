"""Each workload's counters, and when it last worked."""

import pytest

from gputally.config import OwnersConfig
from gputally.expose.status.gauges import gpu_views
from gputally.ledger.gpu.activity import saved_activity
from gputally.series import gpus
from gputally.sources.gpu.readings import GpuProcess, GpuReading
from tests.rigs.gpu_ledger import EPOCH, GIB, Tally, card, pod, user


def reading(**use_by_pid):
    """Such as `p1=0.5`. Each process has the same memory."""
    uses = {int(name[1:]): use for name, use in use_by_pid.items()}
    processes = tuple(GpuProcess(pid=pid, memory_bytes=GIB, utilization=use) for pid, use in uses.items())
    return GpuReading(utilization=None if None in uses.values() else sum(uses.values()), processes=processes)


def by_workload(tally, metric):
    return {labels[-1]: value for labels, value in tally.store.values(metric).items()}


def last_active(tally):
    found = tally.store.gauges().get(gpus.HOLDER_LAST_ACTIVE, {})
    return {labels[-1]: value - EPOCH for labels, value in found.items()}


@pytest.fixture
def tally():
    tally = Tally()
    tally.holders = {1: pod("ml", "train"), 2: pod("ml", "notebook")}
    return tally


def test_workloads_start_at_0_add_up_to_their_owner_and_leave_after_10_minutes(tally):
    tally.steady(reading(p1=0.5, p2=0.0), seconds=100)

    assert tally.scrape().total("workload_allocated_seconds_total") == 0
    assert by_workload(tally, gpus.WORKLOAD_ALLOCATED) == pytest.approx({"train": 75, "notebook": 25})
    assert by_workload(tally, gpus.WORKLOAD_USED) == pytest.approx({"train": 50, "notebook": 0})
    tally.steady(reading(p1=None), seconds=590)
    assert len(tally.look().samples("workload_used_seconds_total")) == 2
    tally.steady(reading(p1=None), seconds=10)
    assert len(tally.look().samples("workload_used_seconds_total")) == 1
    assert by_workload(tally, gpus.WORKLOAD_UNMEASURED) == pytest.approx({"train": 600})


@pytest.mark.parametrize("limit", [0, 100])
def test_ten_thousand_short_jobs_stay_within_the_limit_and_their_owner_has_every_second(limit):
    tally, most = Tally(owners=OwnersConfig(workload_limit=limit)), 0
    tally.record(reading(p1=1.0))
    for job in range(10_000):
        tally.holders = {1: user("ann", f"job {job}")}
        tally.record(reading(p1=1.0))
        if job % 50 == 0:  # as the saver does
            state = tally.store.saved_state()
            most = max(most, len(state.counters.get(gpus.WORKLOAD_ALLOCATED.name, ())))
        if job == 5000:
            tally.restart()

    assert most == limit
    assert len(saved_activity(tally.store)) == 1
    assert tally.owners(gpus.OWNER_USED)["ann"] == 10_000 - 1  # the restart's second is not observed
    assert any(int(name[4:]) > 9000 for name in by_workload(tally, gpus.WORKLOAD_USED)) == bool(limit)


def test_an_owner_past_its_own_limit_has_no_workload_counters():
    tally = Tally(owners=OwnersConfig(limit=1))
    tally.holders = {1: user("ann", "first"), 2: user("bob", "second")}
    assert by_workload(tally.steady(reading(p1=0.1, p2=0.1)), gpus.WORKLOAD_USED).keys() == {"first"}


def test_last_active_is_the_last_work_or_the_taking_and_a_blip_is_no_work(tally):
    tally.steady(reading(p1=0.5, p2=0.0), seconds=99)
    tally.steady(reading(p1=0.0, p2=0.0), seconds=99)
    tally.record(reading(p1=0.05, p2=0.0))
    assert last_active(tally) == {"train": 100, "notebook": 1}

    tally.record(reading(p1=0.0, p2=0.9))
    assert last_active(tally) == {"train": 100, "notebook": 202}


def test_unmeasured_time_and_leaving_start_the_wait_again(tally):
    for between in (reading(p1=None), reading()):
        tally.steady(reading(p1=0.0)).record(between)
        assert last_active(tally) == {}
        tally.record(reading(p1=0.0))
        assert last_active(tally) == {"train": tally.now}


def test_last_active_survives_restarts_in_which_names_come_late_and_is_then_forgotten(tally):
    tally.steady({card(0): reading(p1=0.0), card(1): reading(p2=0.0)})
    holders, tally.holders = tally.holders, {}
    for _ in range(2):
        tally.restart()
        tally.steady(reading(p1=0.0))
    tally.holders = holders

    assert last_active(tally.steady(reading(p1=0.0), seconds=200)) == {"train": 1}
    assert [labels[-1] for labels in saved_activity(tally.store)] == ["train"]


def test_the_status_page_counts_a_gpu_as_idle_only_well_after_its_last_burst(tally):
    def view(later=0.0):
        [gpu] = gpu_views(tally.store.gauges(), EPOCH + tally.now + later)
        return gpu.idle, gpu.holders[0].idle_for

    for _ in range(3):
        tally.record(reading(p1=0.9))
        assert view() == (False, "")
        tally.steady(reading(p1=0.0), seconds=120)
        assert view() == (False, "")
    assert [view(later) for later in (200, 86400, 5 * 86400)] == [
        (True, "5 minutes"),
        (True, "24 hours"),
        (True, "5 days"),
    ]
