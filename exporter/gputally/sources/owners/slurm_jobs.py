"""Finds the Slurm jobs on this node and their GPUs, from Slurm's cgroups and their processes."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gputally.sources.owners.assignments import slurm_number
from gputally.sources.owners.cgroups import SLURM_JOB, SLURM_ROOT, SLURM_USER
from gputally.sources.owners.lookups import Lookups, Pending
from gputally.sources.owners.processes import read_status
from gputally.sources.small_files import names_in, read_start, text_of, whole_number

MAX_ENVIRONMENT_BYTES = 2 << 20
MAX_PROCESSES_TRIED = 8  # in each step

_V1_CONTROLLERS = ("freezer", "devices", "cpuset", "memory", "cpuacct")
_VARIABLE = re.compile(
    rb"(?:^|\0)(SLURM_JOB_ID|SLURM_JOB_GPUS|SLURM_STEP_GPUS|CUDA_VISIBLE_DEVICES)=([^\0]{0,4096})"
)
_STEPD_TITLE = re.compile(r"slurmstepd: \[([0-9]{1,10})\.")
_FIRST_NODE_STEPS = ("step_batch", "step_interactive")


@dataclass
class SlurmJob:
    id: str  # empty while only its SLUID is known
    uid: int | None
    devices: dict[str, None] = field(default_factory=dict)  # kept between steps, for as long as the job lasts
    steps_read: set[str] = field(default_factory=set)
    steps_unread: bool = False
    procs_file: str = ""  # its last cgroup.procs that was not empty, tried first next time


def parse_environment(data: bytes) -> dict[str, str]:
    """The variables that we need from /proc/PID/environ. The rest may be secrets, and are not kept."""
    return {name.decode(): value.decode(errors="replace") for name, value in _VARIABLE.findall(data)}


def assigned_devices(environment: dict[str, str], step: str) -> list[str]:
    """The devices that a process's environment says its job has on this node."""
    # CUDA_VISIBLE_DEVICES starts from 0 in each job, but the uuids that it has for MIG are exact.
    visible = environment.get("CUDA_VISIBLE_DEVICES", "").split(",")
    # srun copies SLURM_JOB_GPUS from the job's first node to the others, where it is wrong.
    of_job, of_step = environment.get("SLURM_JOB_GPUS"), environment.get("SLURM_STEP_GPUS")
    numbers = (of_job or of_step) if step in _FIRST_NODE_STEPS else (of_step or of_job)
    if numbers and all(name.startswith("MIG-") for name in visible):
        return visible
    return [slurm_number(word) for word in (numbers or "").split(",") if whole_number(word) is not None]


class SlurmJobs:
    def __init__(self, cgroup_root: Path, procfs: Path, lookups: Lookups) -> None:
        self._cgroup_root, self._procfs, self._lookups = cgroup_root, procfs, lookups
        self._jobs: dict[str, SlurmJob] = {}

    def scan(self) -> dict[str, SlurmJob] | None:
        """The running jobs, by the name in their cgroup's path. None if Slurm has no cgroups here."""
        roots = self._roots()
        jobs = {}
        for key, uid, folder in (job for root in roots for job in _job_folders(root)):
            job = self._jobs.get(key) or SlurmJob(key if key.isdigit() else "", uid)
            if not (job.procs_file and text_of(job.procs_file, 32)):
                job.procs_file = next((path for path in _process_lists(folder) if text_of(path, 32)), "")
            if job.procs_file:  # an ended job's cgroup may linger
                jobs[key] = job
                self._read_steps(key, job, folder)
        self._jobs = jobs
        return jobs if roots else None

    def _roots(self) -> list[str]:
        for parent in ("system.slice", "unified/system.slice", *_V1_CONTROLLERS):
            folder = f"{self._cgroup_root}/{parent}"
            if roots := [f"{folder}/{name}" for name in names_in(folder) if SLURM_ROOT.fullmatch(name)]:
                return roots
        return []

    def _read_steps(self, key: str, job: SlurmJob, folder: str) -> None:
        job.steps_unread = False
        steps = {name for name in names_in(folder) if name.startswith("step_")}
        job.steps_read &= steps
        for step in sorted(steps - job.steps_read):
            pids = sorted(_pids_under(f"{folder}/{step}"))[:MAX_PROCESSES_TRIED]
            with suppress(Pending):
                if any(self._read_process(key, job, f"{folder}/{step}", pid) for pid in pids):
                    job.steps_read.add(step)

    def _read_process(self, key: str, job: SlurmJob, folder: str, pid: int) -> bool:
        """Fill in a job from one process of a step. Returns whether the step needs no further reading."""
        step, status = os.path.basename(folder), read_status(self._procfs, pid)
        if status is None:
            job.steps_unread |= pid in _pids_under(folder)  # still listed, so it is hidden from us
            return False
        if status.command == "slurmstepd":
            job.id = job.id or self._lookups.get(_job_in_title, self._procfs, pid, key) or ""
            return False
        if step == "step_extern":  # it holds root's `sleep`, and adopted logins
            if job.uid is None and status.uid:
                job.uid = status.uid
            return False
        if job.uid is None:
            job.uid = status.uid
        environment = self._lookups.get(_environment, self._procfs, pid, key)
        if environment is None:
            job.steps_unread = True
            return False
        if whole_number(environment.get("SLURM_JOB_ID", "")):
            job.id = job.id or environment["SLURM_JOB_ID"]
        job.devices.update(dict.fromkeys(assigned_devices(environment, step)))
        return bool(environment)


def _job_folders(root: str) -> Iterator[tuple[str, int | None, str]]:
    for name in names_in(root):
        user = SLURM_USER.fullmatch(name)
        for path in (
            (f"{root}/{name}/{below}" for below in names_in(f"{root}/{name}")) if user else [f"{root}/{name}"]
        ):
            if job := SLURM_JOB.fullmatch(os.path.basename(path)):
                yield job[1] or job[2], int(user[1]) if user else None, path


def _process_lists(cgroup: str) -> Iterator[str]:
    return (f"{folder}/cgroup.procs" for folder, _, _ in os.walk(cgroup))


def _pids_under(cgroup: str) -> Iterator[int]:
    """The pids in a cgroup and below it. A process outside our PID namespace is listed as 0."""
    for path in _process_lists(cgroup):
        for word in text_of(path).split():
            if (pid := whole_number(word)) is not None:
                yield pid


# The next two take the job only as part of the cache key, in case a pid is reused.
def _environment(procfs: Path, pid: int, _job: str) -> dict[str, str] | None:
    try:
        return parse_environment(read_start(f"{procfs}/{pid}/environ", MAX_ENVIRONMENT_BYTES))
    except PermissionError:
        return None
    except OSError:
        return {}


def _job_in_title(procfs: Path, pid: int, _job: str) -> str | None:
    title = _STEPD_TITLE.match(text_of(f"{procfs}/{pid}/cmdline", 100))
    return title[1] if title else None
