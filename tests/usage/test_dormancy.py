"""Dormant time and the other figures of workloads, the same from each exporter, on both real servers."""

import numpy as np
import pytest

from tests.rigs.cases import allocatable, request, unfinished
from tests.rigs.history import DAY, HOUR, Job, Node, scrapes, stored, utc
from tests.rigs.truths import one_day, summed

START = utc("2025-03-04")
END = START + DAY
BEGAN = START - 3 * DAY
TIMES = scrapes(BEGAN + 7, END + 900, 60)
GIB = 1 << 30
# Each workload's GPUs, when it held them, and when it worked on each.
WORKLOADS = {
    "forgotten": ((0,), (BEGAN, END + HOUR), {0: [(BEGAN, START - 2 * DAY)]}),
    "late": ((1,), (BEGAN, END + HOUR), {1: [(BEGAN, START - 600)]}),
    "half": ((2, 3), (START + HOUR, START + 11 * HOUR), {2: [(START + HOUR, START + 9 * HOUR)]}),
    "pausing": (
        (4,),
        (BEGAN, END + HOUR),
        {4: [(at, at + 300) for at in np.arange(START - HOUR, END, 1800)]},
    ),
}
# Dormant hours, those of them in which it worked on another GPU, and when it last worked.
TRUTH = {
    "forgotten": (24, 0, START - 2 * DAY),
    "late": (24 - 1 / 3, 0, START - 600),
    "half": (9.5 + 1.5, 8, START + 9 * HOUR),
    "pausing": (0, 0, END - 1500),
}


def during(*spans):
    return np.any([(start <= TIMES) & (end > TIMES) for start, end in spans] or [TIMES < 0], axis=0)


def holdings():
    for name, (gpus, held, work) in WORKLOADS.items():
        yield from ((name, gpu, held, work.get(gpu, [])) for gpu in gpus)


def dcgm():
    for name, gpu, held, work in holdings():
        card = {
            "cluster": "dcgm",
            "UUID": f"GPU-{gpu}",
            "gpu": gpu,
            "modelName": "NVIDIA L4",
            "Hostname": "n1",
        }
        for labels, present in ({"namespace": "lab", "pod": name}, during(held)), ({}, ~during(held)):
            used = 1024 * (gpu + 1) * bool(labels)
            for field, value in {
                "GPU_UTIL": 80 * during(*work),
                "FB_USED": used,
                "FB_FREE": 24576 - used,
            }.items():
                yield stored(f"DCGM_FI_DEV_{field}", card | labels, TIMES, value, present=present)


def amd():
    for name, gpu, held, work in holdings():
        card = {
            "cluster": "amd",
            "serial_number": 70 + gpu,
            "gpu_id": gpu,
            "card_series": "MI210",
            "hostname": "n1",
        }
        yield stored("gpu_total_vram", card, TIMES, 24576)
        for labels, present in ({"namespace": "lab", "pod": name}, during(held)), ({}, ~during(held)):
            yield stored("gpu_gfx_activity", card | labels, TIMES, 80 * during(*work), present=present)
            yield stored(
                "gpu_used_vram", card | labels, TIMES, 1024 * (gpu + 1) * bool(labels), present=present
            )


