"""What other exporters would store for a `Node` of known truth, when scraped at given times."""

from dataclasses import dataclass, field

import numpy as np

from tests.rigs.history import Node, stored

GARBAGE = 218322032
# Each method of `Scraped` that gives an exporter's series, and the source that reads them.
SOURCES = {
    "dcgm": "dcgm",
    "kubernetes": "kubernetes",
    "runai_first": "runai",
    "runai_second": "runai",
    "runai_third": "runai",
    "nvidia_smi": "nvidia-smi",
    "amd": "amd",
}


@dataclass
class Scraped:
    """One copy of a node's targets. A job whose use is None reads as garbage."""

    node: Node
    times: np.ndarray
    target: dict = field(default_factory=dict)
    markers: bool = False
    renamed: bool = False  # whether it has the later names of labels

    def gauge(self, name, labels, values, present=None):
        return stored(name, self.target | labels, self.times, values, present=present, markers=self.markers)

    def jobs(self, gpu=None):
        """Each job's name, itself, and the scrapes in which it ran."""
        for number, job in enumerate(self.node.jobs):
            running = (self.times >= job.start) & (self.times < job.end)
            if gpu in (None, job.gpu) and running.any():
                yield f"{self.node.name}-{number}", job, running

    def holders(self, gpu):
        """As `jobs`, with each one's percentage, and last the GPU's free time."""
        free = np.ones(len(self.times), bool)
        for name, job, running in self.jobs(gpu):
            free &= ~running
            yield name, job, running, GARBAGE if job.use is None else 100 * job.use
        yield "", None, free, 0

    def percent(self, gpu):
        return sum(running * percent for _, _, running, percent in self.holders(gpu))

    def dcgm(self):
        node = self.node
        for gpu in range(node.gpus):
            card = {
                "gpu": gpu,
                "UUID": node.uuid(gpu),
                "modelName": node.gpu_model,
                "instance": f"{node.name}:9400",
            }
            card["hostname" if self.renamed else "Hostname"] = node.name
            card |= {"namespace": "gpu-operator", "pod": "nvidia-dcgm-exporter-x7k2p"}
            for name, job, running, percent in self.holders(gpu):
                labels = card | ({"exported_namespace": job.owner, "exported_pod": name} if job else {})
                yield self.gauge("DCGM_FI_DEV_GPU_UTIL", labels, percent, running)
                yield self.gauge("DCGM_FI_DEV_FB_USED", labels, 20000 if job else 0, running)
                millijoules = (self.times - 1.7e9) * node.watts * 1000
                yield self.gauge("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", labels, millijoules, running)

    def kubernetes(self):
        """A finished pod stays for ten minutes, with its requests."""
        place = {"node": self.node.name, "resource": "nvidia_com_gpu"}
        ksm = {"instance": "ksm-2:8080" if self.renamed else "ksm:8080"}
        yield self.gauge("kube_node_status_allocatable", ksm | place, self.node.gpus)
        for name, job, running in self.jobs():
            pod = ksm | {"namespace": job.owner, "pod": name}
            kept = (self.times >= job.start) & (self.times < job.end + 600)
            yield self.gauge(
                "kube_pod_container_resource_requests", pod | place | {"container": "main"}, 1, kept
            )
            yield self.gauge("kube_pod_status_phase", pod | {"phase": "Running"}, running, kept)
            yield self.gauge("kube_pod_status_phase", pod | {"phase": "Succeeded"}, ~running, kept)
        yield from self.dcgm()

    def runai_first(self):
        yield from self._runai_gpus("runai_node_gpu_utilization", "runai_node_gpu_last_not_idle_time")
        for name, job, running in self.jobs():
            group = {"pod_group_uuid": name, **self._runai}
            kept = (self.times >= job.start - 120) & (self.times < job.end + 120)
            yield self.gauge("runai_allocated_gpus", group | {"project": job.owner}, 1, kept)
            yield self.gauge("runai_pod_group_phase_with_info", group | {"phase": "Running"}, running, kept)

    def runai_second(self):
        yield from self._runai_gpus("runai_gpu_utilization_with_pod_info", "runai_gpu_last_active_time")
        for name, job, running in self.jobs():
            yield self.gauge(
                "runai_job_allocated_gpus",
                {"job_uuid": name, "project": job.owner, **self._runai},
                1,
                running,
            )

    def runai_third(self):
        node = {"node": self.node.name, **self._runai}
        yield self.gauge(
            "runai_gpu_count_per_node", node | {"modelName": self.node.gpu_model}, self.node.gpus
        )
        for gpu in range(self.node.gpus):
            yield self.gauge("runai_gpu_utilization_per_gpu", node | {"gpu": gpu}, self.percent(gpu))
        for name, job, running in self.jobs():
            pod = node | {"pod_uuid": name, "pod_name": name, "pod_namespace": f"runai-{job.owner}"}
            yield self.gauge("runai_allocated_gpu_count_per_pod", pod, 1, running)
            yield self.gauge(
                "runai_gpu_utilization_per_pod_per_gpu",
                pod | {"gpu": job.gpu},
                self.percent(job.gpu),
                running,
            )

    @property
    def _runai(self):
        return {"service": "runai-new" if self.renamed else "runai"}

    def _runai_gpus(self, utilization, last_active):
        for gpu in range(self.node.gpus):
            card = {"node": self.node.name, "gpu": gpu, **self._runai}
            yield self.gauge(last_active, card, 1.7e9)
            for name, job, running, percent in self.holders(gpu):
                pod = {"pod_name": name, "pod_namespace": f"runai-{job.owner}"} if job else {}
                yield self.gauge(utilization, card | pod, percent, running)

    def nvidia_smi(self):
        for gpu in range(self.node.gpus):
            card = {
                "uuid": self.node.uuid(gpu),
                "instance": f"{self.node.name}:{9836 if self.renamed else 9835}",
            }
            yield self.gauge("nvidia_smi_gpu_info", card | {"index": gpu, "name": self.node.gpu_model}, 1)
            yield self.gauge("nvidia_smi_utilization_gpu_ratio", card, self.percent(gpu) / 100)
            yield self.gauge("nvidia_smi_power_draw_watts", card, self.node.watts)
            for name, job, running in self.jobs(gpu):
                process = {"pid": name, "process_name": "python", "systemd_unit": f"{job.owner}.service"}
                yield self.gauge("nvidia_smi_compute_app_info", card | process, 1, running)

    def amd(self):
        prefix = "amd_" if self.renamed else ""
        for gpu in range(self.node.gpus):
            card = {"gpu_id": gpu, "gpu_partition_id": 0, "serial_number": f"{self.node.name}-692{gpu}"}
            card |= {"hostname": self.node.name, "card_series": self.node.gpu_model}
            yield self.gauge(f"{prefix}gpu_package_power", card, self.node.watts)
            for name, job, running, percent in self.holders(gpu):
                labels = card | ({"job_id": name, "job_user": job.owner} if job else {})
                yield self.gauge(f"{prefix}gpu_gfx_activity", labels, percent, running)
