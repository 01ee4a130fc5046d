"""`gputally --help` beside `python -c pass`."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.rig import is_large, verdict


def main():
    if is_large(__doc__):
        return
    commands = [[Path(sys.executable).with_name("gputally"), "--help"], [sys.executable, "-c", "pass"]]
    assert b"report" in subprocess.check_output(commands[0])
    times = [[], []]
    for _ in range(40):
        for command, taken in zip(commands, times, strict=True):
            start = time.perf_counter()
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
            taken.append(time.perf_counter() - start)
    ours, bare = (1000 * statistics.median(taken) for taken in times)
    print(f"gputally --help {ours:.1f} ms, python -c pass {bare:.1f} ms")
    print(f"  {ours / bare:.1f}x  {verdict(ours / bare, limit=10, target=5)}")


if __name__ == "__main__":
    main()
