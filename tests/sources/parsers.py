"""The parsers of vendors' output and of /proc, each with a valid input. MAY_REFUSE ones raise ValueError."""

import json

from gputally.sources.gpu import amd_tools, intel_tools, model_names
from gputally.sources.gpu import nvidia_smi_output as nvidia
from gputally.sources.gpu.fdinfo import busiest_engine, busy_shares, parse_fdinfo
from gputally.sources.owners.assignments import reserve
from gputally.sources.owners.cgroups import parse_cgroups
from gputally.sources.owners.names import parse_passwd
from gputally.sources.owners.pod_resources import parse_pod_resources
from gputally.sources.owners.processes import parse_status
from gputally.sources.owners.slurm_files import parse_prolog_file
from gputally.sources.owners.slurm_jobs import assigned_devices, parse_environment
from tests.rigs import kubelet
from tests.rigs.machine import fdinfo
from tests.sources.gpu import outputs
from tests.sources.owners.cards import PLAIN, A

ADDRESS = "0000:03:00.0"
FDINFO = fdinfo("xe", ADDRESS, 1, cycles_rcs=5, total_cycles_rcs=90, engine_gfx="7 ns", engine_capacity_gfx=2)


def shares_stay_within_one(text):
    share = busiest_engine([busy_shares(parse_fdinfo(FDINFO), parse_fdinfo(text), 1.0)])
    assert share is None or 0 <= share <= 1


MAY_REFUSE = {
    "nvidia csv": (nvidia.parse_gpus, outputs.NVIDIA_HEADER + outputs.NVIDIA_ROW),
    "nvidia apps": (nvidia.parse_processes, outputs.NVIDIA_APPS),
    "nvidia xml": (lambda text: nvidia.parse_report(text, {}), outputs.nvidia_report()),
    "amd-smi": (lambda text: amd_tools.parse_amd_smi(text, text), outputs.amd_metric({})),
    "rocm-smi": (amd_tools.parse_rocm_smi, outputs.rocm(ADDRESS)),
    "xpu discovery": (intel_tools.parse_xpu_discovery, outputs.xpu_discovery(ADDRESS)),
    "xpu dump": (intel_tools.parse_xpu_dump, outputs.XPU_DUMP),
    "intel_gpu_top": (intel_tools.parse_gpu_top, outputs.gpu_top_sample(1000, 5)),
    "kubelet": (
        lambda text: reserve(parse_pod_resources(text.encode("latin-1", "replace")), PLAIN, by_minor=False),
        kubelet.pod("ml", "p", kubelet.container(A), kubelet.claim("gpu.nvidia.com", "gpu-0")).decode(
            "latin-1"
        ),
    ),
}


NEVER_REFUSE = {
    "nvidia list": (nvidia.parse_listing, outputs.NVIDIA_LISTING),
    "fdinfo": (shares_stay_within_one, FDINFO),
    "pci.ids": (
        lambda text: model_names.name_in_pci_ids(text.splitlines(), "8086:56a0"),
        "8086  I\n\t56a0  Arc",
    ),
    "amdgpu.ids": (
        lambda text: model_names.name_in_amdgpu_ids(text.splitlines(), "1002:744c", "c8"),
        "744C, C8, R",
    ),
    "cgroups": (parse_cgroups, "0::/user-1.slice/a.service\n7:freezer:/slurm/uid_1001/job_42/step_0"),
    "status": (parse_status, "Name:\tpython\nState:\tS\nUid:\t1001\t1001"),
    "passwd": (lambda text: parse_passwd(text, 1), "ada:x:1:1::/home/ada:/bin/sh"),
    "prolog lines": (parse_prolog_file, "42 1001\n43"),
    "prolog json": (parse_prolog_file, json.dumps({"SLURM_JOB_ID": "42", "SLURM_JOB_UID": 1001})),
    "environment": (
        lambda text: assigned_devices(parse_environment(text.encode()), "step_0"),
        "SLURM_JOB_GPUS=0,1\0",
    ),
}
