"""A made-up company's week, from the real ledger's counters and from dcgm-exporter, live and archived."""

import datetime
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

from gputally.config import GpusConfig, ReportConfig
from gputally.query.period import Period
from gputally.reports.build import build_report
from gputally.reports.narrow import Scope
from gputally.series import DECLARED, gpus
from gputally.sources.gpu.readings import GpuInstance, GpuProcess, GpuReading
from gputally.sources.owners.model import Reservation
from gputally.usage.measure import measure
from tests.archive.sites import Site
from tests.rigs.cases import request as pod_request
from tests.rigs.cases import unfinished
from tests.rigs.gpu_ledger import EPOCH, GIB, Tally, card, pod
from tests.rigs.history import DAY, HOUR, HeadOnlyPrometheus, client_of, scrapes, stored, utc, write

MONDAY, SUNDAY = datetime.date(2025, 3, 3), datetime.date(2025, 3, 9)
START = utc("2025-03-03")
WEEK = Period(START, START + 7 * DAY)
TIMES = scrapes(START, WEEK.end + 900, 60)
H100, A100, L4 = ("NVIDIA H100 80GB HBM3", 80), ("NVIDIA A100-SXM4-40GB", 40), ("NVIDIA L4", 24)
SETTINGS = {"prices": {"H100": 4.0, "A100": 2.0, "L4": 0.5}, "teams": {"research": ("notebooks", "ml")}}
CONFIG = ReportConfig(**SETTINGS)
GAUGES = (gpus.HOLDER_LAST_ACTIVE, gpus.HOLDER_MEMORY, gpus.GPU_MEMORY_CAPACITY)  # those that reports read


class Gpu(NamedTuple):
    """Each is held all week."""

    model: tuple
    namespace: str = ""
    pod: str = ""
    gib: int = 0
    use: object = lambda at: 0 * at  # None for a MIG instance of 3/7 with no reading


GPUS = (
    Gpu(A100, "notebooks", "jupyter-alice", 30, lambda at: 0.5 * (at < START + 12 * HOUR)),
    Gpu(H100, "ml", "two-cards", 60, lambda at: 0.8 + 0 * at),
    Gpu(H100, "ml", "two-cards", 1),
    Gpu(H100, "web", "small-model", 6, lambda at: 0.1 + 0 * at),
    Gpu(H100, "ml", "busy-job", 10, lambda at: 0.9 + 0 * at),
    Gpu(L4, "web", "quiet-server", 4, lambda at: 0.05 * (at % 300 < 60)),
    Gpu(A100, "web", "on-a-slice", 2, None),
    Gpu(L4),
)
# The notebook stops after 12 hours and is dormant half an hour later, like the second card from the start.
SAVINGS = [
    ("unused_gpus", "ml", "two-cards", 167.5, 167.5 * 4),
    ("oversized", "web", "small-model", 168, 168 * (4 - 0.5)),
    ("dormant", "notebooks", "jupyter-alice", 155.5, 155.5 * 2),
]
ADVICE = [
    "two-cards held 2 H100 80GB HBM3 GPUs and worked on 1: ask for 1.",
    (
        "small-model used 10% of an H100 80GB HBM3 and at most 6 GiB of its memory: it may fit an L4, which "
        "has 24 GiB and costs less."
    ),
    "jupyter-alice has held an A100-SXM4-40GB and done nothing since 3 March: stop it.",
]


def from_dcgm():
    for index, gpu in enumerate(GPUS):
        (model, size), name = gpu.model, {"namespace": gpu.namespace, "pod": gpu.pod} if gpu.pod else {}
        labels = {
            "cluster": "dcgm",
            "Hostname": "n1",
            "gpu": index,
            "UUID": f"GPU-{index}",
            "modelName": model,
        }
        labels |= name
        if gpu.use:
            yield stored("DCGM_FI_DEV_GPU_UTIL", labels, TIMES, np.round(100 * gpu.use(TIMES)))
        else:
            labels, size = labels | {"GPU_I_PROFILE": "3g.20gb", "GPU_I_ID": 1}, 20
        yield stored("DCGM_FI_DEV_FB_USED", labels, TIMES, 1024 * gpu.gib)
        yield stored("DCGM_FI_DEV_FB_FREE", labels, TIMES, 1024 * (size - gpu.gib))


@cache
def reading(index, use):
    gpu, sliced = GPUS[index], "MIG-1" if use is None else None
    process = GpuProcess(pid=index, memory_bytes=gpu.gib * GIB, utilization=use, instance=sliced)
    return GpuReading(
        utilization=use,
        memory_capacity_bytes=gpu.model[1] * GIB,
        processes=(process,) if gpu.pod else (),
        instances=(GpuInstance(uuid=sliced, instance_id=1, profile="3g.20gb", weight=3 / 7),)
        if sliced
        else (),
    )


def from_our_exporter():
    tally, found = Tally(gpus=GpusConfig(interval=60)), defaultdict(list)
    cards = [card(index, gpu.model[0]) for index, gpu in enumerate(GPUS)]
    tally.now = START - 60 - EPOCH
    tally.holders = {index: pod(gpu.namespace, gpu.pod) for index, gpu in enumerate(GPUS) if gpu.pod}
    tally.reservations = [
        Reservation(holder, cards[index].uuid, None if GPUS[index].use else "MIG-1")
        for index, holder in tally.holders.items()
    ]
    # A reading is of the minute before it.
    uses = [gpu.use(TIMES - 30).tolist() if gpu.use else [None] * len(TIMES) for gpu in GPUS]
    for minute in zip(*uses, strict=True):
        tally.record({cards[index]: reading(index, use) for index, use in enumerate(minute)}, after=60)
        for name, cells in tally.store.saved_state().counters.items():
            for cell in cells:
                found[DECLARED[name], cell.labels].append(cell.value)
        for metric, values in tally.store.gauges().items():
            for labels, value in values.items() if metric in GAUGES else ():
                found[metric, labels].append(value)
    target = {"cluster": "gputally", "job": "gputally", "instance": "n1:10476"}
    for (metric, labels), values in found.items():
        yield stored(metric.name, dict(zip(metric.labels, labels, strict=True)) | target, TIMES, values)


