"""Reads the processes on a card: NVML's three lists, merged, with each process's utilisation."""

import math
from collections.abc import Mapping

import pynvml

from gputally.sources.gpu.desktop import CardProcess, hold_nothing, is_mps_server
from gputally.sources.gpu.nvml.calls import Caller, Handle, valid_cursor
from gputally.sources.gpu.nvml.process_list import ListedProcess, ProcessList
from gputally.sources.gpu.readings import GpuProcess

# The lists are by far the slowest calls, and are read when the card's memory or its workers change. That
# misses only an idle process that takes the place of one of exactly its size, so they are also read this
# often: a list that had processes, and one that had none.
RELIST_SECONDS = 5.0
RELIST_EMPTY_SECONDS = 15.0


class _CachedList:
    """One of the three lists, and when it is next due."""

    def __init__(self, call: Caller, kind: str) -> None:
        self._call, self._list = call, ProcessList(kind)
        self._rows: list[ListedProcess] | None = None
        self._due = -math.inf

    def read(self, now: float, changed: bool) -> list[ListedProcess] | None:
        if changed or now >= self._due or self._rows is None:
            self._rows = self._call(self._list)
            self._due = now + (RELIST_SECONDS if self._rows else RELIST_EMPTY_SECONDS)
        return self._rows


class Processes:
    """Reads one card's processes, and skips the calls whose answer cannot have changed."""

    def __init__(self, call: Caller) -> None:
        self._call = call
        self._lists = [_CachedList(call, kind) for kind in ("Compute", "Graphics", "MPSCompute")]
        self._cursor = 0  # the driver's time at the previous reading
        self._read_at = 0.0
        self._workers: set[int] = set()
        self._before: tuple[GpuProcess, ...] | None = None
        self._facts: object = None  # the inputs that `_before` was made from
        self._commands: dict[int, str] = {}

    def read(
        self, now: float, *, idle: bool, changed: bool, instances: Mapping[int, str]
    ) -> tuple[GpuProcess, ...] | None:
        """The card's processes, or None if the driver does not list them.

        `changed` says that a process may have started or ended. `instances` has each MIG instance's uuid by
        its id.
        """
        since = valid_cursor(self._cursor)
        # The driver averages over all the time since the cursor, so it must move in idle rounds too. Drivers
        # differ in their clock, so it moves by the time that has passed.
        self._cursor = since and since + round((now - self._read_at) * 1e6)
        self._read_at = now
        work = {} if idle and len(self._before or ()) < 2 else self._call(self._work, since)
        stranger = bool(set(work or ()) - self._workers - self._commands.keys())
        self._workers = set(work or ())
        compute, graphics, clients = (each.read(now, changed or stranger) for each in self._lists)
        if compute is None:
            self._before = None
            return None
        facts = compute, graphics or [], clients or [], work, instances
        if self._before is None or facts != self._facts:
            self._before, self._facts = self._merge(*facts), facts
        return self._before

    def _merge(
        self,
        compute: list[ListedProcess],
        graphics: list[ListedProcess],
        clients: list[ListedProcess],
        work: dict[int, float] | None,
        instances: Mapping[int, str],
    ) -> tuple[GpuProcess, ...]:
        # By pid and instance, as a process can be in several lists.
        found = {(each.pid, each.instance_id): each for each in (*graphics, *clients, *compute)}
        computing, drawing = {each.pid for each in (*compute, *clients)}, {each.pid for each in graphics}
        self._commands = commands = {pid: self._commands.get(pid) or _command(pid) for pid, _ in found}
        # NVML credits the work of an MPS server's clients to the server, so their own is unknown.
        listed = [each for each in found.values() if not (clients and is_mps_server(commands[each.pid]))]
        described = [
            CardProcess(
                commands[pid],
                pid in drawing,
                pid in computing,
                memory,
                None if work is None or (clients and pid in computing) else work.get(pid, 0.0),
            )
            for pid, memory, _ in listed
        ]
        processes = [
            GpuProcess(
                pid=pid,
                memory_bytes=memory,
                utilization=client.utilization,
                display=display,
                instance=None if instance_id is None else instances.get(instance_id),
            )
            for (pid, memory, instance_id), client, display in zip(
                listed, described, hold_nothing(described), strict=True
            )
        ]
        if work and self._before is not None and (left := work.keys() - commands.keys()):
            drew = {each.pid for each in self._before if each.display}
            processes += [
                GpuProcess(pid=pid, utilization=work[pid], display=pid in drew, gone=True)
                for pid in sorted(left)
            ]
        return tuple(processes)

    def _work(self, handle: Handle, since: int) -> dict[int, float]:
        """The utilisation of each process that did anything after `since`."""
        work: dict[int, float] = {}
        counts: dict[int, int] = {}
        newest = 0
        try:
            samples = pynvml.nvmlDeviceGetProcessUtilization(handle, since)
        except pynvml.NVMLError as error:
            # pynvml raises on a success with no samples too.
            if error.value not in (pynvml.NVML_SUCCESS, pynvml.NVML_ERROR_NOT_FOUND):
                raise
            samples = []
        for sample in samples:
            pid, taken, percent = sample.pid, sample.timeStamp, sample.smUtil
            if pid and 0 < percent <= 100 and taken > since:  # a zombie's entry can be garbage
                work[pid] = work.get(pid, 0.0) + percent / 100
                counts[pid] = counts.get(pid, 0) + 1
                newest = max(taken, newest)
        self._cursor = newest or self._cursor
        periods = max(counts.values(), default=1)  # a period without work leaves no sample
        return work if periods == 1 else {pid: total / periods for pid, total in work.items()}


def _command(pid: int) -> str:
    """A process's command line, which only decides whether it is part of a desktop."""
    try:
        return pynvml.nvmlSystemGetProcessName(pid) or "?"
    except (pynvml.NVMLError, UnicodeError):
        return "?"
