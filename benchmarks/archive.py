"""A year's report from the archive of 1,000 GPUs: its memory, and its time beside a quarter's."""

import datetime
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec

from benchmarks.rig import is_large
from gputally.archive.layout import Day
from gputally.archive.usage_rows import encode_usage
from gputally.query.period import ONE_DAY, Period
from tests.rigs.usage import Card, days_of
from tests.rigs.user import User

FIRST = datetime.date(2025, 1, 1)
SPANS = (1, 91, 182, 365)
MAX_MIB = 300


def write_year(root, gpus):
    """Three GPUs in four are held, by one owner for every ten GPUs, and used half the time."""
    cards = [Card(f"team-{index // 10}" if index % 4 else None, 0.5) for index in range(gpus)]
    [first] = days_of(Period.of_days(FIRST, FIRST, "UTC"), cards)
    for number in range(SPANS[-1]):
        timeline = [
            msgspec.structs.replace(piece, start=piece.start + number * 86400) for piece in first.timeline
        ]
        usage = msgspec.structs.replace(first, day=FIRST + number * ONE_DAY, timeline=timeline)
        path = root / Day(usage.day).usage
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode_usage(usage))


def report(user, days):
    """CPU seconds and peak MiB of the whole command, which writes a workbook too."""
    period = ["--start", str(FIRST), "--end", str(FIRST + days * ONE_DAY)]
    command = [*user.command, "report", "--from-archive", *period, "-o", "out.json", "-o", "out.xlsx"]
    with subprocess.Popen(command, env=user.env, cwd=user.home, stdout=subprocess.DEVNULL) as process:
        _, status, used = os.wait4(process.pid, 0)
    assert status == 0
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def bare_parse(root):
    started = time.process_time()
    for path in root.glob("usage/*/*"):
        for line in path.read_bytes().splitlines():
            json.loads(line)
    return time.process_time() - started


def main():
    gpus = 10_000 if is_large(__doc__) else 1000
    with tempfile.TemporaryDirectory() as folder, User(Path(folder)) as user:
        write_year(user.archive, gpus)
        seconds, peaks = {}, {}
        for days in SPANS:
            seconds[days], peaks[days] = report(user, days)
            built = json.loads((user.home / "out.json").read_text())
            assert abs(built["totals"]["used_gpu_hours"] / (gpus * 0.75 * 0.5 * 24 * days) - 1) < 1e-6
            assert (len(built["gpus"]), len(built["timeline"])) == (gpus, 96 * days)
            print(f"{gpus:,} GPUs, {days:3} days: {seconds[days]:6.2f} CPU-s, {peaks[days]:4.0f} MiB")
            del built  # a child's peak starts from our own size
        peer = bare_parse(user.archive)
    quarter, year = ((seconds[days] - seconds[1]) / (days - 1) for days in (91, 365))
    print(f"A day costs {year / quarter:.2f} times as much in a year as in a quarter (1 is linear).")
    print(f"The year takes {seconds[365] / peer:.1f} times as long as parsing its rows with json.loads.")
    print(f"Peak memory {peaks[365]:.0f} MiB: {'within' if peaks[365] < MAX_MIB else 'OVER'} {MAX_MIB} MiB.")
    if peaks[365] >= MAX_MIB:
        sys.exit(1)


if __name__ == "__main__":
    main()
