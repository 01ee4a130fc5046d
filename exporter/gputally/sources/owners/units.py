"""Tells a systemd unit that runs many people's work, such as JupyterHub's, from one that runs its own."""

from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path

from gputally.sources.owners.processes import ancestors, read_placement, read_status
from gputally.sources.small_files import text_of, whole_number

MAX_MEMBERS_TRIED = 64

_FIRST_ORDINARY_UID = 1000
_SYSTEM_UIDS = range(61184, 65536)  # systemd's DynamicUser, and `nobody`


def runs_for_a_user(procfs: Path, cgroup_root: Path, unit: str, pid: int, uid: int) -> bool:
    """Whether a process is an ordinary user's, in a unit whose main process is root's."""
    if uid < _FIRST_ORDINARY_UID or uid in _SYSTEM_UIDS:
        return False
    inside = list(
        takewhile(lambda each: read_placement(procfs, each).service == unit, ancestors(procfs, pid))
    )
    if inside and _is_roots(procfs, inside[-1]):
        return True
    # A job that was left running in the background has lost its parents, so look for systemd's own child.
    return any(
        _is_roots(procfs, member) and next(ancestors(procfs, member), None) == 1
        for member in islice(_members(cgroup_root, unit), MAX_MEMBERS_TRIED)
    )


def _is_roots(procfs: Path, pid: int) -> bool:
    status = read_status(procfs, pid)
    return status is not None and status.uid == 0


def _members(cgroup_root: Path, unit: str) -> Iterator[int]:
    for hierarchy in ("", "systemd"):  # cgroup v2, and v1
        words = text_of(cgroup_root / hierarchy / "system.slice" / unit / "cgroup.procs").split()
        yield from filter(None, map(whole_number, words))
