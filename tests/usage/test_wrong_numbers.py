"""Series that have led other tools to wrong numbers, each for an hour, in both real servers.

Over one hour, GPU-hours are GPUs. Each case has a cluster of its own.
"""

import pytest

from gputally.query.period import Period
from gputally.usage.measure import NoData, measure
from tests.rigs.cases import CASES, MERGED, UTIL, allocatable, card, pod
from tests.rigs.history import HOUR, Node, scrapes, stored, utc
from tests.rigs.truths import by_owner, hours, one_day, row_at, summed

START = utc("2025-03-04")
TIMES = scrapes(START - 593, START + HOUR + 600)
CLUSTERS = {case: f"c{number}" for number, case in enumerate(CASES | MERGED)}
SLOW = scrapes(START - 600, START + 7 * HOUR, 120)
RARE = scrapes(START - 6 * HOUR + 40, START + 7 * HOUR, 300)
RENAMED_EXPORTER = [
    card(
        UTIL, 50, namespace="monitoring", pod="gpu-metrics-x7k2p", exported_namespace="a", exported_pod="a-0"
    ),
    card(UTIL, 0, 1, namespace="monitoring", pod="gpu-metrics-b9m4q"),
]


@pytest.fixture(scope="module")
def history():
    def steady(cluster, series, times=TIMES):
        return [stored(name, labels | {"cluster": cluster}, times, value) for name, labels, value in series]

    return [
        *(one for case, (_, series, *_) in CASES.items() for one in steady(CLUSTERS[case], series)),
        *(one for case, (series, *_) in MERGED.items() for one in steady(CLUSTERS[case], series)),
        *steady("slow", [card(UTIL, 50, **pod("a"))], SLOW),
        *steady("rare", [card(UTIL, 50, **pod("a"))], RARE),
        *Node("n3", gpus=2).series(RARE, cluster="rare"),
        *steady("rarer", [card(UTIL, 50)], SLOW),
        *Node("n4", gpus=2).series(scrapes(START - 500, START + 7 * HOUR, 900), cluster="rarer"),
        *steady("mixed1", [card(UTIL, 50, **pod("a"))], scrapes(START - 6 * HOUR, START + 2 * HOUR)),
        *steady("mixed2", [card(UTIL, 50, 1, **pod("a"))], RARE),
        *steady("renamed", RENAMED_EXPORTER),
        *steady("tie", [card(UTIL, 50), allocatable(1)]),
        *Node("n1", gpus=1).series(TIMES, cluster="tie"),
        *steady("more", [card(UTIL, 50), card(UTIL, 50, 1)]),
        *Node("n2", gpus=1).series(TIMES, cluster="more"),
    ]


def hour_of(client, case):
    if "NaN" in case and not client.samples(
        f'{UTIL}{{cluster="{CLUSTERS[case]}",pod="b-0"}}', START, START + HOUR
    ):
        pytest.skip("this server does not store a reading of NaN")
    return one_day(client, START, seconds=HOUR, source=CASES[case][0], selector=f"cluster={CLUSTERS[case]}")


@pytest.mark.parametrize("case", CASES)
def test_the_report_has_the_right_value(client, case):
    _, _, expected, owners = CASES[case]

    usage = hour_of(client, case)

    assert hours(usage) == pytest.approx(expected, abs=1e-6)
    assert by_owner(usage) == pytest.approx(owners, abs=1e-6)
    assert [said for said in usage.warnings if "stand as they were read" in said] == []


@pytest.mark.parametrize("case", MERGED)
def test_several_exporters_give_each_gpu_once_and_no_warning(client, case):
    _, expected, owners = MERGED[case]

    usage = one_day(client, START, seconds=HOUR, selector=f"cluster={CLUSTERS[case]}")

    assert hours(usage) == pytest.approx(expected, abs=1e-6)
    assert by_owner(usage) == pytest.approx(owners, abs=1e-6)
    assert usage.warnings == []


@pytest.mark.parametrize(
    ("case", "warning"),
    [
        (
            "requests do not outlive the capacity of their node",
            "pods requested 8.00 GPU-hours that their nodes",
        ),
        ("a fraction under HAMi is not a whole card", "count slots, not cards"),
        ("slots are not cards", "count slots, not cards"),
        ("slots under HAMi are left out when the cards are unknown", "count slots, not cards"),
    ],
)
def test_what_was_left_out_or_scaled_is_said(client, case, warning):
    (said,) = (said for said in hour_of(client, case).warnings if "kube_pod_status_phase" not in said)

    assert warning in said


