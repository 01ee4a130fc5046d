"""Series that have led other tools to wrong numbers, each for an hour, in both real servers.

Over one hour, GPU-hours are GPUs. Each case has a cluster of its own.
"""

import pytest

from gputally.query import bundle
from gputally.query.period import Period
from gputally.usage.measure import NoData, measure
from tests.query.truths import by_owner, hours, one_day, row_at
from tests.rigs.history import HOUR, Node, scrapes, stored, utc

START = utc("2025-03-04")
TIMES = scrapes(START - 593, START + HOUR + 600)
UTIL, ACTIVE, MEMORY = "DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_PROF_GR_ENGINE_ACTIVE", "DCGM_FI_DEV_FB_USED"
EXPORTER = {"namespace": "gpu-operator", "pod": "nvidia-dcgm-exporter-x7k2p"}


def card(name, value, number=0, **labels):
    return (
        name,
        {"UUID": f"GPU-{number}", "gpu": number, "modelName": "NVIDIA A100", "Hostname": "n1"} | labels,
        value,
    )


def pod(name):
    return {"namespace": name, "pod": f"{name}-0"}


def request(name, count, node="n1", resource="nvidia_com_gpu", kind="container", **labels):
    labels = pod(name) | {"container": "main", "node": node, "resource": resource} | labels
    return f"kube_pod_{kind}_resource_requests", labels, count


def phase(name, which):
    return "kube_pod_status_phase", pod(name) | {"phase": which}, 1


def allocatable(count, node="n1", resource="nvidia_com_gpu", **labels):
    return "kube_node_status_allocatable", {"node": node, "resource": resource} | labels, count


def mig(name, value, profile, **labels):
    return card(name, value, GPU_I_PROFILE=profile, GPU_I_ID=profile[0], **labels)


def amd(name, value, partition, **labels):
    card = {"hostname": "n1", "serial_number": "6924", "gpu_id": partition, "gpu_partition_id": partition}
    return f"amd_gpu_{name}", card | {"gpu_uuid": f"uuid-{partition}"} | labels, value


def smi(name, value, **labels):
    return f"nvidia_smi_{name}", {"uuid": "0"} | labels, value


