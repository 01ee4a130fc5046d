"""Steady series that have led other tools, or this one, to wrong numbers, with their right values."""

from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

UTIL, ACTIVE, MEMORY = "DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_PROF_GR_ENGINE_ACTIVE", "DCGM_FI_DEV_FB_USED"
EXPORTER = {"namespace": "gpu-operator", "pod": "nvidia-dcgm-exporter-x7k2p"}
EXPORTED = {"exported_namespace": "a", "exported_pod": "a-0"}


def card(name, value, number=0, **labels):
    return (
        name,
        {"UUID": f"GPU-{number}", "gpu": number, "modelName": "NVIDIA A100", "Hostname": "n1"} | labels,
        value,
    )


def pod(name):
    return {"namespace": name, "pod": f"{name}-0"}


def renamed(suffix):
    """A pod of an exporter's DaemonSet whose name does not give it away."""
    return {"namespace": "monitoring", "pod": f"gpu-stats-{suffix}"}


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


def prom(name):
    """The series of a file in prom/, whose first lines say what is right."""
    text = (Path(__file__).parent / "prom" / f"{name}.prom").read_text()
    return [one[:3] for family in text_string_to_metric_families(text) for one in family.samples]


def unfinished(name):
    return "kube_pod_status_phase", pod(name) | {"phase": "Failed"}, 0


def hami(name, value, **labels):
    return f"hami_{name}", {"node": "n1", "device_uuid": "GPU-0"} | labels, value


def runai(name, value, **labels):
    return f"runai_{name}", labels, value


