"""A year's bill from the archive of 1,000 GPUs and 1,500 jobs a day: its memory, and how its time grows."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

from benchmarks.archive import FIRST, MAX_MIB, SPANS
from gputally.archive.detail_rows import encode_details
from gputally.archive.layout import Day
from gputally.archive.usage_rows import encode_usage
from gputally.query.period import ONE_DAY, Period
from gputally.reports.regroup import scaled
from tests.rigs.usage import Card, days_of
from tests.rigs.user import User

GPUS = 1000
SETTINGS = {
    "prices": {"H100": 2.5},
    "rates": [{"host": "node1*", "price": 4.1}],  # 37 of the 125 hosts
    "teams": {f"team-{digit}": [f"*{digit}"] for digit in range(10)},
    "spread_free_cost": True,
}
A_DAY = 24 * 8 * (37 * 4.1 + 88 * 2.5)
ENDINGS = ("xlsx", "html", "json", "focus.csv")


def write_year(root):
    """Three GPUs in four are held, by two jobs a day each, and by one owner for every ten GPUs."""
    cards = [
        Card(f"owner-{index // 10}" if index % 4 else None, 0.5, workload=str(index)) for index in range(GPUS)
    ]
    [first] = days_of(Period.of_days(FIRST, FIRST, "UTC"), cards)
    halves = [scaled(row, 0.5) for row in first.workloads] * 2
    for number in range(SPANS[-1]):
        usage = msgspec.structs.replace(
            first,
            day=FIRST + number * ONE_DAY,
            timeline=[
                msgspec.structs.replace(one, start=one.start + number * 86400) for one in first.timeline
            ],
            workloads=[
                msgspec.structs.replace(row, workload=f"job-{number}-{at}") for at, row in enumerate(halves)
            ],
        )
        day = Day(usage.day)
        files = {day.usage: encode_usage(usage), day.rows_in("workloads"): encode_details(usage, "workloads")}
        for path, data in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(data)


def bill(user, days):
    """CPU seconds and peak MiB of the whole command."""
    period = ["--start", str(FIRST), "--end", str(FIRST + days * ONE_DAY)]
    command = [*user.command, "bill", "--from-archive", *period, *(f"-obill.{ending}" for ending in ENDINGS)]
    with subprocess.Popen(command, env=user.env, cwd=user.home, stdout=subprocess.DEVNULL) as process:
        _, status, used = os.wait4(process.pid, 0)
    assert status == 0
    assert abs(json.loads((user.home / "bill.json").read_text())["total"] / (A_DAY * days) - 1) < 1e-5
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def main():
    with tempfile.TemporaryDirectory() as folder, User(Path(folder)) as user:
        user.configure(report=SETTINGS)
        write_year(user.archive)
        seconds, peak = {}, 0
        for days in SPANS:
            seconds[days], peak = bill(user, days)
            print(f"{GPUS:,} GPUs, {days:3} days: {seconds[days]:6.2f} CPU-s, {peak:4.0f} MiB")
    early, late = (seconds[182] - seconds[91]) / 91, (seconds[365] - seconds[182]) / 183
    print(f"A day of the second half costs {late / early:.2f} times one of the second quarter (1 is linear).")
    print(f"Peak memory {peak:.0f} MiB: {'within' if peak < MAX_MIB else 'OVER'} {MAX_MIB} MiB.")
    sys.exit(peak >= MAX_MIB)


if __name__ == "__main__":
    main()