def gputally():
    target = {"cluster": "gputally", "job": "gputally", "instance": "n1:10476"}
    jobs = []
    for name, gpu, held, work in holdings():
        edges = [held[0], *(at for span in work for at in span), held[1]]
        jobs += [
            Job("lab", gpu, *edges[n : n + 2], use=0.8 * (n % 2), kind="kubernetes")
            for n in range(len(edges) - 1)
        ]
        card = target | {"gpu": gpu, "uuid": f"GPU-n1-{gpu}", "gpu_model": "NVIDIA L4"}
        holder = card | {"owner_kind": "kubernetes", "owner": "lab", "workload": name}
        worked = sum((np.clip(TIMES - start, 0, end - start) for start, end in work), 0 * TIMES)
        seconds = {
            "allocated": np.clip(TIMES - held[0], 0, held[1] - held[0]),
            "used": 0.8 * worked,
            "unmeasured": 0,
        }
        for part, values in seconds.items():
            lingering = during((held[0] - 60, held[1] + 600))
            yield stored(f"gputally_workload_{part}_seconds_total", holder, TIMES, values, present=lingering)
        last = np.max(
            [np.where(start <= TIMES, np.minimum(TIMES, end), 0) for start, end in [(held[0],) * 2, *work]],
            axis=0,
        )
        yield stored(
            "gputally_gpu_holder_last_active_timestamp_seconds", holder, TIMES, last, present=during(held)
        )
        yield stored("gputally_gpu_holder_memory_bytes", holder, TIMES, GIB * (gpu + 1), present=during(held))
        yield stored("gputally_gpu_memory_capacity_bytes", card, TIMES, 24 * GIB)
    yield from Node("n1", gpus=5, jobs=jobs, gpu_model="NVIDIA L4").series(TIMES, began=BEGAN, **target)


def queue():
    selector = {"namespace": "b", "pod": "b-0", "nodeselector_nvidia_com_gpu_product": "NVIDIA-L4"}
    for (name, labels, value), span in (
        (allocatable(5), (START, END)),
        (unfinished("a"), (START, END)),
        (request("a", 2, node=""), (START, START + 3 * HOUR)),
        (request("b", 1, node=""), (START, START + HOUR)),
        (("kube_pod_nodeselectors", selector, 1), (START, START + HOUR)),
    ):
        yield stored(name, labels | {"cluster": "dcgm"}, TIMES, value, present=during(span))


@pytest.fixture(scope="module")
def history():
    return [*dcgm(), *amd(), *gputally(), *queue()]


@pytest.fixture(scope="module", params=["gputally", "dcgm", "amd"])
def usage(request, client):
    return one_day(client, START, selector=f"cluster={request.param}")


def test_each_workload_has_its_dormant_hours_and_its_last_work(usage):
    rows = {row.workload: row for row in usage.workloads}

    assert rows.keys() == TRUTH.keys()
    for name, (dormant, unused, last_active) in TRUTH.items():
        assert (rows[name].dormant_gpu_hours, rows[name].unused_gpu_hours) == pytest.approx(
            (dormant, unused), abs=0.04
        ), name
        assert rows[name].last_active == pytest.approx(last_active, abs=300), name
    for table in (usage.totals, usage.owners):
        assert summed(table, "dormant_gpu_hours") == pytest.approx(
            summed(usage.workloads, "dormant_gpu_hours")
        )
    assert usage.warnings == []


def test_a_workload_has_its_gpus_life_and_memory(usage):
    (row,) = (row for row in usage.workloads if row.workload == "half")

    assert (row.gpus, row.peak_memory_bytes, row.host) == (2, 4 * GIB, "n1")
    assert (row.first_seen, row.last_seen) == pytest.approx(WORKLOADS["half"][1], abs=60)


def test_a_gpu_model_has_its_memory_its_peak_and_its_hours_with_none_free(usage):
    (row,) = (row for row in usage.totals if row.gpu_model)

    assert (row.memory_bytes, row.peak_allocated_gpus) == (24 * GIB, 5)
    assert row.full_hours == pytest.approx(10, abs=0.1)


def test_pods_with_no_node_queue_for_the_model_that_they_name(client):
    usage = one_day(client, START, selector="cluster=dcgm")

    assert {row.gpu_model: row.queued_gpu_hours for row in usage.totals} == pytest.approx(
        {"": 6, "NVIDIA L4": 1}
    )


@pytest.mark.parametrize("cluster", ["gputally", "dcgm"])
def test_a_longer_wait_reaches_further_back(client, cluster):
    usage = one_day(client, START, selector=f"cluster={cluster}", dormant_after=60 * HOUR)

    dormant = {row.workload: row.dormant_gpu_hours for row in usage.workloads if row.dormant_gpu_hours}
    assert dormant == pytest.approx({"forgotten": 12}, abs=0.04)