def test_requests_with_no_phases_to_tell_finished_pods_by_are_warned_of(client):
    (said,) = hour_of(client, "an unscheduled pod holds nothing").warnings

    assert "finished pods count as holding their GPUs" in said
    assert hour_of(client, "a finished pod holds nothing").warnings == []


def test_an_exporter_of_any_name_is_not_billed_for_free_gpus(client):
    usage = one_day(client, START, seconds=HOUR, selector="cluster=renamed")

    assert hours(usage) == pytest.approx((2, 1, 0.5, 0))
    assert by_owner(usage) == pytest.approx({"a": 1})


def test_use_that_cannot_be_joined_to_owners_is_blank_for_them(client):
    assert by_owner(hour_of(client, "use that names no pod or node still counts"), "used_gpu_hours") == {
        "a": None
    }


def test_pods_with_readings_of_their_own_get_that_use(client):
    usage = hour_of(client, "a card's reading beside each pod's own counts once")

    assert by_owner(usage, "used_gpu_hours") == pytest.approx({"a": 0.6, "b": 0.2}, abs=1e-6)


def test_scrapes_two_minutes_apart_leave_no_holes(client):
    usage = one_day(client, START, seconds=6 * HOUR, step=60, source="dcgm", selector="cluster=slow")

    assert hours(usage) == pytest.approx((6, 6, 3, 0))
    assert {row_at(usage, piece.start) for piece in usage.timeline} == {(1, 1, 0.5)}


def test_scrapes_five_minutes_apart_fill_a_short_period(client):
    usage = one_day(client, START, seconds=HOUR, source="dcgm", selector="cluster=rare")

    assert hours(usage) == pytest.approx((1, 1, 0.5, 0))


def test_a_cluster_with_rare_scrapes_counts_in_full_beside_one_with_frequent_ones(client):
    usage = one_day(client, START, seconds=HOUR, selector='cluster=~"mixed."')

    assert hours(usage) == pytest.approx((2, 2, 1, 0))


@pytest.mark.parametrize(("source", "gpus"), [("gputally", 2), ("dcgm", 1)])
def test_scrapes_five_minutes_apart_give_each_point_of_a_snapshot(client, source, gpus):
    usage = one_day(client, START, seconds=HOUR + 1, source=source, selector='cluster="rare"', records=True)

    (found,) = (record for record in usage.records if record.name == "cluster:gputally_gpus_observed:sum")

    assert found.values == pytest.approx([gpus] * 5)
    assert (found.labels["source"], found.labels["cluster"]) == (source, "rare")


@pytest.mark.parametrize("cluster", ["rare", "rarer"])
def test_auto_counts_our_own_gpus_between_rare_scrapes(client, cluster):
    usage = one_day(client, START, seconds=6 * HOUR, selector=f"cluster={cluster}")

    assert usage.source == "gputally"
    assert usage.sources == pytest.approx({"gputally": 12, "dcgm": 6})


@pytest.mark.parametrize(
    ("cluster", "source", "sources"),
    [
        ("tie", "gputally", {"gputally": 1, "dcgm": 1, "kubernetes": 0}),
        ("more", "dcgm", {"gputally": 1, "dcgm": 2}),
        (CLUSTERS["slots are not cards"], "dcgm", {"dcgm": 1, "kubernetes": 0}),
    ],
)
def test_auto_names_the_source_that_gave_the_most_hours(client, cluster, source, sources):
    usage = one_day(client, START, seconds=HOUR, selector=f"cluster={cluster}")

    assert (usage.source, usage.sources) == (source, pytest.approx(sources))


def test_with_no_source_the_error_is_one_short_sentence(client):
    with pytest.raises(NoData) as caught:
        list(measure(client, Period(START, START + HOUR), step=900, selector='cluster="}\\"none"'))

    assert "has no GPU data" in str(caught.value)
    assert "gputally check prometheus" in str(caught.value)
    assert len(str(caught.value)) < 200


def test_each_generation_of_dcgm_exporter_gives_its_energy(client):
    for case, kwh in (
        ("dcgm-exporter 4.9 has new names and units", 0.33),
        ("dcgm-exporter's 1.x names are read", 0.06),
    ):
        assert summed(hour_of(client, case).totals, "energy_kwh") == pytest.approx(kwh)


@pytest.mark.parametrize(
    ("case", "used"),
    [
        ("a pod's reading counts once however many slots it has", {"light": 0.2, "heavy": 0.6}),
        ("a pod whose own reading is NaN still holds the card", {"a": 0.2, "b": 0.4}),
    ],
)
def test_pods_on_a_time_sliced_card_get_their_own_use(client, case, used):
    assert by_owner(hour_of(client, case), "used_gpu_hours") == pytest.approx(used)
