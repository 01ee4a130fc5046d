"""`report`, `export` and `snapshot` through stand-ins for managed services and a strict proxy."""

import json

import pytest

from tests.rigs.gateways import Gateway, azure, get_only, google
from tests.rigs.history import HOUR, HeadOnlyPrometheus, Job, Node, scrapes, stored, utc, write

DATE = "2025-03-04"
START = utc(DATE)
# Allocated and used GPU-hours.
OWNERS = {"alice": (4, 2), "train": (4, 3), "bob": (4, 1), "small": (2, 1)}


def fleet():
    """GPUs on three exporters from 02:00 to 06:00, well before the day's last 12 hours."""
    times = scrapes(START + 2 * HOUR, START + 6 * HOUR + 1, 60)
    yield from Node("box", gpus=1, jobs=[Job("alice", 0, 0, 4e9, use=0.5)]).series(times)
    times, pod = times[:-1], {"namespace": "train", "pod": "job-0"}
    card = {
        "UUID": "GPU-k8s-0",
        "gpu": 0,
        "modelName": "NVIDIA L4",
        "Hostname": "k8s",
        "instance": "k8s:9400",
    }
    yield stored("DCGM_FI_DEV_GPU_UTIL", card | pod, times, 75)
    card |= {"UUID": "GPU-mig-0", "modelName": "NVIDIA A30", "Hostname": "mig", "instance": "mig:9400"}
    mig = {"GPU_I_ID": 3, "GPU_I_PROFILE": "2g.12gb", "namespace": "small", "pod": "job-1"}
    yield stored("DCGM_FI_PROF_GR_ENGINE_ACTIVE", card | mig, times, 0.5)
    place = {"node": "k8s", "resource": "nvidia_com_gpu"}
    yield stored("kube_node_status_allocatable", place, times, 1)
    yield stored("kube_pod_container_resource_requests", place | pod | {"container": "main"}, times, 1)
    yield stored("kube_pod_status_phase", pod | {"phase": "Running"}, times, 1)
    card = {
        "gpu_id": 0,
        "serial_number": "6920",
        "hostname": "mi",
        "card_series": "MI300X",
        "instance": "mi:5000",
    }
    yield stored("amd_gpu_gfx_activity", card | {"job_id": 7, "job_user": "bob"}, times, 25)


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with HeadOnlyPrometheus(tmp_path_factory.mktemp("prometheus")) as server:
        write(server, fleet())
        yield server


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def hours_of(owners):
    return {
        row["owner"]: pytest.approx((row["allocated_gpu_hours"], row["used_gpu_hours"]), rel=0.01)
        for row in owners
    }


@pytest.mark.parametrize("manner", [google, azure, get_only])
def test_every_command_gets_the_whole_day_with_nothing_set(user, prometheus, manner):
    with Gateway(prometheus.url, manner) as gateway:
        user.configure(prometheus={"url": gateway.url})

        user.succeeds("report", "--date", DATE, "-o", "r.json")
        user.succeeds("export", "--date", DATE)
        user.succeeds("snapshot", "--date", DATE, "-o", "s.jsonl")

    report = json.loads((user.home / "r.json").read_text())
    assert hours_of(report["owners"]) == OWNERS
    models = {row["gpu_model"].upper() for row in report["gpu_models"]}
    assert models == {"NVIDIA H100 80GB HBM3", "NVIDIA L4", "NVIDIA A30", "MI300X"}
    archived = rows_of(user.archive / f"usage/2025/{DATE}.jsonl")
    assert hours_of(row for row in archived if row["table"] == "owners") == OWNERS
    for path in (user.home / "s.jsonl", user.archive / f"snapshots/2025/{DATE}.jsonl"):
        used = [
            row["value"]
            for row in rows_of(path)
            if (row["query"], row["ts"]) == ("cluster:gputally_gpus_used:sum", f"{DATE}T04:00:00Z")
        ]
        assert sum(used) == pytest.approx(1.75)
