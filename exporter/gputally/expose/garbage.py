"""Runs Python's full garbage collection each minute, which keeps the exporter's memory level.

Only a full collection frees Python's spare tuples and old cycles, and a quiet exporter never comes to one by
itself. Without it, the soak grows by 2 MiB in ten minutes.
"""

import gc
from collections.abc import Sequence

from gputally.common.findings import Finding


class GarbageCollection:
    """Runs as a collector does, and has nothing to report."""

    interval = deadline = 60.0

    def __init__(self) -> None:
        self._frozen = False

    def collect(self) -> Sequence[Finding]:
        if not self._frozen:
            gc.freeze()  # modules stay to the end, and would take nearly all of each collection's time
            self._frozen = True
        gc.collect()
        return ()

    def close(self) -> None:
        gc.unfreeze()
