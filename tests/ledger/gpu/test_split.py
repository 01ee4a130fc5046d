"""Who gets which part of a GPU."""

import pytest
from msgspec.structs import astuple

from gputally.ledger.gpu.gauges import MAX_HOLDERS_SHOWN
from gputally.series.gpus import OWNER_ALLOCATED, OWNER_ENERGY, OWNER_UNMEASURED, OWNER_USED
from gputally.sources.gpu.readings import GpuInstance, GpuProcess, GpuReading
from gputally.sources.owners.model import UNNAMED_POD, Holder, Reservation
from tests.rigs.gpu_ledger import GIB, MIB, Tally, card, pod, user

UUID = card().uuid


def process(pid, gib=1, utilization=None, **more):
    return GpuProcess(pid=pid, memory_bytes=gib and gib * GIB, utilization=utilization, **more)


def reading(utilization, *processes, **more):
    return GpuReading(utilization=utilization, processes=processes, **more)


def instance(name, slices, utilization=None, **more):
    return GpuInstance(
        uuid=name, instance_id=1, profile="p", weight=slices / 7, utilization=utilization, **more
    )


@pytest.fixture
def tally():
    tally = Tally()
    tally.holders = {1: user("ann"), 2: user("bob")}
    return tally


def test_used_time_follows_the_kernels_and_idle_time_follows_memory(tally):
    tally.steady(reading(0.6, process(1, 1, 0.5), process(2, 3, 0.1), power_watts=100))
    assert tally.owners(OWNER_USED) == {"ann": 5, "bob": 1}
    assert tally.owners(OWNER_ALLOCATED) == {"ann": 5 + 1, "bob": 1 + 3}
    assert tally.owners(OWNER_ENERGY) == {"ann": 600, "bob": 400}
    shares = [astuple(share) for share in tally.shares]
    assert [share[:4] for share in shares] == [(pid, "0", UUID, "Test GPU") for pid in (1, 2)]
    assert [share[4:] for share in shares] == [
        pytest.approx((0.6, 0.5, 0, 60)),
        pytest.approx((0.4, 0.1, 0, 40)),
    ]


@pytest.mark.parametrize(("memory", "ann"), [((1, 3), 1), ((None, 3), 2), ((0, 0), 2)])
def test_without_each_ones_utilisation_use_follows_memory_and_else_is_equal(tally, memory, ann):
    tally.steady(reading(0.4, process(1, memory[0]), process(2, memory[1])))
    assert tally.owners(OWNER_USED) == {"ann": ann, "bob": 4 - ann}
    assert tally.owners(OWNER_ALLOCATED) == {"ann": 2.5 * ann, "bob": 10 - 2.5 * ann}


def test_time_without_a_utilisation_reading_is_unmeasured_and_has_no_energy_where_that_is_unknown(tally):
    tally.steady(reading(None, process(1)))
    assert tally.totals() == (10, 10, 0, 10)
    assert tally.owners(OWNER_UNMEASURED) == {"ann": 10}
    assert tally.shares[0].joules is None
    text = tally.look().text
    assert "energy" not in text
    assert "utilization" not in text


@pytest.mark.parametrize(
    ("seen", "held"),
    [
        (reading(0, memory_used_bytes=4 * MIB, memory_reserved_bytes=869 * MIB), False),
        (reading(0, memory_used_bytes=869 * MIB), False),  # an old driver counts its reserve as used
        (reading(0.01, memory_used_bytes=0), False),
        (reading(0.1, process(9, 1, 0.04, display=True), memory_used_bytes=GIB + 20 * MIB), False),
        (reading(0.9, process(9, None, display=True), memory_used_bytes=2 * GIB), False),
        (reading(0.9, process(9, 1, 0.04, display=True), memory_used_bytes=GIB), True),
        (reading(0, process(9, 1, 0, display=True), memory_used_bytes=9 * GIB), True),
        (reading(0, memory_used_bytes=300 * MIB, memory_reserved_bytes=869 * MIB), True),
        (reading(0.02, memory_used_bytes=0), True),
        (GpuReading(memory_used_bytes=2 * GIB), True),
    ],
)
def test_a_gpu_is_unknowns_when_no_listed_process_explains_its_work_or_memory(tally, seen, held):
    tally.steady(seen)
    assert tally.totals()[:2] == (10, pytest.approx(10 * held))
    assert tally.owners(OWNER_ALLOCATED) == ({"unknown": 10} if held else {})
    assert tally.look().value("gpu_holder_info", owner_kind="unknown", basis="activity") == (held or None)


