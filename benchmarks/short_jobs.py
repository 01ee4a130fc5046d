"""Ten thousand short jobs on a running exporter: its series, its memory, and its owner's total."""

import math
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.rig import resident_mib
from tests.rigs import nvml
from tests.rigs.user import User

JOBS, AT_ONCE, LIMIT = 10_000, 50, 1000


def run_batch(home, driver, exporter, first):
    """Each job is a process with a command of its own. Returns the scrape that showed them."""
    with ExitStack() as stack:
        pids = []
        for number in range(first, first + AT_ONCE):
            command = home / f"job{number}"
            command.symlink_to(shutil.which("sleep"))
            job = stack.enter_context(subprocess.Popen([command, "60"]))
            stack.callback(job.kill)
            pids.append(job.pid)
        driver.set(procs=",".join(f"0:{pid}:100" for pid in pids))
        exporter.scrapes.clear()
        return exporter.scrape_until(
            lambda scrape: scrape.samples("gpu_holder_info", workload=command.name), every=0.05
        )


def main():
    with tempfile.TemporaryDirectory() as folder, User(Path(folder)) as user:
        user.configure(gpus={"interval": "50ms"})
        driver = nvml.Control(user.home, gpus=1, util=50)
        exporter = user.serve(env=driver.env)
        for first in range(0, JOBS, AT_ONCE):
            scrape = run_batch(user.home, driver, exporter, first)
            counted = len(scrape.samples("workload_allocated_seconds_total"))
            assert counted <= LIMIT
            if (done := first + AT_ONCE) % 2000 == 0:
                lines, memory = len(scrape.text.splitlines()), resident_mib(exporter.pid)
                print(f"{done:6,} jobs: {counted:,} with counters, {lines:,} lines, {memory:.1f} MiB")
        held, owned = (scrape.total(f"{each}_allocated_seconds_total") for each in ("gpu", "owner"))
        assert math.isclose(held, owned)
        print(f"The GPU was held for {held:.3f} s, and its owners have {owned:.3f} s.")


if __name__ == "__main__":
    main()
