"""Runs a known load on a free card, and checks the used time and the owner that the ledger gives it."""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence

from gputally.collectors.gpu.recording.compare import verdict
from gputally.collectors.gpu.recording.file import SEPARATOR, Totals
from gputally.common.child_process import module_command
from gputally.common.errors import Failure
from gputally.common.findings import Finding
from gputally.ledger.gpu.counters import Observation
from gputally.ledger.gpu.split import split
from gputally.series.gpus import GPU_USED, OWNER_USED
from gputally.sources.gpu import cuda_load
from gputally.sources.gpu.readings import GpuIdentity
from gputally.sources.owners.model import UNKNOWN, Owner, Reservation

BURSTS = (2.0, 1.5, 1.5)  # seconds of work, each after a pause
PAUSE_SECONDS = 1.5
DEADLINE_SECONDS = 60.0
TOLERANCE = 0.15


def free_card(observations: Sequence[Observation], reservations: Sequence[Reservation]) -> GpuIdentity:
    """A whole card that nobody held in any observation, and nobody has reserved. Raises Failure."""
    taken = {each.gpu_uuid for each in reservations} | {
        identity.uuid
        for identity, reading, _ in observations
        if not reading or reading.instances or reading.utilization is None or split(reading, {}, ())
    }
    for each in observations:
        if each.identity.uuid not in taken:
            return each.identity
    raise Failure("no card is free, so it was not run", "try again when a card without MIG is free")


class Load:
    """The load's process. Call `run` on a thread of its own, and `close` at the end."""

    def __init__(self, card: GpuIdentity) -> None:
        self.card = card
        self._process = subprocess.Popen(
            module_command(cuda_load.__name__),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            env=os.environ | {"CUDA_VISIBLE_DEVICES": card.uuid},
        )
        self.pid = self._process.pid

    def run(self) -> float:
        """Run the bursts, and return the seconds that they took. Raises Failure."""
        assert self._process.stdin
        self._line(self.card.uuid)
        busy = 0.0
        for seconds in BURSTS:
            time.sleep(PAUSE_SECONDS)
            print(seconds, file=self._process.stdin, flush=True)
            busy += float(self._line(*"0123456789"))
        time.sleep(PAUSE_SECONDS)  # for the driver's last samples
        return busy

    def close(self) -> None:
        self._process.kill()

    def _line(self, *starts: str) -> str:
        """The process's next line, which must have one of these starts. Anything else is its error."""
        assert self._process.stdout
        line: str = self._process.stdout.readline(1000)
        if not line.startswith(starts):
            fix = "it needs libcuda.so.1, which a container gets with the `compute` driver capability"
            raise Failure(f"it did not run ({line.strip()[:200] or 'it ended'})", fix)
        return line


def judge(card: GpuIdentity, owner: Owner, busy: float, before: Totals, after: Totals) -> Iterator[Finding]:
    """Compare what the ledger counted between two totals with the `busy` seconds that `owner` ran."""

    def growth(name: str, *labels: str) -> float:
        key = SEPARATOR.join((*labels, card.model))
        return after[name].get(key, 0.0) - before[name].get(key, 0.0)

    subject = f"load on GPU {card.index}"
    used, owned = growth(GPU_USED.name, str(card.index), card.uuid), growth(OWNER_USED.name, *owner)
    close = abs(used - busy) <= TOLERANCE * busy
    yield verdict(f"{subject}, used time", close, f"we counted {used:.1f} s of {busy:.1f} s")
    if owner == UNKNOWN:
        owned = 0.0
    # The owner may have work on other cards too, so more is no fault.
    right = used > 0 and owned >= (1 - TOLERANCE) * used
    text = f"{min(owned, used):.1f} s of {used:.1f} s went to the {owner.kind} that ran it"
    yield verdict(f"{subject}, owner", right, text, "in a container, share the host's PID namespace")