def test_the_desktops_work_is_not_the_use_of_an_idle_notebook_beside_it(tally):
    tally.steady(reading(0.05, process(1, 1, 0), process(9, 1, 0.05, display=True)))
    assert tally.totals() == (10, 10, 0, 0)
    assert tally.owners(OWNER_ALLOCATED) == {"ann": 10}


def test_a_card_that_shows_nothing_is_not_called_free(tally):
    blind = GpuReading(temperature_celsius=40)
    assert tally.steady(blind).totals() == (0, 0, 0, 0)
    assert tally.look().value("gpu_up") == 1
    tally.reservations = [Reservation(pod("ml"), UUID)]
    assert tally.steady(blind).totals() == (10, 10, 0, 10)


def test_a_jobs_last_work_is_its_own_though_it_has_left_when_we_read(tally):
    tally.steady(reading(1, process(1)), 2)
    tally.holders = {}
    tally.record(reading(0.4))
    assert tally.owners(OWNER_USED) == tally.owners(OWNER_ALLOCATED) == {"ann": 2.4}
    assert tally.totals() == pytest.approx((3, 2.4, 2.4, 0))
    assert tally.look().samples("gpu_holder_info") == []


def test_work_of_a_process_that_has_left_is_not_billed_to_the_one_that_stays(tally):
    tally.steady(reading(1, process(1, 1, 1), process(2, 1, 0)), 1)
    del tally.holders[1]
    tally.record(reading(0.5, process(2, 1, 0), process(1, None, 0.5, gone=True)))
    assert tally.owners(OWNER_USED) == {"ann": 1.5, "bob": 0}
    assert tally.owners(OWNER_ALLOCATED) == {"ann": 1.5, "bob": 0.5}


def test_a_booked_and_empty_gpu_is_allocated_and_idle(tally):
    tally.reservations = [Reservation(pod("ml", "train-0"), UUID), Reservation(pod("x"), "another card")]
    tally.steady(reading(0))
    assert tally.totals() == (10, 10, 0, 0)
    scrape = tally.look()
    assert scrape.value("gpu_holder_info", owner="ml", workload="train-0", basis="reservation") == 1
    assert scrape.value("gpu_holder_utilization_ratio", owner="ml") == 0
    assert scrape.samples("gpu_holder_memory_bytes") == []


def test_pods_that_share_a_gpu_by_time_slices_all_appear_and_add_up_to_one(tally):
    """dcgm-exporter 307"""
    tally.holders = {1: pod("a")}
    tally.reservations = [Reservation(pod("a"), UUID), Reservation(pod("b"), UUID, size=3)]
    tally.steady(reading(0.2, process(1, 5, 0.2)))
    assert tally.owners(OWNER_ALLOCATED) == {"a": 2 + 2, "b": 6}
    assert tally.owners(OWNER_USED) == {"a": 2, "b": 0}
    scrape = tally.look()
    bases = {each.labels["owner"]: each.labels["basis"] for each in scrape.samples("gpu_holder_info")}
    assert bases == {"a": "both", "b": "reservation"}
    assert scrape.value("gpu_holder_memory_bytes", owner="a") == 5 * GIB
    assert [(share.pid, share.allocated_seconds) for share in tally.shares] == [(1, pytest.approx(0.4))]


