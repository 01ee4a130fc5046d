"""The files on hours of hard history whose truth is known, in both real servers."""

from collections import defaultdict

import numpy as np
import pytest

from gputally.rule_files import rule_files, serving_queries
from tests.rigs import exporters
from tests.rigs.exporters import Scraped
from tests.rigs.history import HOUR, HeadOnlyPrometheus, Job, Node, VictoriaMetrics, scrapes, utc, write
from tests.rigs.rules import STATES, over_range, replay
from tests.rigs.truths import jobs_of_all_lengths

START = utc("2025-03-04 13:00")
END = START + 3 * HOUR
STEP = 30
# A moment after the later copy's scrape, in each half minute.
TIMES = np.arange(START + 25, END, STEP)
SOURCES = exporters.SOURCES | {"own": "gputally"}
# No sampler could tell where between two scrapes a job ends.
JOBS = [
    job._replace(start=job.start // STEP * STEP, end=job.end // STEP * STEP)
    for job in jobs_of_all_lengths(START - HOUR, END + HOUR, seed=3)
]
NODE = Node(
    "gpu1", gpus=6, jobs=[*JOBS, Job("broken", 4, START + 1.25 * HOUR, START + 1.75 * HOUR, use=None)]
)
SERVING = [
    Node(name, gpus=1, gpu_model=model, watts=watts, jobs=[Job("llm", 0, 0, END, 0.5, "service", "qwen", 20)])
    for name, model, watts in (("big", "H100", 500), ("small", "L4", 70))
]


def history():
    """Scrapes go from 30 s with staleness markers to 15 s with none, and a second copy comes and goes."""
    change, began = START + HOUR / 2, START - HOUR
    first, later = scrapes(START - 593, change), scrapes(change + 7, END, 15)
    second = scrapes(START + HOUR + 19, START + 2 * HOUR)
    for kind in exporters.SOURCES:
        for copy in (
            Scraped(NODE, first, {"cluster": kind}, markers=True, renamed=True),
            Scraped(NODE, later, {"cluster": kind}, renamed=True),
            Scraped(NODE, second, {"cluster": kind, "replica": "b"}, renamed=True),
        ):
            yield from getattr(copy, kind)()
    yield from NODE.series(np.append(first, later), began=began, cluster="own")
    yield from NODE.series(second, began=began, cluster="own", job="other", instance="gpu1.example:10476")
    for node, target in ((SERVING[0], {}), (SERVING[0], {"replica": "b"}), (SERVING[1], {})):
        yield from node.series(scrapes(began, END), cluster="serving", **target)


@pytest.fixture(
    scope="module", params=[HeadOnlyPrometheus, VictoriaMetrics], ids=["prometheus", "victoria-metrics"]
)
def server(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("server")) as started:
        write(started, list(history()))
        replay(started, rule_files(None), TIMES)
        yield started


def hours(server, level, state, kind):
    """GPU-hours by owner, which is None for the cluster."""
    found = defaultdict(float)
    query = f'{level}:gputally_gpus_{state}:sum{{source="{SOURCES[kind]}", cluster="{kind}"}}'
    for labels, _, values in over_range(server, query, TIMES):
        found[labels.get("owner")] += values.sum() * STEP / HOUR
    return found


@pytest.mark.parametrize("kind", SOURCES)
def test_short_jobs_copies_and_impossible_readings_leave_the_hours_true(server, kind):
    truth, within = NODE.truth(START, END), 0.01 if kind == "own" else 0.005

    for state in STATES:
        assert hours(server, "cluster", state, kind)[None] == pytest.approx(
            getattr(truth, state), rel=within
        ), state
    # VictoriaMetrics gives a new counter its full rate at once, and the unmeasured owner's is new.
    for state in ("allocated", "used") if kind == "own" else STATES[1:]:
        owners = hours(server, "owner", state, kind)
        assert owners.keys() <= {*truth.owners, "unknown"}
        assert sum(owners.values()) == pytest.approx(getattr(truth, state), rel=within), state
        # A rate lags by a minute and a half, which shows in an owner whose jobs are cut by the edges.
        for owner in ("notebook", "training") if kind == "own" else truth.owners:
            assert owners[owner] == pytest.approx(
                getattr(truth.owners[owner], state), rel=within, abs=1e-6
            ), (owner, state)


@pytest.mark.parametrize("kind", exporters.SOURCES)
def test_each_source_names_the_idle_holder_and_no_other(server, kind):
    found = server.query(
        f'holder:gputally_gpus_idle:sum{{source="{SOURCES[kind]}", cluster="{kind}"}} > 0',
        time=START + 1.5 * HOUR,
    )

    assert [(labels["owner"], labels["host"], labels["gpu"], gpus) for labels, gpus in found] == [
        ("notebook", "gpu1", "1", pytest.approx(1))
    ]


def test_the_serving_rules_count_copies_once_also_as_a_snapshots_queries(server):
    queries = serving_queries('cluster="serving"')
    right = {
        "pool:gputally_generated_tokens:rate3m": 40,
        "model:gputally_joules_per_token:ratio_rate1h": 570 / 40,
    }

    for name, value in right.items():
        for query in (f'{name}{{cluster="serving"}}', queries[name]):
            assert [value for _, value in server.query(query, time=START + HOUR)] == pytest.approx([value])
