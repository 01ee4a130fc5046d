"""Time, energy, owners' counters and restarts."""

import datetime

import pytest

from gputally.config.gpus import GpusConfig
from gputally.config.owners import OwnersConfig
from gputally.config.rates import Rate
from gputally.config.report import ReportConfig
from gputally.series import MAX_LABEL_LENGTH
from gputally.series.gpus import GPU_ENERGY, OWNER_ALLOCATED, OWNER_USED
from gputally.sources.gpu.readings import GpuProcess, GpuReading
from gputally.sources.owners.model import Reservation
from tests.rigs.gpu_ledger import EPOCH, Tally, card, user
from tests.rigs.scrapes import increase

HOUR = 3600
FREE = GpuReading(utilization=0, processes=(), power_watts=100)


def job(pid=1, utilization=0.5):
    return GpuReading(utilization=utilization, processes=(GpuProcess(pid=pid),), power_watts=100)


def run_as(tally, name):
    tally.holders = {1: user(name)}
    tally.steady(job(), 2)


@pytest.mark.parametrize(("interval", "step", "observed"), [(1, 5, 5), (1, 5.1, 0), (1, -3, 0), (30, 62, 62)])
def test_readings_too_far_apart_have_a_gap_between_them(interval, step, observed):
    tally = Tally(gpus=GpusConfig(interval=interval))
    tally.record(job())
    tally.record(job(), after=step)
    assert tally.totals() == (observed, observed, observed / 2, 0)
    assert sum(tally.store.values(GPU_ENERGY).values()) == 100 * observed


def test_time_around_a_failed_reading_is_not_observed_and_its_gauges_vanish():
    tally = Tally().steady(job(), 3)
    tally.record(None)
    scrape = tally.look()
    gauges = {line.split()[2] for line in scrape.text.splitlines() if line.endswith(" gauge")}
    assert (gauges, scrape.value("gpu_up")) == ({"gputally_gpu_info", "gputally_gpu_up"}, 0)
    tally.record(job())
    assert tally.totals() == (3, 3, 1.5, 0)


def test_a_change_of_holder_or_reservation_counts_though_the_reading_is_the_same():
    tally = Tally()
    run_as(tally, "ann")
    tally.holders[1] = user("bob")
    tally.record(job())
    tally.reservations = [Reservation(user("cy"), card().uuid)]
    tally.record(job())
    assert tally.owners(OWNER_ALLOCATED) == {"ann": 2, "bob": 1.5, "cy": 0.5}


def test_gauges_do_not_outlive_a_collector_that_is_stuck():
    tally = Tally().steady(job())
    tally.now += 6
    assert " gauge" not in tally.look().text


@pytest.mark.parametrize(
    ("counters", "watts", "joules"),
    [
        ((500, 800, 1100), 100, 600),
        ((500, 800, 20, 320), 100, 300 + 100 + 300),  # a reset
        ((500, 800, 20, 320), None, 600),
        ((500, None, 1100, 1400), 100, 100 + 100 + 300),
        ((500, 1e12, 1e12 + 300), 100, 100 + 300),  # a jump
        ((0, 0, 0), 100, 200),  # a counter that never moves
        ((None, None, None), 100, 200),
        ((None, None), float("nan"), None),
        ((None, None), None, None),
    ],
)
def test_energy_comes_from_the_drivers_counter_and_else_from_power(counters, watts, joules):
    tally = Tally()
    for counter in counters:
        tally.record(GpuReading(processes=(), energy_joules=counter, power_watts=watts))
    assert tally.look().value("gpu_energy_joules_total") == joules


def test_a_job_between_two_scrapes_is_counted_whole_and_its_counters_stay_25_hours():
    tally = Tally()
    tally.steady(FREE).scrape()
    run_as(tally, "ann")
    names = [f"owner_{name}_total" for name in ("allocated_seconds", "used_seconds", "unmeasured_seconds")]
    names.append("owner_energy_joules_total")
    first = tally.scrape()
    assert [first.value(name, owner="ann") for name in names] == [0, 0, 0, 0]
    tally.now += 25 * HOUR - 1
    tally.scrape()
    assert [increase(tally.scrapes, name, owner="ann") for name in names] == [2, 1, 0, 200]
    tally.now += 2
    assert "ann" not in tally.scrape().text


def test_an_owner_who_only_idles_keeps_all_four_counters():
    tally = Tally()
    run_as(tally, "ann")
    for _ in range(3):
        tally.now += 20 * HOUR
        tally.steady(job(utilization=0), 1).scrape()
    assert tally.owners(OWNER_USED) == {"ann": 1}