def test_four_pods_on_a_60_watt_gpu_draw_60_watts_together(tally):
    """dcgm-exporter 582"""
    tally.holders = {pid: pod(f"team{pid}") for pid in range(4)}
    tally.reservations = [Reservation(holder, UUID) for holder in tally.holders.values()]
    tally.steady(reading(0.8, *(process(pid, 1, 0.2) for pid in range(4)), power_watts=60))
    assert tally.owners(OWNER_ENERGY) == {f"team{pid}": 150 for pid in range(4)}


def test_a_reservation_and_the_processes_seen_are_kept_as_two_facts(tally):
    """dcgm-exporter 568: the pod reserved GPU 1 and runs on GPU 0."""
    tally.holders = {1: pod("a"), 2: pod("b")}
    tally.reservations = [Reservation(pod("a"), card(0).uuid), Reservation(pod("b"), card(1).uuid)]
    tally.steady({card(0): reading(0.7, process(1, 1, 0.4), process(2, 1, 0.3)), card(1): reading(0)})
    assert tally.owners(OWNER_USED) == {"a": 4, "b": 3}
    assert tally.owners(OWNER_ALLOCATED) == {"a": 7, "b": 3 + 10}
    of_b = tally.look().samples("gpu_holder_info", owner="b")
    assert {(each.labels["gpu"], each.labels["basis"]) for each in of_b} == {
        ("0", "process"),
        ("1", "reservation"),
    }


@pytest.mark.parametrize(
    "processes", [(), (process(77),), (process(3),)], ids=["none listed", "a hidden pid", "an unnamed pod"]
)
def test_work_that_nobody_can_be_named_for_belongs_to_who_booked_the_gpu(tally, processes):
    tally.holders[3] = Holder(UNNAMED_POD, "python")
    tally.reservations = [Reservation(pod("ml"), UUID)]
    tally.steady(reading(0.9, *processes))
    assert (tally.owners(OWNER_ALLOCATED), tally.owners(OWNER_USED)) == ({"ml": 10}, {"ml": 9})


def test_whoever_books_a_whole_mig_card_holds_its_uncut_slices_too(tally):
    tally.reservations = [Reservation(pod("ml"), UUID)]
    tally.steady(reading(None, instances=(instance("a", 3, 1), instance("b", 2))), 7)
    assert tally.totals() == pytest.approx((7, 7, 3, 2))


def test_a_process_listed_without_its_instance_gets_the_one_that_is_in_use(tally):
    instances = instance("a", 3, memory_used_bytes=GIB), instance("b", 2, memory_used_bytes=12 * MIB)
    tally.steady(reading(None, process(1), instances=instances), 7)
    assert tally.owners(OWNER_ALLOCATED) == {"ann": 3}


def test_one_gpu_used_by_three_pods_in_turn_has_one_temperature_series(tally):
    """dcgm-exporter 340"""
    for number in range(3):
        tally.holders = {number: pod(f"team{number}", f"pod{number}")}
        tally.steady(reading(1, process(number), temperature_celsius=60)).scrape()
    seen = [scrape.samples("gpu_temperature_celsius")[0].labels for scrape in tally.scrapes]
    assert seen == [{"gpu": "0", "uuid": UUID, "gpu_model": "Test GPU"}] * 3
    for label in ("endpoint", "service", "pod", "namespace", "container", "instance", "job", "pid"):
        assert f"{{{label}=" not in tally.scrapes[-1].text.replace(",", "{")


@pytest.mark.usefixtures("capped")
def test_a_crowd_on_one_gpu_is_shown_as_its_largest_holders_and_the_rest(tally):
    tally.holders = {pid: user("ann", f"job {pid}") for pid in range(1, 501)}
    scrape = tally.steady(reading(1, *(process(pid, pid) for pid in tally.holders)), 1).look()
    assert len(scrape.samples("gpu_holder_info")) == MAX_HOLDERS_SHOWN
    assert scrape.value("gpu_holder_memory_bytes", workload="job 500") == 500 * GIB
    assert scrape.total("gpu_holder_memory_bytes") == sum(tally.holders) * GIB
    assert tally.owners(OWNER_ALLOCATED) == {"ann": 1}
