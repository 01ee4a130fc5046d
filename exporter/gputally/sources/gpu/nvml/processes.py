"""Reads the processes on a card: NVML's three lists, merged, with each process's utilisation."""

from collections.abc import Mapping
from typing import Any

import pynvml

from gputally.sources.gpu.desktop import only_draws
from gputally.sources.gpu.nvml.calls import Caller, Handle, valid_cursor
from gputally.sources.gpu.nvml.process_list import ListedProcess, ProcessList
from gputally.sources.gpu.readings import GpuProcess

_MPS_SERVER = "nvidia-cuda-mps-server"


class Processes:
    """Reads one card's processes, and skips the calls whose answer cannot have changed."""

    def __init__(self, call: Caller) -> None:
        self._call = call
        self._compute, self._graphics, self._mps = map(ProcessList, ("Compute", "Graphics", "MPSCompute"))
        self._work_until = 0
        self._before: tuple[GpuProcess, ...] | None = None
        self._facts: object = None  # the inputs that `_before` was made from
        self._only_compute = False
        self._names: dict[int, str] = {}

    def read(
        self, *, idle: bool, changed: bool, instances: Mapping[int, str]
    ) -> tuple[GpuProcess, ...] | None:
        """The card's processes, or None if the driver does not list them.

        `changed` says that a process may have started. `instances` has each MIG instance's uuid by its id.
        """
        work = {} if idle and len(self._before or ()) < 2 else self._call(self._work)
        compute = self._call(self._compute)
        if compute is None:
            self._before = None
            return None
        graphics: list[ListedProcess] = []
        clients: list[ListedProcess] = []
        if changed or not self._only_compute or not {each.pid for each in compute}.issuperset(work or ()):
            graphics, clients = self._call(self._graphics) or [], self._call(self._mps) or []
            self._only_compute = not graphics and not clients
        facts = compute, graphics, clients, work, instances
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
        computing = {each.pid for each in (*compute, *clients)}
        names = self._name(graphics + (compute if clients else []))
        processes = []
        for pid, memory, instance_id in found.values():
            name = names.get(pid)
            if name == _MPS_SERVER:  # NVML credits its clients' work to it, so their own is unknown
                continue
            share = None if work is None or (clients and pid in computing) else work.get(pid, 0.0)
            display = name is not None and only_draws(
                name, computes=pid in computing, memory_bytes=memory, utilization=share
            )
            instance = None if instance_id is None else instances.get(instance_id)
            processes.append(
                GpuProcess(
                    pid=pid, memory_bytes=memory, utilization=share, display=display, instance=instance
                )
            )
        if work and self._before is not None and (left := work.keys() - computing - names.keys()):
            drew = {each.pid for each in self._before if each.display}
            processes += [
                GpuProcess(pid=pid, utilization=work[pid], display=pid in drew, gone=True)
                for pid in sorted(left)
            ]
        return tuple(processes)

    def _work(self, handle: Handle) -> dict[int, float]:
        """The utilisation of each process that did anything since the previous call."""
        since = self._work_until = valid_cursor(self._work_until)
        work: dict[int, float] = {}
        counts: dict[int, int] = {}
        for sample in _utilization_samples(handle, since):
            pid, taken, percent = sample.pid, sample.timeStamp, sample.smUtil
            if pid and 0 < percent <= 100 and taken > since:  # a zombie's entry can be garbage
                work[pid] = work.get(pid, 0.0) + percent / 100
                counts[pid] = counts.get(pid, 0) + 1
                self._work_until = max(taken, self._work_until)
        periods = max(counts.values(), default=1)  # a period without work leaves no sample
        return work if periods == 1 else {pid: total / periods for pid, total in work.items()}

    def _name(self, processes: list[ListedProcess]) -> dict[int, str]:
        """Each process's program name, cached for as long as it is listed."""
        self._names = {each.pid: self._names.get(each.pid) or _program(each.pid) for each in processes}
        return self._names


def _utilization_samples(handle: Handle, since: int) -> list[Any]:
    try:
        samples: list[Any] = pynvml.nvmlDeviceGetProcessUtilization(handle, since)
    except pynvml.NVMLError as error:
        # Drivers say "no samples" in either way, and pynvml raises even for success.
        if error.value in (pynvml.NVML_SUCCESS, pynvml.NVML_ERROR_NOT_FOUND):
            return []
        raise
    return samples


def _program(pid: int) -> str:
    try:
        command: str = pynvml.nvmlSystemGetProcessName(pid)
    except (pynvml.NVMLError, UnicodeError):
        return "?"
    return command.partition(" ")[0].rpartition("/")[2] or "?"