@pytest.mark.usefixtures("capped")
def test_owners_past_the_cap_are_folded_into_one_also_after_a_restart():
    tally = Tally(owners=OwnersConfig(limit=2))
    for name in ("ann", "bob", "cy"):
        run_as(tally, name)
    tally.restart()
    for name in ("di", "ann"):
        run_as(tally, name)
    tally.holders = {}
    tally.steady(job(), 2)
    assert tally.owners(OWNER_ALLOCATED) == {"ann": 4, "bob": 2, "others": 4, "unknown": 2}
    assert tally.totals() == (12, 12, 6, 0)


def test_an_owner_whose_counters_have_expired_makes_room():
    tally = Tally(owners=OwnersConfig(limit=1))
    run_as(tally, "ann")
    tally.now += 26 * HOUR
    tally.scrape()
    run_as(tally, "bob")
    assert tally.owners(OWNER_ALLOCATED) == {"bob": 2}


@pytest.mark.usefixtures("capped")
def test_an_owners_name_is_bounded_and_counts_once_against_the_cap():
    tally = Tally(owners=OwnersConfig(limit=1))
    run_as(tally, "x\n" * 5000)
    tally.restart()
    run_as(tally, "x\n" * 5000)
    [(name, seconds)] = tally.owners(OWNER_ALLOCATED).items()
    assert (len(name), seconds) == (MAX_LABEL_LENGTH, 4)


@pytest.mark.usefixtures("capped")
def test_ten_thousand_short_jobs_leave_the_series_bounded_and_each_users_total_right():
    """soperator 2923"""
    tally = Tally()
    tally.record(FREE)
    truth, sizes = {}, set()
    for number in range(10_000):
        name, seconds = f"user{number % 7}", 1 + number % 2
        tally.holders = {number: user(name, f"job {number}")}
        for _ in range(seconds):
            tally.record(job(number))
        truth[name] = truth.get(name, 0) + seconds
        if number % 250 == 10:
            sizes.add(len(tally.scrape().text.splitlines()))
    tally.scrape()
    assert max(sizes) - min(sizes) <= 3 * 1000  # the counters of owners.workload_limit workloads
    for name, seconds in truth.items():
        assert increase(tally.scrapes, "owner_allocated_seconds_total", owner=name) == seconds
        assert increase(tally.scrapes, "owner_used_seconds_total", owner=name) == seconds / 2


def test_two_vendors_cards_with_one_index_stay_apart_and_each_model_has_its_price():
    tally = Tally(report=ReportConfig(currency="EUR", prices={"L4": 0.5}))
    scrape = tally.steady({card(0, "NVIDIA L4"): job(), card(0, "MI300X", "amd"): FREE}).look()
    allocated = scrape.samples("gpu_allocated_seconds_total", gpu=0)
    assert {each.labels["uuid"]: each.value for each in allocated} == {"nvidia-0": 10, "amd-0": 0}
    [price] = scrape.samples("gpu_price_per_hour")
    assert (price.labels, price.value) == ({"gpu_model": "NVIDIA L4", "currency": "EUR"}, 0.5)


def test_an_xid_is_counted_each_time_and_its_last_time_outlives_a_restart_but_not_25_hours():
    """dcgm-exporter 500"""
    tally = Tally()
    tally.xids.record([(card(), 31)], 1000)
    tally.xids.record([(card(), 31), (card(), 1 << 40)], 2000)
    tally.restart()
    tally.xids.record([], 3000)
    scrape = tally.look()
    assert [scrape.value("gpu_xid_errors_total", xid=code) for code in (31, 999)] == [2, 1]
    assert scrape.value("gpu_xid_last_timestamp_seconds", xid=31) == pytest.approx(2000)
    tally.xids.record([], 2001 + 25 * HOUR)
    assert tally.look().samples("gpu_xid_last_timestamp_seconds") == []


def test_the_price_changes_on_a_rates_first_day_and_goes_on_its_last():
    today = datetime.datetime.fromtimestamp(EPOCH, datetime.UTC).date()
    first, until = (today + datetime.timedelta(days) for days in (1, 2))
    tally = Tally(
        report=ReportConfig(rates=(Rate(price=3, until=first), Rate(price=2, from_=first, until=until)))
    )
    prices = []
    for after in 1, 86400, 86400:
        tally.record(GpuReading(utilization=0.0), after=after)
        prices.append([sample.value for sample in tally.scrape().samples("gpu_price_per_hour")])
    assert prices == [[3], [2], []]
