from pathlib import Path
from typing import Annotated, Literal

from gputally.common.values import parse_integer
from gputally.config.schema import Count, section, setting


def _parse_limit(text: str) -> int:
    limit = parse_integer(text)
    if limit < 0:
        raise ValueError(f"{limit} is too small, so give 0 or more")
    return limit


@section
class OwnersConfig:
    limit: Count = setting("Owners past this many are folded into one.", default=1000)
    workload_limit: Annotated[int, _parse_limit] = setting(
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
    pod_logs: Path = setting(
        "The kubelet's log folder. Its subfolders' names give each pod's namespace; no log is read.",
        default=Path("/var/log/pods"),
    )
    cgroup_root: Path | None = setting(
        "Where the host's cgroups are mounted, to find Slurm's jobs. By default `fs/cgroup` in `host.sysfs`.",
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
