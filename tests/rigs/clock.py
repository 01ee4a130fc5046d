"""A wall clock that a test can set, for one program and its children."""

import datetime
import subprocess
from pathlib import Path

from tests.rigs.programs import require


def zone_where_it_is_noon():
    return f"Etc/GMT{datetime.datetime.now(datetime.UTC).hour - 12:+d}"


class ShiftedClock:
    """Start the program with `env`. Go programs, such as Prometheus, keep the true time."""

    def __init__(self, folder, *, wall_clock_waits=False):
        library, self._file = folder / "shifted_clock.so", folder / "clock-shift"
        source = Path(__file__).with_name("shifted_clock.c")
        flags = ["-shared", "-fPIC", *(["-DWALL_CLOCK_WAITS"] if wall_clock_waits else [])]
        subprocess.run([require("gcc"), *flags, "-o", library, source], check=True)
        self.env = {"LD_PRELOAD": str(library), "SHIFTED_CLOCK": str(self._file)}

    def shift(self, seconds):
        partial = self._file.with_suffix(".partial")
        partial.write_text(str(seconds))
        partial.rename(self._file)
