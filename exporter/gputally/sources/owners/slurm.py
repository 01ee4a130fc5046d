"""Reads which GPUs each Slurm job is assigned: from prolog files where it has them, else from its cgroup."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from gputally.common.errors import reason
from gputally.common.findings import Finding, Level
from gputally.common.this_user import this_user
from gputally.config import Config
from gputally.series import clean_label
from gputally.sources.owners.assignments import Assignment, SchedulerState, slurm_file
from gputally.sources.owners.cgroups import cgroup_root
from gputally.sources.owners.lookups import Lookups, Pending
from gputally.sources.owners.model import Holder, Owner
from gputally.sources.owners.names import find_account
from gputally.sources.owners.slurm_files import FILE_NAME, PrologJob, parse_prolog_file
from gputally.sources.owners.slurm_jobs import SlurmJob, SlurmJobs
from gputally.sources.small_files import list_folder, read_start

STALE_FILE_SECONDS = 600.0  # a prolog runs before its job has a cgroup, and a job may be between steps

_UNREAD = Finding(
    Level.WARNING,
    "Slurm",
    "jobs' environments cannot be read, so a reserved GPU with no process counts as free",
    "run as root or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, or set owners.slurm_prolog_dirs"
    " and restart gputally",
)


def job_holder(user: str, job: str) -> Holder:
    return Holder(Owner("slurm", clean_label(user)), f"job {job}")


class Slurm:
    name = "Slurm"

    def __init__(self, config: Config, wall_clock: Callable[[], float] = time.time) -> None:
        self._config = config.owners
        self._wall_clock = wall_clock
        self._lookups = Lookups()
        self._jobs = SlurmJobs(cgroup_root(config), config.host.procfs, self._lookups)
        self._last_running: dict[str, float] = {}  # of the jobs that files name

    def fetch(self) -> SchedulerState | None:
        jobs = self._jobs.scan()
        findings: list[Finding] = []
        folders = [folder for folder in self._config.slurm_prolog_dirs if os.path.isdir(folder)]
        if jobs is None and not folders:
            return None
        filed = self._filed_jobs(folders, jobs, findings)
        assignments: list[Assignment] = []
        holders = {}
        for key, job in (jobs or {}).items():
            user, devices = filed.pop(job.id, (None, []))
            if job.steps_unread and not folders:
                findings.append(_UNREAD)
            holder = self._holder(job.uid if user is None else user, job.id or key)
            assignments += [Assignment(holder, device) for device in devices or job.devices]
            if holder.owner.name != "unknown":
                holders[key] = holder
        for job_id, (user, devices) in filed.items():
            assignments += [Assignment(self._holder(user, job_id), device) for device in devices]
        sources = [*map(str, folders), *([] if jobs is None else ["jobs' cgroups"])]
        working = Finding(Level.OK, self.name, f"reservations come from {' and '.join(sources)}")
        return SchedulerState(tuple(assignments), (working, *dict.fromkeys(findings)), tuple(holders.items()))

    def close(self) -> None:
        """Nothing is kept open."""

    def _filed_jobs(
        self, folders: list[Path], jobs: dict[str, SlurmJob] | None, findings: list[Finding]
    ) -> dict[str, tuple[int | str | None, list[str]]]:
        """Each job's user and devices from the prolog files, without those that a missed epilog left."""
        now = self._wall_clock()
        running = {job.id for job in (jobs or {}).values()}
        can_tell = jobs is not None and "" not in running
        filed: dict[str, tuple[int | str | None, list[str]]] = {}
        last_running = {}
        for path, written, job in (entry for folder in folders for entry in _read_folder(folder, findings)):
            # An array's task, written JOB_TASK, runs under an id of its own.
            alive = job.id in running or not can_tell or not job.id.isdigit()
            last_running[job.id] = now if alive else max(written, self._last_running.get(job.id, 0.0))
            if now - last_running[job.id] > STALE_FILE_SECONDS:
                text = f"{path} names a job that has ended, so it is ignored"
                findings.append(Finding(Level.WARNING, self.name, text, "check that the epilog removes it"))
                continue
            user, devices = filed.get(job.id, (None, []))
            filed[job.id] = job.user if user is None else user, [*devices, slurm_file(path.name)]
        self._last_running = last_running
        return filed

    def _holder(self, user: int | str | None, job: str) -> Holder:
        if isinstance(user, int):
            uid, user = user, None
            with suppress(Pending):
                account = self._lookups.get(find_account, self._config.passwd_file, uid)
                user = account.name if account else str(uid)
        return job_holder(user or "unknown", job)


def _read_folder(folder: Path, findings: list[Finding]) -> Iterator[tuple[Path, float, PrologJob]]:
    """Each job in a folder's prolog files, with the file and the time when it was written."""

    def cannot_read(path: Path, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):  # an epilog has just removed it
            text = f"cannot read {path} ({reason(error)})"
            findings.append(Finding(Level.WARNING, Slurm.name, text, f"let {this_user()} read it"))

    try:
        names = sorted(filter(FILE_NAME.fullmatch, list_folder(folder)))
    except OSError as error:
        cannot_read(folder, error)
        return
    for path in map(folder.joinpath, names):
        try:
            written, text = path.stat().st_mtime, read_start(path).decode(errors="replace")
        except OSError as error:
            cannot_read(path, error)
        else:
            yield from ((path, written, job) for job in parse_prolog_file(text))
