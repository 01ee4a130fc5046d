"""The day on which the Run:ai report goes wrong: 470.0 allocated, 384.8 used and 768 GPU-hours of capacity.

Training holds 16 GPUs, a notebook half of one and a small job a quarter. Each hour, an 8-GPU job runs for
ten minutes, from five past. Each cluster has the day with one fault.
"""

import numpy as np
import pytest

from gputally.query.period import Period
from gputally.usage.measure import NoData, measure
from tests.rigs.history import DAY, HOUR, scrapes, stored, utc
from tests.rigs.truths import by_owner, hours, one_day, row_at

START = utc("2025-03-04")
TRUTH = (768, 470, 384.8, 0)
OUTAGE = (START + 10 * HOUR, START + 12 * HOUR)
FAULTY = scrapes(START + 9 * HOUR - 600, START + 13 * HOUR + 600)


def gpus(times, cluster, *, down=(0, 0), **copy):
    percents = {"n1": [90] * 8, "n2": [90] * 8, "n3": [30] + [0] * 7, "n4": [100 * hourly(times)] * 8}
    for node, readings in percents.items():
        present = (node != "n1") | (times < down[0]) | (times >= down[1])
        for gpu, percent in enumerate(readings):
            labels = {"cluster": cluster, "node": node, "gpu": gpu} | copy
            yield stored("runai_node_gpu_utilization", labels, times, percent, present=present)
            yield stored("runai_node_gpu_last_not_idle_time", labels, times, START, present=present)


def scheduler(times, cluster, **copy):
    for project, size, running in (
        ("train", 16, 1),
        ("notebook", 0.5, 1),
        ("small", 0.25, 1),
        ("hourly", 8, hourly(times)),
    ):
        labels = {"cluster": cluster, "pod_group_uuid": f"{project}-1"} | copy
        yield stored("runai_allocated_gpus", labels | {"project": project}, times, size)
        yield stored("runai_pod_group_phase_with_info", labels | {"phase": "Running"}, times, running)


def hourly(times):
    return (times % HOUR >= 300) & (times % HOUR < 900)


def daytime_job(times, cluster):
    """Three GPUs, idle, from noon to midnight."""
    labels = {"cluster": cluster, "pod_group_uuid": "late-1"}
    yield stored("runai_allocated_gpus", labels | {"project": "late"}, times, 3)
    yield stored(
        "runai_pod_group_phase_with_info", labels | {"phase": "Running"}, times, times >= START + 12 * HOUR
    )


@pytest.fixture(scope="module")
def history():
    whole, broken = (
        scrapes(START - 600, START + DAY + 600),
        FAULTY[(OUTAGE[0] > FAULTY) | (OUTAGE[1] <= FAULTY)],
    )
    return [
        *gpus(whole, "plain"), *scheduler(whole, "plain"), *daytime_job(whole, "plain"),
        *gpus(broken, "outage"), *scheduler(broken, "outage"),
        *gpus(FAULTY, "no-scheduler"),
        *gpus(FAULTY, "scheduler-down"), *scheduler(broken, "scheduler-down"),
        *gpus(FAULTY, "node-down", down=OUTAGE), *scheduler(FAULTY, "node-down"),
        *gpus(FAULTY, "ha-gpus"), *gpus(FAULTY + 11, "ha-gpus", replica="b"), *scheduler(FAULTY, "ha-gpus"),
        *gpus(FAULTY, "ha-all"), *gpus(FAULTY + 11, "ha-all", replica="b"),
        *scheduler(FAULTY, "ha-all"), *scheduler(FAULTY + 11, "ha-all", replica="b"),
    ]  # fmt: skip


@pytest.fixture(scope="module")
def plain(client):
    return one_day(client, START, selector="cluster=plain")


def four_hours(client, cluster, shift=0, **options):
    return one_day(
        client, START + 9 * HOUR + shift, seconds=4 * HOUR, selector=f"cluster={cluster}", **options
    )


FOUR_HOURS = (4 * 32, 4 * 16.75 + 32 / 6, 4 * 14.7 + 32 / 6, 0)


def test_the_day_has_its_true_totals_in_96_rows(plain):
    assert hours(plain) == pytest.approx(TRUTH)
    assert by_owner(plain) == pytest.approx(
        {"train": 384, "notebook": 12, "small": 6, "hourly": 32, "late": 36}
    )
    assert (plain.source, len(plain.timeline)) == ("runai", 96)


def test_used_gpus_are_gpus_and_not_a_percentage(plain):
    assert row_at(plain, START + HOUR + 900) == pytest.approx((32, 16.75, 14.7))


@pytest.mark.parametrize("minutes", [1, 5, 13])
def test_totals_do_not_depend_on_when_the_period_starts(client, minutes):
    assert hours(four_hours(client, "ha-gpus", -60 * minutes % 600)) == pytest.approx(FOUR_HOURS, rel=0.001)


def test_an_outage_is_unknown(client):
    usage = four_hours(client, "outage")

    assert row_at(usage, OUTAGE[0]) == row_at(usage, OUTAGE[1] - 1) == (None, None, None)
    assert hours(usage) == pytest.approx(np.array(FOUR_HOURS) / 2)


def test_an_outage_that_starts_between_two_rows_leaves_nothing_unmeasured(client):
    assert hours(four_hours(client, "outage", 120))[3] == 0


def test_a_day_with_no_stored_data_is_an_error(client):
    with pytest.raises(NoData, match="runai_allocated_gpus"):
        list(measure(client, Period(START - 3 * DAY, START - 2 * DAY), step=900, source="runai"))


def test_without_the_scheduler_allocation_is_unknown(client):
    usage = four_hours(client, "no-scheduler")

    assert hours(usage) == pytest.approx((128, None, FOUR_HOURS[2], None))
    assert row_at(usage, OUTAGE[0] + 900) == pytest.approx((32, None, 14.7))
    assert (usage.owners, ["allocation is blank" in warning for warning in usage.warnings]) == ([], [True])


def test_hours_without_the_scheduler_are_blank_and_their_use_goes_to_unknown(client):
    usage = four_hours(client, "scheduler-down")

    assert row_at(usage, OUTAGE[0] + 900) == pytest.approx((32, None, 14.7))
    assert by_owner(usage)["unknown"] == pytest.approx(FOUR_HOURS[2] / 2)
    assert ["for 2.0 hours" in warning for warning in usage.warnings] == [True]


def test_a_busy_node_that_does_not_answer_is_unmeasured_and_lowers_the_coverage(client):
    usage = four_hours(client, "node-down")

    # While the hourly job runs, 24.75 GPUs are held and only 24 answer.
    assert hours(usage) == pytest.approx(
        (128 - 16 + 0.75 / 3, FOUR_HOURS[1], FOUR_HOURS[2] - 14.4, 16), rel=0.001
    )
    assert usage.totals[0].gpus_seen == 32


@pytest.mark.parametrize("cluster", ["ha-gpus", "ha-all"])
def test_copies_count_once(client, cluster):
    assert hours(four_hours(client, cluster)) == pytest.approx(FOUR_HOURS)


def test_more_rows_than_the_server_allows_points(client):
    usage = one_day(client, START, step=7, selector="cluster=plain")

    assert (len(usage.timeline), hours(usage)) == (12343, pytest.approx(TRUTH))


def test_a_query_over_the_limit_of_points_is_split(client):
    (series,) = client.range('count(runai_node_gpu_utilization{cluster="plain"})', START, START + DAY, 2)

    assert list(series.times) == list(np.arange(START, START + DAY + 1, 2))
    assert set(series.values) == {32}
