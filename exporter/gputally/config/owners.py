import re
from pathlib import Path
from typing import Annotated, Literal

from gputally.common.values import quoted
from gputally.config.schema import Count, at_least, section, setting

_RANGE = r"[0-9]{1,3}(?:-[0-9]{1,3})?"
_DEVICE_FILES = re.compile(rf"/dev/nvidia(?:([0-9]{{1,3}})|\[({_RANGE}(?:,{_RANGE})*)\])")


def device_minors(files: str) -> list[int]:
    """The numbers in `/dev/nvidia3` or `/dev/nvidia[0-1,4]`, as gres.conf writes them. Raises ValueError."""
    if not (found := _DEVICE_FILES.fullmatch(files)):
        raise ValueError(f"{quoted(files)} is not a device file, so write /dev/nvidia1 or /dev/nvidia[1-2]")
    ranges = (each.split("-") for each in (found[1] or found[2]).split(","))
    return [minor for ends in ranges for minor in range(int(ends[0]), int(ends[-1]) + 1)]


def _parse_device_files(text: str) -> str:
    if not device_minors(text):
        raise ValueError(f"{quoted(text)} names no device, so put the lower number first")
    return text


@section
class OwnersConfig:
    limit: Count = setting("Owners past this many are folded into one.", default=1000)
    workload_limit: Annotated[int, at_least(0)] = setting(
        "How many workloads have counters of their own, each counted once for each GPU. 0 turns them off.",
        default=1000,
    )
    passwd_file: Path | None = setting(
        "The host's `/etc/passwd`, to name its users from inside a container. "
        "Without it, names come from this system's name service.",
        default=None,
    )
    docker_data: Path = setting(
        "Docker's data root, which has its containers' names.", default=Path("/var/lib/docker")
    )
    podman_data: Path = setting(
        "Podman's storage root, which has its containers' names.", default=Path("/var/lib/containers/storage")
    )
    nerdctl_data: Path = setting(
        "nerdctl's data root, which has the names of containerd's containers.",
        default=Path("/var/lib/nerdctl"),
    )
    kubelet_socket: Path = setting(
        "The kubelet's pod-resources socket, which says which pod has reserved which GPU.",
        default=Path("/var/lib/kubelet/pod-resources/kubelet.sock"),
    )
    monitoring_pods: tuple[str, ...] = setting(
        "Pods whose claims reserve nothing, as `NAMESPACE/POD` with `*` as a wildcard. The GPU Operator's "
        "own claim every GPU with `adminAccess`, which the kubelet's reply does not mark.",
        default=("*gpu-operator/nvidia-dcgm-*", "*gpu-operator/nvidia-dra-validator-*"),
    )
    pod_logs: Path = setting(
        "The kubelet's log folder. Its subfolders' names give each pod's namespace; no log is read.",
        default=Path("/var/log/pods"),
    )
    cgroup_root: Path | None = setting(
        "Where the host's cgroups are, to find jobs and units. By default `fs/cgroup` in `host.sysfs`.",
        default=None,
    )
    slurm_prolog_dirs: tuple[Path, ...] = setting(
        "Folders in which a Slurm prolog writes a file for each reserved GPU, "
        "as for Jobstats, dcgm-exporter or AMD's exporter.",
        default=(Path("/run/gpustat"), Path("/run/exporter")),
    )
    slurm_gpu_order: Literal["index", "minor"] | None = setting(
        "What Slurm's GPU numbers mean: `index` (nvidia-smi's order, under `AutoDetect=nvml`) or `minor` "
        "(the N of `/dev/nvidiaN`, under a `File=` list). "
        "Unset, it is `index`, with a warning where they differ.",
        default=None,
    )
    slurm_gpu_devices: tuple[Annotated[str, _parse_device_files], ...] = setting(
        "The `File=` entries of `gres.conf` in their order, such as `/dev/nvidia[1-2]`, where Slurm has only "
        "some of the cards. Its GPU 0 is the first of them. This overrides `slurm_gpu_order`.",
        default=(),
    )