RATIO = "DCGM_FI_DEV_GPU_UTIL_RATIO"
IN_MEMORY = 2 * 5000 / 11264
CPX = {"gpu_compute_partition_type": "cpx", "card_series": "AMD Instinct MI300X"}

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
    "dcgm-exporter's pod under another name holds nothing": (
        "dcgm",
        [card(UTIL, 0, **renamed("x7k2p")), card(UTIL, 0, 1, **renamed("q4m8z"), **EXPORTED)],
        (2, 1, 0, 0),
        {"a": 1},
    ),
    "AMD's exporter's pod under another name holds nothing": (
        "amd",
        [
            amd("gfx_activity", 0, 0, **renamed("x7k2p")),
            amd(
                "gfx_activity",
                0,
                0,
                hostname="n2",
                serial_number="7135",
                gpu_uuid="uuid-7",
                **renamed("q4m8z"),
                **EXPORTED,
            ),
        ],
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
    "dcgm-exporter 4.9 has new names and units": (
        "dcgm",
        prom("dcgm_49"),
        (2, 2, 0.9, 0),
        {"train": 1, "notebooks": 1},
    ),
    "dcgm-exporter's 1.x names are read": ("dcgm", prom("dcgm_1x_names"), (1, 1, 0.4, 0), {"train": 1}),
    "three generations of dcgm-exporter add up in one fleet": (
        "dcgm",
        [
            card(UTIL, 50, **pod("a")),
            card(RATIO, 0.25, 1, **pod("b")),
            card("dcgm_gpu_utilization", 10, 2, **pod("c")),
        ],
        (3, 3, 0.85, 0),
        dict.fromkeys("abc", 1),
    ),
    "a card under two generations' names counts once": (
        "dcgm",
        [card(UTIL, 50, **pod("a")), card(RATIO, 0.5, **pod("a"))],
        (1, 1, 0.5, 0),
        {"a": 1},
    ),
    "memory in bytes with no owner is held and a desktop is not": (
        "dcgm",
        [card(RATIO, 0), card(f"{MEMORY}_BYTES", 3e10), card(RATIO, 0, 1), card(f"{MEMORY}_BYTES", 4e8, 1)],
        (2, 1, 0, 0),
        {"unknown": 1},
    ),
    "a MIG instance weighs its slices under 4.9's names": (
        "dcgm",
        [mig("DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO", 0.5, "3g.40gb", **pod("a"))],
        (1, 3 / 7, 1.5 / 7, 0),
        {"a": 3 / 7},
    ),
    "a percentage that a collector made a ratio is one": (
        "dcgm",
        prom("dcgm_openshift_ratio"),
        (1, 1, 0.9, 0),
        {"train": 1},
    ),
    "one percent of use is no ratio": (
        "dcgm",
        [card(UTIL, 1, **pod("a")), card(ACTIVE, 0.01, **pod("a"))],
        (1, 1, 0.01, 0),
        {"a": 1},
    ),
    "a pod's reading counts once however many slots it has": (
        "dcgm",
        prom("dcgm_per_pod_slots"),
        (1, 1, 0.8, 0),
        {"light": 0.2 + 0.2 * 6 / 7, "heavy": 0.6 + 0.2 / 7},
    ),
    "a card's own series beside its only pod's is all the pod's": (
        "dcgm",
        [card(UTIL, 40), card(UTIL, 40, **pod("a")), card(UTIL, 0, 1), card(UTIL, 0, 1, **pod("b"))],
        (2, 2, 0.4, 0),
        {"a": 1, "b": 1},
    ),
    "a pod whose own reading is NaN still holds the card": (
        "dcgm",
        [card(UTIL, 60), card(UTIL, 20, vgpu=0, **pod("a")), card(UTIL, float("nan"), vgpu=1, **pod("b"))],
        (1, 1, 0.6, 0),
        {"a": 0.4, "b": 0.6},
    ),
    "a pod's own ratio may pass one": (
        "dcgm",
        [card(RATIO, 1), card(RATIO, 1.5, vgpu=0, **pod("a")), card(RATIO, 0.5, vgpu=1, **pod("b"))],
        (1, 1, 1, 0),
        {"a": 0.75, "b": 0.25},
    ),
    "kube-state-metrics may be scraped without honouring its labels": (
        "kubernetes",
        prom("ksm_exported_labels"),
        (4, 3, None, 3),
        {"train": 2, "chat": 1},
    ),
    "MIG instances offered as GPUs are not cards": (
        "kubernetes",
        prom("mig_single_pod_hostname"),
        (2, 1 / 7, 0.1, 0),
        {"train": 1 / 7},
    ),
    "the label node beats a Hostname that is the exporter's pod": (
        "kubernetes",
        [allocatable(10), request("a", 5), card(UTIL, 20, node="n1", Hostname="dcgm-x")],
        (1, 0.5, 0.2, 0),
        {"a": 0.5},
    ),
    "AMD's mixed strategy names its partitions": (
        "kubernetes",
        [allocatable(16, resource="amd_com_cpx_nps4"), request("a", 2, resource="amd_com_cpx_nps4")],
        (2, 0.25, None, 0.25),
        {"a": 0.25},
    ),
    "HAMi's booking of memory alone is its share of the card": (
        "kubernetes",
        prom("hami_memory_only"),
        (2, IN_MEMORY, None, IN_MEMORY),
        {"chat": IN_MEMORY},
    ),
    "HAMi's booking is the larger of its shares of cores and memory": (
        "kubernetes",
        [
            allocatable(10),
            request("a", 1),
            request("b", 1),
            hami("gpu_core_limit_ratio", 100),
            hami("gpu_memory_limit_bytes", 8e10),
            hami("vgpu_core_allocated_ratio", 10, **pod("a")),
            hami("vgpu_memory_allocated_bytes", 4e10, **pod("a")),
            hami("vgpu_core_allocated_ratio", 30, **pod("b")),
            hami("vgpu_memory_allocated_bytes", 8e9, **pod("b")),
        ],
        (1, 0.8, None, 0.8),
        {"a": 0.5, "b": 0.3},
    ),
    "an AMD card's mode says how many parts it has": (
        "amd",
        prom("amd_dpx"),
        (2, 0.5, None, 0.5),
        {"train": 0.5},
    ),
    "a virtual AMD card has no partition and no uuid": (
        "amd",
        prom("amd_vm_no_partition"),
        (2, 1, 0.6, 0),
        {"train": 1},
    ),
    "an idle Windows desktop is free": ("nvidia-smi", prom("smi_exporter_desktop"), (1, 0, 0, 0), {}),
    "a job on a Windows desktop holds the card": (
        "nvidia-smi",
        [
            smi("gpu_info", 1, driver_model_current="WDDM"),
            smi("utilization_gpu_ratio", 0.7),
            smi("compute_app_info", 1, pid=1),
        ],
        (1, 1, 0.7, 0),
        {"unknown": 1},
    ),
    "an idle Linux desktop is free": (
        "nvidia-smi",
        [
            smi("gpu_info", 1),
            smi("utilization_gpu_ratio", 0),
            smi("compute_app_info", 1, pid=1, process_name="/usr/libexec/gnome-remote-desktop-daemon"),
        ],
        (1, 0, 0, 0),
        {},
    ),
    "Run:ai's projects hold what they booked": (
        "runai",
        prom("runai_beside_dcgm"),
        (2, 1.75, 1.1, 0),
        {"vision": 1, "nlp": 0.5, "speech": 0.25},
    ),
}