def queue(cluster):
    """A pod waits six hours for two H100s."""
    selector = {
        "namespace": "a",
        "pod": "a-0",
        "nodeselector_nvidia_com_gpu_product": "NVIDIA-H100-80GB-HBM3",
    }
    waiting = (TIMES >= START + DAY) & (TIMES < START + DAY + 6 * HOUR)
    for name, labels, value in (
        unfinished("a"),
        pod_request("a", 2, node=""),
        ("kube_pod_nodeselectors", selector, 1),
    ):
        yield stored(name, labels | {"cluster": cluster}, TIMES, value, present=waiting)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with HeadOnlyPrometheus(tmp_path_factory.mktemp("server")) as started:
        write(started, [*from_dcgm(), *from_our_exporter(), *queue("dcgm"), *queue("gputally")])
        yield started


@pytest.fixture(scope="module", params=["gputally", "dcgm"])
def selector(request):
    return f'cluster="{request.param}"'


def live(server, selector, period=WEEK, scope=None):
    with client_of(server) as client:
        days = measure(client, period, step=900, selector=selector, follow=scope and scope.picker(CONFIG))
        return build_report(days, period, 900, CONFIG, scope=scope or Scope())


@pytest.fixture(scope="module")
def week(server, selector):
    return live(server, selector)


def near(expected):
    """Within two minutes of one GPU at the highest price."""
    return pytest.approx(expected, abs=0.14)


def test_three_workloads_get_their_findings_and_the_rest_none(week):
    keys = ("kind", "owner", "workload", "gpu_hours", "saving")

    assert [tuple(row[key] for key in keys) for row in week.rows["savings"]] == [near(row) for row in SAVINGS]
    assert [row["advice"] for row in week.rows["savings"]] == ADVICE
    assert week.small_savings["findings"] == 0
    assert (week.totals["dormant_gpu_hours"], week.totals["dormant_cost"]) == near((323, 670 + 311))
    assert sum(bar["dormant"] for bar in week.timeline.bars(168)) == near(323)
    assert week.warnings == []


def test_each_workload_has_its_row(week):
    rows = {row["workload"]: row for row in week.rows["workloads"]}

    assert {
        name: (row["gpus"], row["allocated_gpu_hours"], row["dormant_gpu_hours"])
        for name, row in rows.items()
    } == {
        "two-cards": near((2, 336, 167.5)),
        "jupyter-alice": near((1, 168, 155.5)),
        "on-a-slice": (pytest.approx(3 / 7, abs=0.001), near(72), None),
        **dict.fromkeys(("small-model", "busy-job", "quiet-server"), near((1, 168, 0))),
    }
    notebook = rows["jupyter-alice"]
    times = [notebook[key].timestamp() for key in ("first_seen", "last_active", "last_seen")]
    assert times == pytest.approx([START, START + 12 * HOUR, WEEK.end], abs=300)
    assert (notebook["team"], notebook["peak_memory_bytes"]) == ("research", 30 * GIB)


def test_the_h100s_were_all_taken_and_a_pod_waited_for_them(week):
    rows = {row["gpu_model"]: row for row in week.rows["gpu_models"]}
    keys = ("peak_allocated_gpus", "full_hours", "queued_gpu_hours")

    assert [rows[H100[0]][key] for key in keys] == near([4, 168, 12])
    assert [rows[L4[0]][key] for key in keys] == near([1, 0, 0])
    assert week.heat_map.weekdays["Thu"] == pytest.approx([6 + 3 / 7] * 24)


def test_the_archive_gives_the_same(week, server, selector, tmp_path):
    site = Site(tmp_path, server.url, WEEK.end + HOUR, selector=selector, formats=())
    site.set_report(**SETTINGS)
    site.export()

    archived = site.report(MONDAY, SUNDAY)

    assert archived.rows == week.rows
    assert (archived.totals, archived.warnings) == (week.totals, [])


def test_a_day_asked_alone_equals_that_day_in_the_week(week, server, selector):
    day = live(server, selector, Period(START + 3 * DAY, START + 4 * DAY))

    assert day.rows["days"] == week.rows["days"][3:4]
    assert [(row["workload"], row["saving"]) for row in day.rows["savings"]] == [
        near(("two-cards", 96)),
        near(("small-model", 84)),
        near(("jupyter-alice", 48)),
    ]
    assert day.rows["savings"][2]["advice"] == ADVICE[2]


def test_a_teams_live_timeline_is_its_own_at_every_step(server, selector):
    report = live(server, selector, Period(START, START + DAY), Scope(team="research"))

    rows = [(row["allocated_gpus"], row["used_gpus"], row["gpu_count"]) for row in report.timeline]
    assert rows == [pytest.approx((4, used, None)) for used in [2.2] * 48 + [1.7] * 48]
    assert [row["workload"] for row in report.rows["savings"]] == ["two-cards", "jupyter-alice"]
