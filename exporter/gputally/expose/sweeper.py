"""Keeps the exporter's memory level.

Python keeps up to 2,000 spare tuples of each length, which is megabytes, and lets them go only in a full
collection. A quiet exporter never comes to one by itself.
"""

import gc
from collections.abc import Sequence

from gputally.findings import Finding


class Sweeper:
    """Runs as a collector does, and has nothing to report."""

    interval = deadline = 60.0

    def __init__(self) -> None:
        self._frozen = False

    def collect(self) -> Sequence[Finding]:
        if not self._frozen:
            gc.freeze()  # modules and the like stay to the end, and would be nearly all of each collection
            self._frozen = True
        gc.collect()
        return ()

    def close(self) -> None:
        gc.unfreeze()
