"""Tells from a process's cgroup which pod, job, container or service it runs in."""

import re
from pathlib import Path
from typing import NamedTuple

from gputally.config import Config

# Paths nest, and a cgroup namespace hides their start, so each pattern looks at one segment.
_POD = re.compile(
    r"(?:.*-)?pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|[0-9a-f]{32})(?:\.slice(?::.*)?)?"
)
_CONTAINER = re.compile(r"(?:.*[-:])?(?<!conmon-)([0-9a-f]{64})(?:\.scope)?")
_PODMAN_POD = re.compile(r"/libpod_parent/[0-9a-f]{64}/")  # removed, or it would match as a container
_LXC = re.compile(r"lxc\.payload\.(.+)")
_OLDER_LXC = re.compile(r"/lxc(?:\.payload)?/")  # before LXC 4 the name was the next segment
_USER = re.compile(r"user(?:-([0-9]{1,10})\.slice|@([0-9]{1,10})\.service)")
SLURM_ROOT = re.compile(r"slurm(?:_.+)?|(?:.+_)?slurmstepd\.scope")
SLURM_USER = re.compile(r"uid_([0-9]{1,10})")
SLURM_JOB = re.compile(r"job_([0-9]{1,10})|(s[0-9A-HJKMNP-TV-Z]{13})")
# These units run whatever people start, or get a new name each time, so the user is the better owner.
_NO_OWNER_UNIT = re.compile(
    r"(?:sshd?|dropbear|crond?|cronie|anacron|atd|(?:serial-|console-|container-)?getty"
    r"|tailscaled|pbs_jobs|pbspro|pbs)"
    r"(?:@.*)?\.service|run-(?:u[0-9]+|r[0-9a-f]{16,}|p[0-9]+-i.+)\.service"
)


class Placement(NamedTuple):
    """Where a process runs. A field that does not apply is empty."""

    pod_uid: str = ""  # without dashes
    slurm_job: str = ""  # its id, or since Slurm 26.05 its SLUID
    container_id: str = ""
    container_name: str = ""  # LXC puts the name in the path
    service: str = ""
    uid: int | None = None  # of a Slurm job under cgroup v1, or of a login or a rootless container

    def known_fields(self) -> list[str]:
        return [name for name, value in self._asdict().items() if value not in ("", None)]


def cgroup_root(config: Config) -> Path:
    return config.owners.cgroup_root or config.host.sysfs / "fs/cgroup"


def parse_cgroups(text: str) -> Placement:
    """Parse /proc/PID/cgroup. Under cgroup v1, each controller's path may give a different field."""
    paths = dict.fromkeys(line.split(":", 2)[-1].removesuffix(" (deleted)") for line in text.splitlines())
    found: dict[str, str] = {}
    for path in paths:
        found = _read_path(path) | found
    uid = found.pop("slurm_uid", None) or (None if "slurm_job" in found else found.get("uid"))
    return Placement(
        pod_uid=pod_key(found.get("pod", "")),
        slurm_job=found.get("slurm_job", ""),
        container_id=found.get("container", ""),
        container_name=found.get("lxc", ""),
        service="" if "uid" in found else found.get("service", ""),
        uid=int(uid) if uid else None,
    )


def pod_key(uid: str) -> str:
    """A pod's uid without separators, since cgroups and log folders spell them differently."""
    return uid.replace("-", "").replace("_", "")


def _read_path(path: str) -> dict[str, str]:
    """Parse one cgroup path.

    The outermost match wins, since a cgroup's owner can name those below it freely.
    """
    found: dict[str, str] = {}
    in_slurm = False
    for segment in _OLDER_LXC.sub("/lxc.payload.", _PODMAN_POD.sub("/", path), count=1).split("/"):
        if SLURM_ROOT.fullmatch(segment) and "uid" not in found:
            in_slurm = True
        elif in_slurm and (match := SLURM_USER.fullmatch(segment)) and "slurm_job" not in found:
            found.setdefault("slurm_uid", match[1])
        elif in_slurm and (match := SLURM_JOB.fullmatch(segment)):
            found.setdefault("slurm_job", match[1] or match[2])
        elif match := _POD.fullmatch(segment):
            found.setdefault("pod", match[1])
        elif match := _CONTAINER.fullmatch(segment):
            found.setdefault("container", match[1])
        elif match := _LXC.fullmatch(segment):
            found.setdefault("lxc", match[1])
        elif match := _USER.fullmatch(segment):
            found.setdefault("uid", match[1] or match[2])
        elif segment.endswith(".service") and not _NO_OWNER_UNIT.fullmatch(segment):
            found.setdefault("service", segment)
    return found
