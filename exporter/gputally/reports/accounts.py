"""Giving a day's Slurm jobs their accounts, and their users where the exporter knew only an id."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import msgspec

from gputally.reports.regroup import owners_of, workloads_of
from gputally.reports.sacct import Jobs, read_jobs
from gputally.reports.wording import LEAST_HOURS_SHOWN
from gputally.usage.model import JOB
from gputally.usage.tables import DayUsage, WorkloadRow


class Accounts:
    """Looks jobs up in sacct's files, which are read once, and only when a job lacks its account."""

    def __init__(self, pattern: Path | None) -> None:
        self._pattern = pattern
        self._unlisted_hours = 0.0
        self._example = ""

    def add_to(self, day: DayUsage) -> DayUsage:
        """The day with its jobs looked up. Raises UsageFailure for a file that cannot be read."""
        if not self._pattern:
            return day
        before = workloads_of(day)
        after = [self.looked_up(row) for row in before]
        if any(old.owner != new.owner for old, new in zip(before, after, strict=True)):
            others = [row for row in day.owners if row.owner_kind != JOB]
            owners = others + owners_of(row for row in after if row.owner_kind == JOB)
            day = msgspec.structs.replace(day, owners=owners)
        found = any(row.account for row in after)
        return msgspec.structs.replace(day, workloads=after if day.workloads or found else [])

    def warnings(self) -> Iterator[str]:
        if self._unlisted_hours >= LEAST_HOURS_SHOWN:
            yield (
                f"{self._unlisted_hours:,.2f} allocated GPU-hours are of Slurm jobs that report.slurm_jobs "
                f"does not list, or lists under several users, such as job {self._example}, so they have "
                "no account: save sacct's output for this period and for all users."
            )

    @cached_property
    def _jobs(self) -> Jobs:
        return read_jobs(self._pattern) if self._pattern else {}

    def looked_up(self, row: WorkloadRow) -> WorkloadRow:
        if not self._pattern or row.owner_kind != JOB or row.account:
            return row
        job_id = row.workload.removeprefix("job ") if row.workload else row.owner
        if not (job_id.isascii() and job_id.isdigit() and len(job_id) < 19):
            return row
        jobs = self._jobs.get(int(job_id), ())
        if len(jobs) > 1:
            jobs = tuple(job for job in jobs if job.user == row.owner)
        if not jobs:
            self._unlisted_hours += row.allocated_gpu_hours or 0.0
            self._example = self._example or job_id
            return row
        [(user, account)] = jobs
        owner = user if user and row.owner == job_id else row.owner
        return msgspec.structs.replace(row, owner=owner, workload=f"job {job_id}", account=account)
