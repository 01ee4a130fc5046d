"""Single steps of the accounting, with no server."""

import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputally.query.replies import Series
from gputally.query.selectors import among
from gputally.usage.checks import check
from gputally.usage.grid import Grid
from gputally.usage.model import UNKNOWN, Fleet, Holding, Machine, Place
from gputally.usage.tables import DayUsage, GpuRow, OwnerRow, TotalRow
from gputally.usage.tracks import MEAN, WEIGHT, tracks_of
from tests.rigs.cases import CASES, MERGED, UTIL, card, pod
from tests.rigs.feed import usage_of
from tests.rigs.history import HOUR, scrapes, stored
from tests.rigs.truths import hours

GRID = Grid(0, HOUR)


def minutes_with_a_sample(times, values=1.0):
    series = Series({}, np.array(times, float), np.broadcast_to(values, len(times)))
    (track,) = tracks_of([series], GRID, range(60))
    return (track.first + np.flatnonzero(track.cells[WEIGHT])).tolist()


def test_a_sample_holds_until_the_next_for_one_and_a_half_intervals():
    assert minutes_with_a_sample([10, 310, 610, 1010, 1310]) == list(range(26))
    assert minutes_with_a_sample([10, 310, 610, 1210, 1510]) == [*range(15), *range(20, 30)]


def test_scrapes_that_fall_on_either_side_of_a_minute_leave_no_hole():
    assert minutes_with_a_sample([59.99, 120.01, 179.99, 240.01]) == [0, 1, 2, 3, 4]


def test_a_series_that_comes_and_goes_between_frequent_scrapes_is_not_held():
    free = Series({"pod": ""}, np.array([0.0, 300, 600]), np.zeros(3))
    held = Series({"pod": "a"}, np.setdiff1d(np.arange(0.0, 630, 30), free.times), np.ones(18))

    track, _ = tracks_of([free, held], GRID, range(60))

    assert np.flatnonzero(track.cells[WEIGHT]).tolist() == [0, 5, 10]


def test_a_lone_nan_is_a_staleness_marker_and_several_are_readings():
    assert minutes_with_a_sample([0, 30, 60], [1, 1, np.nan]) == [0]
    (track,) = tracks_of(
        [Series({}, np.array([0.0, 30, 60, 90]), np.array([1, 1, np.nan, np.nan]))], GRID, range(60)
    )
    assert np.isnan(track.cells[MEAN]).tolist() == [False, True]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(
    st.sampled_from([*(case[1] for case in CASES.values()), *(case[0] for case in MERGED.values())]),
    st.data(),
)
def test_no_readings_give_negative_or_endless_hours(case, data):
    times = scrapes(-60, 360, 60)
    odd = st.sampled_from([np.nan, np.inf, -np.inf, -1, 0, 1e300, 0.5, 7])
    series = [
        stored(
            name,
            labels,
            times,
            [
                value if kept is None else kept
                for kept in data.draw(st.lists(st.none() | odd, min_size=7, max_size=7))
            ],
        )
        for name, labels, value in case
    ]

    usage = usage_of(series, 0, 300)

    assert all(0 <= amount < 100 for amount in hours(usage) if amount is not None)
    assert all(0 < row.allocated_gpu_hours < 100 for row in usage.owners)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("impossible", [np.inf, 1e300])
def test_a_pod_with_an_impossible_reading_did_what_its_neighbour_does_not_account_for(impossible):
    shared = [card(UTIL, 80), card(UTIL, 20, vgpu=0, **pod("a")), card(UTIL, impossible, vgpu=1, **pod("b"))]
    times = scrapes(-60, 3660, 60)

    usage = usage_of([stored(name, labels, times, value) for name, labels, value in shared], 0, 3600)

    assert {row.owner: row.used_gpu_hours for row in usage.owners} == pytest.approx({"a": 0.2, "b": 0.6})


def test_a_long_list_of_values_is_asked_for_in_short_parts_or_not_narrowed_at_all():
    names = [f"node-{number:04}.example.com:9400" for number in range(1000)]

    assert [part.count("node-") for part in among("instance", names[:100])] == [55, 45]
    assert among("instance", names) == [""]


def breaches(*, held=1.0, **tables):
    times = {"allocated_gpu_hours": 1.0, "used_gpu_hours": 0.5, "unmeasured_gpu_hours": 0.0}
    rows = {
        "totals": [TotalRow(**{"observed_gpu_hours": 1.0} | times | tables.get("total", {}))],
        "owners": [OwnerRow(owner_kind="user", owner="a", **times | tables.get("owner", {}))],
        "gpus": [
            GpuRow(host=host, gpu="0", uuid="GPU-1", observed_gpu_hours=1.0)
            for host in tables.get("hosts", "a")
        ],
    }
    usage = DayUsage(day=datetime.date(1970, 1, 1), timezone="UTC", start=0, end=HOUR, source="dcgm", **rows)
    holding = Holding(UNKNOWN, Place("", "", ""), 0, np.full((3, 60), held))
    return list(check(Fleet(GRID, [Machine(members=[], cluster="", name="", holdings=[holding])]), usage))


@pytest.mark.parametrize(
    ("fault", "warning"),
    [
        ({"total": {"observed_gpu_hours": 0.75}}, "allocated time passes observed time by 0.25"),
        (
            {"owner": {"unmeasured_gpu_hours": 0.75}},
            "used and unmeasured time of a pass allocated time by 0.25",
        ),
        ({"owner": {"used_gpu_hours": 0.25}}, "the owners' used time misses the total by 0.25"),
        ({"held": 1.25}, "the workloads' allocated time misses the owners' by 0.25"),
        ({"hosts": "ab"}, "the observed time of GPU-1 passes the length of the day by 1.00"),
    ],
)
def test_each_breach_of_an_invariant_is_one_warning_with_its_size(fault, warning):
    (said,) = breaches(**fault)

    assert warning in said


def test_rounding_is_no_breach():
    assert breaches(total={"observed_gpu_hours": 0.99}) == []
