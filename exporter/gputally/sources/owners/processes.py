"""Reads a process's name, user and cgroup from /proc, using only files that a stuck process cannot block.

`cmdline` and `environ` need a lock on the process's memory, and `stat` waits for an exec to end.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gputally.sources.owners.cgroups import Placement, parse_cgroups
from gputally.sources.small_files import text_of

MAX_DEPTH = 32  # of a process tree

_PARENT = re.compile(r"^PPid:[ \t]*([0-9]{1,10})$", re.MULTILINE)
_NAME = re.compile(r"^Name:[ \t]*(\S*)", re.MULTILINE)
_UID = re.compile(r"^Uid:[ \t]*([0-9]{1,10})\b", re.MULTILINE)
_ENDED = re.compile(r"^State:[ \t]*[ZX]", re.MULTILINE)


class ProcessStatus(NamedTuple):
    command: str  # its first word only: a process that retitles itself may put arguments there
    uid: int  # the real one, so a setuid program is its caller's
    ended: bool


def process_identity(procfs: Path, pid: int) -> tuple[int, int] | None:
    """A value that changes when a pid is reused, since its /proc folder gets a new inode.

    It may also change for the same process, which costs only a second look.
    """
    try:
        found = os.stat(f"{procfs}/{pid}")
    except OSError:
        return None
    return found.st_ino, found.st_ctime_ns


def parse_status(text: str) -> ProcessStatus | None:
    name, uid = _NAME.search(text), _UID.search(text)
    return ProcessStatus(name[1] if name else "", int(uid[1]), bool(_ENDED.search(text))) if uid else None


def read_status(procfs: Path, pid: int) -> ProcessStatus | None:
    return parse_status(text_of(f"{procfs}/{pid}/status"))


def ancestors(procfs: Path, pid: int) -> Iterator[int]:
    """The pids of a process's ancestors, its parent first."""
    for _ in range(MAX_DEPTH):
        found = _PARENT.search(text_of(f"{procfs}/{pid}/status"))
        if not found or not (pid := int(found[1])):
            return
        yield pid


def read_placement(procfs: Path, pid: int | str) -> Placement:
    return parse_cgroups(text_of(f"{procfs}/{pid}/cgroup"))