# The source and its series. Then observed, allocated, used and unmeasured GPUs, and each owner's allocation.
CASES = {
    "an unscheduled pod holds nothing": (
        "kubernetes",
        [request("a", 2), request("b", 64, node="")],
        (None, 2, None, 2),
        {"a": 2},
    ),
    "a finished pod holds nothing": (
        "kubernetes",
        [allocatable(8), request("a", 1), phase("a", "Running"), request("b", 4), phase("b", "Succeeded")],
        (8, 1, None, 1),
        {"a": 1},
    ),
    "two replicas of kube-state-metrics count once": (
        "kubernetes",
        [
            allocatable(8, instance="x"),
            allocatable(8, instance="y"),
            request("a", 2, instance="x"),
            request("a", 2, instance="y"),
            request("b", 1, instance="x"),
        ],
        (8, 3, None, 3),
        {"a": 2, "b": 1},
    ),
    "a pod holds its containers together or its largest init container": (
        "kubernetes",
        [
            allocatable(8),
            request("a", 1),
            request("a", 1, container="second"),
            request("a", 1, kind="init_container", container="init"),
            request("b", 1),
            request("b", 3, kind="init_container", container="init"),
            phase("b", "Pending"),
        ],
        (8, 5, None, 5),
        {"a": 2, "b": 3},
    ),
    "requests do not outlive the capacity of their node": (
        "kubernetes",
        [allocatable(8), request("a", 8), request("b", 8, node="n2")],
        (8, 8, None, 8),
        {"a": 8},
    ),
    "a fraction under HAMi is not a whole card": (
        "kubernetes",
        [
            allocatable(10),
            request("a", 1),
            ("hami_vgpu_core_allocated_ratio", pod("a"), 25),
            ("hami_gpu_core_limit_ratio", {"node": "n1", "device_uuid": "GPU-0"}, 100),
        ],
        (1, 0.25, None, 0.25),
        {"a": 0.25},
    ),
    "slots are not cards": (
        "kubernetes",
        [allocatable(10), request("a", 5), card(UTIL, 20, **pod("a"))],
        (1, 0.5, 0.2, 0),
        {"a": 0.5},
    ),
    "slots under HAMi are left out when the cards are unknown": (
        "kubernetes",
        [allocatable(10), request("a", 1), request("a", 3000, resource="nvidia_com_gpumem")],
        (None, None, None, None),
        {},
    ),
    "use is not the request": (
        "kubernetes",
        [allocatable(1), request("a", 1), card(ACTIVE, 0.1, **pod("a"))],
        (1, 1, 0.1, 0),
        {"a": 1},
    ),
    "a requested MIG instance weighs its slices": (
        "kubernetes",
        [
            allocatable(2, resource="nvidia_com_mig_3g_40gb"),
            allocatable(1, resource="nvidia_com_mig_1g_10gb"),
            request("a", 1, resource="nvidia_com_mig_3g_40gb"),
        ],
        (1, 3 / 7, None, 3 / 7),
        {"a": 3 / 7},
    ),
    "a node that dcgm-exporter does not show is unmeasured": (
        "kubernetes",
        [
            allocatable(1),
            allocatable(1, "n2"),
            request("a", 1),
            request("b", 1, "n2"),
            card(UTIL, 50, **pod("a")),
        ],
        (2, 2, 0.5, 1),
        {"a": 1, "b": 1},
    ),
    "use that names no pod or node still counts": (
        "kubernetes",
        [allocatable(1), request("a", 1), card(UTIL, 50, Hostname="dcgm-x")],
        (1, 1, 0.5, 0),
        {"a": 1},
    ),
    "use beyond the whole allocation goes to unknown": (
        "kubernetes",
        [allocatable(3), request("a", 1), *(card(UTIL, 100, number) for number in range(3))],
        (3, 3, 3, 0),
        {"a": 1, "unknown": 2},
    ),
    "garbage from an idle card is no use": (
        "dcgm",
        [card(UTIL, 218322032, **pod("a")), card(UTIL, 50, 1, **pod("b")), card(UTIL, 218322032, 2)],
        (3, 2, 0.5, 1),
        {"a": 1, "b": 1},
    ),
    "a reading copied to each pod counts once": (
        "dcgm",
        [card(ACTIVE, 0.75, vgpu=name, **pod(name)) for name in "abc"],
        (1, 1, 0.75, 0),
        dict.fromkeys("abc", 1 / 3),
    ),
    "a card's reading beside each pod's own counts once": (
        "dcgm",
        [card(UTIL, 80), card(UTIL, 60, vgpu=0, **pod("a")), card(UTIL, 20, vgpu=1, **pod("b"))],
        (1, 1, 0.8, 0),
        {"a": 0.7, "b": 0.3},
    ),
    "two Slurm jobs on a card are one GPU": (
        "dcgm",
        [card(UTIL, 100, hpc_job=job) for job in (41, 42)],
        (1, 1, 1, 0),
        {"41": 0.5, "42": 0.5},
    ),
    "the exporter's own pod holds nothing": (
        "dcgm",
        [card(UTIL, 0, **EXPORTER), card(UTIL, 0, 1, exported_namespace="a", exported_pod="a-0", **EXPORTER)],
        (2, 1, 0, 0),
        {"a": 1},
    ),
    "an old card with no profiling field has its use": (
        "dcgm",
        [card(UTIL, 50)],
        (1, 1, 0.5, 0),
        {"unknown": 1},
    ),
    "memory with no owner is held and a desktop is not": (
        "dcgm",
        [card(UTIL, 0), card(MEMORY, 30000), card(UTIL, 0, 1), card(MEMORY, 400, 1)],
        (2, 1, 0, 0),
        {"unknown": 1},
    ),
    "a MIG instance weighs its slices": (
        "dcgm",
        [card(UTIL, 0), mig(ACTIVE, 1, "3g.40gb", **pod("a")), mig(ACTIVE, 0, "4g.40gb")],
        (1, 3 / 7, 3 / 7, 0),
        {"a": 3 / 7},
    ),
    "an A30 has four slices": (
        "dcgm",
        [mig(ACTIVE, 0.5, "2g.12gb", modelName="NVIDIA A30", **pod("a"))],
        (1, 0.5, 0.25, 0),
        {"a": 0.5},
    ),
    "MIG with no profiling field is unmeasured": (
        "dcgm",
        [
            mig(UTIL, 0, "3g.40gb", **pod("a")),
            mig(MEMORY, 9000, "3g.40gb", **pod("a")),
            mig(MEMORY, 8543, "1g.10gb", jobid=7, userid=1234),
        ],
        (1, 4 / 7, None, 4 / 7),
        {"a": 3 / 7, "1234": 1 / 7},
    ),
    "the old names and labels are read": (
        "dcgm",
        [
            (ACTIVE.lower(), {"uuid": "GPU-0", "gpu": 0, "pod_name": "a-0", "pod_namespace": "a"}, 0.5),
            (ACTIVE.lower(), {"uuid": "GPU-1", "gpu": 1}, 0),
        ],
        (2, 1, 0.5, 0),
        {"a": 1},
    ),
    "a partitioned AMD card is one GPU": (
        "amd",
        [
            amd("gfx_activity", 45, 0, **pod("a")),
            amd("gfx_busy_instantaneous", 90, 0, **pod("a")),
            amd("gfx_busy_instantaneous", 0, 1),
            amd("used_vram", 9000, 0, **pod("a")),
            amd("used_vram", 10, 1),
        ],
        (1, 0.5, 0.45, 0),
        {"a": 0.5},
    ),
    "an AMD partition with no reading of its own is unmeasured": (
        "amd",
        [amd("gfx_activity", 45, 0), amd("gfx_activity", 0, 1, **pod("a"))],
        (1, 0.5, None, 0.5),
        {"a": 0.5},
    ),
    "a card in MIG mode under nvidia-smi is unmeasured": (
        "nvidia-smi",
        [smi("gpu_info", 1), smi("compute_app_info", 1, pid=1)],
        (1, 1, None, 1),
        {"unknown": 1},
    ),
    "processes split a card by their memory": (
        "nvidia-smi",
        [
            smi("gpu_info", 1),
            smi("utilization_gpu_ratio", 0.5),
            *(
                smi(name, value, pid=pid, systemd_unit=f"{pid}.service")
                for pid, size in (("a", 3e9), ("b", 1e9))
                for name, value in (("compute_app_info", 1), ("compute_app_used_memory_bytes", size))
            ),
        ],
        (1, 1, 0.5, 0),
        {"a": 0.75, "b": 0.25},
    ),
    "Run:ai's GPUs in MIG mode are counted and are not idle": (
        "runai",
        [
            ("runai_mig_mode_gpu_count", {"node": "n2"}, 2),
            ("runai_gpu_utilization_per_gpu", {"node": "n1", "gpu": 0}, 0),
            ("runai_allocated_gpu_count_per_pod", {"node": "n2", "pod_uuid": "1", "project": "a"}, 0.5),
        ],
        (3, 0.5, 0, 0.5),
        {"a": 0.5},
    ),
    "two generations of Run:ai's names count once": (
        "runai",
        [
            ("runai_gpu_utilization_per_gpu", {"node": "n1", "gpu": 0}, 40),
            ("runai_gpu_utilization_with_pod_info", {"node": "n1", "gpu": 0}, 40),
            ("runai_allocated_gpu_count_per_project", {"project": "a"}, 1),
            ("runai_job_allocated_gpus", {"job_uuid": "1", "project": "a"}, 1),
        ],
        (1, 1, 0.4, 0),
        {"a": 1},
    ),
}
CLUSTERS = {case: f"c{number}" for number, case in enumerate(CASES)}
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
    return one_day(client, START, seconds=HOUR, source=CASES[case][0], selector=f"cluster={CLUSTERS[case]}")