# Several exporters at once, read with `auto`: the series, and the same values as above.
MERGED = {
    "Run:ai's bookings replace its reservation pod": (
        prom("runai_beside_dcgm"),
        (2, 1.75, 1.1, 0),
        {"vision": 1, "nlp": 0.5, "speech": 0.25},
    ),
    "Run:ai's bookings leave other namespaces alone": (
        [
            card(UTIL, 50, namespace="runai-a", pod="a-0"),
            card(UTIL, 20, 1, **pod("b")),
            allocatable(2),
            request("runai-a", 1, pod="a-0"),
            request("b", 1),
            unfinished("b"),
            runai("gpu_count_per_node", 2, node="n1"),
            runai(
                "allocated_gpu_count_per_pod",
                0.5,
                node="n1",
                pod_name="a-0",
                pod_namespace="runai-a",
                project="a",
            ),
        ],
        (2, 1.5, 0.7, 0),
        {"a": 0.5, "b": 1},
    ),
    "a pod ties dcgm-exporter's MIG cards to their node": (
        prom("mig_single_pod_hostname"),
        (2, 1 / 7, 0.1, 0),
        {"train": 1 / 7},
    ),
    "AMD's partitions offered as GPUs are not cards": (prom("amd_dpx"), (2, 0.5, None, 0.5), {"train": 0.5}),
    "an MI300X in CPX is one card": (
        [
            allocatable(8, resource="amd_com_gpu"),
            request("a", 1, resource="amd_com_gpu"),
            request("b", 3, resource="amd_com_gpu"),
            unfinished("b"),
            amd("gfx_activity", 30, 0, **CPX, **pod("a")),
        ],
        (1, 0.5, None, 0.5),
        {"a": 1 / 8, "b": 3 / 8},
    ),
    "pods that a time-sliced card hides share it by slots": (
        [allocatable(10), request("a", 1), request("b", 3), unfinished("b"), card(UTIL, 80, **pod("a"))],
        (1, 1, 0.8, 0),
        {"a": 0.25, "b": 0.75},
    ),
    "HAMi's bookings replace a card that looks held by nobody": (
        [
            allocatable(10),
            request("a", 1),
            unfinished("a"),
            card(UTIL, 20),
            hami("gpu_core_limit_ratio", 100),
            hami("vgpu_core_allocated_ratio", 25, **pod("a")),
        ],
        (1, 0.25, 0.2, 0),
        {"a": 0.25},
    ),
    "requests name the pods that dcgm-exporter does not": (
        [
            allocatable(3),
            request("a", 2),
            unfinished("a"),
            card(UTIL, 50),
            card(UTIL, 0, 1),
            card(UTIL, 0, 2),
        ],
        (3, 2, 0.5, 0),
        {"a": 2},
    ),
    "a node with no exporter adds to those that match by name": (
        [
            allocatable(1),
            allocatable(4, "n2"),
            request("b", 3, "n2"),
            unfinished("b"),
            card(UTIL, 50, **pod("a")),
        ],
        (5, 4, 0.5, 3),
        {"a": 1, "b": 3},
    ),
    "a Slurm node is not one of Kubernetes'": (
        [allocatable(4, "n2"), card(UTIL, 50, hpc_job=41)],
        (5, 1, 0.5, 0),
        {"41": 1},
    ),
    "an AMD node is not one that offers NVIDIA's cards": (
        [allocatable(4, "n2"), amd("gfx_activity", 50, 0, **pod("a"))],
        (5, 1, 0.5, 0),
        {"a": 1},
    ),
    "a uuid is the same in any case and with any prefix": (
        [
            card(UTIL, 50, UUID="GPU-AB12", **pod("a")),
            smi("utilization_gpu_ratio", 0.9, uuid="ab12", instance="other:9835"),
        ],
        (1, 1, 0.5, 0),
        {"a": 1},
    ),
    "cards with different uuids add up": (
        [
            card(UTIL, 50, UUID="GPU-ab12", **pod("a")),
            smi("utilization_gpu_ratio", 0.9, uuid="cd34", instance="n1:9835"),
        ],
        (2, 2, 1.4, 0),
        {"a": 1, "unknown": 1},
    ),
}
