"""Finds the processes that have /dev/dri open, by walking every process's file descriptors."""

import os
import threading
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from gputally.sources.small_files import names_in

MAX_DESCRIPTORS = 20_000  # checked in one process
MAX_RESCAN_SECONDS = 30.0
MAX_WALK_SECONDS = 0.5  # what is left waits for the next reading

_HOST_PID_NAMESPACE = "pid:[4026531836]"  # fixed in the kernel
_DRI = "/dev/dri/"


class Descriptor(NamedTuple):
    pid: int
    number: str
    node: str  # such as renderD128


class _WalkedProcess(NamedTuple):
    first_seen: float
    due: float
    descriptors: tuple[Descriptor, ...] | None  # None without permission


class Descriptors:
    """The open /dev/dri descriptors, cached for all of a reader's cards. Thread-safe.

    Young processes are checked more often than old ones, since most open their GPU early.
    """

    def __init__(self, procfs: Path, clock: Callable[[], float]) -> None:
        self.procfs, self._clock = procfs, clock
        self._lock = threading.Lock()
        self._processes: dict[str, _WalkedProcess] = {}
        self._found: list[Descriptor] = []
        self._walked: float | None = None
        self.complete = False  # whether every process on the host could be looked at

    def current(self) -> list[Descriptor]:
        with self._lock:
            now = self._clock()
            if self._walked is None or now - self._walked >= 0.5:
                self._walk(now)
                self._walked = now
            return self._found

    def _walk(self, now: float) -> None:
        pids = [name for name in names_in(self.procfs) if name.isascii() and name.isdigit()]
        until = time.monotonic() + MAX_WALK_SECONDS
        processes = {}
        for pid in pids:
            process = self._processes.get(pid)
            if (process is None or now >= process.due) and time.monotonic() < until:
                # Stagger the processes of the first walk, so that they do not all fall due at once.
                first_seen = (
                    process.first_seen if process else now - (int(pid) % 30 if self._walked is None else 0)
                )
                due = now + min(now - first_seen, MAX_RESCAN_SECONDS)
                process = _WalkedProcess(first_seen, due, self._descriptors(pid))
            if process:
                processes[pid] = process
        self._processes = processes
        self._found = [found for process in processes.values() for found in process.descriptors or ()]
        self.complete = (
            len(processes) == len(pids)
            and all(process.descriptors is not None for process in processes.values())
            and self._shows_the_host()
        )

    def _descriptors(self, pid: str) -> tuple[Descriptor, ...] | None:
        try:
            with os.scandir(f"{self.procfs}/{pid}/fd") as entries:
                return tuple(
                    Descriptor(int(pid), entry.name, target.removeprefix(_DRI))
                    for entry in islice(entries, MAX_DESCRIPTORS)
                    if (target := _link_target(entry.path)).startswith(_DRI)
                )
        except PermissionError:
            return None
        except OSError:  # it has ended
            return ()

    def _shows_the_host(self) -> bool:
        """Whether this /proc lists all of the host's processes."""
        try:
            return os.readlink(f"{self.procfs}/1/ns/pid") == _HOST_PID_NAMESPACE
        except FileNotFoundError:  # hidepid hides it, though a kernel may also have no namespaces
            return "1" in self._processes or not os.path.exists(f"{self.procfs}/self")
        except OSError:
            return False

    def still_open(self, descriptor: Descriptor) -> bool:
        try:
            return (
                _link_target(f"{self.procfs}/{descriptor.pid}/fd/{descriptor.number}")
                == _DRI + descriptor.node
            )
        except PermissionError:
            return False


def _link_target(path: str) -> str:
    """Where a descriptor points, or "" if it has been closed. Raises PermissionError."""
    try:
        return os.readlink(path)
    except PermissionError:
        raise
    except OSError:
        return ""
