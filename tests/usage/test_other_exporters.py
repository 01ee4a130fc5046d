"""A hard day from each source of gauges, in both real servers."""

from collections import defaultdict

import numpy as np
import pytest

from tests.rigs.exporters import SOURCES, Scraped
from tests.rigs.history import DAY, HOUR, Job, Node, scrapes, utc
from tests.rigs.truths import assert_true, by_owner, hours, jobs_of_all_lengths, one_day, row_at, summed

START = utc("2025-03-04")
END = START + DAY
OUTAGE = (START + 5 * HOUR, START + 7 * HOUR)


def on_the_half_minute(job):
    """No sampler could tell where between two scrapes a short job ends."""
    return job._replace(start=job.start // 30 * 30, end=job.end // 30 * 30) if job.owner == "tests" else job


JOBS = [on_the_half_minute(job) for job in jobs_of_all_lengths(START - HOUR, END + HOUR, seed=3)]
NODE = Node(
    "gpu1",
    gpus=6,
    jobs=[
        *(job for job in JOBS if job.owner != "tests" or 10 * HOUR < job.start - START < 15 * HOUR),
        Job("broken", 4, START + 20 * HOUR, START + 22 * HOUR, use=None),
    ],
    down=[OUTAGE],
)
TRUTH = NODE.truth(START, END)


@pytest.fixture(scope="module")
def history():
    """Markers until midday, when labels change. Then 15 s scrapes for 30 s, and a second copy for a while."""
    noon = START + 12 * HOUR
    afternoon = np.append(scrapes(noon + 7, noon + HOUR, 30), scrapes(noon + HOUR + 7, END + 600, 15))
    return [
        series
        for kind in SOURCES
        for copy in (
            Scraped(NODE, scrapes(START - 593, noon, gaps=[OUTAGE]), {"cluster": kind}, markers=True),
            Scraped(NODE, afternoon, {"cluster": kind}, renamed=True),
            Scraped(
                NODE,
                scrapes(noon + 2 * HOUR + 19, noon + 6 * HOUR),
                {"cluster": kind, "replica": "b"},
                renamed=True,
            ),
        )
        for series in getattr(copy, kind)()
    ]


@pytest.fixture(scope="module", params=SOURCES)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def usage(client, kind):
    return one_day(client, START, source=SOURCES[kind], selector=f'cluster="{kind}"', records=True)


def test_totals_and_owners_are_within_half_a_percent_of_the_truth(usage):
    assert_true(usage, TRUTH, within=0.005)
    assert [row.gpus_seen for row in usage.totals] == [6]
    assert usage.warnings == []


def test_the_outage_is_blank(usage):
    blank = [piece.start for piece in usage.timeline if row_at(usage, piece.start) == (None, None, None)]

    assert blank == list(np.arange(*OUTAGE, 900))


def test_what_a_source_cannot_know_is_blank(usage, kind):
    has_cards = kind in ("dcgm", "nvidia_smi", "amd")

    assert usage.totals[0].gpu_model == ("" if kind in ("runai_first", "runai_second") else NODE.gpu_model)
    assert [(row.host, row.gpu) for row in usage.gpus] == [("gpu1", str(gpu)) for gpu in range(6 * has_cards)]
    assert summed(usage.totals, "energy_kwh") == (
        pytest.approx(TRUTH.energy, rel=0.005) if has_cards else None
    )
    if has_cards:
        assert summed(usage.gpus, "used_gpu_hours") == pytest.approx(hours(usage)[2])
        assert by_owner(usage, "energy_kwh")["batch"] == pytest.approx(
            TRUTH.owners["batch"].energy, rel=0.005
        )


def test_a_snapshot_has_the_seven_records_with_the_gpus_of_its_moments(usage, kind):
    moment = START + 21 * HOUR
    truth = NODE.truth(moment, moment + 60)
    values = defaultdict(dict)
    for name, labels, times, recorded in usage.records:
        assert (labels["source"], labels["cluster"]) == (SOURCES[kind], kind)
        assert not any(OUTAGE[0] <= time < OUTAGE[1] for time in times)
        if moment in times:
            values[name][labels.get("owner")] = recorded[times.index(moment)]

    assert len(values) == 7
    for part in ("observed", "allocated", "used", "unmeasured"):
        assert values[f"cluster:gputally_gpus_{part}:sum"] == pytest.approx({None: 60 * getattr(truth, part)})
    for part in ("allocated", "used", "unmeasured"):
        owners = {owner: 60 * getattr(own, part) for owner, own in truth.owners.items()}
        assert values[f"owner:gputally_gpus_{part}:sum"] == pytest.approx(owners)


@pytest.mark.parametrize("step", [60, 7 * HOUR])
def test_totals_do_not_depend_on_the_step(client, step):
    start, seconds = START + 10 * HOUR + 17, HOUR + 25
    usage, usual = (
        one_day(client, start, seconds=seconds, step=one, source="dcgm", selector='cluster="dcgm"')
        for one in (step, 900)
    )

    assert hours(usage) == hours(usual)
    assert hours(usage)[0] == pytest.approx(6 * seconds / HOUR)
    assert summed(usage.timeline, "used_gpu_seconds") / HOUR == pytest.approx(hours(usage)[2])