@pytest.mark.parametrize("case", CASES)
def test_the_report_and_the_rules_have_the_right_value(client, case):
    source, _, expected, owners = CASES[case]

    usage = hour_of(client, case)

    assert hours(usage) == pytest.approx(expected, abs=1e-6)
    assert by_owner(usage) == pytest.approx(owners, abs=1e-6)
    if "beyond the whole allocation" not in case:  # only the report compares the two
        rules = bundle.queries(source, f'cluster="{CLUSTERS[case]}"')
        names = (
            f"cluster:gputally_gpus_{name}:sum" for name in ("observed", "allocated", "used", "unmeasured")
        )
        found = [client.instant(rules[name], START + 1800) for name in names]
        recorded = [sum(series.values[0] for series in some) if some else None for some in found]
        assert recorded == pytest.approx(expected, abs=1e-6)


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
    queries = bundle.snapshot_queries(client, Period(START, START + HOUR), source, 'cluster="rare"')

    (found,) = client.range(queries["cluster:gputally_gpus_observed:sum"], START, START + HOUR, 900)

    assert list(found.values) == pytest.approx([gpus] * 5)


@pytest.mark.parametrize("cluster", ["rare", "rarer"])
def test_auto_counts_our_own_gpus_between_rare_scrapes(client, cluster):
    measured = measure(client, Period(START, START + 6 * HOUR), step=900, selector=f"cluster={cluster}")

    assert (measured.source, measured.others) == ("gputally", ("dcgm",))


@pytest.mark.parametrize(
    ("cluster", "source", "others"),
    [
        ("tie", "gputally", ("dcgm", "kubernetes")),
        ("more", "dcgm", ("gputally",)),
        (CLUSTERS["slots are not cards"], "dcgm", ("kubernetes",)),
    ],
)
def test_auto_takes_the_source_that_observed_the_most_gpus(client, cluster, source, others):
    measured = measure(client, Period(START, START + HOUR), step=900, selector=f"cluster={cluster}")

    assert (measured.source, measured.others) == (source, others)
    assert [usage.source for usage in measured] == [source]


def test_with_no_source_the_error_lists_the_series_of_each(client):
    with pytest.raises(NoData) as caught:
        measure(client, Period(START, START + HOUR), step=900, selector='cluster="}\\"none"')

    for name in (
        "gputally_gpu_observed",
        UTIL,
        "runai_allocated_gpus",
        "kube_node",
        "nvidia_smi_",
        "gpu_gfx_",
    ):
        assert name in str(caught.value)
