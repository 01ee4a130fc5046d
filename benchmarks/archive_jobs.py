"""A year's report from an archive with 1,500 jobs a day: its memory, and whether its totals are whole."""

import json
import math
import sys
import tempfile
from pathlib import Path

import msgspec

from benchmarks.archive import FIRST, MAX_MIB, report
from benchmarks.rig import is_large
from gputally.archive.detail_rows import encode_details
from gputally.archive.layout import Day
from gputally.archive.usage_rows import encode_usage
from gputally.query.period import ONE_DAY, Period
from gputally.reports.regroup import owners_of
from gputally.usage.tables import WorkloadRow
from tests.rigs.usage import Card, days_of
from tests.rigs.user import User

DAYS, GPUS = 365, 250
# Without the user's name, dcgm-exporter makes each job an owner of its own.
OWNERS = {"100 users": lambda job: f"user{job % 100}", "each its own owner": str}


def write_year(root, jobs, owner_of):
    """The jobs share the fleet's time equally. Each uses half of it, and is dormant for a quarter."""
    [first] = days_of(Period.of_days(FIRST, FIRST, "UTC"), [Card("all", 0.5)] * GPUS)
    first.totals[0].dormant_gpu_hours, hours = GPUS * 6, GPUS * 24 / jobs
    for number in range(DAYS):
        start = first.start + number * 86400
        workloads = [
            WorkloadRow(
                gpu_model=first.totals[0].gpu_model,
                host=f"node{job % 32}",
                owner_kind="slurm",
                owner=owner_of(job),
                workload=f"job {job}",
                allocated_gpu_hours=hours,
                used_gpu_hours=hours / 2,
                unmeasured_gpu_hours=0.0,
                dormant_gpu_hours=hours / 4,
                unused_gpu_hours=0.0,
                energy_kwh=0.3 * hours,
                gpus=1.0,
                first_seen=start,
                last_seen=start + hours * 3600,
                last_active=start + hours * 1800,
                peak_memory_bytes=2.0**33,
            )
            for job in range(number * jobs, (number + 1) * jobs)
        ]
        timeline = [
            msgspec.structs.replace(each, start=each.start + number * 86400) for each in first.timeline
        ]
        day = Day(FIRST + number * ONE_DAY)
        tables = {"timeline": timeline, "workloads": workloads, "owners": owners_of(workloads)}
        usage = msgspec.structs.replace(first, day=day.date, **tables)
        files = {day.usage: encode_usage(usage), day.rows_in("workloads"): encode_details(usage, "workloads")}
        for path, data in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(data)


def check(path):
    built = json.loads(path.read_text())
    for table in ("owners", "workloads"):
        assert math.isclose(sum(row["cost"] for row in built[table]), 2 * GPUS * 24 * DAYS)
    saving = sum(row["saving"] or 0 for row in (*built["savings"], built["small_savings"]))
    assert math.isclose(saving, 2 * GPUS * 6 * DAYS)
    return f"{len(built['owners']):,} owners and {len(built['workloads']):,} workloads"


def main():
    jobs, peaks = 15_000 if is_large(__doc__) else 1500, []
    for name, owner_of in OWNERS.items():
        with tempfile.TemporaryDirectory() as folder, User(Path(folder)) as user:
            user.configure(report={"prices": {"H100": 2}})
            write_year(user.archive, jobs, owner_of)
            seconds, peak = report(user, DAYS)
            rows = check(user.home / "out.json")
        print(f"{jobs:,} jobs a day, {name}: {seconds:.1f} CPU-s, {peak:.0f} MiB, {rows}")
        peaks.append(peak)
    if max(peaks) >= MAX_MIB:
        sys.exit(f"That is over {MAX_MIB} MiB.")


if __name__ == "__main__":
    main()
